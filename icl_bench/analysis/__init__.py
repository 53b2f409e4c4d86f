"""Metrics, break-even points and the report. Never imports torch."""
