"""What a report is made of. All text here is plain; each format escapes it."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from matplotlib.axes import Axes

from icl_bench.analysis.cells import grouped
from icl_bench.terminal import count

MOST_FACETS = 15
"""In one figure. Further ones go on in another."""


@dataclass(frozen=True)
class Text:
    kind: ClassVar[str] = "text"
    lines: Sequence[str]


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    bold: Collection[tuple[int, int]] = ()  # (row, column)
    headings: int = 0  # leading columns that are shown once, above the rows that share them

    @classmethod
    def of(cls, name: str, caption: str, rows: Sequence[Mapping[str, str]], **options: Any) -> "Table":
        """From rows that each have their cells by heading."""
        return cls(name, caption, [*rows[0]] if rows else [], [[*row.values()] for row in rows], **options)


@dataclass(frozen=True)
class Facet:
    title: str
    draw: Callable[[Axes], None]
    dataset: str = ""
    series: str = ""  # facets of one series differ only in their dataset


@dataclass(frozen=True)
class Figure:
    """Facets in a grid, with one legend below."""

    kind: ClassVar[str] = "figure"
    name: str
    caption: str
    facets: Sequence[Facet]
    size: tuple[float, float] = (2.3, 2.2)  # of a facet, in inches
    share_x: bool = True
    share_y: bool = True

    def pages(self) -> list["Figure"]:
        """Whole series until a figure is full, and beyond that any that has a dataset not yet shown."""
        shown: list[Facet] = []
        for own in grouped(self.facets, lambda facet: facet.series).values():
            new = {facet.dataset for facet in own} - {facet.dataset for facet in shown}
            if new or len(shown) + len(own) <= MOST_FACETS:
                shown += own
        caption = self.caption
        if rest := len(self.facets) - len(shown):
            caption += f" {count(rest, 'panel')} of other models or settings can be drawn with --where."
        parts = [shown[start : start + MOST_FACETS] for start in range(0, len(shown), MOST_FACETS)]
        if len(parts) == 1:
            return [replace(self, caption=caption, facets=shown)]
        return [
            replace(self, name=numbered(self.name, at), caption=f"{caption} Part {at} of {len(parts)}.", facets=part)
            for at, part in enumerate(parts, start=1)
        ]


def numbered(name: str, at: int) -> str:
    return f"{name}-{at}" if at > 1 else name


def best_cells(scores: Mapping[tuple[int, int], float], group: Callable[[int, int], Hashable]) -> set[tuple[int, int]]:
    """The highest of each group that has a choice, with its ties as printed."""
    groups = (own for own in grouped(scores, lambda cell: group(*cell)).values() if len(own) > 1)
    return {
        cell for own in groups for cell in own if round(scores[cell], 1) == round(max(map(scores.__getitem__, own)), 1)
    }


Block = Text | Table | Figure


def paged(blocks: Sequence[Block]) -> list[Block]:
    """Those that the runs support, with each figure cut into its pages."""
    pages: list[Block] = []
    for block in blocks:
        if isinstance(block, Figure):
            pages += block.pages()
        elif block.lines if isinstance(block, Text) else block.rows:
            pages.append(block)
    return pages
