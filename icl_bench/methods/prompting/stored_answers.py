"""The answers that a large model has given already, from a column of the data. Nothing is called."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from icl_bench.data.answers import answer_of
from icl_bench.data.corpus import Text
from icl_bench.data.listed_replies import read_label_set
from icl_bench.data.replies import UNPARSED, read_reply
from icl_bench.data.spelling import some
from icl_bench.engine.models.size import mean_tokens
from icl_bench.errors import Incompatible, InputError, require_at_least
from icl_bench.methods.base import Inputs, Method, Traits
from icl_bench.methods.fitted import Account, Fitted, Predictions, Saved
from icl_bench.methods.identity import derived
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.work import Work

CHECKED_ROWS, MOST_UNREAD = 1000, 0.5


def read_answers(texts: Sequence[Text], classes: Sequence[str], words: Sequence[str]) -> np.ndarray:
    """[text]: the class that its answer gives, by its name or else by its label word. A gap is UNPARSED too."""
    replies = [answer_of(text).reply for text in texts]
    read = {reply: read_reply(reply, classes) if reply else UNPARSED for reply in set(replies)}
    read |= {reply: read_reply(reply, words) for reply, label in read.items() if label == UNPARSED and reply and words}
    return np.array([read[reply] for reply in replies], dtype=np.int64)


def stored(texts: Sequence[Text], classes: Sequence[str], words: Sequence[str], several: bool) -> Predictions:
    """What their answers say, with no probabilities."""
    replies = [answer_of(text).reply for text in texts]
    if not several:
        return Predictions(read_answers(texts, classes, words), replies=replies)
    sets = {reply: read_label_set(reply, [*classes, *words]) for reply in set(replies)}
    labels = np.zeros((len(texts), len(classes)), dtype=np.int64)
    for row, reply in enumerate(replies):
        labels[row, [place % len(classes) for place in sets[reply] or ()]] = 1
    return Predictions(labels, replies=replies, unread=np.array([sets[reply] is None for reply in replies]))


def unread_answers(texts: Sequence[Text], classes: Sequence[str], words: Sequence[str], several: bool) -> Counter[str]:
    """The replies that give no class."""
    pairs = zip(map(answer_of, texts), stored(texts, classes, words, several).answered, strict=True)
    return Counter(answer.reply for answer, read in pairs if answer.reply and not read)


def commonest(replies: Counter[str]) -> str:
    """For a message."""
    return some([f"{reply[:40]!r} ({rows:,})" for reply, rows in replies.most_common()], 3)


@dataclass(eq=False)
class FittedAnswers(Fitted):
    """Its state has the `classes`, their `words`, the `prompt_tokens`, and the `usual` confidence, if any is stored."""

    def predict(self, texts: Sequence[Text]) -> Predictions:
        """The tokens are an estimate of what the same answers would take again."""
        said, given = stored(texts, self.state["classes"], self.state["words"], self.several), [*map(answer_of, texts)]
        calls = [" ".join([*text, answer.reply]) for text, answer in zip(texts, given, strict=True)]
        metrics = {"tokens_per_prediction": self.state["prompt_tokens"] + mean_tokens(None, calls)}
        metrics["tokens"] = len(texts) * metrics["tokens_per_prediction"]
        metrics["unparsed_share"] = float((~said.answered).mean())
        if (usual := self.state["usual"]) is None:
            return replace(said, metrics=metrics)
        classes, labels = len(self.state["classes"]), said.labels
        sure = np.array([usual if answer.confidence is None else answer.confidence for answer in given])
        if self.several:  # the confidence is in the whole set, and so the product over the classes
            sure = ((sure * said.answered) ** (1 / classes)).clip(0.5 + 1e-6)[:, None]
            return replace(said, probs=np.where(labels, sure, 1 - sure), metrics=metrics)
        sure = np.where(labels == UNPARSED, 1 / classes, sure.clip(1 / classes + 1e-6))[:, None]
        probs = np.where(np.arange(classes) == labels[:, None], sure, (1 - sure) / (classes - 1))
        return replace(said, probs=probs, metrics=metrics)

    def files(self) -> dict[str, bytes]:
        return {}

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        return {"usage": "The label is the class that your large model's answer names."}


@dataclass(frozen=True, kw_only=True)
class StoredAnswers(Method):
    prompt_tokens: int | None = None  # of a call, besides the text and the reply; by default those of the class list
    words: tuple[str, ...] = derived(())  # the label words, where they are not the classes' names

    id_name = "stored_answers"
    several_labels = True
    role = "general"
    sources = ("split",)

    def __post_init__(self) -> None:
        require_at_least(self, "method.", prompt_tokens=0)

    def bind(self, given: Inputs) -> Self:
        corpus = given.corpus
        if not given.dataset.answer_columns:
            raise Incompatible("Stored answers come from a column of your file. Name it with dataset.answer=COLUMN.")
        column, words = given.dataset.answer_columns[0], given.dataset.wording("minimal", corpus.classes).label_words
        every = (*corpus.texts, *(text for text, _ in corpus.unlabelled))
        if not (texts := [text for text in every if answer_of(text).reply][:CHECKED_ROWS]):
            raise InputError(f"The column {column!r} of dataset.answer is empty.")
        if (unread := unread_answers(texts, corpus.classes, words, corpus.several)).total() > MOST_UNREAD * len(texts):
            raise InputError(
                f"Most answers in the column {column!r} are none of the classes, as {commonest(unread)}. The classes "
                f"are: {some(corpus.classes)}. If the model has other words for them, give those in dataset.words."
            )
        return replace(self, words=() if words == corpus.classes else words)

    def resolve_defaults(self, setup: Setup) -> Setup:
        unused: dict[str, Any] = dict.fromkeys(("scoring", "shots", "train_size", "sampling", "dev_size", "prompt"))
        return replace(setup, **unused, overflow=None)

    def traits(self, context: Context) -> Traits:
        return Traits(reads_answers=True)

    def check(self, task: Task) -> None:
        if not task.corpus.answered[task.test].any():
            raise InputError("No test row has a stored answer. Label some of the rows that have one.")

    def work(self, task: Task) -> list[Work]:
        return []

    def fit(self, task: Task) -> Fitted:
        """A row whose confidence is missing gets the median of the training rows'."""
        known = [own for text in task.texts(task.split.train) if (own := answer_of(text).confidence) is not None]
        classes, tokens = task.corpus.classes, self.prompt_tokens
        if tokens is None:
            tokens = round(mean_tokens(None, [f"Classify the text as one of: {', '.join(self.words or classes)}."]))
        state = {"classes": list(classes), "words": list(self.words), "prompt_tokens": tokens}
        usual = float(np.median(known)) if known else None
        return FittedAnswers(state=state | {"usual": usual}, account=Account(metrics={"labels_used": 0}))

    def load(self, saved: Saved) -> Fitted:
        return FittedAnswers(state=saved.state)
