"""The report's sections on the break-even study."""
