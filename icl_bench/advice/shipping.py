"""The winner, trained again on all labels, in a folder of its own."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.decision.class_results import ClassResults
from icl_bench.analysis.report.formats import file_stem
from icl_bench.analysis.statistics.class_shares import Sample
from icl_bench.classifiers.folders import ROWS, read_manifest, run_entries, save_fitted, write_mlmodel
from icl_bench.classifiers.nearness import known_nearness, learn_centres
from icl_bench.classifiers.recall import RecallPromise
from icl_bench.data.corpus import numbered
from icl_bench.data.live_sample import fingerprints
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.errors import InputError
from icl_bench.methods.fitted import Fitted
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.prompting.calibration import fit_temperature, tempered
from icl_bench.methods.task import Task
from icl_bench.methods.tuning.strong_probe import StrongProbe
from icl_bench.metrics import confidence, is_right
from icl_bench.sweep.planning.plugin_code import plugin_digest
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.written import Written, numbered_names

CALIBRATION_TEXTS = 256
"""The most from which a shipped prompt's bias is taken."""


@dataclass(frozen=True)
class Winner:
    title: str
    spec: RunSpec  # of any of its folds
    task: Task
    result: HeldOut | None  # None where there are no labels
    fitted: Fitted | None = None  # one that has tested itself, and must be saved as it is
    beats_guessing: bool = True
    find: tuple[str, float] | None = None  # the class that `predict` looks for unless told otherwise, and the recall
    probe: RunSpec | None = None  # whose encoder knows unfamiliar texts, unless the winner has a frozen one itself

    @cached_property
    def temperature(self) -> float:
        result = self.result
        return 1.0 if result is None or result.probs is None else fit_temperature(result.probs, result.labels)

    @cached_property
    def by_class(self) -> ClassResults:
        assert self.result
        return ClassResults.of(self.result, self.task.corpus.classes, self.temperature)

    @cached_property
    def promise(self) -> RecallPromise | None:
        if not self.find:
            return None
        return RecallPromise.of(*self.find, self.by_class.rankings()[self.task.corpus.classes.index(self.find[0])])

    @property
    def caveats(self) -> list[str]:
        return self.by_class.caveats(self.beats_guessing) if self.result else []

    @property
    def folder(self) -> Path:
        """Each version of a file's rows has its own, and so has each class to find."""
        name = f"{file_stem(self.spec.names['dataset'])}-{self.spec.data[:6]}"
        if self.find:
            name += f"-find-{file_stem(self.find[0])[:30] or self.task.corpus.classes.index(self.find[0]) + 1}"
        return self.spec.output_dir / "models" / name


def ship(winner: Winner, folder: Path, text_labels: bool = False) -> Path:
    """Unless `folder` holds this winner already. With `text_labels`, classes such as "1" are not taken for numbers.

    Returns the folder. Its name gets a number where another model is there, with files that someone made or edited.
    """
    spec, task, result = winner.spec, winner.task, winner.result
    origin = [spec.id, 0 if result is None else len(result.rows)]
    origin += filter(None, [plugin_digest(spec.method), text_labels and "text labels", *(winner.find or ())])
    origin += filter(None, [spec.dataset.none_class(task.corpus.classes)])
    written, folders = Written(spec.output_dir), map(folder.with_name, numbered_names(folder.name))
    if _holds(folder := next(own for own in folders if _holds(own, origin) or not written.foreign(own)), origin):
        if not (folder / "MLmodel").exists():
            write_mlmodel(folder)
        return folder
    method = spec.method
    if result is not None:
        rows = task.split.train if task.corpus.has_test else np.arange(len(task.corpus.texts))
        method, task = method.for_shipping(task, rows, result.rows[:CALIBRATION_TEXTS])
    fitted, corpus = winner.fitted or fit_method(method, task), task.corpus
    about: dict[str, Any] = run_entries(replace(spec, method=method), corpus.classes) | {
        "origin": origin,
        "method": winner.title,
    }
    about |= {"temperature": winner.temperature, "labels": fitted.account.metrics["labels_used"]}
    about |= {"text_labels": text_labels, "cleaning": corpus.cleaning and asdict(corpus.cleaning)}
    about |= {} if result is None else {"held_out": _held_out(result, winner.temperature, len(corpus.classes))}
    about |= {"caveats": winner.caveats, "find": winner.find, "guesses": not winner.beats_guessing}
    if result is not None and result.probs is not None:
        about["held_out"]["rankings"] = winner.by_class.rankings()
    centres = None if result is None else _add_nearness(winner, result, task, fitted, about)
    save_fitted(fitted, about, folder, result.offsets if result else None, centres)
    written.add(folder)
    return folder


def _add_nearness(
    winner: Winner, result: HeldOut, task: Task, fitted: Fitted, about: dict[str, Any]
) -> np.ndarray | None:
    """The entries of `about` by which the folder knows new rows, and the centres that go with them."""
    spec, corpus, (rows, first) = winner.spec, task.corpus, np.unique(result.rows, return_index=True)
    about["held_out"]["units"] = numbered(result.units[first].tolist())
    if sampled := [text for text, name in zip(corpus.texts, corpus.ids, strict=True) if name.startswith("sample")]:
        about["learnt_sample"] = fingerprints(sampled)
    probe = spec if (own := spec.traits.shares == "embeddings") else winner.probe
    if not probe or not isinstance(encoder := probe.model, LocalModel):
        return None
    models, cached_layers = task.context.model_cache, isinstance(probe.method, StrongProbe) and probe.method.layers
    split, whole = "all" if own and "gate" in fitted.state else "long", spec.setup.whole_texts
    reader = (models if own else models.beside).embedder(encoder, whole, cached_layers)
    trained = np.flatnonzero(corpus.parts != "test")
    centres, nearness = learn_centres(reader, split, corpus, trained, rows)
    named = {"name": encoder.name, "revision": encoder.revision, "context": encoder.context}
    about["nearness"] = {"encoder": named, "own": own, "split": split, "whole": whole}
    about["held_out"]["nearness"] = known_nearness(nearness, result.predicted[first], about)
    return centres


def _holds(folder: Path, origin: list[Any]) -> bool:
    try:
        manifest = read_manifest(folder)
    except InputError:
        return False
    current = not (folder / ROWS).exists() and ("held_out" not in manifest or "units" in manifest["held_out"])
    return manifest.get("origin") == origin and current


def _held_out(result: HeldOut, temperature: float, classes: int) -> dict[str, Any]:
    first, right = np.unique(result.rows, return_index=True)[1], is_right(result.labels, result.predicted)
    found = {"rows": result.tested, "f1_macro": result.score, "margin": result.margin, "accuracy": right.mean()}
    said, several = result.predicted[first], result.labels.ndim == 2
    if not several:
        found["sample"] = Sample.of(result.labels[first], said, classes, result.units[first])._asdict()
    if result.probs is not None:
        sure = confidence(tempered(result.probs[first], temperature, several), said)
        found |= {"confidence": sure.round(4), "right": right[first]}
    return found
