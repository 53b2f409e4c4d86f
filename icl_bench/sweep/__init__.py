"""From a command line to records: the typed run spec and its id, planning, and the worker loop."""
