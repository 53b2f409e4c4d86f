"""The page that `advise` writes for someone who came with a spreadsheet."""
