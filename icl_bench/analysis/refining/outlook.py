"""What a crossing's interval would be with more seeds, sizes or test rows, if the means stayed where they are."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from icl_bench.analysis.statistics.band import Band, t_squared
from icl_bench.analysis.statistics.crossing import lasting_crossing
from icl_bench.analysis.statistics.score_table import brackets, interpolation


@dataclass(frozen=True, eq=False)
class Outlook:
    """The cells may be more than were run. Of a place's two margins, only that toward zero is kept."""

    band: Band
    near: np.ndarray  # [place]: whether it is in or beside the interval
    contender: np.ndarray  # [cell]
    labels: np.ndarray  # [cell]
    variance: np.ndarray  # [cell]: of one run's score
    falls: np.ndarray  # [cell]
    shares: np.ndarray  # [place, contender]: its part in the gap
    parts: np.ndarray  # [source, place]: of the squared margin, as measured
    scale: np.ndarray  # [place]: makes the seeds' part that is foreseen for the present seeds equal the measured one

    @classmethod
    def of(cls, band: Band, near: np.ndarray) -> "Outlook":
        table, toward = band.table, ((band.gap > 0).astype(int), np.arange(len(band.places)))
        shares = abs(band.contrasts[toward]) @ (table.contender[:, None] == np.arange(table.contender.max() + 1))
        alike = (table.contender == table.contender[:, None]) & (table.labels <= 4 * table.labels[:, None])
        alike &= alike.T
        variance = alike @ (table.variance * table.seeds) / alike.sum(axis=1) + 1e-20
        parts, ones = band.parts[:, toward[0], toward[1]], np.ones(len(near))
        rough = cls(band, near, table.contender, table.labels, variance, table.falls, shares, parts, ones)
        return replace(rough, scale=parts[0] / rough._of_seeds(table.seeds))

    @cached_property
    def weights(self) -> np.ndarray:
        """[cell, place]"""
        last, way = brackets(self.contender, self.labels, self.band.places)
        return (self.shares[:, self.contender] * interpolation(last, way)).T

    def _of_seeds(self, seeds: np.ndarray) -> np.ndarray:
        """Fewer than five seeds are pooled over sizes, and then have about the degrees of freedom of five."""
        squares = self.weights**2
        variance = (self.variance / seeds) @ squares
        return self.scale * variance * t_squared(variance / ((self.variance / seeds / (seeds - 1).clip(4)) @ squares))

    def margin(self, seeds: np.ndarray) -> np.ndarray:
        """[..., place], for so many seeds, [..., cell]."""
        fewer = ((self.falls / seeds) @ self.weights) / ((self.falls / self._present) @ self.weights + 1e-20)
        return np.sqrt(self._of_seeds(seeds) + self.parts[1] + self.parts[2] + self.parts[3] * fewer**2)

    @cached_property
    def _present(self) -> np.ndarray:
        table = self.band.table
        ran = dict(zip(zip(table.contender, table.labels, strict=True), table.seeds, strict=True))
        return np.array([ran.get(cell, 1) for cell in zip(self.contender, self.labels, strict=True)])

    def doubt(self, seeds: np.ndarray) -> np.ndarray:
        """The range of log sizes at which either side may be ahead, with soft edges. An open interval has one too."""
        margin, gap = self.margin(seeds)[..., self.near] ** 4, self.band.gap[self.near] ** 4
        return margin / (margin + gap + 1e-60) @ self._widths

    @cached_property
    def _widths(self) -> np.ndarray:
        return np.diff(np.log(self.band.places), prepend=np.log(self.band.places[0]) - 0.05)[self.near]

    def interval(self, seeds: np.ndarray) -> np.ndarray:
        return lasting_crossing(self.band.places, self.band.gap + self.margin(seeds) * [[1], [-1]])

    def with_parts(self, rows: float = 1.0, bows: float | np.ndarray = 1.0) -> "Outlook":
        """With those sources' parts multiplied."""
        parts = self.parts.copy()
        parts[1] *= rows
        parts[2] *= bows
        return replace(self, parts=parts)

    def with_rows(self, factor: float, same_rows: bool) -> "Outlook":
        """Where each seed draws its own test rows, what they share is the whole file, and larger draws leave it so."""
        table = self.band.table
        own = (table.row_noise - np.diag(table.shared)).clip(0, self.variance * 0.9)
        return replace(self, variance=self.variance - own * (1 - 1 / factor)).with_parts(1 / factor if same_rows else 1)

    def with_sizes(self, cells: np.ndarray, labels: np.ndarray) -> "Outlook":
        """With a new cell after each of `cells`, in the middle of its bracket, which quarters the bow."""
        halved = brackets(self.contender, self.labels, self.band.places)[0][:, cells].any(axis=1)
        return replace(
            self,
            contender=np.insert(self.contender, cells + 1, self.contender[cells]),
            labels=np.insert(self.labels, cells + 1, labels),
            variance=np.insert(self.variance, cells + 1, (self.variance[cells] + self.variance[cells + 1]) / 2),
            falls=np.insert(self.falls, cells + 1, 0),
        ).with_parts(bows=np.where(halved, 1 / 16, 1))
