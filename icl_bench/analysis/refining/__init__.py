"""Which runs narrow a break-even point's interval most."""
