"""The head of `strong_probe`: linear discriminant analysis with shrinkage. docs/methods.md has the equations.

A text gets the class whose centre is nearest, in units of the spread within classes. Every row can be left out exactly
with a rank-one update, so the shrinkage and the scale of the logits are chosen without refitting.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from icl_bench.data.sampling import draw
from icl_bench.methods.label_heads import UNSEEN
from icl_bench.methods.prompting.calibration import Array
from icl_bench.methods.trust import class_weights, trust

RIDGES = (0.3, 1.0, 3.0, 10.0)
"""Of which one is added to the scatter within classes, of vectors with a variance of 1."""
NAME_ROWS, NAME_SPREAD = 4.0, 0.7
"""The most rows that a class's name counts for, and the deviation of the logits that names are expected to be worth."""
UNLABELLED_ROWS, SHARPNESS = 8.0, 2.0
"""The most rows that a class's unlabelled texts count for, and the factor on the logits that share them out."""
FURTHER_SAY, HALF_ROWS = 0.5, 48
"""The most variance that a further block gets, beside 1 for the first, and the labels at which it has half of that."""
NOISE = 0.5
"""The share of a centre's expected noise that is taken off its norm. With all of it, tiny classes win too often."""
EVENING = 0.25
"""The power of its squared norm by which a centre is divided: 0.5 would give cosines."""
MOST_LEFT_OUT = 2000


class Names(NamedTuple):
    """The vectors of the classes' names or descriptions."""

    vectors: Array  # [class, dimension]
    given: np.ndarray  # [class]: whether it has one


@dataclass(frozen=True)
class Discriminant:
    head: Array  # [dimension + 1, class], with the biases last
    rows: np.ndarray  # those that were left out in turn
    left_out: Array  # [row, class]: their logits
    name_rows: float
    ridge: float
    skill: float  # from 0, where the rows that were left out did no better than chance, to 1
    spread: float  # the deviation over the classes of a labelled row's logits, before self-training


@dataclass(frozen=True)
class Metric:
    """Distances under one ridge, and what rows that were left out say of them."""

    ridge: float
    solve: Callable[[Array], Array]  # from [vector, dimension] to [dimension, vector]
    within: float  # the squared distance of a new row from its class's centre
    slope: float
    loss: float
    left_out: Array

    def head(self, centres: Array, totals: Array, evening: float) -> Array:
        """A centre of few rows is noisy, and so lies further from every text. Its norm is lowered for that.

        The centre of a loose class lies near the origin, and would draw other classes' texts, so norms are evened out.
        """
        directions = self.solve(centres)
        norms = np.einsum("cd,dc->c", centres, directions).clip(1e-9)
        norms = np.maximum(norms - NOISE * self.within / totals.clip(1), norms / 10)
        evened = (norms[totals > 0].mean() / norms) ** evening
        head = self.slope * np.vstack([evened * directions, -norms * evened**2 / 2])
        head[:-1, totals == 0], head[-1, totals == 0] = 0, UNSEEN
        return head


def fit_discriminant(
    vectors: Array,
    labels: np.ndarray,
    names: Names,
    unlabelled: Array,
    blocks: int,
    families: np.ndarray | None = None,
    frozen: Discriminant | None = None,
) -> Discriminant:
    """A vector has `blocks` equal parts, of which the first leads. Each class counts alike, however few rows it has.

    An encoder that was tuned on these rows gets them right even when they are left out here. So how far to trust the
    names and itself is then taken from `frozen`, the fit before the tuning.
    """
    classes, counts = len(names.given), np.bincount(labels, minlength=len(names.given)).astype(np.float32)
    named = names.vectors[names.given]
    sums = _sums(vectors, labels, classes)
    known = sums[counts > 0] / counts[counts > 0, None] if len(labels) else np.vstack([named, unlabelled])
    origin, scales = known.mean(axis=0), _scales(np.vstack([vectors, named]), blocks, len(labels))
    vectors, unlabelled = (vectors - origin) * scales, (unlabelled - origin) * scales
    # All names differ from texts in the same way, so they have an origin of their own.
    hints = (names.vectors - named.mean(axis=0)) * scales if len(named) else np.zeros_like(names.vectors)
    hints[~names.given] = 0
    rows = _to_leave_out(labels, np.arange(len(labels)) if families is None else families)
    name_rows = frozen.name_rows if frozen else _name_rows(vectors[rows] @ hints.T, labels[rows]) if len(named) else 0.0
    weights = (name_rows * names.given).astype(np.float32)
    sums, totals = _sums(vectors, labels, classes) + weights[:, None] * hints, counts + weights
    centres = sums / _some(totals)[:, None]
    residuals = np.vstack([vectors - centres[labels], np.sqrt(weights)[:, None] * (hints - centres)])
    rows, solver = rows[counts[labels[rows]] > 1], _solver(residuals)
    tried = (
        _metric(ridge, solver(ridge), residuals[rows], labels[rows], centres, totals)
        for ridge in (RIDGES if len(rows) else RIDGES[1:2])
    )
    metric = min(tried, key=lambda own: own.loss)
    evening = EVENING * float(totals.min() / totals.max())  # as the norms of unequal classes differ by their noise
    head, skill = metric.head(centres, totals, evening), max(0, 1 - metric.loss / np.log(max(2, classes)))
    spread = float((vectors @ head[:-1] + head[-1])[:, totals > 0].std(axis=1).mean()) if len(labels) else 0.0
    if frozen:
        metric = replace(metric, slope=metric.slope * frozen.spread / max(spread, 1e-6))
        head, skill, spread = metric.head(centres, totals, evening), frozen.skill, frozen.spread
    if len(unlabelled) and np.count_nonzero(totals) > 1:  # self-training
        shares = skill**2 * special.softmax(SHARPNESS * (unlabelled @ head[:-1] + head[-1]), axis=1)
        shares /= (shares.sum(axis=0) / UNLABELLED_ROWS).clip(1)
        totals = totals + shares.sum(axis=0)
        head = metric.head((sums + shares.T @ unlabelled) / _some(totals)[:, None], totals, evening)
    directions = scales[:, None] * head[:-1]
    head = np.vstack([directions, head[-1] - origin @ directions]).astype(np.float32)
    return Discriminant(head, rows, metric.left_out, name_rows, metric.ridge, skill, spread)


def left_out_distances(
    solve: Callable[[Array], Array], residuals: Array, labels: np.ndarray, centres: Array, totals: Array
) -> Array:
    """[row, class]: squared, from the centres and under the scatter that there would be without that row."""
    rows, directions = np.arange(len(labels)), solve(centres)
    own = np.einsum("rd,dr->r", residuals, solve(residuals))[:, None]
    gain = (totals[labels] / (totals[labels] - 1))[:, None]
    between, along = centres @ directions, residuals @ directions
    along, norms, rest = along[rows, labels][:, None] - along, between.diagonal(), (1 - gain * own).clip(1e-4)
    distances = own + 2 * along + norms[labels, None] - 2 * between[labels] + norms + gain / rest * (own + along) ** 2
    distances[rows, labels] = (gain**2 * own / rest)[:, 0]
    return distances


def fit_slope(logits: Array, labels: np.ndarray) -> tuple[float, float]:
    """The factor that makes these logits foretell the labels best, and their cross-entropy then.

    A prior worth one row keeps it finite where every row is right, and above 0 where none is.
    """
    logits, weights = logits - logits.max(axis=1, keepdims=True), class_weights(labels)
    spread = max(float(logits[logits > UNSEEN / 2].std()), 1e-3)
    slope, own = 1 / spread, logits[np.arange(len(labels)), labels]
    for _ in range(8):  # Newton's method
        probs = special.softmax(slope * logits, axis=1)
        mean = (probs * logits).sum(axis=1)
        gradient = weights @ (mean - own) - 1 / slope + spread / 2
        curvature = weights @ (probs * (logits - mean[:, None]) ** 2).sum(axis=1) + 1 / slope**2
        slope = float(np.clip(slope - gradient / curvature, slope / 3, 3 * slope))
    return slope, float(weights @ (special.logsumexp(slope * logits, axis=1) - slope * own)) / len(labels)


def _to_leave_out(labels: np.ndarray, families: np.ndarray) -> np.ndarray:
    """Rows that have no near-duplicate to give their label away or, if those are few, one of each family."""
    _, firsts, sizes = np.unique(families, return_index=True, return_counts=True)
    rows = firsts[sizes == 1] if 2 * (sizes == 1).sum() >= len(sizes) else firsts
    return draw(rows, labels, "balanced", np.random.RandomState(0))[:MOST_LEFT_OUT] if len(rows) else rows


def _metric(
    ridge: float, solve: Callable[[Array], Array], residuals: Array, labels: np.ndarray, centres: Array, totals: Array
) -> Metric:
    if not len(labels):  # no class has two rows, so a text is taken to be a third as far out as the centres are
        norms = np.einsum("cd,dc->c", centres, solve(centres))[totals > 0]
        slope = 3 * np.log(max(2, len(norms))) / max(float(norms.mean()), 0.1)
        return Metric(ridge, solve, 0.0, slope, np.log(max(2, len(totals))) / 2, np.zeros((0, len(totals))))
    rows, distances = np.arange(len(labels)), left_out_distances(solve, residuals, labels, centres, totals)
    within, remaining = float(distances[rows, labels].mean()), np.tile(totals.clip(1), (len(labels), 1))
    remaining[rows, labels] -= 1
    logits = np.where(totals > 0, (within / remaining - distances) / 2, UNSEEN)
    slope, loss = fit_slope(logits, labels)
    return Metric(ridge, solve, within, slope, loss, np.where(totals > 0, slope * logits, UNSEEN))


def _solver(residuals: Array) -> Callable[[float], Callable[[Array], Array]]:
    """For a ridge, what multiplies by the inverse of the scatter. With few rows, by Woodbury's identity."""
    few = len(residuals) < residuals.shape[1]
    products = residuals @ residuals.T if few else residuals.T @ residuals

    def under(ridge: float) -> Callable[[Array], Array]:
        factor = linalg.cho_factor(products + ridge * np.eye(len(products), dtype=products.dtype))
        if few:
            return lambda vectors: (vectors.T - residuals.T @ linalg.cho_solve(factor, residuals @ vectors.T)) / ridge
        return lambda vectors: linalg.cho_solve(factor, vectors.T)

    return under


def _name_rows(similarities: Array, labels: np.ndarray) -> float:
    """Names count as far as they foretell the labels. Below half a row they can't stand for a class that has none."""
    spread = max(float(similarities.std()), 1e-6) if len(labels) else 1.0
    rows = NAME_ROWS * trust(NAME_SPREAD / spread * similarities, labels)
    return rows if rows >= 0.5 else 0.0


def _scales(vectors: Array, blocks: int, labels: int) -> Array:
    """[dimension]: they give the blocks a variance of 1 in all. Further ones mislead while labels are few."""
    variances = vectors.var(axis=0).reshape(blocks, -1).sum(axis=1)
    say = np.append(1, np.full(blocks - 1, FURTHER_SAY * labels / (labels + HALF_ROWS)))
    scales = np.sqrt(say / say.sum() / np.where(variances > 1e-9, variances, 1))
    return scales.astype(np.float32).repeat(vectors.shape[1] // blocks)


def _sums(vectors: Array, labels: np.ndarray, classes: int) -> Array:
    return np.array([vectors[labels == own].sum(axis=0) for own in range(classes)])


def _some(totals: Array) -> Array:
    """To divide by."""
    return np.where(totals > 0, totals, 1)
