"""From a folder or a finished run to a classifier."""

import shutil
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
from scipy import special

from icl_bench.classifiers import folders
from icl_bench.classifiers.classifier import Apply, Classifier
from icl_bench.data.corpus import Text
from icl_bench.engine.model_cache import ModelCache
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.errors import InputError
from icl_bench.methods.base import Context, Method, Predictions
from icl_bench.methods.baselines import PIPELINE
from icl_bench.methods.prompting.calibration import tempered
from icl_bench.methods.search import as_chosen
from icl_bench.methods.task import Task
from icl_bench.sweep.planning.corpora import Corpora
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.tracking.record_types import Record
from icl_bench.tracking.records import Records

AT_ONCE = 1024
"""Texts that a program should give a classifier in one call, or more."""


def load(source: Path | str, output_dir: Path, keep_cache: bool = True) -> Classifier:
    """`source` is a folder, or a run's id or its start. Without `keep_cache`, a folder has a temporary cache."""
    folder = Path(source).expanduser()
    if isinstance(source, Path) or folder.is_dir() or "/" in source:
        return from_folder(folder.absolute(), output_dir if keep_cache else None)
    return from_record(RunSpec.of(record := Records(output_dir).find(source), output_dir), record)


def from_folder(folder: Path, output_dir: Path | None = None) -> Classifier:
    manifest = folders.read_manifest(folder)
    if manifest["library"] not in LIBRARIES:
        raise InputError(f"{folder} was saved for the library {manifest['library']!r}. Upgrade to read it.")
    opened = cache(partial(LIBRARIES[manifest["library"]], folder, manifest, output_dir))

    def write(copy: Path) -> None:
        with folders.drafting(copy) as draft:
            shutil.copytree(folder, draft, dirs_exist_ok=True)

    return Classifier(manifest, lambda texts: opened()(texts), write, folder)


def from_record(
    spec: RunSpec, record: Record, temperature: float = 1.0, models: ModelCache | None = None
) -> Classifier:
    details, task = record["details"], cache(lambda: spec.task(Corpora()))
    context = replace(spec.context(models or ModelCache(spec.output_dir)), weights=spec.weights.with_stem(record["id"]))
    run: dict[str, Any] = {key: value for key, value in record.items() if key in ("id", "names", "settings", "config")}
    about = {"method": f"run {record['id']} of {spec.names['method']}", "library": folders.OWN_LIBRARY}
    manifest: dict[str, Any] = about | {"classes": details["classes"], "columns": spec.dataset.columns}
    manifest |= {"temperature": temperature, "base_model": folders.base_model_of(spec.model)}
    manifest["labels"] = record.get("metrics", {}).get("labels_used")
    manifest["run"] = run | {"details": {"classes": details["classes"], "state": details["state"]}}
    manifest |= {"cleaning": details["cleaning"]} if "cleaning" in details else {}
    if probs := details.get("probs"):
        right = np.equal(details["predicted"][0], details["labels"])
        manifest["held_out"] = {"confidence": np.max(probs[0], axis=1).round(4), "right": right}
    opened = cache(partial(_applied, spec, details["state"], context, task, temperature))

    def write(folder: Path) -> None:
        with folders.drafting(folder) as draft:
            if context.weights.exists():
                shutil.copy(context.weights, draft / folders.WEIGHTS)
            method = as_chosen(spec.method, details["state"])
            keep_rows_if_read(draft, method, details["state"], context, task, tuple(spec.dataset.columns))
            folders.describe(draft, manifest)

    return Classifier(manifest, lambda texts: opened()(texts), write)


def keep_rows_if_read(
    folder: Path, method: Method, state: dict[str, Any], context: Context, task: Callable[[], Task], text: Text
) -> None:
    """One prediction shows that the method can predict, and whether the folder must hold its data."""
    read = cache(task)
    method.predict([text], state, context, read)
    if read.cache_info().currsize:
        folders.write_rows(folder, read())


def _applied(
    spec: RunSpec, state: dict[str, Any], context: Context, task: Callable[[], Task], temperature: float
) -> Apply:
    model, method = spec.model, as_chosen(spec.method, state)
    if (
        isinstance(model, LocalModel)
        and model.resolve(context.model_cache.cache / "folders").identity() != model.identity()
    ):
        raise InputError(f"The model {model.name} has changed since this run. Repeat the run's command.")

    def apply(texts: Sequence[Text]) -> Predictions:
        found = method.predict(texts, state, context, task)
        probs = found.probs
        if probs is None and model and Capability.SCORE in model.capabilities:  # a generated answer has none
            probs = method.predict(
                texts, state, replace(context, setup=replace(spec.setup, scoring="direct")), task
            ).probs
        return Predictions(found.labels, None if probs is None else tempered(probs, temperature))

    return apply


def _through_method(folder: Path, manifest: dict[str, Any], output_dir: Path | None) -> Apply:
    spec = RunSpec.of(manifest["run"], output_dir or Path(mkdtemp(prefix="icl-bench-")))
    models = ModelCache(spec.output_dir)
    if not output_dir:
        weakref.finalize(models, shutil.rmtree, spec.output_dir, ignore_errors=True)
    context = replace(spec.context(models), weights=folder / folders.WEIGHTS)
    task = cache(partial(folders.read_rows, folder, spec))
    return _applied(spec, manifest["run"]["details"]["state"], context, task, manifest["temperature"])


def _through_skops(folder: Path, manifest: dict[str, Any], output_dir: Path | None) -> Apply:
    import skops.io

    pipeline = skops.io.load(folder / PIPELINE)
    return lambda texts: Predictions.of(pipeline.predict_proba(list(map(" ".join, texts))))


def _through_sentence_transformers(folder: Path, manifest: dict[str, Any], output_dir: Path | None) -> Apply:
    from icl_bench.classifiers.encoder import open_encoder

    return from_logits(open_encoder(folder, manifest).logits)


def from_logits(logits: Callable[[Sequence[Text]], np.ndarray]) -> Apply:
    return lambda texts: Predictions.of(special.softmax(logits(texts), axis=1))


LIBRARIES: dict[str, Callable[[Path, dict[str, Any], Path | None], Apply]] = {
    "skops": _through_skops,
    folders.ENCODER: _through_sentence_transformers,
    **dict.fromkeys((folders.OWN_LIBRARY, "prompt", "entailment", "generation", "served"), _through_method),
}
"""The kinds of saved classifier, by their `library` in classifier.json."""
