"""The columns of `predict --find` and `--probabilities`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from icl_bench.classifiers.recall import Finding, RecallPromise
from icl_bench.predict.blocks import Blocks

DIGITS = 4
"""That are significant, as a rare class's threshold may lie far below 0.001."""
CELLS_AT_ONCE = 200_000


@dataclass(frozen=True)
class ClassColumns:
    """Of a file whose texts and probabilities are in `blocks`."""

    classes: Sequence[str]
    blocks: Blocks
    every_class: bool  # whether each class's probability is written, and not only that of the one to find
    promise: RecallPromise | None
    withheld: bool

    @cached_property
    def finding(self) -> Finding | None:
        if not self.promise:
            return None
        probs = self.blocks.probabilities(
            np.append(np.arange(self.blocks.total), -1), [self.classes.index(self.promise.name)]
        )
        return Finding(self.promise, probs[:, 0], self.blocks.repeats(), self.withheld)

    @property
    def kinds(self) -> dict[str, type]:
        kinds: dict[str, type] = {f"p({self.classes[at]})": float for at in self._shown}
        return kinds | ({"rank": int, "to_read": bool} if self.promise else {})

    def added_to(self, rows: Iterator[list[Any]]) -> Iterator[list[Any]]:
        """`rows` with their cells of `kinds`."""
        return ([*row, *own] for row, own in zip(rows, self._cells(), strict=True))

    @property
    def _shown(self) -> list[int]:
        return (
            list(range(len(self.classes)))
            if self.every_class or not self.promise
            else [self.classes.index(self.promise.name)]
        )

    def _cells(self) -> Iterator[list[Any]]:
        shown, found = self._shown, self.finding
        for numbers in self.blocks.numbers():
            for part in np.array_split(numbers, 1 + len(numbers) * len(shown) // CELLS_AT_ONCE):
                for text, probs in zip(part.tolist(), self.blocks.probabilities(part, shown).tolist(), strict=True):
                    cells: list[Any] = [float(f"{own:.{DIGITS}g}") if own >= 0 else None for own in probs]
                    yield [*cells, int(found.ranks[text]) or None, bool(found.to_read[text])] if found else cells
