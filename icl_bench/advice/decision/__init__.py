"""What the contenders' results mean for the user."""
