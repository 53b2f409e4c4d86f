"""From a folder or a finished run to a classifier."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from icl_bench.analysis.statistics.class_shares import Sample
from icl_bench.classifiers import folders
from icl_bench.classifiers.classifier import Apply, Classifier
from icl_bench.data.corpus import Text
from icl_bench.engine.model_cache import ModelCache
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.remote.server import Untrustworthy
from icl_bench.errors import InputError
from icl_bench.files import as_private_as, drafting
from icl_bench.methods.estimators import PIPELINE, Estimator
from icl_bench.methods.fitted import PICKLE, Fitted, Predictions, Saved
from icl_bench.methods.fitting import load_fitted
from icl_bench.methods.kept_files import from_one_file
from icl_bench.methods.prompting.calibration import tempered
from icl_bench.metrics import confidence, is_right
from icl_bench.sweep.planning.plugin_code import is_plugin
from icl_bench.sweep.planning.spec import Corpora, RunSpec
from icl_bench.tracking.record_types import Record, has_several_labels
from icl_bench.tracking.records import Records

CHECKED_ROWS, TOLERANCE = 32, 0.02
PLUGIN_REMEDY = "If its code has changed, repeat the run's command. If it draws at random, seed it from `task.random`."
"""A plugin's run must, when it is loaded, give its record's answers for so many test rows, to within that."""


def load(source: Path | str, output_dir: Path, keep_cache: bool = True) -> Classifier:
    """`source` is a folder, or a run's id or its start. Without `keep_cache`, a folder has a temporary cache."""
    folder = Path(source).expanduser()
    if isinstance(source, Path) or folder.is_dir() or "/" in source:
        return SavedFolder(folder.absolute(), ModelCache(output_dir if keep_cache else None))
    return SavedRun(Records(output_dir).find(source), output_dir)


class SavedFolder(Classifier):
    """It pickles with all of its files, so that it loads on a machine that can't see them."""

    folder: Path

    def __init__(self, folder: Path, models: ModelCache | None = None) -> None:
        super().__init__(folders.read_manifest(folder), folder)
        self._models = models or ModelCache()
        if (library := self.about["library"]) not in folders.STANDALONE and "run" not in self.about:
            raise InputError(f"{folder} was saved for the library {library!r}. Upgrade to read it.")

    @cached_property
    def apply(self) -> Apply:
        folder, about = self.folder, self.about
        if about["library"] == "skops":
            estimator = Estimator.read((folder / PIPELINE).read_bytes(), about["classes"])
            estimator.state = {"several": self.several}
            return estimator.predict
        if about["library"] == folders.ENCODER:
            from icl_bench.classifiers.encoder import open_encoder

            return from_logits(open_encoder(folder, about).logits, self.several)
        spec = RunSpec.of(about["run"], self._models.output_dir)
        files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
        context = spec.context(self._models)
        rows = partial(folders.read_rows, folder, context) if folders.ROWS in files else None
        saved = Saved(about["run"]["details"]["state"], context, files, rows)
        return _applied(_restored(spec, saved), saved, about["temperature"], about.get("offsets"))

    def _write(self, folder: Path) -> None:
        with drafting(folder) as draft:
            shutil.copytree(self.folder, draft, dirs_exist_ok=True)
            folders.write_mlmodel(draft)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (_packed(self.folder),)


class SavedRun(Classifier):
    """It pickles as the folder that it writes."""

    def __init__(self, record: Record, output_dir: Path) -> None:
        self._record, self._spec, details = record, RunSpec.of(record, output_dir), record["details"]
        self._weights = Records(output_dir).weights(record["id"])
        own: dict[str, Any] = {"method": f"run {record['id']} of {record['names']['method']}", "temperature": 1.0}
        own |= {"labels": record["metrics"].get("labels_used"), "cleaning": details.get("cleaning")}
        own |= {"several": True} if has_several_labels(details) else {}
        if probs := details.get("probs"):
            said = np.array(details["predicted"][0])
            sure = confidence(np.array(probs[0]), said)
            own["held_out"] = {"confidence": sure.round(4), "right": is_right(np.array(details["labels"]), said)}
            own["held_out"] |= {"units": families} if (families := details.get("families")) else {}
        if sample := _random_sample(record):
            own["held_out"] = own.get("held_out", {}) | {"sample": sample._asdict()}
        own["run"] = {key: value for key, value in record.items() if key in ("id", "names", "settings", "config")}
        own["run"]["details"] = {key: value for key, value in details.items() if key in ("classes", "state")}
        super().__init__(folders.run_entries(self._spec, details["classes"]) | own)

    @cached_property
    def apply(self) -> Apply:
        return _applied(*self._fitted, 1.0)

    def _write(self, folder: Path) -> None:
        with as_private_as([Records(self._spec.output_dir).path(self._record["id"])], folder):
            folders.save_fitted(self._fitted[0], self.about, folder)

    def __reduce__(self) -> tuple[Any, ...]:
        with TemporaryDirectory(prefix="icl-bench-") as scratch:
            self._write(folder := Path(scratch, "model"))
            return _unpacked, (_packed(folder),)

    @cached_property
    def _fitted(self) -> tuple[Fitted, Saved]:
        spec, context, state = self._spec, self._spec.context(), self._record["details"]["state"]
        files = from_one_file(self._weights.read_bytes()) if self._weights.exists() else {}
        saved = Saved(state, context, files, partial(spec.task, Corpora(), context.model_cache))
        fitted = _restored(spec, saved)
        if is_plugin(spec.method):
            self._check(fitted, saved, PLUGIN_REMEDY)
        elif "train_loss" in fitted.account.curves:  # it has just been tuned again, and machines round differently
            self._check(fitted, saved, "Repeat the run's command with method.save=true.")
        return fitted, saved

    def _check(self, fitted: Fitted, saved: Saved, remedy: str) -> None:
        try:
            task, details = saved.task(), self._record["details"]
        except InputError:  # its data has gone, and it needs none
            return
        probs = np.array(kept[0][:CHECKED_ROWS]) if (kept := details["probs"]) else None
        then = Predictions(np.array(details["predicted"][0][:CHECKED_ROWS]), probs)
        if not fitted.predict(task.texts(task.test[:CHECKED_ROWS])).agrees_with(then, TOLERANCE):
            raise InputError(f"Loaded again, the method does not answer as {self.about['method']} did. {remedy}")


def from_logits(logits: Callable[[Sequence[Text]], np.ndarray], several: bool = False) -> Apply:
    return lambda texts: Predictions.from_logits(logits(texts), several)


def _random_sample(record: Record) -> Sample | None:
    """The test rows, unless a short stratified draw put each class first, or it is not known which share a group.

    It serves to correct class shares, which is done only for one label a row.
    """
    settings, details = record["settings"], record["details"]
    if has_several_labels(details) or (settings["split"] == "stratified" and "test_size" in settings):
        return None
    if not (families := details.get("families")) and record["config"]["dataset"].get("group"):
        return None
    labels, predicted = np.array(details["labels"]), np.array(details["predicted"][0])
    return Sample.of(labels, predicted, len(details["classes"]), np.array(families) if families else None)


def _restored(spec: RunSpec, saved: Saved) -> Fitted:
    if any(name.endswith(PICKLE) for name in saved.files) and not is_plugin(spec.method):
        raise InputError(f"This model holds a {PICKLE}, which could run code, and its method never saves one.")
    model, memo = spec.model, saved.context.model_cache.cache / "folders"
    if isinstance(model, LocalModel) and model.resolve(memo).identity() != model.identity():
        raise InputError(f"The model {model.name} has changed since this run. Repeat the run's command.")
    return load_fitted(spec.method, saved)


def _applied(fitted: Fitted, saved: Saved, temperature: float, offsets: Sequence[float] | None = None) -> Apply:
    """A generated answer has no probabilities, so it gets those of scoring its prompt, if the model can."""
    context, scoring = saved.context, None
    if context.setup.scoring == "generate" and context.model and Capability.SCORE in context.model.capabilities:
        direct = replace(context, setup=replace(context.setup, scoring="direct"))
        scoring = cache(lambda: fitted.origin.load(replace(saved, context=direct)))

    def apply(texts: Sequence[Text]) -> Predictions:
        found = fitted.predict(texts)
        if offsets and found.probs is not None:
            found = Predictions.from_logits(np.log(found.probs.clip(1e-30)) + offsets, several=False)
        probs = found.probs
        with suppress(Untrustworthy):  # as from a model that thinks before every answer
            probs = scoring().predict(texts).probs if scoring and probs is None else probs
        if probs is not None:
            probs = tempered(probs, temperature, fitted.several)
        return Predictions(found.labels, probs, sent=found.sent)

    return apply


def _packed(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def _unpacked(files: dict[str, bytes]) -> SavedFolder:
    """In a temporary folder, which goes with its model cache."""
    folder = (models := ModelCache()).output_dir / "model"
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return SavedFolder(folder, models)
