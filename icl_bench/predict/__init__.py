"""`predict`: a classifier applied to a file of any length."""
