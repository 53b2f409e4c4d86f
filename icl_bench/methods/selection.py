"""Sample candidate prompts, rank them by a criterion, and keep the best (sections 3.3 and 4.5 of Xu et al. 2024)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from icl_bench.data.sampling import stream
from icl_bench.errors import Incompatible, InputError, require_at_least
from icl_bench.methods.base import DEFAULT_SHOTS, Traits, with_labels
from icl_bench.methods.fitted import Fitted
from icl_bench.methods.prompting.base import FittedPrompt, Prompted, prompt_account, prompt_state
from icl_bench.methods.prompting.calibration import Array, bias, probabilities
from icl_bench.methods.prompting.candidates import best, sample_candidates
from icl_bench.methods.prompting.prompter import Prompter
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.work import Work, prompting, some_dev

MAX_CANDIDATES = 100_000
APPEARANCES = 10
"""How many of the sampled sets an example is in, on average."""
RACE = (8, 24, 96)
"""The dev rows after which a race drops candidates. Each round keeps the same share, and the last leaves `top`."""


@dataclass(frozen=True)
class Evidence:
    """All that a criterion may see. Test rows are not part of it."""

    null: Array  # [candidate, label]: the direct distribution for the null input
    probs: Array  # [candidate, example, label]: the dev set under the scoring rule
    labels: np.ndarray  # the dev set's labels; empty unless the method says that it reads them


@dataclass(frozen=True, kw_only=True)
class Selection(Prompted):
    """A subclass gives `loss`, and says what it reads."""

    candidates: Literal["orderings", "sets"] = "orderings"
    orderings: int = 24
    top: int = 4
    prior: tuple[float, ...] | None = None
    racing: bool = False

    id_keys = ("candidates", "orderings", "top", "prior")
    study = "ordering"
    role = "none"
    reads_dev: ClassVar[bool] = True
    reads_labels: ClassVar[bool] = False  # of the dev rows
    ignores: ClassVar[tuple[str, ...]] = ("prior",)
    can_race: ClassVar[bool] = True  # False where `choose` needs every candidate's loss

    def __post_init__(self) -> None:
        require_at_least(self, "method.", orderings=1, top=1)

    def loss(self, evidence: Evidence) -> Array:
        """[candidate]; lower is better."""
        raise NotImplementedError

    def choose(self, candidates: np.ndarray, losses: Array) -> np.ndarray:
        """The prompts to evaluate, [kept, shot], best first."""
        return candidates[best(losses, self.top)]

    @property
    def races(self) -> bool:
        """A criterion that reads no dev row has nothing to save."""
        return self.racing and self.reads_dev and self.can_race

    def rounds(self, candidates: int, rows: int) -> list[tuple[int, int]]:
        """For each round, how many candidates are left in it, and on how many dev rows they are judged."""
        if not self.races:
            return [(candidates, rows)]
        marks, share = sorted({min(mark, rows) for mark in RACE}), min(1, self.top / candidates)
        return [(round(candidates * share ** (at / len(marks))), mark) for at, mark in enumerate(marks)]

    def resolve_defaults(self, setup: Setup) -> Setup:
        if setup.scoring == "generate":
            raise Incompatible("Selecting a prompt takes label probabilities, which scoring=generate does not give.")
        # A reduction is decided on the dev rows too, so that it is the same for every method.
        needs_dev = self.reads_dev or setup.overflow != "error"
        if needs_dev and setup.dev_size is None:
            raise InputError("dev_size must be a number for this method.")
        return replace(
            with_labels(setup, trains=False, sampling="natural"),
            scoring=setup.scoring or "direct",
            shots=DEFAULT_SHOTS if setup.shots is None else setup.shots,
            prompt=setup.prompt or "minimal",
            dev_size=setup.dev_size if needs_dev else None,
        )

    def identity(self, setup: Setup) -> dict[str, Any]:
        keys = super().identity(setup) | {"top": min(self.top, self.orderings)}
        return keys | dict.fromkeys(self.ignores if self.races else (*self.ignores, "racing"))

    def traits(self, context: Context) -> Traits:
        return replace(super().traits(context), shares=self._drawn(context.setup))

    def check(self, task: Task) -> None:
        super().check(task)
        pool, dev, rows = self._pool_size(task), task.setup.dev_size or 0, len(task.split.train)
        if self.orderings > MAX_CANDIDATES and math.perm(pool, min(task.setup.shots or 0, 9)) > MAX_CANDIDATES:
            raise InputError(f"method.orderings is {self.orderings:,}, and the limit is {MAX_CANDIDATES:,}.")
        if pool + dev > rows:
            raise InputError(
                f"{pool} examples and dev_size={dev} need {pool + dev:,} training rows, and there are {rows:,}. "
                "Lower shots or dev_size."
            )

    def first_prompt(self, task: Task) -> tuple[str, Prompter]:
        prompter = Prompter.of(task.context)
        candidates, _ = self._prepare(task, prompter)
        return prompter.prompt(task.examples(candidates[0]), task.corpus.texts[task.test[0]]), prompter

    def fit(self, task: Task) -> Fitted:
        prompter = Prompter.of(task.context)
        candidates, dev = self._prepare(task, prompter)
        dev = dev if self.reads_dev else dev[:0]
        alive, losses = np.arange(len(candidates)), np.zeros(len(candidates))
        for number, seen in self.rounds(len(candidates), len(dev)):
            alive, losses = np.sort(alive[best(losses[alive], number)]), np.full(len(candidates), np.nan)
            losses[alive] = self.loss(self._evidence(task, prompter, candidates[alive], dev[:seen]))
        kept, dev = self._refit(task, prompter, self.choose(candidates[alive], losses[alive])), dev[:seen]
        shots, texts = [task.examples(rows) for rows in kept], task.texts(task.test)
        states = [prompt_state(prompter, own, prompter.offset([(own, texts)])) for own in shots]
        used = np.unique(candidates)
        ranks = {tuple(rows): rank for rank, rows in enumerate(kept)}
        table = [
            {"examples": rows, "criterion": float(loss), "rank": ranks.pop(tuple(rows), None)}
            for rows, loss in zip(candidates, losses, strict=True)
        ]
        table += [{"examples": np.array(rows), "criterion": math.nan, "rank": rank} for rows, rank in ranks.items()]
        read = {"shots": kept[0], "pool": used, "dev": dev}
        account = prompt_account(prompter, shots[0], read, len(used) + self.reads_labels * len(dev))
        account.candidates, others = table, [FittedPrompt(task.context, state=state) for state in states[1:]]
        return FittedPrompt(task.context, state=states[0], account=account, runners_up=others)

    def work(self, task: Task) -> Iterator[Work]:
        """Which candidates a criterion keeps is not known, so a random draw stands in."""
        shots, dev = task.setup.shots or 0, some_dev(task)
        number = min(self.orderings, math.perm(shots) if self.candidates == "orderings" else self.orderings)
        ranked = stream(0, f"{type(self).__name__} {task.setup.scoring}").permutation(number)
        rounds = self.rounds(number, len(dev)) if self.reads_dev else [(number, 0)]
        kept, drawn = number if "top" in self.ignores else self.top, repr(self._drawn(task.setup))
        for alive, rows in [*((alive, dev[:seen]) for alive, seen in rounds), (kept, task.test)]:
            one = prompting(task, rows, shots=shots)
            yield from (replace(one, key=(drawn, at, one.key)) for at in ranked[:alive])

    def _drawn(self, setup: Setup) -> list[Any]:
        """Equal among runs that have the same candidates."""
        return [self.candidates, setup.seed, setup.shots, setup.train_size]

    def _pool_size(self, task: Task) -> int:
        shots = task.setup.shots or 0
        if self.candidates == "orderings":
            return shots
        return min(task.size, max(2 * shots, round(self.orderings * shots / APPEARANCES)))

    def _prepare(self, task: Task, prompter: Prompter) -> tuple[np.ndarray, np.ndarray]:
        """The candidates, [candidate, shot], and the dev rows."""
        pool = task.draw(task.labelled, "shots")[: self._pool_size(task)]
        dev = task.draw(np.setdiff1d(task.split.train, pool), "dev")[: task.setup.dev_size or 0]
        queries = task.texts([*dev, *task.test])

        def sample(shots: int) -> np.ndarray:
            rows = pool[:shots] if self.candidates == "orderings" else pool
            return sample_candidates(rows, shots, self.orderings, task.random("orderings"))

        kept = prompter.fit(lambda own: [(task.examples(rows), queries) for rows in sample(own)], task.setup.shots or 0)
        return sample(kept), dev

    def _evidence(self, task: Task, prompter: Prompter, candidates: np.ndarray, dev: np.ndarray) -> Evidence:
        scores, content_free = prompter.scores([task.examples(rows) for rows in candidates], task.texts(dev))
        probs = probabilities(scores, bias(str(task.setup.scoring), scores, content_free)) if len(dev) else scores
        labels = task.corpus.labels[dev if self.reads_labels else dev[:0]]
        return Evidence(probabilities(content_free[:, 0]), probs, labels)

    def _refit(self, task: Task, prompter: Prompter, kept: np.ndarray) -> np.ndarray:
        """A prompt that `choose` put together may be longer than any candidate. It loses its first examples."""
        texts, width = task.texts(task.test), kept.shape[1]
        shots = prompter.fit(lambda own: [(task.examples(rows[width - own :]), texts) for rows in kept], width)
        return kept[:, width - shots :]
