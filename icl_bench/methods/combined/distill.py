"""A general method labels unlabelled training texts, and a specialised one learns from them and the true labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.data.sampling import Split
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.errors import Incompatible, InputError, require_at_least
from icl_bench.methods.base import Inputs, Method, Traits, require_needs, with_optional_labels
from icl_bench.methods.combined.teacher_pool import pool_of, taught, with_unlabelled
from icl_bench.methods.evaluation import answers
from icl_bench.methods.fitted import Fitted, Predictions, Saved, totals
from icl_bench.methods.fitting import fit_method, load_fitted, work_of
from icl_bench.methods.identity import derived
from icl_bench.methods.prompting.base import Prompted
from icl_bench.methods.prompting.prompter import Prompter
from icl_bench.methods.task import Context, GivenRows, Setup, Task
from icl_bench.methods.work import Reading, Seconds, Work

FAULTS = ("truncated_share", "cut_off_share", "refused_share", "endpoint_cut_share", "missing_label_share")
"""The teacher's metrics that the run takes over, as they make its labels suspect."""


@dataclass(eq=False)
class Distilled(Fitted):
    """The teacher is not needed again."""

    student: Fitted
    model: LocalModel | None  # the student's

    def predict(self, texts: Sequence[Text]) -> Predictions:
        return self.student.predict(texts)

    def files(self) -> dict[str, bytes]:
        return self.student.files()

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        base = self.model and {"name": self.model.name, "revision": self.model.revision}
        return self.student.save(folder, temperature) | {"base_model": base}


@dataclass(frozen=True, kw_only=True)
class Distill(Prompted):
    """The run's model and its keys `scoring`, `prompt`, `shots` and `dev_size` are the teacher's."""

    teacher: Method
    student: Method
    student_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    student_revision: str | None = None
    pool_size: int = 1000
    teacher_train_size: int | None = None
    scores: bool = derived(True)  # whether the teacher's model gives probabilities
    student_kind: str | None = None  # filled in from its model
    unlabelled: str | None = derived(None)  # a hash of the file's rows that have no label

    id_name = "distill"
    role = "combined"
    sources = Method.sources

    def __post_init__(self) -> None:
        require_at_least(self, "method.", pool_size=1, teacher_train_size=1)
        for key, role, example in (("teacher", "general", "prompting"), ("student", "specialised", "linear_probe")):
            if getattr(self, key).role != role:
                raise InputError(f"method.{key} must be a {role} method, such as {example}.")

    @property
    def needs(self) -> tuple[Capability, ...]:  # type: ignore[override]
        return self.teacher.needs

    @property
    def id_version(self) -> int:
        return self.teacher.id_version + self.student.id_version - 1

    def bind(self, given: Inputs) -> Self:
        keys: dict[str, Any] = {"teacher": self.teacher.bind(given)}
        keys["scores"] = not given.model or bool(given.model.capabilities & {Capability.SCORE, Capability.ENTAIL})
        keys["unlabelled"] = None if (whole := with_unlabelled(given.corpus)) is given.corpus else whole.digest
        if own := self._student_model:
            require_needs(self.student, "distill's student", own := given.pinned(own, "student_model"))
            keys |= {"student_model": own.name, "student_revision": own.revision, "student_kind": own.kind}
        return replace(self, student=self.student.bind(given._replace(model=own)), **keys)

    def resolve_defaults(self, setup: Setup) -> Setup:
        """By default the teacher is calibrated, on the texts that it labels."""
        labels = with_optional_labels(setup)
        wanted = replace(setup, train_size="full", prompt=setup.prompt or ("question" if self.scores else None))
        scoring = setup.scoring or ("batch" if self.scores else None)
        own = self.teacher.resolve_defaults(replace(wanted, scoring=scoring))
        return replace(own, train_size=labels.train_size, sampling=labels.sampling)

    def identity(self, setup: Setup) -> dict[str, Any]:
        keys: dict[str, Any] = {key: getattr(self, key) for key in ("pool_size", "teacher_train_size", "unlabelled")}
        for name, own in (("teacher", setup), ("student", self._student_setup(setup))):
            cls = type(part := getattr(self, name))
            keys[name] = vars(cls).get("id_name", f"{cls.__module__}.{cls.__qualname__}")
            keys |= {f"{name}.{key}": value for key, value in part.identity(own).items()}
        if model := self._student_model:
            keys |= {"student_model": model.identity()["name"], "student_revision": model.revision}
        return keys

    def traits(self, context: Context) -> Traits:
        teacher, student = self.teacher.traits(context), self.student.traits(self._student_context(context))
        return replace(
            super().traits(context),
            asked=[*teacher.asked, *student.asked],
            chat=teacher.chat,
            helpers=[*filter(None, [self._student_model]), *teacher.helpers, *student.helpers],
            shares="prompting",
            saves=student.saves,
        )

    def check(self, task: Task) -> None:
        Method.check(self, task.with_setup(shots=None))
        if not len(np.setdiff1d((stage := self._teacher_task(task)).test, task.labelled)):
            raise Incompatible("Every text has a true label, so the teacher has none to give. Lower train_size.")
        if stage.setup.train_size == 0:
            raise Incompatible("This teacher reads true labels, and train_size=0 gives it none.")
        self.teacher.check(stage)

    def first_prompt(self, task: Task) -> tuple[str, Prompter]:
        if not isinstance(self.teacher, Prompted):
            raise InputError("This teacher has no prompt.")
        return self.teacher.first_prompt(self._teacher_task(task))

    def fit(self, task: Task) -> Fitted:
        teacher = fit_method(self.teacher, stage := self._teacher_task(task))
        said = (found := answers(teacher, stage)).labels
        used = (said >= 0) & ~np.isin(stage.test, task.labelled)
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
            "teacher_unparsed_share": float((said < 0).mean()),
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
        learning = self._student_task(task, {"rows": rows, "labels": np.arange(len(rows)) % len(task.corpus.classes)})
        teaching, learning_work = work_of(self.teacher, stage), work_of(self.student, learning)
        if teaching is None or learning_work is None:
            return None
        calls = (replace(part, teacher=not part.model) if isinstance(part, Reading) else part for part in teaching)
        own = (
            part if isinstance(part, Seconds) else replace(part, model=part.model or self._student_model)
            for part in learning_work
        )
        return [*calls, *own]

    def for_shipping(self, task: Task, rows: np.ndarray, texts: np.ndarray) -> tuple[Method, Task]:
        """Where the file has no unlabelled rows, the teacher needs some of the labelled ones, so the labels stay."""
        student, whole = self.student.for_shipping(task, rows, texts)
        return replace(self, student=student), whole if task.corpus.unlabelled else task

    @property
    def _student_model(self) -> LocalModel | None:
        kind: Any = self.student_kind
        return LocalModel(self.student_model, revision=self.student_revision, kind=kind) if self.student.needs else None

    def _student_setup(self, setup: Setup) -> Setup:
        """A student that is prompted gets the teacher's wording."""
        own = replace(setup, train_size="full", scoring=None, shots=None, chat_turns=None, objective=None)
        own = replace(own, prompt=setup.prompt or "minimal", overflow=setup.overflow or "error")
        return self.student.resolve_defaults(own)

    def _student_context(self, context: Context) -> Context:
        setup, models = self._student_setup(context.setup), context.model_cache.beside
        return replace(context, model=self._student_model, setup=setup, model_cache=models)

    def _teacher_task(self, task: Task) -> Task:
        """Its test rows are the pool."""
        reads = self.teacher.resolve_defaults(replace(task.setup, train_size="full")).train_size is not None
        labelled, pool = task.in_labelling_order[: self.teacher_train_size], pool_of(task, self.pool_size)
        stage = GivenRows(with_unlabelled(task.corpus), task.context, labelled, pool, Split(task.split.train, pool))
        return stage.with_setup(train_size=len(labelled) if reads else None, objective=None)

    def _student_task(self, task: Task, state: dict[str, Any]) -> Task:
        return replace(taught(task, state["rows"], state["labels"]), context=self._student_context(task.context))
