"""Running the contenders within a time budget: the cheap ones first, fold by fold, and none that is clearly behind."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from icl_bench.advice.clock import Clock, OutOfTime
from icl_bench.advice.contenders.class_offsets import catch_all, with_offsets
from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.contenders.sweep_design import STORED, Contender
from icl_bench.analysis.statistics.differences import Difference
from icl_bench.data.corpus import Corpus
from icl_bench.data.sampling import FOLDS
from icl_bench.errors import InputError
from icl_bench.metrics import one_class_share
from icl_bench.sweep.command import Command, RunFailed, preview
from icl_bench.sweep.planning.bill import costs, measured_rate
from icl_bench.sweep.planning.overrides import literal
from icl_bench.sweep.planning.plan import Plan
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.tracking.record_types import Record
from icl_bench.tracking.records import Records
from icl_bench.tracking.runs import why_unusable

FEWEST_TO_DROP = 100
"""Rows on which a contender must have been tested before it is dropped."""
CLEARLY_BEHIND = -0.03
"""The top of its interval must be below this. The allowance is for looking after every fold."""
LOADING = 4.0
"""Seconds to load a model."""
REFIT = 0.3
"""Training the winner on all labels, as a share of the time of its five folds."""
SIDES: dict[str, Any] = {"specialised": "trained", "combined": "combined", "baseline": "baseline"}
"""By a method's role. Any other is a prompt."""


@dataclass(eq=False)
class Trial:
    """A contender, and what has come of it."""

    contender: Contender
    plan: Plan | None = None
    records: list[Record] = field(default_factory=list)  # with all the labels that it takes, by fold
    curve: dict[int, HeldOut] = field(default_factory=dict)  # by increasing number of labels
    status: str = "untried"  # or tested, dropped, unusable, failed, superseded
    cause: str = ""  # why it failed or can't run
    seconds: float = 0.0  # that the rest of it would take
    here: bool = False  # whether it runs in this process, and not through another launcher

    @property
    def title(self) -> str:
        return self.contender.title

    @property
    def specs(self) -> list[RunSpec]:
        return list(self.plan.runs.values()) if self.plan else []

    @property
    def result(self) -> HeldOut:
        return self.curve[max(self.curve)]

    @property
    def trains(self) -> bool:
        return self.contender.side in ("trained", "combined")

    @property
    def needs_stand_in(self) -> bool:
        """Whether its probabilities could not be had, or only with the model's reasoning turned off."""
        muted = any("scoring_effort" in record["environment"].get("limits", ()) for record in self.records)
        return muted or self.status == "failed" or (self.status == "unusable" and -1 in self.result.predicted)

    def mean(self, metric: str) -> float:
        """Over its folds."""
        values = [record["metrics"].get(metric) or math.nan for record in self.records]
        return sum(values) / len(values) if values else math.nan


def best_of(trials: Sequence[Trial], side: str | None = None) -> Trial | None:
    """Of those that finished, compared on the rows that they share. The side `trained` takes in the combined methods.

    Only one that leads the default by a standard error displaces it, as the best of many is partly the luckiest.
    """
    sides = {None: ("trained", "combined", "prompt"), "trained": ("trained", "combined")}.get(side, (side,))
    finished = [trial for trial in trials if trial.status == "tested" and trial.contender.side in sides]
    if default := _highest([trial for trial in finished if trial.contender.default]):
        leads = {trial: trial.result.lead_over(default.result, floor=False) for trial in finished}
        finished = [trial for trial, lead in leads.items() if _displaces(trial, lead)] or [default]
    return _highest(finished)


def _displaces(trial: Trial, lead: Difference) -> bool:
    """Stored answers are a part of the default, which also fills their gaps, so alone they must be clearly ahead."""
    return lead.low > 0 if trial.title == STORED else lead.mean > (lead.high - lead.mean) / 2


def _highest(trials: Sequence[Trial]) -> Trial | None:
    best = None
    for trial in trials:
        if best is None or trial.result.lead_over(best.result).mean > 0:
            best = trial
    return best


class Trials:
    """Plans every contender, which refuses bad input before any model loads."""

    def __init__(self, contenders: Sequence[Contender], corpus: Corpus, command: Command, clock: Clock) -> None:
        self._command, self._clock, self._output_dir = command, clock, command.resolver.output_dir
        self._corpus, self._row_of = corpus, {name: row for row, name in enumerate(corpus.ids)}
        self._done: list[RunSpec] = []
        self.all = [self._planned(contender) for contender in contenders]

    def run_first(self, after_fold: Callable[[], None]) -> None:
        """Those that run whatever the budget."""
        self._run([trial for trial in self.all if trial.plan and not trial.contender.stage], 0, False, after_fold)

    def run_others(self, reserve: float) -> None:
        """Leave `reserve` seconds of the clock unused.

        Those that fit whole go first. Then any of which a fold fits is begun: that may show it to be behind, its
        estimate may have been too high, and a later command goes on from there.
        """
        for in_part in (False, True):
            waiting = [own for own in self.all if own.plan and own.contender.stage and own.status == "untried"]
            self._run(waiting, reserve, in_part, lambda: None)

    def _run(self, waiting: list[Trial], reserve: float, in_part: bool, after_fold: Callable[[], None]) -> None:
        titled = {trial.title: trial for trial in self.all[::-1]}
        while waiting:
            trial = self._next(waiting)
            waiting.remove(trial)
            before, source, replaced = (
                titled.get(getattr(trial.contender, key)) for key in ("after", "needs", "instead_of")
            )
            if (
                (before and before.status != "tested")
                or (source and not source.curve)
                or (replaced and not replaced.needs_stand_in)
            ):
                trial.status = "superseded"
                continue
            if in_part and not trial.here:  # whose jobs have been submitted
                continue
            with suppress(OutOfTime):
                self._try(trial, reserve if trial.contender.stage else -math.inf, in_part, after_fold)
            for earlier in filter(
                None, (before, replaced) if trial.status in ("tested", "dropped", "unusable") else ()
            ):
                earlier.status = "superseded"
            if trial.status == "untried":
                trial.seconds = self._estimate(trial)
            for later in (other for other in waiting if other.contender.after == trial.title):
                if later.here and self._estimate(later) < LOADING:  # its rows have been read since
                    later.contender = replace(later.contender, stage=trial.contender.stage)

    def _next(self, waiting: Sequence[Trial]) -> Trial:
        """The cheapest of the earliest stage. A combined default goes first, as its pass answers the prompts too."""
        stage = min(trial.contender.stage for trial in waiting)
        due = [trial for trial in waiting if trial.contender.stage == stage]
        for trial in due:
            trial.seconds = self._estimate(trial) if stage else 0
        return min(due, key=lambda trial: (not (stage and trial.contender.default), trial.seconds))

    def _refit(self, *rivals: Trial | None) -> float:
        """The seconds to train the winner on all labels, if it is one of these. One with a curve needs none."""
        slow = (one for one in rivals if one and one.trains and len({spec.setup.train_size for spec in one.specs}) == 1)
        measured = ((FOLDS * one.mean("train_seconds"), one.seconds) for one in slow)
        return REFIT * max((guess if math.isnan(known) else known for known, guess in measured), default=0)

    def _planned(self, contender: Contender) -> Trial:
        if contender.cause:
            return Trial(contender, cause=contender.cause)
        arguments = (*contender.arguments, f"output_dir={literal(self._output_dir)}")
        try:
            plan, launcher = preview(arguments, self._command.corpora)
            plan.require_runnable()
        except InputError as error:
            if contender.otherwise and contender.otherwise != contender.arguments:
                return self._planned(replace(contender, arguments=contender.otherwise))
            if contender.stage == 0 or contender.asked:
                raise
            return Trial(contender, cause=str(error))
        first = next(iter(plan.runs.values()))
        if contender.keeps:
            plan.runs[first.id] = replace(first, method=replace(first.method, save=True))  # type: ignore[call-arg]
        for line in plan.warnings if contender.otherwise else ():
            self._clock.tell(line)
        contender = replace(contender, side=SIDES.get(first.method.role, "prompt"), arguments=arguments)
        return Trial(contender, plan, here=type(launcher).__name__ == "BasicLauncher")  # Hydra imports its plugins anew

    def _left(self, specs: Sequence[RunSpec]) -> list[RunSpec]:
        return [spec for spec in specs if Records(self._output_dir).status(spec.id) != "finished"]

    def _estimate(self, trial: Trial, specs: Sequence[RunSpec] | None = None) -> float:
        """Of all that is left of it, or of `specs`. Nothing is known of another launcher's machines."""
        if not trial.here or not (left := self._left(trial.specs)):
            return 0.0
        done, left = [spec for spec in [*self._done, *trial.specs] if spec not in left], list(specs or left)
        found = costs(left, self._command.corpora, measured_rate(), done).values()
        return sum(cost.seconds for cost in found) + LOADING * any(cost.tokens for cost in found)

    def _try(self, trial: Trial, reserve: float, in_part: bool, after_fold: Callable[[], None]) -> None:
        """Folds that have run before are judged as they were then, even when no time is left."""
        seeds = sorted({spec.setup.seed for spec in trial.specs})
        # One that the user named, or the first prompt, begins in any case: a few folds may settle it.
        anyway = trial.contender.asked or (trial.contender.stage <= 1 and trial.contender.side != "combined")
        best, begun = best_of(self.all), False
        fits = self._clock.left - reserve - self._refit(best, trial) > (0 if anyway else trial.seconds)
        for seed in seeds:
            specs = [spec for spec in trial.specs if spec.setup.seed == seed]
            if left := self._left(specs):
                kept = reserve + self._refit(best, trial if seed == seeds[-1] else None)  # only then can it win
                if not (self._clock.left - kept > self._estimate(trial, left) if in_part else fits):
                    return
                if not begun:
                    self._clock.download(left[0].model, *left[0].traits.helpers)
                    self._clock.begin(f"Testing {trial.title}{' on all rows' if trial.contender.after else ''}")
                begun = True
                with self._clock.leaving(kept):
                    self._launch(trial, left)
            if not self._collect(trial, [spec for spec in trial.specs if spec.setup.seed <= seed]):
                return
            if self._unusable(trial, seed == seeds[-1]):
                return
            if seed != seeds[-1] and self._behind(trial):
                trial.status = "dropped"
                self._clock.tell(f"Dropped {trial.title}: it is clearly behind on {trial.result.tested:,} rows.")
                return
            after_fold()
        trial.status = "tested"
        if trial.contender.side != "baseline" and (best := best_of(self.all)):
            leader = "It is the best so far" if best is trial else f"The best so far is {best.title}"
            self._clock.tell(f"Score {100 * trial.result.score:.1f} for {trial.title}. {leader}.")

    def _launch(self, trial: Trial, specs: list[RunSpec]) -> None:
        """In this process, up to the first that fails. Any other launcher gets all that is left of the trial."""
        if trial.here and trial.plan:
            with self._command.launching(replace(trial.plan, pending=specs)) as (_, free):
                all(map(self._command.worker.run, free))
        else:
            with suppress(RunFailed):
                self._command.execute(trial.contender.arguments)

    def _collect(self, trial: Trial, specs: Sequence[RunSpec]) -> bool:
        """Read the runs' answers, and say whether all have finished."""
        by_size: dict[object, list[Record]] = {}
        for spec in specs:
            if (record := Records(self._output_dir).read(spec.id, details=True)) is None:
                return False
            self._command.runs[spec.id] = spec
            if record["status"] == "failed":
                trial.status, trial.cause = "failed", record["error"]["cause"]
                self._clock.tell(f"Gave up {trial.title}: {trial.cause}")
                return False
            # The same rows may have stood on other lines, or in a DataFrame, when it ran.
            record["details"]["test"] = [self._corpus.ids[row] for row in spec.task(self._command.corpora).test]
            by_size.setdefault(spec.setup.train_size, []).append(record)
        self._done += [spec for spec in specs if spec not in self._done]
        sized = {min(int(record["metrics"]["labels_used"]) for record in own): own for own in by_size.values()}
        families = self._corpus.near_families
        trial.curve = {size: HeldOut.of(sized[size], self._row_of, families) for size in sorted(sized)}
        if trial.trains:
            own = catch_all(self._corpus, trial.specs[0].dataset.none_class(self._corpus.classes))
            trial.curve = {size: with_offsets(replace(result, catch_all=own)) for size, result in trial.curve.items()}
        trial.records = sized[max(sized)]
        return True

    def _unusable(self, trial: Trial, whole: bool) -> bool:
        """Give up a prompt whose answers say nothing about prompting."""
        if trial.contender.side != "prompt" or not trial.specs[0].model:
            return False
        if not whole and trial.result.tested < FEWEST_TO_DROP:
            return False
        labels, predicted = trial.result.labels, trial.result.predicted
        unread = np.nan_to_num(trial.mean("unparsed_share")) if labels.ndim == 2 else (predicted < 0).mean()
        if cause := why_unusable(float(unread), one_class_share(labels, predicted)):
            trial.status, trial.cause = "unusable", f"{cause}."
            self._clock.tell(f"Gave up {trial.title}: {trial.cause}")
        return bool(cause)

    def _behind(self, trial: Trial) -> bool:
        if trial.contender.stage == 0 or trial.result.tested < FEWEST_TO_DROP or not (best := best_of(self.all)):
            return False
        return trial.result.lead_over(best.result, floor=False).high < CLEARLY_BEHIND
