"""`advise --answer`: how many of the large model's calls a small one can take over, and the cascade that does so."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from icl_bench.advice.clock import Clock, OutOfTime
from icl_bench.advice.contenders.sweep_design import (
    TAUGHT_ROWS,
    Choices,
    Settings,
    common_arguments,
    endpoint_keys,
    small_model,
)
from icl_bench.advice.shipping import Winner, ship
from icl_bench.advice.tested_rows import TestedRows, minutes_for_all
from icl_bench.analysis.costs import Prices
from icl_bench.data.amended_file import AmendedFile
from icl_bench.data.corpus import Text
from icl_bench.data.sampling import Split
from icl_bench.engine.cuts import counting_cuts
from icl_bench.errors import BenchError, Cancelled
from icl_bench.methods.combined.cascade import Cascade, Cascaded
from icl_bench.methods.combined.cascade_rows import Rows
from icl_bench.methods.combined.cascade_threshold import FEWEST_LABELS, Promise
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.prompting.stored_answers import read_answers
from icl_bench.methods.task import GivenRows, Task
from icl_bench.promises import fewest_rows
from icl_bench.sweep.command import Command, preview
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.terminal import count

TITLE = "a small model that sends its doubtful rows to your large model"
FEWEST_POOLED = 1000
"""Rows with an answer that are used whatever the budget, as fewer seldom show an agreement of 99%."""
SMALLEST_POOL_SHARE = 0.15
"""Of the budget, which is kept for those."""
SAMPLED_ROWS, SAME_ANSWERS = 100, 0.9
"""An endpoint is taken for the user's model if it gives this share of so many stored answers again."""


@dataclass(frozen=True)
class Saving:
    opening: Sequence[str] = ()  # for the first lines
    details: Sequence[str] = ()
    folder: Path | None = None  # there is none where nothing can be saved

    @property
    def usage(self) -> list[str]:
        command = f"icl-bench predict {shlex.quote(str(self.folder))} FILE"
        return [f"To save those calls, with {TITLE}: {command}"] if self.folder else []


class Replacing:
    """Plans the cascade, which refuses bad input before any model loads."""

    def __init__(self, data: TestedRows, choices: Choices, command: Command, gpu: bool) -> None:
        self._data, self._choices, self._command = data, choices, command
        self._labelled = not (isinstance(data.dataset, AmendedFile) and data.dataset.answers_as_labels)
        fitting = len(data.corpus.texts) * choices.minutes / minutes_for_all(data.corpus, gpu)
        self._keys: Settings = {
            "method": "cascade",
            "method.student_model": small_model(data.corpus, choices),
            "method.tolerance": choices.tolerance / 100,
            "method.pool_size": int(np.clip(round(fitting, -3), FEWEST_POOLED, TAUGHT_ROWS)),
            "train_size": "full" if self._labelled else 0,
        }
        self._spec = self._planned(self._keys)

    def saving(self, prices: Prices | None, clock: Clock, text_labels: bool, reserve: float) -> Saving:
        """Where its pool of rows would leave less than `reserve` seconds, it takes the smallest."""
        if self._keys["method.pool_size"] > FEWEST_POOLED:
            with suppress(OutOfTime), clock.leaving(reserve + SMALLEST_POOL_SHARE * clock.budget):
                return self._saving(prices, clock, text_labels)
            clock.tell(f"There is time for only {FEWEST_POOLED:,} of the rows that have no label.")
            self._keys["method.pool_size"] = FEWEST_POOLED
            self._spec = self._planned(self._keys)
        return self._saving(prices, clock, text_labels)

    def _saving(self, prices: Prices | None, clock: Clock, text_labels: bool) -> Saving:
        """The cascade is saved as it was tested: it is never fitted again to the rows that tested it."""
        spec, task = self._spec, self._task(self._spec)
        assert isinstance(spec.method, Cascade)
        clock.download(*spec.traits.helpers)
        clock.begin("Testing how many rows a small model can answer")
        rows = Rows(task, spec.method.pool_size, stored=True)
        sample = [rows.corpus.texts[row] for row in rows.answered[:SAMPLED_ROWS]]
        with counting_cuts():  # which the data check has
            fitted = fit_method(spec.method, task)
            assert isinstance(fitted, Cascaded)
            promise = fitted.promise
            if fitted.student is None:
                return Saving([f"{promise.sentence()} {_remedy(promise, rows)}"], [*_doubts(promise)])
            seconds = fitted.student.predict(sample).metrics.get("seconds_per_prediction", 0)
            details = [_grounds(promise), *_doubts(promise)]
            if self._choices.api_model:
                same, line = self._endpoint_check(sample, spec.method.words)
                details.append(line)
                if same:
                    spec = self._planned(self._keys | self._endpoint | {"method.teacher": "prompting"})
                    fitted = fit_method(spec.method, task := self._task(spec))
                    assert isinstance(fitted, Cascaded)
            winner = Winner(TITLE, spec, task, None, fitted)
            folder = ship(winner, Path(f"{winner.folder}-cascade"), text_labels)
        tokens = fitted.account.metrics["teacher_tokens"] / fitted.account.metrics["teacher_calls"]
        return Saving(
            [f"{fitted.promise.sentence()} {_money(fitted.promise, tokens, seconds, prices)}"], details, folder
        )

    @property
    def _endpoint(self) -> Settings:
        return endpoint_keys(self._choices) | {"scoring": "generate"}

    def _planned(self, keys: Settings) -> RunSpec:
        data, choices = self._data, self._choices
        own = common_arguments(data.dataset, choices, data.files | keys | {"output_dir": str(self._command.output_dir)})
        plan, _ = preview((*own, *choices.overrides), self._command.corpora)
        plan.require_runnable()
        return next(iter(plan.runs.values()))

    def _task(self, spec: RunSpec) -> Task:
        """With all of the file's rows, and none of a test file."""
        task = spec.task(self._command.corpora, self._command.worker.models)
        rows = np.flatnonzero(task.corpus.parts != "test")
        labelled = task.random("subset").permutation(rows) if self._labelled else rows[:0]
        return GivenRows(task.corpus, task.context, labelled, rows[:0], Split(rows, rows[:0]))

    def _endpoint_check(self, texts: list[Text], words: tuple[str, ...]) -> tuple[bool, str]:
        """The promise is about the model and the prompt that gave the stored answers, and holds for no other."""
        name, marks = self._choices.api_model, "So predict marks the rows to send, and does not call it."
        try:
            spec = self._planned({"method": "prompting"} | self._endpoint)
            task = spec.task(self._command.corpora, self._command.worker.models)
            said = fit_method(spec.method, task).predict(texts).labels
        except Cancelled:
            raise
        except BenchError as error:
            return False, f"{name} could not be asked: {error} {marks}"
        same = int((said == read_answers(texts, task.corpus.classes, words)).sum())
        found = f"Through its API, {name} gave your stored answer for {same} of {count(len(texts), 'row')}"
        if same >= SAME_ANSWERS * len(texts):
            return True, f"{found}. So predict calls it for the rows that the small model leaves."
        return False, f"{found}: it is another model, or has another prompt (see --instruction). {marks}"


def _grounds(promise: Promise) -> str:
    rows = "labelled rows" if promise.kind == "accuracy" else "of your large model's answers"
    return (
        f"The small model's promise was tested on {promise.rows:,} {rows}, which it has not learnt from. It is about "
        f"{'accuracy' if promise.labelled else 'agreement'}, on new rows like these."
    )


def _doubts(promise: Promise) -> Iterator[str]:
    if promise.labels_unlike:
        yield (
            "Your labelled rows are unlike the others, so no promise rests on them, and the scores may not hold for "
            "the others. Label a random sample."
        )


def _remedy(promise: Promise, rows: Rows) -> str:
    needed = 2 * fewest_rows(promise.tolerance, promise.risk)
    if len(rows.tested) or len(rows.half(rows.answered)) >= needed // 2:
        return "More labels, or a larger --tolerance, may change that."
    return f"A test needs {needed:,} different rows with an answer, or {2 * FEWEST_LABELS} with a label too."


def _money(promise: Promise, tokens: float, seconds: float, prices: Prices | None) -> str:
    """`tokens` are those of a call, and `seconds` the small model's for a row."""
    if not prices:
        return "With --predictions, --token-price and --label-price, this says what that saves."
    calls = prices.predictions * tokens * prices.million_tokens / 1e6
    saved = promise.share * calls - prices.predictions * seconds * prices.hour / 3600
    volume = f"{count(prices.predictions, 'row')} a month, and about {tokens:,.0f} tokens a call"
    if saved <= 0:
        return f"That saves no money: at {volume}, the small model costs more than those calls."
    return f"That saves about {saved:,.2f} a month of {calls:,.2f}, net of its own cost, at {volume}."
