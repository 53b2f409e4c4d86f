"""A student answers the rows that it is sure of, and the others go to the large model. docs/cascade.md has the promise.

Related: BARGAIN (Zeighami et al. 2025).
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.errors import Incompatible, InputError, require_at_least
from icl_bench.methods.base import Inputs, Method, Traits
from icl_bench.methods.combined.answer_probe import AnswerProbe, Joined
from icl_bench.methods.combined.cascade_rows import Rows
from icl_bench.methods.combined.cascade_threshold import (
    Answers,
    Candidate,
    Promise,
    best_promise,
    margins,
    risks,
    sequence,
)
from icl_bench.methods.combined.teaching import FAULTS, Teaching, card_entries, files_of, saved_part
from icl_bench.methods.evaluation import answers
from icl_bench.methods.fitted import Account, Fitted, Predictions, Saved, totals
from icl_bench.methods.fitting import fit_method, load_fitted, work_of
from icl_bench.methods.identity import derived
from icl_bench.methods.pool import taught, with_unlabelled
from icl_bench.methods.prompting.calibration import Array, tempered
from icl_bench.methods.prompting.stored_answers import FittedAnswers, StoredAnswers
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.work import Reading, Work
from icl_bench.promises import RISK

TRUE_LABEL_WEIGHT = 3
"""How often a student sees a row with a true label. Only those can teach it to correct the large model."""


@dataclass(eq=False)
class Cascaded(Fitted):
    student: Fitted | None  # there is none where nothing can be saved
    stored: Fitted | None  # reads the answer that a row carries
    teacher: Fitted | None  # is called for a row that carries none
    promise: Promise
    model: LocalModel | None  # the student's

    def predict(self, texts: Sequence[Text]) -> Predictions:
        """A row that is sent, and gets no answer, has no label: the promise does not cover the student's guess."""
        start, labels, probs = time.perf_counter(), np.full(len(texts), -1), None
        sent, seconds = np.ones(len(texts), dtype=bool), 0.0
        if self.student:
            own = self.student.predict(texts)
            assert own.probs is not None
            seconds = own.metrics.get("seconds_per_prediction", (time.perf_counter() - start) / len(texts))
            sent, probs = margins(own.probs) < self.promise.threshold, tempered(own.probs, self.promise.temperature)
            labels[~sent] = own.probs[~sent].argmax(axis=1)
        spent = []
        for large in filter(None, (self.stored, self.teacher)):
            if len(rows := np.flatnonzero(labels < 0)):
                spent.append((said := large.predict([texts[row] for row in rows.tolist()])).metrics)
                labels[rows] = said.labels
        if probs is not None:
            rows = np.flatnonzero(sent & (labels >= 0))
            probs[rows] *= 1 - self.promise.trust
            probs[rows, labels[rows]] += self.promise.trust
        metrics = {"sent_share": sent.mean(), "unparsed_share": (labels < 0).mean(), "seconds_per_prediction": seconds}
        return Predictions(labels, probs, metrics | totals(*spent), sent)

    def files(self) -> dict[str, bytes]:
        return files_of(self.teacher, self.student)

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        usage = f"{self.promise.sentence()}\n\n{Path(__file__).with_name('cascade.md').read_text()}"
        return super().save(folder, temperature) | card_entries(self.teacher, self.model) | {"usage": usage}


class Student(NamedTuple):
    fitted: Fitted
    lessons: dict[str, list[int]]  # the `rows` that it has learnt from, and the `labels` that they were given
    candidate: Candidate


@dataclass(frozen=True, kw_only=True)
class Cascade(Teaching):
    """Two students are tried. One learns from labels and answers together, and is tested on held-out labels. The
    other copies the answers, and is tested on held-out answers. The one that may answer more rows is kept, as it is.
    """

    teacher: Method = field(metadata={"answered": "stored_answers", "plain": "prompting"})
    tolerance: float = 0.01
    risk: float = RISK
    pool_size: int = 3000
    stored: bool = derived(False)  # whether the data has a column of answers
    words: tuple[str, ...] = derived(())  # as in `stored_answers`
    unlabelled: str | None = derived(None)  # a hash of the file's rows that have no label

    id_name = "cascade"

    def __post_init__(self) -> None:
        require_at_least(self, "method.", pool_size=1)
        for key, example in (("tolerance", "0.01 is one point"), ("risk", "0.05 gives a probability of 95%")):
            if not 0 < getattr(self, key) < 0.5:
                raise InputError(f"method.{key} must be above 0 and below 0.5, not {getattr(self, key):g}: {example}.")
        super().__post_init__()

    def bind(self, given: Inputs) -> Self:
        stored, whole = bool(given.dataset.answer_columns), with_unlabelled(given.corpus)
        words, unlabelled = StoredAnswers().bind(given).words if stored else (), whole is not given.corpus
        return replace(super().bind(given), stored=stored, words=words, unlabelled=whole.digest if unlabelled else None)

    def resolve_defaults(self, setup: Setup) -> Setup:
        size = "full" if setup.train_size is None else setup.train_size
        own = super().resolve_defaults(replace(setup, train_size=size))
        return replace(own, sampling=own.sampling and "natural")  # a promise can only be tested on a random sample

    def identity(self, setup: Setup) -> dict[str, Any]:
        keys = {key: getattr(self, key) for key in ("tolerance", "risk", "pool_size", "words", "unlabelled")}
        return keys | super().identity(setup)

    def traits(self, context: Context) -> Traits:
        return replace(super().traits(context), holds_out=True, reads_answers=self.stored)

    def check(self, task: Task) -> None:
        Method.check(self, task.with_setup(shots=None))
        if not len(self._rows(task).answered):
            raise Incompatible("No training row has a stored answer, so a cascade has nothing to go by.")
        self._check_teacher(self._large_task(task))

    def fit(self, task: Task) -> Fitted:
        large, account, students = self.taught(task)
        promise, at = best_promise([own.candidate for own in students], self.tolerance, self.risk, task.size > 0)
        student, lessons = (None, {}) if at is None else students[at][:2]
        stored, teacher = (large, None) if self.stored else (None, large)
        if self._large is not self.teacher:
            teacher = fit_method(self.teacher, self._large_task(task))
        parts = {"student": student, "stored": stored, "teacher": teacher}
        state = {name: own and own.state for name, own in parts.items()} | {"cascade_promise": promise.as_json()}
        account.metrics |= {"promised_share": promise.share, "promise_rows": promise.rows}
        return Cascaded(student, stored, teacher, promise, self._student_model, state=state | lessons, account=account)

    def taught(self, task: Task) -> tuple[Fitted, Account, list[Student]]:
        """The large model, what all this has cost, and each student that enough rows are left to test."""
        stage = (rows := self._rows(task)).stage
        large = fit_method(self._large, self._teacher_task(stage))
        found, start = answers(large, stage.with_rows(stage.labelled, rows.answered)), time.perf_counter()
        if (found.labels < 0).all():
            raise InputError("None of the teacher's answers is a label word. Look at `icl-bench prompt`.")
        (said := np.full(len(rows.corpus.texts), -1))[rows.answered] = found.labels
        read = np.unique(np.concatenate([rows.tested[:0], *large.account.examples.values()]))
        held = {"accuracy": rows.tested, "agreement": rows.half(rows.apart(rows.answered, read))}
        students = []
        for kind, risk in risks(len(held["accuracy"]), len(held["agreement"]), self.tolerance, self.risk).items():
            given, right = (self._joined(rows, found), rows.corpus.labels) if kind == "accuracy" else (said, said)
            if not len(pool := rows.apart(np.flatnonzero(given >= 0), own := held[kind])):
                continue
            true = np.isin(pool, stage.labelled) & (kind == "accuracy")
            repeated = pool.repeat(np.where(true, TRUE_LABEL_WEIGHT, 1))
            lessons = {"rows": repeated.tolist(), "labels": given[repeated].tolist()}
            fitted = fit_method(self.student, self._student_task(task, lessons))
            trained, tested = (Answers(_probs(fitted, stage.texts(at)), said[at], right[at]) for at in (pool, own))
            candidate = Candidate(kind, risk, sequence(kind, trained, len(own)), tested, rows.in_sample(own))
            students.append(Student(fitted, lessons, candidate))

        spent, calls = large.account.metrics | dict(found.metrics), len(rows.answered)
        metrics = {name: spent[name] for name in (*FAULTS, "shots_used") if spent.get(name)} | {
            "labels_used": task.size + max(0, spent["labels_used"] - np.isin(read, task.labelled).sum()),
            "train_seconds": time.perf_counter() - start,
            "teacher_calls": calls,
            "teacher_seconds": calls * spent["seconds_per_prediction"],
            "teacher_tokens": calls * spent.get("tokens_per_prediction", 0),
            "teacher_unparsed_share": float((found.labels < 0).mean()),
        }
        metrics |= totals(large.account.metrics, found.metrics)
        examples = {"train": stage.labelled, "validation": rows.tested}
        return large, replace(large.account, examples=examples, metrics=metrics), students

    def load(self, saved: Saved) -> Fitted:
        state, student, teacher = saved.state, None, None
        if state["student"] is not None:
            context, lessons = self._student_context(saved.context), partial(self._student_task, lessons=state)
            student = load_fitted(self.student, saved_part(saved, "student", context, lessons))
        if state["teacher"] is not None:
            teacher = load_fitted(self.teacher, saved_part(saved, "teacher", saved.context, self._large_task))
        stored = state["stored"] and FittedAnswers(state=state["stored"])
        return Cascaded(student, stored, teacher, Promise.from_json(state["cascade_promise"]), self._student_model)

    def work(self, task: Task) -> list[Work] | None:
        """As if every test row were sent."""
        stage, classes = (rows := self._rows(task)).stage, np.arange(len(task.corpus.classes))
        lessons = {"rows": rows.answered, "labels": np.resize(classes, len(rows.answered))}
        asked = stage.with_rows(stage.labelled, np.concatenate([rows.answered, task.test]))
        teaching = work_of(self._large, self._teacher_task(asked))
        learning = work_of(self.student, self._student_task(task, lessons))
        joining = work_of(self._answer_probe, stage) if len(rows.tested) else []
        if teaching is None or learning is None or joining is None:
            return None
        calls = (replace(part, teacher=not part.model) if isinstance(part, Reading) else part for part in teaching)
        return [*calls, *joining, *map(self._students, learning * (1 + bool(len(rows.tested))))]

    @property
    def _large(self) -> Method:
        """Stored answers are the large model's, if there are any. Then the teacher is called only for new rows."""
        reads = not self.stored or isinstance(self.teacher, StoredAnswers)
        return self.teacher if reads else StoredAnswers(words=self.words)

    @property
    def _answer_probe(self) -> AnswerProbe:
        keys = {key: getattr(self, key) for key in ("student", "student_model", "student_revision", "student_kind")}
        return AnswerProbe(teacher=self._large, **keys)

    def _rows(self, task: Task) -> Rows:
        return Rows(task, self.pool_size, self.stored)

    def _large_task(self, task: Task) -> Task:
        return self._teacher_task(self._rows(task).stage)

    def _student_task(self, task: Task, lessons: dict[str, Any]) -> Task:
        own = taught(task.with_rows(task.test[:0], task.test), lessons["rows"], lessons["labels"])
        return replace(own, context=self._student_context(task.context))

    def _joined(self, rows: Rows, found: Predictions) -> np.ndarray:
        """[row]: the true label where it may be read, else that of `answer_probe`, or -1.

        An answer that is no class may name one that no labelled row has, which the test can't meet. Then the student
        must not learn one that only held-out rows have brought in, or it would do better on them than on new rows.
        """
        joined, labels = fit_method(self._answer_probe, stage := rows.stage), np.full(len(rows.corpus.texts), -1)
        assert isinstance(joined, Joined)
        labels[rows.answered] = joined.join(stage.texts(rows.answered), found).labels
        if (found.labels < 0).any():
            labels[rows.answered[~np.isin(found.labels, stage.corpus.labels[stage.labelled])]] = -1
        labels[stage.labelled] = stage.corpus.labels[stage.labelled]
        return labels


def _probs(student: Fitted, texts: Sequence[Text]) -> Array:
    if (probs := student.predict(texts).probs) is None:
        raise InputError("method=cascade needs a student that gives probabilities, such as linear_probe.")
    return probs
