"""Pickling what a plugin has fitted, without the data that it merely had in reach."""

import io
import pickle
import sys
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np

from icl_bench.data.corpus import Corpus
from icl_bench.engine.model_cache import ModelCache
from icl_bench.errors import InputError
from icl_bench.methods.task import Task

PYTHON = "{}.{}".format(*sys.version_info)
"""A pickled function is bytecode, which another version of Python would misread."""
NO_TEXTS: dict[str, Any] = {"texts": None, "ids": (), "groups": None, "notes": [], "unlabelled": ()}


def dumps(fitted: Any, without: Container[str]) -> bytes:
    """A function often holds its whole task. That keeps no text, or the labelled ones if the answers need them."""
    context, own = fitted.origin.context, {key: value for key, value in vars(fitted).items() if key not in without}
    example = [("An example.",) * len(context.columns)]
    expected = fitted.predict(example)
    for with_texts in (False, True):
        with suppress(TypeError, pickle.PicklingError):
            pickle.dump(PYTHON, file := io.BytesIO())
            _Pickler(file, with_texts).dump((type(fitted), own))
            found = loads(file.getvalue(), context.model_cache).predict(example)
            if found.labels == expected.labels and (found.probs is None or np.allclose(found.probs, expected.probs)):
                return file.getvalue()
    raise InputError(
        "What `fit` returned can't be saved: it does not pickle, or its copy "
        "answers otherwise. Let it hold no open file and no corpus, or give it `files` and `load` (docs/extending.md)."
    )


def loads(content: bytes, models: ModelCache) -> Any:
    if (python := pickle.load(file := io.BytesIO(content))) != PYTHON:
        raise InputError(f"This model holds code that Python {python} pickled, and this is {PYTHON}. Use {python}.")
    cls, own = _Unpickler(file, models).load()
    fitted = object.__new__(cls)
    vars(fitted).update(state={}, **own)
    return fitted


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, with_texts: bool) -> None:
        super().__init__(file)
        self._with_texts, self._kept = with_texts, list[Corpus]()

    def persistent_id(self, value: Any) -> str | None:
        return "models" if isinstance(value, ModelCache) else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Task):
            value = value.labelled_rows().task(value.context)
            self._kept += [value.corpus] * self._with_texts
        elif isinstance(value, Corpus):
            value = value if value in self._kept else replace(value, **NO_TEXTS)
        else:
            return super().reducer_override(value)
        return object.__new__, (type(value),), vars(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, models: ModelCache) -> None:
        super().__init__(file)
        self._models = models

    def persistent_load(self, _: Any) -> ModelCache:
        return self._models
