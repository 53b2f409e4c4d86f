"""What the methods have in common that hold a general method, the teacher, and a specialised one, the student."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self

from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.errors import Incompatible, InputError
from icl_bench.methods.base import Inputs, Method, Traits, require_needs, with_optional_labels
from icl_bench.methods.fitted import WEIGHTS, Fitted, Saved
from icl_bench.methods.prompting.base import Prompted
from icl_bench.methods.prompting.prompter import Prompter
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.work import Seconds, Work

FAULTS = ("truncated_share", "cut_off_share", "refused_share", "endpoint_cut_share", "missing_label_share")
"""The teacher's metrics that the run takes over, as they make its answers suspect."""


@dataclass(frozen=True, kw_only=True)
class Teaching(Prompted):
    """The run's model and its keys `scoring`, `prompt`, `shots` and `dev_size` are the teacher's."""

    teacher: Method
    student: Method
    student_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    student_revision: str | None = None
    student_kind: str | None = None  # filled in from its model

    role = "combined"
    sources = Method.sources
    teacher_roles: ClassVar[tuple[str, ...]] = ("general",)

    def __post_init__(self) -> None:
        if self.teacher.role not in self.teacher_roles:
            raise InputError(f"method.teacher must be a {' or '.join(self.teacher_roles)} method, such as prompting.")
        if self.student.role != "specialised":
            raise InputError("method.student must be a specialised method, such as linear_probe.")

    @property
    def needs(self) -> tuple[Capability, ...]:  # type: ignore[override]
        return self.teacher.needs

    @property
    def id_version(self) -> int:
        return self.teacher.id_version + self.student.id_version - 1

    def bind(self, given: Inputs) -> Self:
        keys: dict[str, Any] = {"teacher": self.teacher.bind(given)}
        if own := self._student_model:
            require_needs(self.student, f"{self.id_name}'s student", own := given.pinned(own, "student_model"))
            keys |= {"student_model": own.name, "student_revision": own.revision, "student_kind": own.kind}
        return replace(self, student=self.student.bind(given._replace(model=own, as_student=True)), **keys)

    def resolve_defaults(self, setup: Setup) -> Setup:
        labels, own = with_optional_labels(setup), self.teacher.resolve_defaults(replace(setup, train_size="full"))
        return replace(own, train_size=labels.train_size, sampling=labels.sampling)

    def identity(self, setup: Setup) -> dict[str, Any]:
        keys: dict[str, Any] = {}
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
            reads_answers=teacher.reads_answers,
        )

    def first_prompt(self, task: Task) -> tuple[str, Prompter]:
        if not isinstance(self.teacher, Prompted):
            raise InputError("This teacher has no prompt.")
        return self.teacher.first_prompt(self._teacher_task(task))

    def _teacher_task(self, task: Task) -> Task:
        """Of a teacher that reads no labels, the `train_size` is None."""
        reads = self.teacher.resolve_defaults(replace(task.setup, train_size="full")).train_size is not None
        return task.with_setup(train_size=task.size if reads else None, objective=None)

    def _check_teacher(self, stage: Task) -> None:
        if stage.setup.train_size == 0 and self.teacher.role == "general":
            raise Incompatible("This teacher reads true labels, and train_size=0 gives it none.")
        self.teacher.check(stage)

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

    def _students(self, work: Work) -> Work:
        """For the bill."""
        return work if isinstance(work, Seconds) else replace(work, model=work.model or self._student_model)


def files_of(teacher: Fitted | None, student: Fitted | None) -> dict[str, bytes]:
    """Each part's under its name, but for the student's weights, which a run may keep."""
    asked, learnt = (own.files() if own else {} for own in (teacher, student))
    files = {f"teacher-{name}": content for name, content in asked.items()}
    return files | {name if name == WEIGHTS else f"student-{name}": content for name, content in learnt.items()}


def saved_part(saved: Saved, name: str, context: Context, task_of: Callable[[Task], Task]) -> Saved:
    """What `files_of` and the state hold of the teacher or the student."""
    files = {key.partition("-")[2]: own for key, own in saved.files.items() if key.startswith(f"{name}-")}
    files |= {WEIGHTS: saved.files[WEIGHTS]} if name == "student" and WEIGHTS in saved.files else {}
    return Saved(saved.state[name], context, files, lambda: task_of(saved.task()))


def card_entries(teacher: Fitted | None, student_model: LocalModel | None) -> dict[str, Any]:
    """The card must tell of the training texts that the teacher's prompts hold."""
    with TemporaryDirectory(prefix="icl-bench-") as scratch:
        entries = {"examples": teacher and teacher.save(Path(scratch), 1.0).get("examples")}
    if student_model:
        entries["base_model"] = {"name": student_model.name, "revision": student_model.revision}
    return entries
