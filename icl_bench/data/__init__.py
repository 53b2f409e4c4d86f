"""Datasets: their sources, splits, samples and prompt templates."""
