"""Faster ways to nearly the same labels: a lower precision, and a student in front of the model."""
