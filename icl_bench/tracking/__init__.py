"""Run records on disk, and their way into MLflow."""
