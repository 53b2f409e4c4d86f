"""The first lines of `advise --answer`: whether the user's own large model is good enough, and what labels add."""

from collections.abc import Iterator, Sequence

import numpy as np

from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.contenders.sweep_design import JOINED, STORED
from icl_bench.advice.contenders.trials import Trial, best_of
from icl_bench.advice.decision.verdict import Situation, beats_guessing, in_points, signed
from icl_bench.analysis.statistics.differences import design_effect
from icl_bench.data.answers import answer_of
from icl_bench.data.corpus import Corpus
from icl_bench.methods.prompting.stored_answers import StoredAnswers, commonest, unread_answers
from icl_bench.metrics import is_right
from icl_bench.promises import RISK, highest_rate, lowest_rate
from icl_bench.terminal import count


def judgement(trials: Sequence[Trial], situation: Situation) -> list[str]:
    """A sentence for each question, and none without stored answers."""
    stored, joined = (_tested(trials, title) for title in (STORED, JOINED))
    if not stored:
        return []
    return [_good_enough(stored, trials, situation), *([_labels_add(stored, joined, situation)] if joined else [])]


def answer_lines(trials: Sequence[Trial], corpus: Corpus) -> Iterator[str]:
    """For the data check."""
    if not (stored := _tested(trials, STORED)) or not isinstance(method := stored.specs[0].method, StoredAnswers):
        return
    texts = [*corpus.texts, *(text for text, _ in corpus.unlabelled)]
    answered = sum(bool(answer_of(text).reply) for text in texts)
    yield f"Your large model has answered {answered:,} of {count(len(texts), 'row')}."
    if unread := unread_answers(texts, corpus.classes, method.words, corpus.several):
        yield (
            f"Answers that are none of the classes count as wrong, in {count(unread.total(), 'row')}: "
            f"{commonest(unread)}. If one is a class that no labelled row has, label a row of it."
        )


def _tested(trials: Sequence[Trial], title: str) -> Trial | None:
    return next((trial for trial in trials if trial.title == title and trial.status == "tested"), None)


def _good_enough(stored: Trial, trials: Sequence[Trial], situation: Situation) -> str:
    result, (share, low, high) = stored.result, _accuracy(stored.result)
    right = f"right on {share:.0%} of {count(result.tested, 'labelled row')} ({low:.0%} to {high:.0%})"
    if not beats_guessing(stored, trials, situation):
        return (
            f"Your large model is not shown to be good enough: it is {right}, which is not clearly better than "
            "guessing. Check that each answer stands in its own text's row."
        )
    rival = best_of([trial for trial in trials if trial.contender.side == "trained"])
    assert rival
    if (lead := situation.rare.lead(result, rival.result)).high < 0:
        return (
            f"Your large model is not good enough: it is {right}, and {rival.title}, trained on your labels alone, is "
            f"{in_points(-lead.mean)} better."
        )
    against = f"{in_points(lead.mean)} better than" if lead.low > 0 else "not clearly better or worse than"
    return (
        f"Your large model is good enough if {share:.0%} right will do: it is {right}, and {against} a small model "
        "trained on your labels alone."
    )


def _labels_add(stored: Trial, joined: Trial, situation: Situation) -> str:
    lead, labels = situation.rare.lead(joined.result, stored.result), count(situation.labels, "label")
    together = f"joined with them, it is right on {_accuracy(joined.result)[0]:.0%}"
    if lead.low > 0:
        return f"Your {labels} improve it: {together}, and its score changes by {signed(lead)}."
    return f"Your {labels} add nothing clear so far: {together}, and its score changes by {signed(lead)}."


def _accuracy(result: HeldOut) -> tuple[float, float, float]:
    """With its 95% interval."""
    right = is_right(result.labels, result.predicted).astype(float)
    share, rows = float(np.mean(right)), result.tested / design_effect(right, result.rows, result.units)
    return share, float(lowest_rate(share * rows, rows, RISK / 2)), float(highest_rate(share * rows, rows, RISK / 2))
