"""What `icl_bench.load` returns."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import compress, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin

from icl_bench.analysis.statistics.class_shares import Answers
from icl_bench.classifiers.nearness import Nearness, known_nearness, noting_nearness
from icl_bench.classifiers.recall import Finding, RecallPromise
from icl_bench.classifiers.review import Signs, Tested, check_target
from icl_bench.classifiers.shares import Shares
from icl_bench.data.answers import Answer, as_json, with_answer
from icl_bench.data.cleaning import Cleaning, without_heavy_markup
from icl_bench.data.corpus import Text
from icl_bench.data.file_rows import composed_text
from icl_bench.data.formats.base import as_text
from icl_bench.data.live_sample import SampleSheet, is_among
from icl_bench.data.near_duplicates import join_near_duplicates
from icl_bench.data.spelling import normalise_text
from icl_bench.errors import InputError
from icl_bench.methods.combined.cascade_threshold import Promise
from icl_bench.methods.fitted import Predictions
from icl_bench.metrics import confidence
from icl_bench.terminal import say, say_once

Apply = Callable[[Sequence[Text]], Predictions]


class Classifier(ClassifierMixin, BaseEstimator):
    """A trained classifier with scikit-learn's interface. Its weights load at the first prediction.

    It pickles with all that it has learnt, and a Pipeline can end in it.

    `predict` and `predict_proba` take a list, an array or a Series of texts, or a DataFrame with the model's `columns`.
    A row with no text, or whose generated answer is no label, gets "", or -1 where the classes are numbers.
    With several labels a row, `predict` gives a list for each text, which is empty for no class and for no text.

    Attributes:
        classes_: Sorted, as in scikit-learn. Names that are all whole numbers, or True and False, have that type.
        several: Whether it gives a text any number of labels.
        caveats: What its test showed it not to have learnt. It says so once, when it is first asked.
        columns: The text columns that it reads.
        answer_columns: Those of a large model's answer and its confidence, which it reads where a DataFrame has them.
        cleaning: What it removes from each text first, as was done for its training; or None.
        about: The entries of classifier.json.
        folder: The one that it was loaded from, or None for a run.
    """

    def __init__(self, about: dict[str, Any], folder: Path | None = None) -> None:
        self.about, self.folder = about, folder
        self.several = bool(about.get("several"))
        self.caveats: Sequence[str] = about.get("caveats", ())
        self.columns: Sequence[str] = about["columns"]
        self.answer_columns: Sequence[str] = about.get("answer_columns", ())
        self.cleaning = Cleaning(**about["cleaning"]) if about.get("cleaning") else None
        self._labels = np.array(about["classes"]) if about.get("text_labels") else typed_labels(about["classes"])
        self.classes_ = np.sort(self._labels)

    def predict(self, texts: Any) -> Any:
        """An array, [text]. With several labels a row, a list of each text's labels, in the order of `classes_`."""
        labels = self._predictions(self._texts(texts)).labels
        if self.several:
            return [list(compress(self.classes_.tolist(), row)) for row in labels[:, np.argsort(self._labels)].tolist()]
        if (labels >= 0).all():
            return self._labels[labels]
        return np.append(self._labels, "" if self._labels.dtype.kind == "U" else -1)[labels]

    def predict_proba(self, texts: Any) -> np.ndarray:
        """[text, class], in the order of `classes_`. A row with no text has NaN.

        With several labels a row they have no sum to 1, and each label's threshold lies at 0.5.
        """
        if (probs := self._predictions(self._texts(texts)).probs) is None:
            raise InputError("This model generates its answers, and gives no probabilities.")
        return probs[:, np.argsort(self._labels)]

    def score(self, texts: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. With several labels a row, `y` has a list for each text, and the whole list must be right."""
        if not self.several:
            return super().score(texts, y, sample_weight)
        right = [set(said) == set(true) for said, true in zip(self.predict(texts), y, strict=True)]
        return float(np.average(right, weights=sample_weight))

    def sent(self, texts: Any) -> np.ndarray:
        """[text]: whether a cascade leaves the row to the large model. Other models leave none."""
        found = self._predictions(self._texts(texts))
        return np.zeros(len(found.labels), dtype=bool) if found.sent is None else found.sent

    @property
    def promise(self) -> Promise | None:
        """A cascade's."""
        run = self.about.get("run", {})
        cascade = run.get("details", {}).get("state", {}).get("cascade_promise")
        return cascade and Promise.from_json(cascade)

    def shares(self, texts: Any) -> pd.DataFrame:
        """How common each class is among the texts that get a label.

        Returns:
            A row for each class, with its `rows` and `raw_share`; its corrected `share` with the 95% interval `low`
            to `high`, or NaN where no correction holds; and `any_mix_low` to `any_mix_high`, which hold for another
            mix of classes than the labelled rows' too. `attrs["account"]` says which hold, and when.
        """
        if self.several:
            raise InputError("Class shares are for one label a row, and this model gives several. Count its labels.")
        said, signs, places = self._signs(self._texts(texts))
        counted = Answers.of(said.labels, np.bincount(places[places >= 0]), len(self._labels))
        unlike = bool(self.held_out and self.held_out.unlike(signs))
        found = Shares.of(self._labels.tolist(), counted, self.about.get("held_out", {}), unlike=unlike)
        found.table.attrs["account"] = found.account
        return found.table.sort_index()

    def needs_review(
        self, texts: Any, target_accuracy: float | None = None, sample: Path | str | None = None
    ) -> np.ndarray:
        """[text]: whether it has no answer, or is unlike the texts that the model learnt from.

        Args:
            texts: As for `predict`. Pass a whole batch, as a promise is for rows that are like the held-out ones.
            target_accuracy: Also mark the least confident texts, so that the others reach this with 95% probability.
                Where that can't be promised, it says why and marks all.
            sample: A labelled sheet from `icl-bench predict`, on which that promise then rests.
        """
        if target_accuracy is not None:
            check_target(target_accuracy, self.held_out, "target_accuracy")
        elif sample:
            raise InputError("A sample serves to promise an accuracy. Pass target_accuracy too.")
        elif not self.knows_unfamiliar:
            raise InputError(
                "This model can't tell unfamiliar texts. One that advise saves after a test on labels can."
            )
        assert self.held_out
        own = self.tested_on(Path(sample).expanduser()) if sample else None
        signs, rows = self._signs(self._texts(texts))[1:]
        clearance = None if target_accuracy is None else self.held_out.clearance(target_accuracy, signs, own)
        if clearance and clearance.cause:
            say(f"An accuracy of {target_accuracy} is not promised, and every row needs review. {clearance.cause}")
        return np.append(self.held_out.needs_review(signs, clearance), True)[rows]

    def find(self, texts: Any, label: Any = None, recall: float | None = None) -> pd.DataFrame:
        """The texts to read, to find a share `recall` of the class `label` with 95% probability.

        Both default to what `advise` was given, and `recall` else to 0.9. Pass a whole batch, as the promise is for
        rows that are like the held-out ones. Where it can't be made, this says why and marks all.

        Returns:
            A row for each text, with the class's `probability`, its `rank` from 1, and `to_read`. `attrs["account"]`
            says what is promised.
        """
        if (promise := RecallPromise.of_model(self.about, label, recall)) is None:
            raise InputError("Name the class to find, as `label`.")
        found, signs, rows = self._signs(self._texts(texts))
        own = np.zeros(0) if found.probs is None else found.probs[:, self.about["classes"].index(promise.name)]
        probs, unlike = np.append(own, np.nan).astype(np.float32), bool(self.held_out and self.held_out.unlike(signs))
        finding = Finding(promise, probs, np.bincount(rows % len(probs), minlength=len(probs)), unlike)
        if unlike or promise.threshold is None:
            say(finding.account())
        ranks = np.where(np.isnan(probs), np.nan, finding.ranks) if np.isnan(probs[rows]).any() else finding.ranks
        columns = {"probability": probs[rows], "rank": ranks[rows], "to_read": finding.to_read[rows]}
        table = pd.DataFrame(columns, index=texts.index if isinstance(texts, pd.Series | pd.DataFrame) else None)
        table.attrs["account"] = finding.account()
        return table

    def unlike(self, texts: Any) -> bool:
        """Whether the texts, taken together, are unlike the held-out rows, so that its scores may not hold for them."""
        if not self.held_out:
            raise InputError("This model has no held-out rows to compare texts with.")
        return self.held_out.unlike(self._signs(self._texts(texts))[1])

    @cached_property
    def held_out(self) -> Tested | None:
        return Tested.of(self.about)

    @property
    def knows_unfamiliar(self) -> bool:
        return "nearness" in self.about

    @property
    def sample_sheet(self) -> SampleSheet:
        return SampleSheet(
            self.columns, self.answer_columns, self.about["classes"], self.about.get("none"), self.several
        )

    def tested_on(self, sheet: Path) -> Tested:
        """Its answers for a labelled sample. A row of a class that it lacks is wrong, whatever it says."""
        rows, classes = self.sample_sheet.read(sheet), self.about["classes"]
        texts = [row.text for row in rows]
        if is_among(list(map(self.as_trained, texts)), self.about.get("learnt_sample", ())):
            raise InputError(
                f"This model has learnt from the rows of {sheet.name}, so they can't test it. Leave the sample out: "
                "the model keeps the answers that they got while they were held out."
            )
        found, signs, places = self._signs(texts)
        said = [tuple(sorted(compress(classes, own))) if self.several else (classes[own],) for own in found.labels]
        rows, places = list(compress(rows, places >= 0)), places[places >= 0]
        right = np.array([said[place] == row.labels for row, place in zip(rows, places, strict=True)])
        return Tested(signs.at(places), right, join_near_duplicates([row.text for row in rows], places).numbers)

    def with_nearness(self, apply: Apply, texts: Sequence[Text]) -> tuple[Predictions, np.ndarray | None]:
        """What `apply` gives, and each text's nearness. It costs nothing where `apply` notes that."""
        with noting_nearness() as noted:
            found = apply(texts)
        if not self._nearness:
            return found, None
        return found, known_nearness(self._nearness(texts, noted), found.labels, self.about)

    @cached_property
    def _nearness(self) -> Nearness | None:
        return Nearness(self.folder, self.about["nearness"]) if self.folder and self.knows_unfamiliar else None

    def _signs(self, texts: Sequence[Text]) -> tuple[Predictions, Signs, np.ndarray]:
        """Of the different texts, and for each of `texts` its place among those."""
        different, rows = self._different(texts)
        if not different:
            return Predictions(rows[:0]), Signs(np.zeros(0)), rows
        found, nearness = self.with_nearness(self.apply, different)
        sure = np.ones(len(different)) if found.probs is None else confidence(found.probs, found.labels).round(4)
        return found, Signs(np.where(found.answered & np.isfinite(sure), sure, -np.inf), nearness), rows

    def save(self, folder: Path | str) -> Path:
        """Write a new folder, which `icl_bench.load`, `icl-bench predict` and `mlflow models serve` all take."""
        if (folder := Path(folder).expanduser().absolute()).exists() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{folder} exists. Name a new or empty folder.")
        self._write(folder)
        return folder

    @cached_property
    def apply(self) -> Apply:
        """For texts that are clean, different and not empty."""
        raise NotImplementedError

    def as_trained(self, text: Text) -> Text:
        """In the form that its training texts were given."""
        text = composed_text(text) if self.about.get("composes") else text
        if self.cleaning:
            return self.cleaning(text)
        return without_heavy_markup(text) if self.cleans_unasked else text

    @property
    def cleans_unasked(self) -> bool:
        """Whether markup and boilerplate that its training texts did not have may be removed from new ones."""
        return bool(self.about.get("cleans")) and not (self.cleaning and self.cleaning.idle)

    def without_answers(self, source: str, remedy: str = "") -> None:
        """For rows from a `source` that has no answer column. A cascade expects them."""
        if self.answer_columns and not self.promise:
            cause = f"{source} has no column {self.answer_columns[0]!r}, with your large model's answers."
            if self.about.get("only_answers"):
                raise InputError(f"{cause} This model does nothing but read those.{remedy}")
            say_once(f"{cause} So the small model answers alone, and the scores from its test don't hold.{remedy}")

    def _write(self, folder: Path) -> None:
        raise NotImplementedError

    def fit(self, *_: Any, **__: Any) -> "Classifier":
        """Changes nothing, as with scikit-learn's FrozenEstimator. To train on other rows, call `icl_bench.advise`."""
        return self

    def __sklearn_clone__(self) -> "Classifier":
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __repr__(self, *_: Any, **__: Any) -> str:
        return f"Classifier({self.about['method']!r}, classes={self.classes_.tolist()})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}

    def _different(self, texts: Sequence[Text]) -> tuple[list[Text], np.ndarray]:
        """Those that the model is asked, and the place of each text among them, or -1 if it is empty."""
        texts = list(map(self.as_trained, texts))
        different = {as_json(text): text for text in texts if any(text)}
        places = {key: at for at, key in enumerate(different)}
        return list(different.values()), np.array([places.get(as_json(text), -1) for text in texts], dtype=np.int64)

    def _predictions(self, texts: Sequence[Text]) -> Predictions:
        """A text that recurs is computed once."""
        (different, rows), width = self._different(texts), len(self._labels)
        found = self.apply(different) if different else Predictions(rows[:0], np.zeros((0, width)))
        probs = None if found.probs is None else np.vstack([found.probs, np.full(width, np.nan)])[rows]
        sent = None if found.sent is None else np.append(found.sent, False)[rows]
        if self.several:
            labels = np.vstack([found.labels.reshape(-1, width), np.zeros(width, dtype=np.int64)])
            return Predictions(labels[rows], probs, sent=sent)
        return Predictions(np.append(found.labels, -1)[rows], probs, sent=sent)

    def _texts(self, given: Any) -> list[Text]:
        for line in self.caveats:
            say_once(line)
        if isinstance(given, str | bytes) or getattr(given, "ndim", 1) == 0:
            raise InputError("Pass a list of texts, and not one text.")
        frame = pd.DataFrame(given if isinstance(given, pd.DataFrame | Mapping) else list(given), dtype=object)
        names, wanted = [normalise_text(str(name)) for name in frame.columns], list(map(normalise_text, self.columns))
        if all(names.count(name) == 1 for name in wanted):
            stored = takewhile(names.__contains__, map(normalise_text, self.answer_columns))
            frame = frame.iloc[:, list(map(names.index, [*wanted, *stored]))]
        elif len(frame) and (len(names) != len(wanted) or isinstance(given, pd.DataFrame | Mapping)):
            found = ", ".join(map(str, frame.columns)) if isinstance(given, pd.DataFrame | Mapping) else len(names)
            raise InputError(f"The model reads the columns {', '.join(self.columns)}, and the input has {found}.")
        rows, width = frame.where(frame.notna(), None).itertuples(index=False), len(wanted)
        if len(frame.columns) == width:
            self.without_answers("The input")
        return [with_answer(map(as_text, row[:width]), Answer.read(*row[width:])) for row in rows]


def typed_labels(names: Sequence[str]) -> np.ndarray:
    """As pandas reads a column of them, so that predictions compare equal with the user's own labels."""
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.0)?", name, re.ASCII) for name in names):
        return np.array(names, dtype=float).astype(np.int64)
    if sorted(map(str.lower, names)) == ["false", "true"]:
        return np.array([name.lower() == "true" for name in names])
    return np.array(names)
