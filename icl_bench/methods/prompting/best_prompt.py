"""Choose a wording, a scoring rule and a number of shots on the labelled rows, and test only the winner."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from icl_bench.errors import ContextOverflow, InputError, require_at_least
from icl_bench.methods.base import Traits, with_labels
from icl_bench.methods.fitted import Fitted, Saved, totals
from icl_bench.methods.prompting.base import FittedPrompt, prompt_account, prompt_state
from icl_bench.methods.prompting.calibration import Array, bias, probabilities
from icl_bench.methods.prompting.prompter import Prompter
from icl_bench.methods.prompting.several_wordings import SeveralWordings
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.work import Work, prompting

TEMPERATURES = 2.0 ** np.arange(-2, 3)
CALIBRATION_ROWS = 64
"""The fewest texts that a batch bias is taken from. Unlabelled ones make up the number."""
POOL = 4
"""Shots are drawn from the first POOL times as many labelled rows, so that larger sizes reuse their scores."""


def balanced_brier(scores: Array, labels: np.ndarray) -> float:
    """The mean over classes of the Brier score of scores, [example, label], at the best of TEMPERATURES.

    Unlike accuracy it tells candidates apart on a few rows, and the temperature keeps mere confidence from counting.
    """
    errors = ((probabilities(scores / TEMPERATURES[:, None, None]) - np.eye(scores.shape[1])[labels]) ** 2).sum(axis=-1)
    return float(np.average(errors, axis=1, weights=1 / np.bincount(labels)[labels]).min())


class Trial(NamedTuple):
    loss: float
    wording: str
    scoring: str
    shots: np.ndarray  # rows
    offset: Array


@dataclass(frozen=True, kw_only=True)
class BestPrompt(SeveralWordings):
    rules: tuple[Literal["direct", "pmi", "contextual", "batch"], ...] = ("direct", "contextual", "batch")
    shot_counts: tuple[int, ...] = (0, 4)
    finalists: int | None = 2
    max_rows: int = 256

    id_name = "best_prompt"
    id_keys = ("rules", "shot_counts", "finalists", "max_rows")

    def __post_init__(self) -> None:
        require_at_least(self, "method.", finalists=1, max_rows=1)
        if not self.rules or not self.shot_counts or min(self.shot_counts) < 0:
            raise InputError("method.rules and method.shot_counts each need an entry, and no count may be negative.")

    def resolve_defaults(self, setup: Setup) -> Setup:
        return replace(with_labels(setup, trains=True), scoring=None, shots=None, prompt=None, dev_size=None)

    def traits(self, context: Context) -> Traits:
        traits, setup = super().traits(context), context.setup
        asked = [own._replace(optional=True) for own in traits.asked]
        shares = traits.shares if setup.split == "official" else ["best_prompt", setup.seed]
        return replace(traits, asked=asked, shares=shares, holds_out=traits.holds_out or max(self.shot_counts) > 0)

    def check(self, task: Task) -> None:
        super().check(task)
        if not self._counts(task):
            raise InputError(f"train_size={task.size} is too few: at most half of the labels may be shots.")

    def fit(self, task: Task) -> Fitted:
        counts, order = self._counts(task), task.in_labelling_order
        pool = task.draw(order[: POOL * counts[-1]], "shots", "balanced")[: counts[-1]] if counts[-1] else order[:0]
        rows = _judges(task, pool)[: self.max_rows]
        if not len(rows):
            raise InputError("Every labelled row is in a group with a shot. Raise train_size, or lower the shots.")
        queries = np.concatenate([rows, task.unlabelled(max(0, CALIBRATION_ROWS - len(rows)))])
        trials: list[Trial] = []
        prompters, wordings = [], list(self.wordings or ())
        for number in counts:
            shots = task.random("orderings").permutation(pool[:number])
            for wording in wordings:
                prompters.append(Prompter.of(self.worded(task.context, wording)))
                trials += self._try(task, prompters[-1], shots, queries, task.corpus.labels[rows])
            if number == counts[0]:
                wordings = list(dict.fromkeys(trial.wording for trial in _ranked(trials)))[: self.finalists]
        if not trials:
            raise ContextOverflow("No wording fits the model's context. Pass overflow=truncate.")
        best = (trials := _ranked(trials))[0]
        prompter, examples = Prompter.of(context := self.worded(task.context, best.wording)), task.examples(best.shots)
        kept = prompter.fit(lambda number: [(examples[:number], task.texts(task.test))], len(examples))
        read = {"shots": best.shots[:kept], "pool": pool, "validation": rows}
        account = prompt_account(prompter, examples[:kept], read, len(pool) + len(rows))
        account.metrics |= totals(*(own.totals() for own in prompters))
        account.trials = [
            {"wording": trial.wording, "scoring": trial.scoring, "shots": len(trial.shots), "loss": trial.loss}
            for trial in trials
        ]
        state = prompt_state(prompter, examples[:kept], best.offset) | {"wording": best.wording}
        return FittedPrompt(context, state=state, account=account)

    def load(self, saved: Saved) -> Fitted:
        return FittedPrompt(self.worded(saved.context, saved.state["wording"]), state=saved.state)

    def work(self, task: Task) -> Iterator[Work]:
        rows = task.split.train[: max(CALIBRATION_ROWS, min(task.size, self.max_rows))]
        for at, shots in enumerate(sorted(self.shot_counts)):
            for template in self.templates[: self.finalists if at else None]:
                yield prompting(task, rows, template=template, shots=shots, drawn=(task.setup.seed, shots))
        fewest = min(self.shot_counts)
        yield prompting(task, task.test, template=self.templates[0], shots=fewest, drawn=repr(task.setup))

    def _counts(self, task: Task) -> list[int]:
        return sorted({number for number in self.shot_counts if 2 * number <= task.size})

    def _try(
        self, task: Task, prompter: Prompter, shots: np.ndarray, queries: np.ndarray, labels: np.ndarray
    ) -> list[Trial]:
        """A trial for each rule, or none if the prompt does not fit. The first of `queries` have the `labels`."""
        examples, texts = task.examples(shots), task.texts(queries)
        try:
            if prompter.fit(lambda number: [(examples[:number], texts)], len(shots)) < len(shots):
                return []
        except ContextOverflow:
            return []
        scores, content_free = prompter.scores([examples], texts)
        offsets = {rule: bias(rule, scores, content_free)[0, 0] for rule in self.rules}
        losses = {rule: balanced_brier(scores[0, : len(labels)] - offsets[rule], labels) for rule in offsets}
        return [Trial(losses[rule], str(prompter.setup.prompt), rule, shots, offsets[rule]) for rule in offsets]


def _judges(task: Task, shots: np.ndarray) -> np.ndarray:
    """The labelled rows that are no shot, and are in no shot's group."""
    order, families = task.in_labelling_order, task.families
    return order[~np.isin(families[order], families[shots])]


def _ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Ties go to the earlier trial, which has no more shots."""
    return sorted(trials, key=lambda trial: round(trial.loss, 6))
