"""A writer for each kind of file. Each keeps a value, as text where it lacks the type, or says what it can't hold."""
