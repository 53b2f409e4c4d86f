"""Labelling in rounds: which rows to propose, and reading back their labels."""
