"""`advise`: from a user's own file to a decision and a shipped model. Built on ordinary sweeps and their records."""
