"""A user's own file: `advise` and `predict`. Built on ordinary sweeps and their records."""
