"""What a method costs in labels, training and prediction, and which methods no other beats on both score and cost."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from numbers import Real
from typing import NamedTuple

from icl_bench.analysis.curves import Curve
from icl_bench.errors import InputError


@dataclass(frozen=True)
class Prices:
    """What the report's costs are computed from, all in one currency, and its energy and CO2.

    Args:
        label: The price of one true label.
        predictions: How many rows will be classified.
        hour: The price of an hour on the machine that made the runs.
        million_tokens: The price of a million prompt tokens of a served model.
        watts: The power that the machine draws during a run. The default is the break-even paper's, an A100's.
        co2_per_kwh: The kilograms of CO2 equivalent that a kilowatt-hour causes. The default is that paper's too.

    Example:
        >>> icl_bench.Prices(label=0.5, predictions=1_000_000).hour
        1.0
    """

    label: float = 0.1
    predictions: int = 100_000
    hour: float = 1.0
    million_tokens: float = 1.0
    watts: float = 250.0
    co2_per_kwh: float = 0.432

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
                raise InputError(f"The prices' {name} must be a finite number of 0 or more, not {value!r}.")


class Cost(NamedTuple):
    labels: float
    training: float  # with a search's trials and a teacher's answers
    prediction: float

    @property
    def total(self) -> float:
        return sum(self)


class Priced(NamedTuple):
    curve: Curve
    size: int
    score: float
    cost: Cost


def paid_by_the_token(params: Mapping[str, str]) -> bool:
    """A served model is, and so is one whose answers are stored. Any other is paid by the second."""
    methods = (value for key, value in params.items() if key.endswith((".target", ".teacher")))
    return "stored_answers" in methods or any(key.endswith((".base_url", ".server")) for key in params)


def cost_of(curve: Curve, size: int, prices: Prices) -> Cost | None:
    """None if the runs did not record what it is paid by."""
    served = paid_by_the_token(curve.example.params)
    taught = bool(curve.scores(size, "teacher_calls"))  # then it is the teacher that is served, and never the student
    rates = {"seconds": prices.hour / 3600, "tokens": prices.million_tokens / 1e6}
    teacher, own = ("tokens" if paid else "seconds" for paid in (served, served and not taught))
    needed = [f"{own}_per_prediction", *[f"teacher_{teacher}"] * taught]
    if not all(curve.scores(size, name) for name in needed):
        return None
    prediction = rates[own] * curve.mean(size, needed[0])
    if curve.scores(size, "sent_share"):  # a cascade goes on calling its teacher
        calls = curve.mean(size, "sent_share") / curve.mean(size, "teacher_calls")
        prediction += calls * rates[teacher] * curve.mean(size, f"teacher_{teacher}")
    training = rates["seconds"] * (curve.mean(size, "train_seconds") + curve.mean(size, "search_seconds"))
    training += rates[teacher] * curve.mean(size, f"teacher_{teacher}")
    asks = own == "tokens" or not curve.scores(size, "train_seconds")
    if asks and (each := curve.mean(size, "tokens_per_prediction")):
        # What it asked beyond its test rows went into choosing the prompt, or into weighing the answers.
        training += prediction * max(0.0, curve.mean(size, "tokens") / each - curve.mean(size, "test_rows"))
    return Cost(prices.label * curve.mean(size, "labels_used"), training, prices.predictions * prediction)


def priced(curves: Iterable[Curve], prices: Prices) -> list[Priced]:
    """Each method at each size whose cost is known, the cheapest first."""
    points = (
        Priced(curve, size, curve.mean(size), cost)
        for curve in curves
        for size in curve.sizes
        if (cost := cost_of(curve, size, prices))
    )
    return sorted(points, key=lambda point: (point.cost.total, -point.score))


def front(points: Sequence[Priced]) -> list[Priced]:
    """Of points from `priced`, those that score higher than all that cost no more. The last is the best of all."""
    kept: list[Priced] = []
    for point in points:
        if not kept or point.score > kept[-1].score:
            kept.append(point)
    return kept
