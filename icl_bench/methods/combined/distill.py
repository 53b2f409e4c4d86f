"""A general method labels unlabelled training texts, and a specialised one learns from them and the true labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.data.sampling import Split
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.errors import Incompatible, InputError, require_at_least
from icl_bench.methods.base import Inputs, Method, Traits
from icl_bench.methods.combined.teaching import FAULTS, Teaching
from icl_bench.methods.evaluation import answers
from icl_bench.methods.fitted import Fitted, Predictions, Saved, totals
from icl_bench.methods.fitting import fit_method, load_fitted, work_of
from icl_bench.methods.identity import derived
from icl_bench.methods.pool import pool_of, resembles_labelled, taught, with_unlabelled
from icl_bench.methods.task import Context, GivenRows, Setup, Task
from icl_bench.methods.work import Reading, Work


@dataclass(eq=False)
class Distilled(Fitted):
    """The teacher is not needed again."""

    student: Fitted
    model: LocalModel | None  # the student's

    def predict(self, texts: Sequence[Text]) -> Predictions:
        return self.student.predict(texts)

    def files(self) -> dict[str, bytes]:
        return self.student.files()

    def shift(self, offsets: np.ndarray) -> bool:
        return self.student.shift(offsets)

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        base = self.model and {"name": self.model.name, "revision": self.model.revision}
        return self.student.save(folder, temperature) | {"base_model": base}


@dataclass(frozen=True, kw_only=True)
class Distill(Teaching):
    teacher: Method = field(metadata={"plain": "prompting", "answered": "answer_probe"})
    pool_size: int = 1000
    teacher_train_size: int | None = None
    scores: bool = derived(True)  # whether the teacher's model gives probabilities
    unlabelled: str | None = derived(None)  # a hash of the file's rows that have no label
    resembles: bool = field(default=False, metadata={"derived": True, "neutral": True})  # but see `id_version`

    id_name = "distill"
    several_labels = True
    teacher_roles = ("general", "combined")

    def __post_init__(self) -> None:
        require_at_least(self, "method.", pool_size=1, teacher_train_size=1)
        super().__post_init__()

    @property
    def id_version(self) -> int:
        """Version 1 let the student learn from near-duplicates of the test rows, where they had no label."""
        return 2 if self.resembles else 1

    def bind(self, given: Inputs) -> Self:
        scores = not given.model or bool(given.model.capabilities & {Capability.SCORE, Capability.ENTAIL})
        unlabelled = None if (whole := with_unlabelled(given.corpus)) is given.corpus else whole.digest
        bound = super().bind(given)
        return replace(bound, scores=scores, unlabelled=unlabelled, resembles=resembles_labelled(given.corpus))

    def resolve_defaults(self, setup: Setup) -> Setup:
        """By default the teacher is calibrated, on the texts that it labels."""
        if self.scores:
            setup = replace(setup, prompt=setup.prompt or "question", scoring=setup.scoring or "batch")
        return super().resolve_defaults(setup)

    def identity(self, setup: Setup) -> dict[str, Any]:
        keys = {key: getattr(self, key) for key in ("pool_size", "teacher_train_size", "unlabelled")}
        return keys | super().identity(setup)

    def traits(self, context: Context) -> Traits:
        return replace(super().traits(context), reads_answers=False)

    def check(self, task: Task) -> None:
        Method.check(self, task.with_setup(shots=None))
        if not len(np.setdiff1d((stage := self._teacher_task(task)).test, task.labelled)):
            which = "text that has an answer" if self.teacher.traits(task.context).reads_answers else "text"
            raise Incompatible(f"Every {which} has a true label, so the teacher has none to give. Lower train_size.")
        self._check_teacher(stage)

    def fit(self, task: Task) -> Fitted:
        teacher = fit_method(self.teacher, stage := self._teacher_task(task))
        said = (found := answers(teacher, stage)).labels
        used = found.answered & ~np.isin(stage.test, task.labelled)
        if not used.any():
            raise InputError("None of the teacher's answers is a label word. Look at `icl-bench prompt`.")
        state: dict[str, Any] = {"rows": stage.test[used].tolist(), "labels": said[used].tolist()}
        spent = teacher.account.metrics | dict(found.metrics) | totals(teacher.account.metrics, found.metrics)
        read = np.unique(np.concatenate([task.labelled[:0], *teacher.account.examples.values()]))
        student = fit_method(self.student, self._student_task(task, state))
        outside = max(0, spent["labels_used"] - np.isin(read, task.labelled).sum())
        tokens, each = spent.get("tokens", 0), spent.get("tokens_per_prediction", 0)
        calls = max(len(said), round(tokens / each)) if each > 0 and len(read) else len(said)
        metrics = {name: spent[name] for name in FAULTS if spent.get(name)} | {
            "labels_used": task.size + outside,
            "teacher_labels": int(used.sum()),
            "teacher_calls": calls,
            "teacher_seconds": calls * spent["seconds_per_prediction"],
            "teacher_tokens": tokens or calls * each,
            "teacher_unparsed_share": float((~found.answered).mean()),
            "prompts_computed": spent.get("prompts_computed", 0),
        }
        account = replace(
            student.account,
            examples={"train": task.labelled, "taught": stage.test[used & (stage.test < len(task.corpus.texts))]},
            metrics=student.account.metrics | metrics,
            prompt=teacher.account.prompt,
            runtime_info=lambda: teacher.account.runtime_info() | student.account.runtime_info(),
        )
        return Distilled(student, self._student_model, state=state | {"student": student.state}, account=account)

    def load(self, saved: Saved) -> Fitted:
        context, task = self._student_context(saved.context), lambda: self._student_task(saved.task(), saved.state)
        student = load_fitted(self.student, Saved(saved.state["student"], context, saved.files, task))
        return Distilled(student, self._student_model)

    def work(self, task: Task) -> list[Work] | None:
        stage = self._teacher_task(task)
        rows = np.setdiff1d(stage.test, task.labelled)
        labels = np.arange(len(rows)) % (classes := len(task.corpus.classes))
        labels = np.eye(classes, dtype=np.int64)[labels] if task.corpus.several else labels
        learning = self._student_task(task, {"rows": rows, "labels": labels})
        teaching, learning_work = work_of(self.teacher, stage), work_of(self.student, learning)
        if teaching is None or learning_work is None:
            return None
        calls = (replace(part, teacher=not part.model) if isinstance(part, Reading) else part for part in teaching)
        return [*calls, *map(self._students, learning_work)]

    def for_shipping(self, task: Task, rows: np.ndarray, texts: np.ndarray) -> tuple[Method, Task]:
        """Where the file has no unlabelled rows, the teacher needs some of the labelled ones, so the labels stay."""
        student, whole = self.student.for_shipping(task, rows, texts)
        return replace(self, student=student), whole if task.corpus.unlabelled else task

    def _teacher_task(self, task: Task) -> Task:
        """Its test rows are the pool."""
        pool = pool_of(task, self.pool_size, answered=self.teacher.traits(task.context).reads_answers)
        labelled, split = task.in_labelling_order[: self.teacher_train_size], Split(task.split.train, pool)
        return super()._teacher_task(GivenRows(with_unlabelled(task.corpus), task.context, labelled, pool, split))

    def _student_task(self, task: Task, state: dict[str, Any]) -> Task:
        return replace(taught(task, state["rows"], state["labels"]), context=self._student_context(task.context))
