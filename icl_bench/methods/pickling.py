"""Pickling what a plugin has fitted, without the data that it merely had in reach."""

import io
import pickle
import sys
from dataclasses import replace
from itertools import islice
from typing import Any

import cloudpickle

from icl_bench.data.corpus import Corpus, Text
from icl_bench.engine.model_cache import ModelCache
from icl_bench.errors import InputError, cause_of
from icl_bench.methods.task import Task

PYTHON = "{}.{}".format(*sys.version_info)
"""A pickled function is bytecode, which another version of Python would misread."""
NO_TEXTS: dict[str, Any] = {"texts": None, "ids": (), "groups": None, "notes": [], "unlabelled": ()}
NOT_LEARNT = ("account", "runners_up", "origin")
CHECKED_TEXTS = 32


def dumps(fitted: Any, base: type) -> bytes:
    """A function often holds its whole task. That keeps no text, or the labelled ones if the answers need them.

    `base` is `Fitted`, of which `fitted` may hold others.
    """
    context = fitted.origin.context
    for with_texts in (False, True):
        pickle.dump(PYTHON, file := io.BytesIO())
        try:
            (pickler := _Pickler(file, base, with_texts)).dump(fitted)
            texts = [("An example.",) * len(context.columns), *pickler.known_texts]
            if loads(file.getvalue(), context.model_cache).predict(texts).agrees_with(fitted.predict(texts)):
                return file.getvalue()
            cause = "its copy answers otherwise"
        except Exception as error:  # a plugin's code may raise anything when its texts are gone
            cause = cause_of(error)
    raise InputError(
        f"What `fit` returned can't be saved ({cause}). Let it hold no open file and no corpus, or return a Fitted "
        "with its own `files`, and give the method `load` (docs/extending.md)."
    )


def loads(content: bytes, models: ModelCache) -> Any:
    if (python := pickle.load(file := io.BytesIO(content))) != PYTHON:
        raise InputError(f"This model holds code that Python {python} pickled, and this is {PYTHON}. Use {python}.")
    return _Unpickler(file, models).load()


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, base: type, with_texts: bool) -> None:
        super().__init__(file)
        self._base, self._with_texts, self._kept = base, with_texts, list[Corpus]()
        self.known_texts: list[Text] = []  # some of each corpus that it has met

    def persistent_id(self, value: Any) -> str | None:
        return "models" if isinstance(value, ModelCache) else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, self._base):
            learnt = {key: own for key, own in vars(value).items() if key not in NOT_LEARNT}
            return object.__new__, (type(value),), learnt
        if isinstance(value, Task):
            value = value.labelled_rows().task(value.context)
            self._kept += [value.corpus] * self._with_texts
        elif isinstance(value, Corpus):
            self.known_texts += islice(filter(any, value.texts), CHECKED_TEXTS)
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
