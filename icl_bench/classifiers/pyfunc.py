"""The loader that a folder's MLmodel file names, for `mlflow.pyfunc.load_model` and `mlflow models serve`."""

from pathlib import Path

from icl_bench.classifiers.loading import SavedFolder


def _load_pyfunc(path: str) -> SavedFolder:
    return SavedFolder(Path(path))
