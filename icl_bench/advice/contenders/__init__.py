"""The methods that `advise` tries, and how they are tested within its time budget."""
