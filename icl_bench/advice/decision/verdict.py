"""The decision of `advise`, in a manager's words, and the evidence for it."""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from icl_bench.advice.contenders.class_offsets import with_offsets
from icl_bench.advice.contenders.sweep_design import JOINED, TAUGHT
from icl_bench.advice.contenders.trials import Trial, best_of
from icl_bench.advice.data_check import RARE as ENOUGH
from icl_bench.advice.decision.other_scores import other_scores
from icl_bench.advice.decision.rare_classes import RareClasses
from icl_bench.analysis.costs import Prices, cost_of
from icl_bench.analysis.curves import Curve
from icl_bench.analysis.statistics.differences import Difference
from icl_bench.analysis.statistics.forecast import extrapolate
from icl_bench.errors import InputError
from icl_bench.methods.evaluation import answers
from icl_bench.methods.fitting import fit_method
from icl_bench.metrics import accuracy
from icl_bench.sweep.command import Command
from icl_bench.terminal import count
from icl_bench.tracking.runs import SUSPECT, Run

FEWEST_TEST_ROWS = 100
"""With fewer, the 95% margin of an accuracy can exceed ten points."""
WORTHWHILE = 0.02
"""The least gain in macro-F1 for which more labels are advised, and a difference that matters."""
CHEAPER = 2


def prices_of(
    label: float | None, predictions: int | None, hour: float, tokens: float | None, api: bool
) -> Prices | None:
    if label is None and predictions is None:
        return None
    if label is None or predictions is None or (api and tokens is None):
        raise InputError(
            "To compare costs, give both --label-price and --predictions, and with an API or --answer, --token-price."
        )
    return Prices(label, predictions, hour, tokens or 0.0)


@dataclass(frozen=True)
class Situation:
    """What bears on the decision, besides the scores."""

    labels: int  # that the user has
    prices: Prices | None = None
    rare: RareClasses = field(default_factory=RareClasses)
    chosen: int = 0  # labels that can't be tested on, as their rows are no random sample
    unused: int = 0  # labels for which there was no time
    drawn_share: float = 1.0  # of further labels, those that could be tested on
    point_value: float | None = None


class Kind(Enum):
    SMALL_TEST = auto()
    GUESSING = auto()
    PROMPT = auto()
    SCARCE_CLASS = auto()
    MORE_LABELS = auto()
    MORE_TIME = auto()
    CLOSE = auto()
    ENOUGH_LABELS = auto()


class Decision(NamedTuple):
    kind: Kind
    sentence: str
    more_labels: bool = False


class Gain(NamedTuple):
    """The forecast for twice the labels."""

    points: float
    low: float
    high: float


class Standing(NamedTuple):
    """The figures from which the decision is made, and its chart drawn."""

    trained: Trial
    prompt: Trial | None
    best: Trial
    gain: Gain | None  # of `trained`
    lead: Difference | None  # of `prompt`, over the strongest model that was trained

    @classmethod
    def of(cls, trials: Sequence[Trial], situation: Situation) -> "Standing":
        trained, prompt, best = best_of(trials, "trained"), best_of(trials, "prompt"), best_of(trials)
        assert trained and best
        if prompt and prompt is not best and _reads_answers(prompt):  # joined with the labels, it needs no choice
            prompt = None
        rivals = [trial.result for trial in trials if trial.trains and trial.status in ("tested", "dropped")]
        lead = min(situation.rare.lead(prompt.result, own) for own in rivals) if prompt else None
        return cls(trained, prompt, best, doubling_gain(trials, trained, situation.rare.set_aside), lead)


def doubling_gain(trials: Sequence[Trial], trained: Trial, without: Sequence[int] = ()) -> Gain | None:
    """A method that ran at one size is taken to lose the same share of its errors as the best that has a curve.

    One that builds on stored answers is flat until labels alone come near it, so its own curve foretells nothing. It
    gains less than that share, the further they are behind.
    """
    curves = [trial for trial in trials if len(trial.curve) > 1 and trial.title != JOINED]
    source = trained if trained in curves else best_of(curves)
    if source is None:
        return None
    scores = [result.without(without).score for result in source.curve.values()]
    if (ahead := extrapolate(list(source.curve), scores, 0, 2)) is None:
        return None
    share = (1 - trained.result.without(without).score) / max(1 - scores[-1], 1e-4)
    powers = (2, 3, 1) if trained.title in (JOINED, TAUGHT) and share < 1 else (1, 1, 1)
    return Gain(*(share**power * (score - scores[-1]) for power, score in zip(powers, ahead[1:], strict=True)))


def cheaper_than(best: Trial, trials: Sequence[Trial]) -> Trial | None:
    """The best of those that predict CHEAPER times as fast, and are not shown to be behind."""
    quick = (trial for trial in trials if trial.status == "tested" and trial.contender.side != "baseline")
    quick = (trial for trial in quick if pace(trial) < pace(best) / CHEAPER)
    leads = {trial: trial.result.lead_over(best.result, floor=False) for trial in quick}
    return max((trial for trial, lead in leads.items() if lead.high >= 0), key=leads.__getitem__, default=None)


def pace(trial: Trial) -> float:
    """Seconds for a row. A stored answer is read at once, but the call that gave it was slower than any of ours."""
    return math.inf if _reads_answers(trial) else trial.mean("seconds_per_prediction")


def _reads_answers(trial: Trial) -> bool:
    return any(spec.traits.reads_answers for spec in trial.specs[:1])


def round_gain(trial: Trial, fresh: Container[str], command: Command) -> str:
    """What the last round gained: a method that refits from the cache, with and without the rows of these ids."""
    found = []
    for spec in (command.runs[record["id"]] for record in trial.records):
        task = spec.task(command.corpora, command.worker.models)
        new = np.array([name in fresh for name in task.corpus.ids])
        kept, labels = task.labelled[~new[task.labelled]], count(int(new.sum()), "label")
        if not len(kept) and trial.contender.side != "combined":  # which has its prompt to go by
            return f"The last round gave the first {labels}, so there is no earlier model to compare with."
        found.append(answers(fit_method(spec.method, task.with_rows(kept, task.test)), task))
    probs = None if trial.result.probs is None else np.concatenate([own.probs for own in found])
    before = with_offsets(replace(trial.result, predicted=np.concatenate([own.labels for own in found]), probs=probs))
    return (
        f"The last round's {labels} gained {signed(trial.result.lead_over(before))} for {trial.title}: from "
        f"{100 * before.score:.1f} to {100 * trial.result.score:.1f} on the same {before.tested:,} held-out rows."
    )


def next_round(trials: Sequence[Trial], situation: Situation, rows: int, worth: bool) -> str:
    """What labelling `rows` more would give. `worth` says whether the decision is for more labels."""
    trained, prices = best_of(trials, "trained"), situation.prices
    assert trained
    opening = f"Another round of {count(rows, 'label')} is {'not ' * (not worth)}worth its price"
    opening += f" of {rows * prices.label:,.2f}" if prices else ""
    if worth and trained.result.tested < FEWEST_TEST_ROWS:
        return f"{opening}: too few rows are tested so far to say what it would add."
    if worth and situation.rare.scarce:
        return f"{opening}: it seeks out the {situation.rare.named(situation.rare.sought)}."
    if not (gain := doubling_gain(trials, trained, situation.rare.set_aside)):
        return f"{opening}, as far as can be told without a forecast."
    doublings = math.log2(1 + rows / (situation.labels + situation.unused))
    worth_of = f" A point is worth {situation.point_value:,.2f} to you." if situation.point_value else ""
    return f"{opening}: its forecast is {signed(Gain(*(doublings * own for own in gain)))}.{worth_of}"


def guessing_score(trials: Sequence[Trial], situation: Situation) -> float:
    """The best that can be had without reading the texts."""
    guess = next(own for own in trials if own.contender.side == "baseline").result.without(situation.rare.set_aside)
    return max(guess.chance, guess.score)


def beats_guessing(trial: Trial, trials: Sequence[Trial], situation: Situation) -> bool:
    top = trial.result.without(situation.rare.set_aside)
    return top.score - top.margin > guessing_score(trials, situation)


def decision(trials: Sequence[Trial], situation: Situation) -> Decision:
    trained, prompt, best, gain, lead = Standing.of(trials, situation)
    labels, prices, aside = situation.labels, situation.prices, situation.rare.set_aside
    worthwhile = labels * prices.label / situation.point_value / 100 if prices and situation.point_value else WORTHWHILE

    def cost(rows: int) -> str:
        return f", at a cost of {rows * prices.label:,.2f}" if prices else ""

    if (tested := trained.result.tested) < FEWEST_TEST_ROWS:
        more, small = FEWEST_TEST_ROWS - tested, f"Too close to tell: a test of {count(tested, 'row')} is too small"
        if labels - situation.chosen >= FEWEST_TEST_ROWS or not situation.drawn_share:
            return Decision(Kind.SMALL_TEST, f"{small} to tell. Test on {more} more.")
        more = math.ceil(more / situation.drawn_share)
        sentence = f"{small} to tell methods apart. Label about {more} more{cost(more)}, and ask again."
        return Decision(Kind.SMALL_TEST, sentence, True)
    if not beats_guessing(best, trials, situation):
        if situation.rare.scarce:
            return _scarce(situation.rare)
        return Decision(
            Kind.GUESSING,
            "Too close to tell: no method is clearly better than guessing. Check that the labels follow from the "
            "texts before you buy more.",
        )
    if prompt and best is prompt and lead and lead.low > 0:
        return Decision(
            Kind.PROMPT,
            f"Just prompt: {prompt.title} is {in_points(lead.mean)} better than any model trained on your labels.",
        )
    if situation.rare.scarce and not (situation.unused or situation.point_value):
        return _scarce(situation.rare)
    if gain and gain.low > 0 and (net := gain.points - max(0, lead.mean if lead else 0)) >= worthwhile:
        if situation.unused:
            return Decision(
                Kind.MORE_TIME,
                f"Use the labels you have, with a larger --minutes: there was time for {labels:,} of them, and twice "
                f"as many would add about {in_points(net, 0)}. Until then, use {best.title}.",
            )
        rows, points = _rounded(labels), in_points(net, int(net < 0.01))
        return Decision(
            Kind.MORE_LABELS,
            f"Label about {rows:,} more rows, for about {points}{cost(rows)}. Until then, use {best.title}.",
            True,
        )
    if prompt and lead and lead.high > WORTHWHILE and lead.low < -WORTHWHILE:
        needed = prompt.result.tested * ((lead.high - lead.mean) / max(abs(lead.mean), WORTHWHILE)) ** 2
        rows = _rounded(max(needed - tested, 20))
        remedy = f"About {rows:,} more labelled rows{cost(rows)}{',' * bool(prices)} would"
        if prompt.result.tested < tested and any(
            trial.status == "untried" and trial.contender.after == prompt.title for trial in trials
        ):
            remedy = "Testing the prompt on all your rows, with a larger --minutes, may"
        return Decision(
            Kind.CLOSE,
            f"Too close to tell between prompting and training. {remedy} settle it. Until then, use {best.title}.",
        )
    if prompt and best is prompt:
        sentence = f"Just prompt: {prompt.title} is about as good as a model trained on your labels, or better."
        return Decision(Kind.PROMPT, sentence)
    outlook = "they are too few to forecast more"
    if gain:
        outlook = f"twice as many would add about {in_points(max(0, gain.points), 0)}"
    score = f"{100 * trained.result.without(aside).score:.0f} of 100"
    score += f" without the rare {situation.rare.named(aside)}" if aside else ""
    return Decision(Kind.ENOUGH_LABELS, f"Use the labels you have: {trained.title} scores {score}, and {outlook}.")


def _scarce(rare: RareClasses) -> Decision:
    """A forecast can't speak for such a class, as the smaller samples of the learning curve hold next to none of it."""
    most, several = max(rare.sizes[at] for at in rare.scarce), len(rare.scarce) > 1
    has = f"they have {most} or fewer each" if several else f"it has {most}"
    sentence = f"Label more rows of the {rare.named(rare.scarce)}: {has}, and a class needs {ENOUGH} or more."
    return Decision(Kind.SCARCE_CLASS, sentence, True)


def evidence(trials: Sequence[Trial], situation: Situation) -> Iterator[str]:
    trained, best, rare = best_of(trials, "trained"), best_of(trials), situation.rare
    assert trained and best
    result = best.result
    yield (
        f"Best with the labels you have: {best.title}, with a score of {100 * result.score:.1f} ± "
        f"{100 * result.margin:.1f} and {accuracy(result.labels, result.predicted):.0%} of {result.tested:,} held-out "
        "rows right. The score is macro-F1, from 0 to 100, in which every class counts the same."
    )
    yield other_scores(result)
    yield from rare.explain(result)
    others = [trial for trial in trials if trial is not best and trial.status in ("tested", "dropped")]
    leads = {trial: trial.result.lead_over(result) for trial in others}
    yield "Against it, with 95% intervals:"
    for trial, lead in sorted(leads.items(), key=lambda pair: -pair[1].mean):
        rows = f", {'dropped after' if trial.status == 'dropped' else 'on'} {trial.result.tested:,} rows"
        yield f"  {trial.title}: {signed(lead)}{rows if trial.result.tested < result.tested else ''}"
    if any(lead.mean > 0 and trial.status == "tested" for trial, lead in leads.items()):
        yield "A lead within a standard error does not displace the default, which is seldom far behind."
    if cheaper := cheaper_than(best, trials):
        times = pace(best) / pace(cheaper)
        gain_in_cost = f"predicts {times:,.0f} times as fast" if math.isfinite(times) else "needs no large model"
        yield (
            f"Cheaper, and within the interval: {cheaper.title}, at {signed(leads[cheaper])}, {gain_in_cost}. "
            "--ship cheaper saves that one."
        )
    if gain := doubling_gain(trials, trained, rare.set_aside):
        outlook = signed(gain) if max(map(abs, gain)) >= 0.0005 else "no gain"
        apart = f", without the rare {rare.named(rare.set_aside)}" if rare.set_aside else ""
        yield f"Forecast for {trained.title} with {2 * situation.labels:,} labels{apart}: {outlook}."
    for warning in dict.fromkeys(text for record in best.records for text in Run.of(record).warnings):
        if warning != SUSPECT["classes_missing"][1]:  # from one fold, whereas the score is that of all
            yield f"Warning about {best.title}: {warning}"
    if prices := situation.prices:
        yield from _running_costs([best, *(trial for trial in others if trial.status == "tested")], prices)
    yield from _left_out(trials)


def _left_out(trials: Sequence[Trial]) -> Iterator[str]:
    untried = [trial for trial in trials if trial.status == "untried" and not trial.cause]
    if untried:
        names = (
            f"{trial.title}{' on all rows' * bool(trial.contender.after)} ({max(1, round(trial.seconds / 60))})"
            for trial in sorted(untried, key=lambda trial: trial.seconds)
        )
        yield f"Left untried or unfinished, with the minutes that each needs: {'; '.join(names)}."
        yield "Repeat the command with a larger --minutes to go on from here."
    if not any(trial.contender.side == "prompt" and trial.status in ("tested", "dropped") for trial in trials):
        yield "No prompt has been tested, so this says nothing about prompting."
    causes: dict[str, list[str]] = {}
    for trial in (trial for trial in trials if trial.cause and not trial.contender.after):
        causes.setdefault(trial.cause, []).append(trial.title)
    yield from (f"Could not test {'; '.join(titles)}: {cause}" for cause, titles in causes.items())


def _running_costs(trials: Sequence[Trial], prices: Prices) -> Iterator[str]:
    costs: dict[str, float] = {}
    for trial in (trial for trial in trials if trial.contender.side != "baseline"):
        cost = cost_of(Curve(trial.title, "f1_macro", {0: dict(enumerate(map(Run.of, trial.records)))}), 0, prices)
        costs[trial.title] = cost.training + cost.prediction if cost else math.inf
    yield f"Total cost of {prices.predictions:,} predictions at {prices.hour:g} a machine hour; your labels are free:"
    for title, total in sorted(costs.items(), key=lambda pair: pair[1]):
        yield f"  {title}: {f'{total:,.2f}' if math.isfinite(total) else 'not reported'}"


def in_points(score: float, digits: int = 1) -> str:
    return f"{(shown := f'{100 * score:z.{digits}f}')} point{'' if shown == '1' else 's'}"


def signed(lead: Difference | Gain) -> str:
    return "{:+z.1f} points ({:+z.1f} to {:+z.1f})".format(*(100 * own for own in lead[:3]))


def _rounded(rows: float) -> int:
    return int(float(f"{rows:.2g}"))
