"""How common each class is among some rows, from a model's answers and its errors on a random labelled sample.

This is PPI++ (Angelopoulos et al. 2023) for a proportion: the sample's share, plus the best multiple of how much more
often the model names the class among the rows than in the sample. For a yes-or-no answer, that comes to weighting the
class's rate among the rows where the model names it, and its rate among the others. We differ from the paper in two
ways: the target is the share among these very rows, and each rate gets a score interval, as the normal one fails for
a rare class. The two are joined by Zou and Donner's method (2008).
"""

from typing import NamedTuple

import numpy as np

from icl_bench.analysis.statistics.differences import design_effect

Z, STEPS = 1.96, 1000
SHIFT_RISK = 0.005
"""How often a random sample is taken for one from elsewhere."""


class Sample(NamedTuple):
    """Labelled rows that the model has not learnt from, and gave a class. Each field is [class]."""

    hits: np.ndarray
    true: np.ndarray
    said: np.ndarray
    design_effects: np.ndarray  # how many rows are worth one that is independent of the others

    @classmethod
    def of(
        cls, labels: np.ndarray, predicted: np.ndarray, classes: int, families: np.ndarray | None = None
    ) -> "Sample":
        """`families` is [row]. Those of one family, such as near-duplicates, are not independent."""
        kept = np.flatnonzero(predicted >= 0)
        labels, predicted, effects = labels[kept], predicted[kept], np.ones(classes)
        hits, true, said = (
            np.bincount(own, minlength=classes) for own in (labels[labels == predicted], labels, predicted)
        )
        if families is not None and len(np.unique(families[kept])) < len(kept):
            rates = hits / said.clip(1), (true - hits) / (len(kept) - said).clip(1)
            for at, (named, others) in enumerate(zip(*rates, strict=True)):
                effects[at] = design_effect(
                    (labels == at) - np.where(predicted == at, named, others), kept, families[kept]
                )
        return cls(hits, true, said, effects)


class Answers(NamedTuple):
    """The model's answers for the rows in question. Each field is [class]."""

    rows: np.ndarray
    texts: np.ndarray  # the different ones
    squares: np.ndarray  # the sum, over those, of their squared numbers of rows

    @classmethod
    def of(cls, predicted: np.ndarray, repeats: np.ndarray, classes: int) -> "Answers":
        """Both are [different text]."""
        counts = (np.bincount(predicted + 1, own, classes + 1)[1:] for own in (repeats, repeats > 0, repeats**2.0))
        return cls(*counts)


def corrected_shares(sample: Sample, answers: Answers) -> np.ndarray:
    """[3, class]: the share, and the ends of its 95% interval."""
    size = sample.true.sum()
    found, tested = np.array([sample.hits, sample.true - sample.hits]), np.array([sample.said, size - sample.said])
    rows, squares = (np.array([own, own.sum() - own]) for own in (answers.rows, answers.squares))
    rates, weights = np.where(tested > 0, found / tested.clip(1), sample.true / size), rows / answers.rows.sum()
    # A rate is unsure because the sample is finite, and these rows are too.
    worth = 1 / (sample.design_effects / tested.clip(1e-9) + squares / rows.clip(1) ** 2)
    share = (weights * rates).sum(axis=0)
    below, above = (np.hypot(*(weights * (end - rates))) for end in _score_interval(rates, worth))
    # The ends are whole numbers of texts, so that a short file may hold none of a class.
    total = answers.rows.sum() ** 2 / answers.squares.sum()
    low, high = np.clip([np.floor(total * (share - below)), np.ceil(total * (share + above))], 0, total) / total
    return np.array([(share / share.sum()).clip(low, high), low, high])


def shares_of_any_mix(sample: Sample, answers: Answers) -> np.ndarray:
    """[2, class]: the ends of a 95% interval that holds even where the sample has another mix of classes.

    It has every share at which the sample's rates of hits and false alarms explain how often the model names the class
    (Rogan and Gladen 1978, by Fieller's method), and is NaN if none does. The rates must be the same for these rows.
    """
    rows, share = answers.rows.sum(), np.linspace(0, 1, STEPS + 1)[:, None]
    found, tested = (
        np.array([sample.hits, sample.said - sample.hits]),
        np.array([sample.true, sample.true.sum() - sample.true]),
    )
    found, tested, weights = found / sample.design_effects, tested / sample.design_effects, np.stack([share, 1 - share])
    rates, cautious = found / tested.clip(1e-9), (found + Z**2 / 2) / (tested + Z**2)  # Agresti and Coull's
    spread, tested = (cautious * (1 - cautious))[:, None], tested.clip(1e-9)[:, None]
    variance = (weights * spread * (weights / tested + answers.squares.sum() / rows**2)).sum(axis=0)
    fits = ((weights * rates[:, None]).sum(axis=0) - answers.rows / rows) ** 2 <= Z**2 * variance
    ends = (fits.argmax(axis=0) - 1) / STEPS, 1 - (fits[::-1].argmax(axis=0) - 1) / STEPS
    return np.where(fits.any(axis=0), np.clip(ends, 0, 1), np.nan)


def shifted_class(sample: Sample, answers: Answers) -> int | None:
    """One that the model names too much more or less often than in the sample for chance, by Fisher's test."""
    from scipy.stats import hypergeom

    said, size = (np.round(own / sample.design_effects) for own in (sample.said, sample.said.sum()))
    table = size + answers.texts.sum(), said + answers.texts, size
    tails = np.minimum(hypergeom.cdf(said, *table), hypergeom.sf(said - 1, *table))
    return int(tails.argmin()) if 2 * len(tails) * tails.min() < SHIFT_RISK else None


def _score_interval(rate: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's, with half of the correction for continuity."""

    def end(side: int) -> np.ndarray:
        events = (rows * rate + side / 4).clip(0, rows)
        return (events + Z**2 / 2 + side * Z * np.sqrt(events * (1 - events / rows) + Z**2 / 4)) / (rows + Z**2)

    return end(-1), end(1)
