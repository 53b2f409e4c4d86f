"""The report's sections on choosing and ordering shots."""
