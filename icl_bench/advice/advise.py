"""`icl-bench advise`: check the data, test the contenders, give the decision, and ship the winner."""

import math
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from icl_bench.advice.clock import Clock
from icl_bench.advice.contenders.sweep_design import Choices, design_contenders
from icl_bench.advice.contenders.trials import Trial, Trials, best_of
from icl_bench.advice.data_check import cut_lines, data_check
from icl_bench.advice.decision.large_model import answer_lines, judgement
from icl_bench.advice.decision.provisional import provisional
from icl_bench.advice.decision.rare_classes import RareClasses
from icl_bench.advice.decision.review import review_blocks
from icl_bench.advice.decision.verdict import (
    Kind,
    Situation,
    beats_guessing,
    cheaper_than,
    decision,
    evidence,
    next_round,
    pace,
    round_gain,
)
from icl_bench.advice.labelling.class_list import declared_classes
from icl_bench.advice.labelling.first_labels import first_advice
from icl_bench.advice.labelling.next_rows import embedded, seeking
from icl_bench.advice.labelling.rounds import Labelling
from icl_bench.advice.replacing import Replacing, Saving
from icl_bench.advice.report.chart import bars
from icl_bench.advice.report.page import Page
from icl_bench.advice.result import Advice, evidence_table
from icl_bench.advice.shipping import Winner, ship
from icl_bench.advice.speed import add_student, speed_lines, student_seconds
from icl_bench.advice.tested_rows import TestedRows, answered_rows, tested_rows
from icl_bench.analysis.costs import Prices
from icl_bench.analysis.report import publish_report
from icl_bench.classifiers.classifier import typed_labels
from icl_bench.classifiers.recall import RECALL, class_number, examples_needed
from icl_bench.data.descriptions import Description
from icl_bench.data.file_dataset import FileDataset
from icl_bench.data.spelling import some
from icl_bench.devices import visible_gpus
from icl_bench.engine.cuts import counting_cuts
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.errors import BenchError, InputError
from icl_bench.files import as_private_as
from icl_bench.methods.fitting import fit_method
from icl_bench.sweep.command import Command
from icl_bench.sweep.execution.progress import try_sync
from icl_bench.sweep.summary import finished_runs
from icl_bench.terminal import count
from icl_bench.tracking.row_results import with_rows
from icl_bench.tracking.store import Store

RESERVE, RESERVED_SHARE = 25.0, 0.5
"""Seconds that are kept for the model's folder, MLflow and the report, and the most of the budget that they take."""
ROUND_RESERVE = 10.0
"""And those for measuring the last round and choosing the next."""
FULL_REPORT = (
    "The advice pools the held-out rows of all folds, and allows for the classes' sizes. Its own chart is in "
    "advice.html. The figures below show each fold's run as it was, so their scores can differ."
)


def give_advice(
    dataset: FileDataset,
    choices: Choices,
    prices: Prices | None,
    output_dir: Path,
    show: Callable[..., None] = lambda *lines: None,
    text_labels: bool = False,
) -> Advice:
    """`show` gets each part of the result as soon as it is known."""
    if choices.point_value and not prices:
        raise InputError("--point-value is weighed against the price of labels: give --label-price and --predictions.")
    output_dir, declared = output_dir.expanduser().absolute(), declared_classes(dataset, choices.classes)
    with as_private_as(dataset.own_files(), output_dir), Clock(choices.minutes).running() as clock:
        labelling = Labelling.read(dataset, declared, output_dir) if dataset.path else None
        if choices.samples and (not labelling or dataset.test_path or (labelling.rows.texts and labelling.too_few)):
            raise InputError("--sample goes with the labelled file that a model came from, and replaces --test-file.")
        if labelling and labelling.rows.texts and labelling.too_few:
            advice = _from_few_labels(labelling, declared, choices, prices, clock)
            show(advice.decision, *advice.explanation)
            return advice
        command, gpu = Command(output_dir=output_dir, quiet=True), bool(visible_gpus())
        data = tested_rows(dataset, labelling, declared, choices, command, gpu)
        return _Advising(data, labelling, choices, prices, command, clock, show).advice(gpu, text_labels)


@dataclass
class _Advising:
    """The steps of `advise` on a file that has enough labels."""

    data: TestedRows
    labelling: Labelling | None
    choices: Choices
    prices: Prices | None
    command: Command
    clock: Clock
    show: Callable[..., None]

    def advice(self, gpu: bool, text_labels: bool) -> Advice:
        corpus, clock = self.data.corpus, self.clock
        clock.tell(corpus.account())
        sought = None if self.choices.find is None else class_number(self.choices.find, corpus.classes)
        text_labels &= typed_labels(corpus.classes).dtype.kind != "U"
        trials, situation, saving = self._tested(gpu, text_labels)
        if not (best := best_of(trials)) or not best_of(trials, "trained") or trials[0].status != "tested":
            raise BenchError("Too few runs have finished for a verdict. Repeat the command when they can.")

        shipped, why = _to_ship(trials, best, self.choices)
        default = next(trial for trial in trials if trial.contender.default)
        winner = self._winner(shipped, default, sought)
        promise, labelling, batch = winner.promise, self.labelling, self._batch
        if (lacking := bool(promise and promise.threshold is None)) and labelling:
            labelling.enough_tested = math.inf
        rare, drawn = RareClasses.of(corpus, best.result), labelling.drawn_share if labelling and batch else 1.0
        situation = replace(situation, rare=rare, drawn_share=drawn)
        winner = replace(winner, beats_guessing=beats_guessing(shipped, trials, situation))
        decided, findings = decision(trials, situation), [*judgement(trials, situation), *saving.opening]
        opening = [*([promise.sentence()] if promise else []), *findings, decided.sentence]
        grave = decided.kind is not Kind.SMALL_TEST and (not winner.beats_guessing or winner.by_class.grave())
        opening = [*winner.caveats, *opening] if grave else [*opening, *winner.caveats]
        lines = [*saving.details, *self._last_round(trials)]
        lines += [next_round(trials, situation, batch, decided.more_labels)] if batch and not lacking else []
        lines += [*evidence(trials, situation), *why, *speed_lines(trials, shipped)]
        checks = self._checks(trials, default)
        self.show(*opening, "", *lines, "", *checks, "")

        clock.begin("Saving the model")
        with counting_cuts():
            folder = ship(winner, Path(f"{winner.folder}{'' if shipped is best or why else '-cheaper'}"), text_labels)
            usage = f"To label new rows with {shipped.title}: icl-bench predict {shlex.quote(str(folder))} FILE"
            self.show(usage, *saving.usage)
            to_label = self._proposed(default, sought, rare)
        if fast := add_student(folder, corpus, pace(shipped), clock, RESERVE / 3):
            self.show(*fast)
            lines += fast
        chart, name = bars(trials, situation, decided.kind, shipped), Path(str(self.data.dataset.path)).name
        page = Page(name, decided, chart, winner, rare, folder, findings, to_label)
        report = self._report(page, [*opening, FULL_REPORT, *lines])
        needed = (trial for trial in trials if trial.contender.asked or trial.contender.stage == 0)
        table, complete = evidence_table(trials, best, shipped), all(trial.status != "failed" for trial in needed)
        advice = Advice("\n".join(opening), table, [*lines, "", *checks], folder, report, to_label, complete)
        return replace(advice, cascade=saving.folder, recall=promise)

    @cached_property
    def _batch(self) -> int:
        """The rows that the next round would have."""
        return min(self.choices.batch, len(self.labelling.pool(self.choices.batch))) if self.labelling else 0

    def _tested(self, gpu: bool, text_labels: bool) -> tuple[list[Trial], Situation, Saving]:
        """Those that run whatever the budget go first, for a provisional decision. Then any cascade, and the rest."""
        data, corpus, choices, clock = self.data, self.data.corpus, self.choices, self.clock
        contenders = design_contenders(data.dataset, corpus, choices, gpu, data.files)
        clock.begin("Planning")
        trials, answered = Trials(contenders, corpus, self.command, clock), bool(data.dataset.answer)
        replacing = Replacing(data, choices, self.command, gpu) if answered and not corpus.several else None
        reserve = min(RESERVE + ROUND_RESERVE * bool(self._batch), RESERVED_SHARE * clock.budget)
        labels, chosen = int((corpus.parts != "test").sum()), int((corpus.parts == "chosen").sum())
        situation = Situation(labels, self.prices, RareClasses(), chosen, data.unused, 1.0, choices.point_value)

        def look(now: bool = False) -> None:
            if not clock.decided and clock.budget:
                clock.offer(provisional(trials.all, corpus, situation), now)

        trials.run_first(look)
        look(now=True)
        saving = Saving(details=["No cascade is tested: it needs one label a row."] * answered)
        if replacing:
            saving = replacing.saving(self.prices, clock, text_labels, reserve)
        trials.run_others(reserve + student_seconds(corpus, clock))
        return trials.all, situation, saving

    def _winner(self, shipped: Trial, default: Trial, sought: int | None) -> Winner:
        spec = next(spec for spec in shipped.specs if spec.id == shipped.records[0]["id"])
        task = spec.task(self.command.corpora, self.command.worker.models)
        find = None if sought is None else (task.corpus.classes[sought], self.choices.recall or RECALL)
        probe = default.specs[0] if default.status == "tested" else None
        return Winner(shipped.title, spec, task, shipped.result, find=find, probe=probe)

    def _last_round(self, trials: Sequence[Trial]) -> list[str]:
        probe = best_of([trial for trial in trials if trial.contender.default])
        if not (self.labelling and probe and (fresh := self.labelling.last_round() & set(self.data.corpus.ids))):
            return []
        self.clock.begin("Measuring the last round")
        with counting_cuts():  # which the data check has
            return [round_gain(probe, fresh, self.command)]

    def _checks(self, trials: Sequence[Trial], default: Trial) -> list[str]:
        corpus = self.data.corpus
        cuts = cut_lines(corpus, _encoder(default), [trial.records[0] for trial in trials if trial.records])
        found = [*data_check(corpus), *answer_lines(trials, corpus), *cuts, *self.data.notes]
        return ["Data check", *(f"  {line}" for line in found)]

    def _proposed(self, default: Trial, sought: int | None, rare: RareClasses) -> Path | None:
        """The sheet of the next round."""
        if not ((labelling := self.labelling) and self._batch and default.status == "tested"):
            return None
        self.clock.begin("Choosing the next rows to label")
        alone = sought is not None or len(self.data.corpus.classes) == 2
        choose = partial(seeking, sought=rare.sought if sought is None else [sought], share=1 if alone else 0.5)
        most_useful = partial(_most_useful, labelling, default, self.command, self.clock, choose)
        sheet, size = labelling.propose(self._batch, most_useful)
        self.show(f"The next {count(size, 'row')} to label: {sheet}", *labelling.how_to_type)
        return sheet

    def _report(self, page: Page, verdict: list[str]) -> Path:
        self.clock.begin("Writing the report")
        try_sync(output_dir := page.winner.spec.output_dir)
        runs, name = with_rows(finished_runs(self.command), Store(output_dir)), f"report-{page.folder.name}"
        review = review_blocks(page.winner.by_class, self.data.corpus)
        full = publish_report(runs, output_dir, verdict=verdict, review=review, prices=self.prices, name=name)
        self.show(f"Report: {(path := page.write(full, output_dir))}")
        return path


def _from_few_labels(
    labelling: Labelling, declared: Sequence[Description], choices: Choices, prices: Prices | None, clock: Clock
) -> Advice:
    if labelling.dataset.answer and not labelling.rows.splitting:
        advice = _without_labels(labelling, declared, choices, prices, clock)
    else:
        advice = first_advice(labelling, declared, choices, clock)
    if choices.find is None:
        return advice
    fewest = examples_needed(choices.recall or RECALL)
    line = f"No recall can be promised yet: that takes {fewest:,} tested examples of {choices.find!r}."
    return replace(advice, decision=f"{advice.decision}\n{line}")


def _to_ship(trials: Sequence[Trial], best: Trial, choices: Choices) -> tuple[Trial, list[str]]:
    """With the reason, where that is not the one that was asked for."""
    chosen = (choices.ship == "cheaper" and cheaper_than(best, trials)) or best
    if choices.find is not None and chosen.result.probs is None:
        ranking = best_of([trial for trial in trials if trial.curve and trial.result.probs is not None])
        assert ranking
        return ranking, [f"--find needs probabilities, and {chosen.title} gives none, so {ranking.title} is saved."]
    if choices.ship == "cheaper" and chosen is best:
        return best, ["No cheaper model is within the interval, so the best is saved."]
    return chosen, []


def _without_labels(
    labelling: Labelling, declared: Sequence[Description], choices: Choices, prices: Prices | None, clock: Clock
) -> Advice:
    """Stored answers alone show what a small model can copy."""
    command = Command(output_dir=labelling.output_dir, quiet=True)
    data = answered_rows(labelling.dataset, declared, command)
    saving = Replacing(data, choices, command, bool(visible_gpus())).saving(prices, clock, False, RESERVE)
    first = first_advice(labelling, declared, choices, clock)
    unknown = "Only true labels can show whether your large model is good enough, and what labels add to it"
    opening = [f"{unknown}: you have {labelling.rows.labelled or 'none'}.", *saving.opening, first.decision]
    classes = f"The answers give {len(data.corpus.classes):,} classes: {some(data.corpus.classes, 20)}."
    lines = ["", *saving.details, classes, *first.explanation, *saving.usage]
    return replace(first, decision="\n".join(opening), explanation=lines, folder=saving.folder, cascade=saving.folder)


def _encoder(trial: Trial) -> LocalModel:
    model = trial.specs[0].model
    assert isinstance(model, LocalModel)
    return model


def _most_useful(
    labelling: Labelling,
    trial: Trial,
    command: Command,
    clock: Clock,
    choose: Callable[..., np.ndarray],
    among: np.ndarray,
    number: int,
) -> np.ndarray:
    """`trial` is of a method that learns from an encoder's embeddings, which are cached."""
    spec, models, texts = trial.specs[0], command.worker.models, labelling.rows.as_read(among)
    task = spec.task(command.corpora, models)
    models.switch_to(_encoder(trial))
    vectors = embedded(models.embedder(_encoder(trial), layers=True), texts, number, clock, RESERVE / 2)
    known = np.flatnonzero(task.corpus.parts != "test")
    probs = fit_method(spec.method, task.with_rows(known, known[:1])).predict(texts[: len(vectors)]).probs
    assert probs is not None
    return among[choose(vectors, probs, number, several=task.corpus.several)]
