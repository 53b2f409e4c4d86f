"""A probe that is joined with a general method's answer, stored or served. docs/answers.md has the equations."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.data.answers import answer_of
from icl_bench.data.corpus import Text
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.errors import InputError
from icl_bench.methods.base import Method, Traits
from icl_bench.methods.combined.answer_weights import Joining, link_log_odds
from icl_bench.methods.combined.label_joining import LabelJoining
from icl_bench.methods.combined.teaching import FAULTS, Teaching, card_entries, files_of, saved_part
from icl_bench.methods.fitted import Fitted, Predictions, Saved, totals
from icl_bench.methods.fitting import fit_method, load_fitted, work_of
from icl_bench.methods.prompting.calibration import Array
from icl_bench.methods.search import validation_tasks
from icl_bench.methods.task import Context, LabelledRows, Task
from icl_bench.methods.work import Seconds, Work

FOLDS = 5
LINKED_ROWS = 600
"""The texts that show whether stored answers belong to their rows."""
JOINING_SECONDS = 0.3
TAKEN_OVER = (*FAULTS, "shots_used")
WEIGHT_METRICS = ("probe_weight", "answer_weight", "confidence_weight")


@dataclass(eq=False)
class Joined(Fitted):
    teacher: Fitted
    student: Fitted | None  # there is none without labels
    joining: Joining | LabelJoining
    model: LocalModel | None  # the student's

    def predict(self, texts: Sequence[Text]) -> Predictions:
        return self.join(texts, self.teacher.predict(texts))

    def join(self, texts: Sequence[Text], said: Predictions) -> Predictions:
        """With the teacher's answers to `texts`, from wherever they come. Where it has none, the student answers."""
        metrics = {name: value for name, value in said.metrics.items() if name != "unparsed_share"}
        metrics["teacher_unparsed_share"] = float((~said.answered).mean())
        if self.student is None:
            return self.joining.predictions(None, said, **metrics)
        probs, seconds = _probed(self.student, texts)
        metrics["seconds_per_prediction"] = seconds + metrics.get("seconds_per_prediction", 0)
        return self.joining.predictions(probs, said, **metrics)

    def files(self) -> dict[str, bytes]:
        return files_of(self.teacher, self.student)

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        return super().save(folder, temperature) | card_entries(self.teacher, self.model)


@dataclass(frozen=True, kw_only=True)
class AnswerProbe(Teaching):
    """The student is the probe. It learns from the true labels alone."""

    teacher: Method = field(metadata={"plain": "prompting", "answered": "stored_answers"})

    id_name = "answer_probe"
    several_labels = True

    def traits(self, context: Context) -> Traits:
        return replace(super().traits(context), holds_out=True)

    def check(self, task: Task) -> None:
        Method.check(self, task.with_setup(shots=None))
        self._check_teacher(stage := self._teacher_task(task))
        for fold in _folds(task)[:1] if stage.setup.train_size else ():
            self.teacher.check(self._teacher_task(fold))

    def fit(self, task: Task) -> Fitted:
        teacher = fit_method(self.teacher, self._teacher_task(task))
        student = fit_method(self.student, self._student_task(task)) if task.size else None
        start, (joining, spent) = time.perf_counter(), self._joining(teacher, task)
        known, learnt = teacher.account, (student or teacher).account
        read = np.unique(np.concatenate([task.test[:0], *known.examples.values()]))
        metrics = learnt.metrics | {name: known.metrics[name] for name in TAKEN_OVER if known.metrics.get(name)}
        metrics |= totals(known.metrics, *spent) | dict(zip(WEIGHT_METRICS, joining.weights.tolist(), strict=False))
        metrics["labels_used"] = task.size + max(0, known.metrics["labels_used"] - np.isin(read, task.labelled).sum())
        metrics["train_seconds"] = learnt.metrics.get("train_seconds", 0) + time.perf_counter() - start
        account = replace(learnt, metrics=metrics, prompt=known.prompt)
        account.runtime_info = lambda: known.runtime_info() | learnt.runtime_info()
        state = {"teacher": teacher.state, "student": student and student.state, "joining": joining.as_json()}
        return Joined(teacher, student, joining, self._student_model, state=state, account=account)

    def load(self, saved: Saved) -> Fitted:
        state, context = saved.state, self._student_context(saved.context)
        teacher = load_fitted(self.teacher, saved_part(saved, "teacher", saved.context, self._teacher_task))
        learnt = None if state["student"] is None else saved_part(saved, "student", context, self._student_task)
        student = load_fitted(self.student, learnt) if learnt else None
        joining = (LabelJoining if state.get("several") else Joining).from_json(state["joining"])
        return Joined(teacher, student, joining, self._student_model, state=state)

    def work(self, task: Task) -> list[Work] | None:
        tasks = [task, *_folds(task)]
        teaching = [work_of(self.teacher, self._teacher_task(own)) for own in tasks]
        learning = [work_of(self.student, self._student_task(own)) for own in tasks if task.size]
        if None in (*teaching, *learning):
            return None
        own = (self._students(part) for work in learning for part in work or ())
        return [*(part for work in teaching for part in work or ()), *own, Seconds(JOINING_SECONDS)]

    def for_shipping(self, task: Task, rows: np.ndarray, texts: np.ndarray) -> tuple[Method, Task]:
        student, whole = self.student.for_shipping(task, rows, texts)
        return replace(self, student=student), whole

    def _joining(self, teacher: Fitted, task: Task) -> tuple[Joining | LabelJoining, list[Mapping[str, float]]]:
        """And the metrics of the teacher's further work. No row is answered by a part that has read its label."""
        stage, folds, classes = self._teacher_task(task), _folds(task), len(task.corpus.classes)
        if not folds:
            return (LabelJoining if task.corpus.several else Joining).without_labels(classes), []
        probe, said, spent = [], [], list[Mapping[str, float]]()
        for fold in folds:
            own, texts = teacher, fold.texts(fold.test)
            if stage.setup.train_size:
                spent.append((own := fit_method(self.teacher, self._teacher_task(fold))).account.metrics)
            said.append(own.predict(texts))
            probe.append(_probed(fit_method(self.student, self._student_task(fold)), texts)[0])
        labels, link = [task.corpus.labels[fold.test] for fold in folds], partial(self._link, teacher, task)
        fit = LabelJoining.fit if task.corpus.several else partial(Joining.fit, link=link)
        return fit(probe, said, labels), [*spent, *(own.metrics for own in said)]

    def _link(self, teacher: Fitted, task: Task) -> float:
        """Of stored answers. The student learns them on half of some training texts, and foretells the others."""
        every = dict.fromkeys([*task.texts(task.split.train), *(text for text, _ in task.corpus.unlabelled)])
        texts = [text for text in every if answer_of(text).reply][:LINKED_ROWS]
        if not (texts and self.teacher.traits(task.context).reads_answers):
            return np.inf
        said = [pair for pair in zip(texts, teacher.predict(texts).labels.tolist(), strict=True) if pair[1] >= 0]
        if not (learnt := said[1::2]):
            return np.inf
        others, answers = zip(*said[::2], strict=True)
        stage = LabelledRows(task.corpus.classes, range(len(learnt)), learnt).task(task.context, others)
        return link_log_odds(_probed(fit_method(self.student, self._student_task(stage)), others)[0], np.array(answers))

    def _student_task(self, task: Task) -> Task:
        own = task.with_rows(task.in_labelling_order, task.test)
        return replace(own, context=self._student_context(task.context))


def _folds(task: Task) -> list[Task]:
    return [fold for fold in validation_tasks(task, FOLDS) if fold.size and len(fold.test)] if task.size else []


def _probed(student: Fitted, texts: Sequence[Text]) -> tuple[Array, float]:
    """Its probabilities, and its seconds for a text."""
    start, found = time.perf_counter(), student.predict(texts)
    if found.probs is None:
        raise InputError("method=answer_probe needs a student that gives probabilities, such as linear_probe.")
    return found.probs, found.metrics.get("seconds_per_prediction", (time.perf_counter() - start) / len(texts))
