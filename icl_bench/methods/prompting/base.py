"""What all methods with a prompt have in common, and the prompt that they fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.scoring.local_backend import LocalBackend
from icl_bench.errors import Incompatible
from icl_bench.methods.base import Method
from icl_bench.methods.fitted import Account, Fitted, Predictions, Saved, weight_files
from icl_bench.methods.prompting.calibration import Array
from icl_bench.methods.prompting.label_questions import prompter_for
from icl_bench.methods.prompting.prompter import Case, Prompter, Shots
from icl_bench.methods.prompting.text_scoring import require_text_scores
from icl_bench.methods.task import Context, Task


@dataclass(frozen=True, kw_only=True)
class Prompted(Method):
    role = "general"
    needs: ClassVar[tuple[Capability, ...]] = (Capability.SCORE,)
    sources: ClassVar[tuple[str, ...]] = ("split", "labels", "shots", "order")

    def check(self, task: Task) -> None:
        if task.setup.scoring == "channel":
            if task.corpus.several:
                raise Incompatible("Several labels a row take a yes or a no each, and scoring=channel asks for texts.")
            if {Capability.TRAIN, Capability.ADAPT} & {*self.needs}:
                raise Incompatible("This method learns to give the label, and scoring=channel asks for the text.")
            require_text_scores("scoring=channel", task.context)
        super().check(task)

    def first_prompt(self, task: Task) -> tuple[str, Prompter]:
        """The first prompt about a test row that a run would send. By default it has no shots."""
        return (prompter := prompter_for(task.context)).prompt((), task.corpus.texts[task.test[0]]), prompter

    def for_shipping(self, task: Task, rows: np.ndarray, texts: np.ndarray) -> tuple[Method, Task]:
        """A frozen model's prompt stays the one that was tested."""
        frozen = self.role == "general" or self.study == "ordering"
        return (self, task) if frozen else super().for_shipping(task, rows, texts)

    def load(self, saved: Saved) -> Fitted:
        return FittedPrompt(saved.context, state=saved.state)


@dataclass(eq=False)
class FittedPrompt(Fitted):
    """One prompt for all texts. Its state has the `shots`, the `limit` of characters, and the `bias` of its scores."""

    context: Context
    max_tokens: int | None = None
    tuned: LocalBackend | None = None  # in place of the frozen model

    def prompter(self) -> Prompter:
        limits = {"limit": self.state["limit"], "reply_tokens": self.state.get("reply_tokens", 0)}
        return prompter_for(self.context, self.tuned, max_tokens=self.max_tokens, **limits)

    def cases(self, prompter: Prompter, texts: Sequence[Text]) -> Sequence[Case]:
        return [([(tuple(text), label) for text, label in self.state["shots"]], texts)]

    def predict(self, texts: Sequence[Text]) -> Predictions:
        """Under `overflow=truncate`, the shots stay as they are, and only a query that doesn't fit loses more."""
        cases = self.cases(prompter := self.prompter(), texts)
        judged = prompter.tokens > 0
        if prompter.setup.overflow == "truncate":
            cases = [(shots, prompter.shortened(shots, texts)) for shots, texts in cases]
        found = prompter.predict(cases, None if self.state["bias"] is None else np.array(self.state["bias"]))
        if judged:  # the candidates for its shots are part of what a prediction costs
            spent = {"seconds_per_prediction": prompter.spent.seconds, "tokens_per_prediction": prompter.spent.tokens}
            return replace(found, metrics={**found.metrics, **{name: own / len(texts) for name, own in spent.items()}})
        return found

    def files(self) -> dict[str, bytes]:
        return {} if self.tuned is None else weight_files(self.tuned.weights)

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        """The channel has a prompt for each label, so it is not written out."""
        entries = super().save(folder, temperature) | {"examples": len(self.state["shots"])}
        plain = not self.tuned and self.context.setup.scoring != "channel"
        return entries | (write_prompts(folder, [self]) if plain else {})


def prompt_state(prompter: Prompter, shots: Shots, offset: Array | None) -> dict[str, Any]:
    state = {"shots": list(shots), "limit": prompter.limit, "bias": None if offset is None else offset.ravel().tolist()}
    return state | ({"reply_tokens": prompter.reply_tokens} if prompter.reply_tokens else {})


def prompt_account(prompter: Prompter, shots: Shots, examples: dict[str, np.ndarray], labels_used: int) -> Account:
    metrics = {"labels_used": labels_used, "shots_used": len(shots), "truncated_share": prompter.truncated}
    account = Account(examples=examples, metrics=prompter.totals() | metrics, prompt=prompter.outline(shots))
    return replace(account, runtime_info=prompter.backend.runtime_info)


def write_prompts(folder: Path, fitted: Sequence[FittedPrompt]) -> dict[str, Any]:
    """Each as the model sees it, with the columns' names in braces, for use without icl-bench."""
    prompts, context = [], fitted[0].context
    for own in fitted:
        prompter, limit = replace(own.prompter(), limit=None), own.state["limit"]
        shots = [(prompter.cut(tuple(text), limit), label) for text, label in own.state["shots"]]
        query, tokens = tuple(f"{{{name}}}" for name in context.columns), prompter.backend.tokens
        alone = tokens is None or tokens.seq2seq or prompter.form != "text"
        answers = prompter.template.label_words if alone else prompter.template.continuations
        for text in prompter.prompts(shots, query):
            text = tokens.render(text, prompter.form) if tokens else prompter.readable(text)
            prompts.append({"text": text, "answers": answers, "bias": own.state["bias"], "most_characters": limit})
    (folder / "prompt.txt").write_text("\n\n---\n\n".join(prompt["text"] for prompt in prompts), encoding="utf-8")
    if context.template.questions:
        return {"usage": "`prompt.txt` has a prompt for each class. A text gets those to which the model says yes."}
    scored = "prompt" if isinstance(context.model, LocalModel) else "served"
    return {"library": "generation" if context.setup.scoring == "generate" else scored, "prompts": prompts}
