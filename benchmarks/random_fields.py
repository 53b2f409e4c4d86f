"""Coverage of the break-even interval on fields of curves that no one chose, overall and in bins.

A field has 1 to 6 tuned methods and 1 to 6 prompts, on 500 fresh test rows for each seed. The first method reaches the
best prompt's level at a size drawn at random, and the others are a little behind it there, some of them nearly tied.
"""

import argparse
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.fields import Contender, Field
from benchmarks.scenarios import COLLAPSED, never, usual_spread
from icl_bench.analysis.statistics.crossing import BreakEven

FAMILIES = {"logistic": 0.5, "power law": 0.2, "plateau": 0.1, "runs collapse until late": 0.1, "late decline": 0.1}
SLOPES, SPACINGS, SEEDS, ROWS = (0.8, 3.5), (1.5, 5.0), (3, 30), 500
HARD: dict[str, dict[str, Any]] = {
    "slope 3.5, 4x apart, 30 seeds": {"slope": 3.5, "spacing": 4.0, "seeds": 30},
    "steep among smooth, 25 seeds": {"slope": 3.0, "seeds": 25, "among_smooth": True},
}
BINS = {
    "slope": [0.8, 1.7, 2.6, 3.5],
    "place": [0, 1 / 3, 2 / 3, 1],
    "spacing": [1.5, 2.25, 3.4, 5],
    "seeds": [3, 4, 9, 19, 30],
    "tuned": [1, 2, 4, 6],
}


class Drawn(NamedTuple):
    field: Field
    truth: float
    family: str  # of the curve that is best at the crossing
    slope: float  # of that curve, if it is a logistic
    place: float  # of the crossing within its bracket, from 0 to 1
    spacing: float
    seeds: int
    tuned: int


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def _tuned(family: str, slope: float, size: float, score: float, random: np.random.Generator) -> Contender:
    """One whose mean is about `score` at `size`."""
    collapse: Callable[[Any], Any] = never
    if family == "runs collapse until late":
        chance = random.uniform(0.1, 1) * min(0.5, (0.93 - score) / (0.93 - COLLAPSED))
        score = (score - chance * COLLAPSED) / (1 - chance)

        def collapse(sizes: Any) -> Any:
            return special.expit(special.logit(chance) - slope * np.log(sizes / size))

    headroom, exponent = min(0.98 - score, random.uniform(0.04, 0.2)), random.uniform(0.2, 0.7)
    reached = random.uniform(0.05, 0.97)
    rise = min(random.uniform(0.15, 0.6), (0.98 - score) / (1 - reached), (score - 0.1) / reached)
    cap = score + random.uniform(0.01, 0.05) if family == "plateau" else 1
    fall, falls_at = random.uniform(0.05, 0.3) * (family == "late decline"), size * _log_uniform(random, 3, 30)

    def curve(sizes: Any) -> Any:
        if family == "logistic":
            return score + rise * (special.expit(special.logit(reached) + slope * np.log(sizes / size)) - reached)
        law = (score + headroom * (1 - (sizes / size) ** -exponent)).clip(0.1, cap)
        return law - fall * special.expit(slope * np.log(sizes / falls_at))

    noise = _log_uniform(random, 0.25, 1.5)
    return Contender(curve, "specialised", lambda sizes: noise * usual_spread(sizes), collapse, random.uniform(0, 0.6))


def _prompt(score: float, spread: float) -> Contender:
    return Contender(lambda sizes: score + never(sizes), "general", lambda _: spread)


def draw(
    random: np.random.Generator, slope: float = 0, spacing: float = 0, seeds: int = 0, among_smooth: bool = False
) -> Drawn:
    """What is given is not drawn. With a `slope`, a logistic of that slope is the best curve at the crossing.

    `among_smooth` sets it among one to three power laws, against one prompt.
    """
    apart = spacing or _log_uniform(random, *SPACINGS)
    runs = seeds or int(_log_uniform(random, SEEDS[0], SEEDS[1] + 1))
    count, rivals = (int(random.integers(2, 5)), 1) if among_smooth else random.integers(1, 7, 2).tolist()
    while True:
        size, level = _log_uniform(random, 60, 600), random.uniform(0.55, 0.88)
        families, slopes = random.choice([*FAMILIES], count, p=[*FAMILIES.values()]), random.uniform(*SLOPES, count)
        if among_smooth:
            families[:] = "power law"
        if slope:
            families[0], slopes[0] = "logistic", slope
        behind = [np.append(0, random.exponential(0.03, own - 1)).clip(max=0.2) for own in (count, rivals)]
        tuned = [
            _tuned(family, steep, size, level - less, random)
            for family, steep, less in zip(families, slopes, behind[0], strict=True)
        ]
        prompts = [_prompt(level - less, _log_uniform(random, 0.002, 0.02)) for less in behind[1]]
        steps = np.arange(-random.integers(0, 4), random.integers(3, 5)) - random.random()
        sizes = np.array([own for own in (size * apart**steps).round() if own >= 4])
        field = Field((*tuned, *prompts), tuple(sizes.astype(int).tolist()), ROWS)
        if not sizes[0] < (truth := field.truth) < sizes[-1]:
            continue
        best = int(np.argmax([own.mean(np.array(truth)) for own in tuned]))
        if not (slope and best):
            place = float(np.interp(math.log(truth), np.log(sizes), np.arange(len(sizes))) % 1)
            steepness = slopes[best] if families[best] == "logistic" else math.nan
            return Drawn(field, truth, str(families[best]), steepness, place, apart, runs, count)


def outcomes(studies: Iterable[tuple[Drawn, BreakEven]]) -> pd.DataFrame:
    """A row for each field."""
    return pd.DataFrame(
        own._asdict()
        | {
            "held": result.interval[0] <= own.truth <= result.interval[1],
            "ratio": result.interval[1] / min(result.interval[0], result.sizes[-1]),
            "estimate": result.on_average / own.truth,
        }
        for own, result in studies
    )


def simulated(fields: int, seed: int, **fixed: Any) -> pd.DataFrame:
    random = np.random.default_rng([seed, *map(int, fixed.values())])
    drawn = (draw(random, **fixed) for _ in range(fields))
    return outcomes((own, own.field.results([own.seeds], random)[0]) for own in drawn)


def show(name: str, found: pd.DataFrame, bins: Iterable[str]) -> None:
    groups = [(name, found)]
    for key in bins:
        by = pd.cut(found[key], BINS[key], include_lowest=True, precision=2) if key in BINS else found[key]
        groups += [(f"  {key} {value}", own) for value, own in found.groupby(by, observed=True)]
    for title, own in groups:
        error = np.log(own.estimate.clip(upper=10)).abs().mean()
        figures = f"{100 * own.held.mean():8.1f}{own.ratio.median():8.2f}{own.estimate.median():8.2f}{100 * error:6.0f}"
        print(f"{title:36}{len(own):6}{figures}")


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--fields", type=int, default=2000, help="each hard case gets a fifth as many")
    arguments.add_argument("--seed", type=int, default=0)
    args = arguments.parse_args()
    print("Fields, coverage (%), median ratio of the ends, median estimate over the truth, its mean error (%)")
    show("all", simulated(args.fields, args.seed), [*BINS, "family"])
    for name, fixed in HARD.items():
        show(name, simulated(args.fields // 5, args.seed, **fixed), ["place"])


if __name__ == "__main__":
    main()
