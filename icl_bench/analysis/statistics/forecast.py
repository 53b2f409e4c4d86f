"""The score to expect from more labels, by a power law of the error that is shrunk toward a typical one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

FACTORS = (2, 4)
LOOK_BACK, LEAST_SPAN = 16, 4
"""The slope is fitted to sizes within LOOK_BACK times of the largest, which must span LEAST_SPAN times."""
FITTED_FROM, EARLY = 400, 0.25
"""The labels from which PowerLaw's deviation was fitted. With fewer, where a curve may not have begun its rise or its
levelling yet, the deviation grows as the power EARLY of their ratio."""


class PowerLaw(NamedTuple):
    """The error falls as size to the power `weight` * its own slope + `drift`. `benchmarks.forecast` fits these."""

    weight: float = 0.7
    drift: float = -0.02
    gain_error: float = 0.3  # the deviation of the forecast, as a share of the gain that it foresees
    floor: float = 0.01  # and whatever the gain, at four times the labels


LAW = PowerLaw()


class Forecast(NamedTuple):
    size: int
    score: float
    low: float  # of a 95% interval
    high: float


def extrapolate(
    sizes: Sequence[int], scores: Sequence[float], squared_margin: float, factor: int, law: PowerLaw = LAW
) -> Forecast | None:
    """From mean scores by increasing size, and the squared 95% margin of the last. None if they span too little."""
    recent = [at for at, size in enumerate(sizes) if size * LOOK_BACK >= sizes[-1]]
    if sizes[-1] < LEAST_SPAN * sizes[recent[0]]:
        return None
    errors = np.maximum(1 - np.array(scores), 1e-4)
    slope = np.polyfit(np.log(np.array(sizes)[recent]), np.log(errors[recent]), 1)[0]
    score = float(1 - errors[-1] * factor ** (law.weight * min(0, slope) + law.drift))
    deviation = math.hypot(law.gain_error * (score - scores[-1]), law.floor * math.log(factor, 4))
    deviation *= max(1, FITTED_FROM / sizes[-1]) ** EARLY
    margin = math.sqrt(squared_margin + (1.96 * deviation) ** 2)
    return Forecast(
        factor * sizes[-1], score, max(-1.0 if score < 0 else 0.0, score - margin), min(1.0, score + margin)
    )
