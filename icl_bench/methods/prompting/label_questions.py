"""With several labels a row, a model is asked for a yes or a no on each label.

A question comes after its text, so a decoder reads the shots and the text once for all labels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from icl_bench.data.corpus import Text
from icl_bench.data.templates import Example
from icl_bench.engine.backend import Answers, Backend
from icl_bench.methods.fitted import Predictions
from icl_bench.methods.prompting.calibration import CONTENT_FREE, FEWEST_ROWS, SELDOM, SURE, Array
from icl_bench.methods.prompting.prompter import Case, Prompter, Shots
from icl_bench.methods.task import Context


def prompter_for(context: Context, backend: Backend | None = None, **options: Any) -> Prompter:
    if not (questions := context.template.questions):
        return Prompter.of(context, backend, **options)
    asked = replace(context, template=context.template.yes_or_no())
    return LabelQuestions.of(asked, backend, questions=questions, **options)


@dataclass
class LabelQuestions(Prompter):
    """Its template's words are no and yes, and its scores are [query, label]: the log-odds of a yes."""

    questions: Sequence[str] = ()

    def prompt(self, shots: Shots, text: Text) -> str:
        """With the longest question."""
        return next(self.prompts(shots, text, [self._longest_question]))

    def prompts(self, shots: Shots, text: Text, questions: Sequence[str] = ()) -> Iterator[str]:
        shots, text = self._as_read(shots, text)
        answered = self._answered(shots)
        return (self._written(answered, (*text, question)) for question in questions or self.questions)

    def offset(self, cases: Sequence[Case], tested: bool = True) -> Array | None:
        if self.setup.scoring not in ("batch", "auto"):
            return np.zeros(len(self.questions)) if self.setup.scoring == "direct" else super().offset(cases, tested)
        odds = self._calibration_scores(cases, tested)
        return one_label_a_row(odds) if self.setup.scoring == "batch" or leans(odds) else np.zeros(odds.shape[1])

    def predict(self, cases: Sequence[Case], offset: Array | None) -> Predictions:
        """A reply that is neither yes nor no gives no label, and counts in `unparsed_share`."""
        metrics = self._costs(answers := self._ask(cases))
        if self.setup.scoring == "generate":
            said = self._read(answers.values.ravel().tolist()).reshape(answers.values.shape)
            metrics |= {"unparsed_share": float((said < 0).mean())} | self.totals()
            return Predictions((said == 1).astype(np.int64), None, metrics, unread=said.max(axis=1) < 0)
        return Predictions.each(expit(answers.values - self._offsets(cases, offset)), **metrics, **self.totals())

    @cached_property
    def _longest_question(self) -> str:
        tokens = self.backend.tokens
        lengths = map(len, tokens.encode(self.questions) if tokens else self.questions)
        return self.questions[int(np.argmax(list(lengths)))]

    def _answered(self, shots: Shots) -> list[Example]:
        """Each shot is asked about one label that it has and one that it lacks: those asked about least so far."""
        asked, found = np.zeros((2, len(self.questions)), dtype=int), []
        for number, (text, labels) in enumerate(shots):
            for answer in (0, 1) if number % 2 else (1, 0):
                if len(among := np.flatnonzero(np.isin(range(len(self.questions)), labels) == answer)):
                    label = among[np.lexsort((-asked[1 - answer, among], asked[answer, among]))[0]]
                    asked[answer, label] += 1
                    found.append(((*text, self.questions[label]), answer))
        return found

    def _ask(self, cases: Sequence[Case]) -> Answers:
        shape = (sum(len(texts) for _, texts in cases), len(self.questions))
        found = self._in_chunks(self._ask_labels, self._prompts(cases), shape[0] * shape[1])
        values = found.values if self.setup.scoring == "generate" else found.values[:, 1] - found.values[:, 0]
        seconds, tokens = (own.reshape(shape).sum(axis=1) for own in (found.seconds, found.tokens))
        return Answers(values.reshape(shape), seconds, tokens, found.faults)

    def _costs(self, answers: Answers) -> dict[str, float]:
        return super()._costs(answers) | {name: own / answers.values.size for name, own in answers.faults.items()}

    def _content_free_offsets(self, cases: Sequence[Case]) -> Array:
        free = self.scores([shots for shots, _ in cases], [])[1]
        return free[:, : 1 if self.setup.scoring == "pmi" else len(CONTENT_FREE)].mean(axis=1)


def one_label_a_row(odds: Array) -> Array:
    """[label]: an offset that takes off each label's mean log-odds, and then leaves as many yeses as rows."""
    means = odds.mean(axis=0)
    return means + np.quantile(odds - means, 1 - 1 / odds.shape[1])


def leans(odds: Array) -> bool:
    """Whether half of the labels or more hardly ever get a sure yes, or a sure no.

    Few yeses alone don't show it, as most rows may rightly have no label.
    """
    rows, labels = odds.shape
    sure = np.minimum(*((expit(sign * odds) >= SURE).sum(axis=0) for sign in (1, -1)))
    return rows >= FEWEST_ROWS and 2 * (sure >= max(1, SELDOM * rows / labels)).sum() <= labels
