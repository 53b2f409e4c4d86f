"""What a model does: score continuations, generate and train. Imports neither Hydra, MLflow nor datasets."""
