"""A study as arrays, which is all that a crossing and its interval are computed from.

A contender is a method with all its settings but `train_size`. A cell is a contender with one number of labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

JUMP = 0.2
"""Scores of neighbouring sizes, or of one size's seeds, that differ by more are taken for runs that collapse."""
REACH = 5
"""Runs that collapse at one size may still do so with this many times the labels."""


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """A contender's cells lie together, by increasing labels."""

    contender: np.ndarray  # [cell]
    labels: np.ndarray  # [cell]
    scores: np.ndarray  # [cell, seed]; NaN where there is no run
    tilt: np.ndarray  # [cell, seed]: the score on the first half of the test rows, less that on all
    shared: np.ndarray  # [cell, cell]: the covariance of two seeds' scores that their common test rows cause
    row_noise: np.ndarray  # [cell]: the variance that the draw of test rows gives one run's score

    @classmethod
    def of(
        cls,
        contender: np.ndarray,
        labels: np.ndarray,
        scores: np.ndarray,
        rows: Sequence[tuple[np.ndarray, ...]] | None,
    ) -> "ScoreTable":
        """`rows` has, for each seed, its row ids, [row], and their `contributions` to each score, [cell, row].

        Rows of one id count as one row: see `units_of`.
        """
        if rows is None:
            return cls(contender, labels, scores, 0 * scores, np.zeros((len(scores),) * 2), np.zeros(len(scores)))
        present = np.isfinite(scores).astype(float)
        codes, distinct = pd.factorize(np.concatenate([ids for ids, _ in rows]))
        repeated = len(distinct) < len(codes)
        summed = np.zeros((len(distinct) * repeated, len(scores)), dtype=np.float32)
        within, tilt, start = np.zeros((len(scores),) * 2), np.zeros(scores.shape), 0
        for seed, (ids, values) in enumerate(rows):
            shares = np.array(values, dtype=np.float32)
            shares -= shares.mean(axis=1, keepdims=True)
            shares *= (present[:, seed, None] / len(ids)).astype(np.float32)
            own = codes[start : (start := start + len(ids))]
            if repeated and np.bincount(own).max() > 1:
                order = np.argsort(own)
                own, firsts = np.unique(own[order], return_index=True)
                ids, shares = ids[order[firsts]], np.add.reduceat(shares[:, order], firsts, axis=1)
            within += shares @ shares.T
            if ids.dtype.kind in "iu":  # a pair of curves takes any ids, and has no choice to make
                tilt[:, seed] = 2 * (shares @ (ids % 2 == 0).astype(np.float32))
            if repeated:
                summed[own] += shares.T
        together, seeds = present @ present.T, present.sum(axis=1)
        pairs = np.outer(seeds, seeds) - together  # of different seeds
        across = (summed.T @ summed - within) * repeated
        shared = np.where(pairs > 0, across / pairs.clip(1), within)  # one seed can't average its rows away
        return cls(contender, labels, scores, tilt, shared, np.diag(within) / seeds)

    def only(self, cells: np.ndarray) -> "ScoreTable":
        """`cells` is a mask of whole contenders."""
        contender, labels, scores, tilt = (own[cells] for own in (self.contender, self.labels, self.scores, self.tilt))
        return ScoreTable(contender, labels, scores, tilt, self.shared[np.ix_(cells, cells)], self.row_noise[cells])

    @cached_property
    def present(self) -> np.ndarray:
        return np.isfinite(self.scores)

    @cached_property
    def seeds(self) -> np.ndarray:
        return self.present.sum(axis=1)

    @cached_property
    def mean(self) -> np.ndarray:
        return np.where(self.present, self.scores, 0).sum(axis=1) / self.seeds

    @cached_property
    def influence(self) -> np.ndarray:
        """[cell, seed]: the squares of a row sum to s² / S, and so do those of any weighted sum of rows."""
        residuals = np.where(self.present, self.scores - self.mean[:, None], 0)
        return residuals / np.sqrt(self.seeds * (self.seeds - 1).clip(1))[:, None]

    @cached_property
    def variance(self) -> np.ndarray:
        """Of a cell's mean, from its seeds alone."""
        return (self.influence**2).sum(axis=1)

    @cached_property
    def next_labels(self) -> np.ndarray:
        return _next_labels(self.contender, self.labels)

    @cached_property
    def span(self) -> np.ndarray:
        return _span(self.labels, self.next_labels)

    @cached_property
    def step(self) -> np.ndarray:
        """The mean's rise over `span`."""
        return np.where(np.isfinite(self.span), np.append(np.diff(self.mean), 0), 0).round(12)

    @cached_property
    def refined(self) -> bool:
        """Whether a contender has at least twice the seeds at one size that it has at another, as after `refine`."""
        return bool(((self.contender == self.contender[:, None]) & (self.seeds >= 2 * self.seeds[:, None])).any())

    @cached_property
    def collapsed(self) -> np.ndarray:
        return np.fmax.reduce(self.scores, axis=1) - np.fmin.reduce(self.scores, axis=1) > JUMP

    @cached_property
    def falls(self) -> np.ndarray:
        """How far one more seed might collapse: as others did here, by a jump beside it, or half as far as below."""
        jumps, size = np.where(abs(self.step) > JUMP, abs(self.step), 0), self.labels[:, None]
        near = (self.contender == self.contender[:, None]) & (self.labels < size) & (self.labels * REACH >= size)
        near &= self.collapsed & ~self.collapsed[:, None]  # [cell, smaller cell]
        drops = self.mean[:, None] - np.fmin.reduce(self.scores, axis=1)
        below = np.where(near, drops, 0).max(axis=1) / 2
        return np.max([jumps, np.roll(jumps, 1), below, self.collapsed * np.diag(drops)], axis=0)

    def variance_of(self, contrasts: np.ndarray) -> np.ndarray:
        """Of weighted sums of the cells' means, [..., cell], from both seeds and rows."""
        return ((contrasts @ self.influence) ** 2).sum(axis=-1) + self.shared_in(contrasts)

    def shared_in(self, contrasts: np.ndarray) -> np.ndarray:
        """The part of that which no number of seeds removes."""
        return ((contrasts @ self.shared) * contrasts).sum(axis=-1).clip(0)

    def bracketed(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return brackets(self.contender, self.labels, places)


def brackets(contender: np.ndarray, labels: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[place, cell]: whether it is its contender's last cell not above that size, and the way on to the next."""
    following = _next_labels(contender, labels)
    last = (labels <= places[:, None]) & (places[:, None] < following)
    return last, last * (np.log(places)[:, None] - np.log(np.where(labels > 0, labels, 1))) / _span(labels, following)


def interpolation(last: np.ndarray, way: np.ndarray) -> np.ndarray:
    """[place, cell], from `brackets`: each cell's part in its contender's score, which is linear in log size."""
    return last - way + np.roll(way, 1, axis=1)


def _next_labels(contender: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Those of the contender's next cell, or inf."""
    return np.append(np.where(np.diff(contender) == 0, labels[1:], np.inf), np.inf)


def _span(labels: np.ndarray, following: np.ndarray) -> np.ndarray:
    """The distance to the next cell in log size. It is inf from no labels, and from the last cell."""
    with np.errstate(divide="ignore"):
        return np.log(following / labels)
