"""Speed beside a peer in the same run. Each module is a command: python -m benchmarks.NAME --help."""
