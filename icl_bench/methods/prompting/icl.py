"""Prompting and in-context learning, as in Pecher et al. 2024."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, ClassVar, Self, cast

import numpy as np

from icl_bench.data.corpus import Corpus, text_key
from icl_bench.data.spelling import normalise_text
from icl_bench.data.templates import Example
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.served_model import ServedModel
from icl_bench.engine.scoring.local_backend import LocalBackend
from icl_bench.errors import Incompatible, InputError, require_at_least
from icl_bench.methods.base import Inputs, Method, Traits, with_labels
from icl_bench.methods.fitted import Fitted, Saved
from icl_bench.methods.identity import derived
from icl_bench.methods.prompting.base import FittedPrompt, Prompted, prompt_account, prompt_state
from icl_bench.methods.prompting.label_questions import prompter_for
from icl_bench.methods.prompting.prompter import Case, Prompter
from icl_bench.methods.prompting.query_shots import EXAMPLES, Asking, FittedChoice, ShotRows
from icl_bench.methods.prompting.retrievers.base import Pool
from icl_bench.methods.prompting.whole_replies import PAPER_TOKENS
from icl_bench.methods.task import Context, LabelledRows, Scoring, Setup, Task
from icl_bench.methods.work import Work, prompting, tokens_of

PAPER_SHOTS = 4


def require_label_scores(setting: str, context: Context) -> None:
    if context.model and Capability.SCORE not in context.model.capabilities:
        raise Incompatible(f"{setting} takes label probabilities: pass model.logprobs=true for a chat endpoint.")


def balanced_shots(task: Task, number: int) -> np.ndarray:
    """The labelled rows that a run's seed draws as examples, before they are ordered."""
    return task.draw(task.labelled, "shots", "balanced")[:number] if number else task.test[:0]


@dataclass(frozen=True)
class FixedExample:
    """An entry of `method.examples`. `text` is a list where the dataset has several text columns."""

    text: str | tuple[str, ...]
    label: str

    def resolved(self, corpus: Corpus) -> Example:
        text = (self.text,) if isinstance(self.text, str) else self.text
        names = list(map(normalise_text, corpus.classes))
        if normalise_text(self.label) not in names:
            classes = ", ".join(corpus.classes)
            raise InputError(f"method.examples has the label {self.label!r}. The classes are: {classes}.")
        if len(text) != len(corpus.texts[0]):
            raise InputError(f"Each text of method.examples needs {len(corpus.texts[0])} parts, one for each column.")
        return text, names.index(normalise_text(self.label))


@dataclass(frozen=True, kw_only=True)
class SinglePrompt(Prompted):
    """One prompt for each test row, with no search. A subclass may change `shots`, which draws its examples."""

    max_tokens: int | None = None
    usual_scoring: str = derived("generate")

    id_keys: ClassVar[tuple[str, ...]] = ("max_tokens",)
    needs: ClassVar[tuple[Capability, ...]] = (Capability.GENERATE,)

    def __post_init__(self) -> None:
        require_at_least(self, "method.", max_tokens=1)

    def bind(self, given: Inputs) -> Self:
        """Where the labels' probabilities are exact they are used, and any other model writes its answer."""
        if isinstance(model := given.model, ServedModel):
            return replace(self, usual_scoring=model.protocol(model).usual_scoring(len(given.corpus.classes)))
        return replace(self, usual_scoring="auto" if isinstance(model, LocalModel) else "generate")

    def resolve_defaults(self, setup: Setup) -> Setup:
        return replace(
            with_labels(setup, trains=False),
            scoring=setup.scoring or (cast(Scoring, self.usual_scoring) if setup.whole_replies else "generate"),
            shots=PAPER_SHOTS if setup.shots is None else setup.shots,
            prompt=setup.prompt or "instruction",
            dev_size=None,
        )

    def identity(self, setup: Setup) -> dict[str, Any]:
        keys = {key: value for key, value in super().identity(setup).items() if key != "usual_scoring"}
        if setup.scoring != "generate":
            return keys | {"max_tokens": None}
        return keys | (
            {"whole_replies": True} if setup.whole_replies else {"max_tokens": self.max_tokens or PAPER_TOKENS}
        )

    def traits(self, context: Context) -> Traits:
        setup = context.setup
        return replace(super().traits(context), shares=["icl", setup.seed, setup.shots, setup.train_size])

    def check(self, task: Task) -> None:
        if (rule := task.setup.scoring) != "generate":
            require_label_scores(f"scoring={rule}", task.context)
        super().check(task)

    def shots(self, task: Task, context: Asking, number: int) -> ShotRows:
        """Labelled rows for the texts of `task.test`: [1, shot] where all share them, or else [test row, shot]."""
        return task.random("orderings").permutation(balanced_shots(task, number))[None]

    def demonstrations(self, task: Task, rows: np.ndarray) -> list[Example]:
        return task.examples(rows)

    def cases(self, task: Task, shots: ShotRows) -> list[Case]:
        examples, texts = [self.demonstrations(task, rows) for rows in shots], task.texts(task.test)
        if len(examples) == 1:
            return [(examples[0], texts)]
        return [(own, [text]) for own, text in zip(examples, texts, strict=True)]

    def pool(self, task: Task) -> Pool:
        return Pool(task)

    def first_prompt(self, task: Task) -> tuple[str, Prompter]:
        prompter = (context := self._asking(task)).prompter
        examples, texts = self.cases(task, self._within_context(task, context, task.setup.shots or 0)[1])[0]
        return prompter.prompt(examples, texts[0]), prompter

    def fit(self, task: Task, tuned: LocalBackend | None = None) -> Fitted:
        if len(task.test) == 1:  # for which shared shots and its own would have the same shape
            task = task.with_rows(task.in_labelling_order, task.test.repeat(2))
        prompter = (context := self._asking(task, tuned)).prompter
        number, rows = self._within_context(task, context, task.setup.shots or 0)
        cases, shown = self.cases(task, rows), np.unique(np.concatenate(rows))
        prompter.try_out(cases)
        state = prompt_state(prompter, cases[0][0] if len(rows) == 1 else (), prompter.offset(cases))
        examples = {"shots": rows[0] if len(rows) == 1 else shown}
        read = np.union1d(shown, task.labelled[context.pool.read]) if context.pool.read.any() else shown
        examples |= {"pool": read} if len(read) > len(shown) else {}
        state["number"] = None if len(rows) == 1 else number
        fitted = SinglePrompt.load(self, Saved(state, task.context, {}, lambda: task), tuned)
        fitted.account = prompt_account(prompter, cases[0][0], examples, len(read))
        fitted.account.metrics["shots_used"] = max(map(len, rows))
        return fitted

    def load(self, saved: Saved, tuned: LocalBackend | None = None) -> Fitted:
        context, state = saved.context, saved.state
        if not state.get("number"):
            return FittedPrompt(context, self.max_tokens, tuned, state=state)
        stored = saved.files.get(EXAMPLES)
        labelled = LabelledRows(**json.loads(stored)) if stored else saved.task().labelled_rows()
        return FittedChoice(context, self.max_tokens, tuned, state=state, method=self, labelled=labelled)

    def work(self, task: Task) -> Iterable[Work] | None:
        setup, shots = task.setup, task.setup.shots or 0
        drawn, shot_tokens = (setup.seed, setup.seeds, setup.train_size, shots, type(self).__name__), None
        if shots and task.model and task.model.kind == "seq2seq":  # which reads the shots again for every row
            examples = self.demonstrations(task, balanced_shots(task, shots))
            shot_tokens = tokens_of(task.model, [text for text, _ in examples])
        options: dict[str, Any] = {"max_tokens": self.max_tokens, "shot_tokens": shot_tokens}
        return [prompting(task, task.test, shots=shots, drawn=drawn, **options)]

    def _asking(self, task: Task, tuned: LocalBackend | None = None) -> Asking:
        prompter = prompter_for(task.context, tuned, max_tokens=self.max_tokens)
        return Asking(**vars(task.context), prompter=prompter, pool=self.pool(task))

    def _within_context(self, task: Task, context: Asking, number: int) -> tuple[int, ShotRows]:
        """Apply `overflow`, and give the number of shots that stay, and their rows."""
        chosen = cache(partial(self.shots, task, context))
        number = context.prompter.fit(lambda own: self.cases(task, chosen(own)), number)
        return number, chosen(number)


@dataclass(frozen=True, kw_only=True)
class Icl(SinglePrompt):
    """One class-balanced random set of examples, in random order, for all test rows; or the user's own, in order."""

    examples: tuple[FixedExample, ...] | None = None

    id_name = "icl"
    several_labels = True

    def resolve_defaults(self, setup: Setup) -> Setup:
        setup = super().resolve_defaults(setup)
        return replace(setup, shots=len(self.examples), train_size=None, sampling=None) if self.examples else setup

    def check(self, task: Task) -> None:
        super().check(task)
        if self.examples and task.corpus.several:
            raise Incompatible("An entry of method.examples has one label. With several labels a row, pass shots.")
        tested = set(map(text_key, task.texts(task.test))) if self.examples else set()
        for example in self.examples or ():
            if text_key(example.resolved(task.corpus)[0]) in tested:
                raise InputError(f"The example {example.text!r} is also a test row. Take it out of the data.")

    def demonstrations(self, task: Task, rows: np.ndarray) -> list[Example]:
        """The user's own take the places of the drawn rows."""
        if self.examples:
            return [example.resolved(task.corpus) for example in self.examples[: len(rows)]]
        return task.examples(rows)

    def fit(self, task: Task, tuned: LocalBackend | None = None) -> Fitted:
        fitted = super().fit(task)
        if self.examples:  # which are no rows of the data
            fitted.account.examples = {}
        return fitted


@dataclass(frozen=True, kw_only=True)
class Prompting(SinglePrompt):
    """No examples. The seed only chooses the test rows."""

    id_name = "prompting"
    several_labels = True
    sources = ("split",)
    for_shipping = Method.for_shipping  # so that a bias comes from more texts than one test has

    def resolve_defaults(self, setup: Setup) -> Setup:
        return replace(super().resolve_defaults(setup), shots=0, train_size=None, sampling=None)

    def traits(self, context: Context) -> Traits:
        return replace(super().traits(context), shares="prompting")
