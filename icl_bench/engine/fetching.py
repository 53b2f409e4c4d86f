"""Downloading a model without loading its weights."""

from pathlib import Path

from huggingface_hub import snapshot_download

from icl_bench.engine.loading import load_tokens
from icl_bench.engine.local_model import LocalModel

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]


def fetch_model(spec: LocalModel) -> Path:
    """The folder that holds it, with its weights in one format."""
    folder = Path(spec.name)
    for weights in () if folder.is_absolute() else ("model*.safetensors", "pytorch_model*.bin"):
        patterns = [*SMALL_FILES, weights]
        folder = Path(
            snapshot_download(spec.name, revision=spec.revision, allow_patterns=patterns, ignore_patterns="*/*")
        )
        if any(folder.glob(weights)):
            break
    load_tokens(spec)  # which also has the hub's cache note the optional files that don't exist
    return folder
