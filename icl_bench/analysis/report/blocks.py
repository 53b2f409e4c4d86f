"""What a report is made of. All text here is plain; each format escapes it."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from matplotlib.axes import Axes

from icl_bench.analysis.cells import grouped
from icl_bench.terminal import count

COLUMN_WIDTH, TEXT_WIDTH, TEXT_HEIGHT = 3.03, 6.3, 7.2
"""In inches: one column of a paper in the ACL's style, both, and what a page leaves beside a legend and a caption."""
MOST_FACETS = 15
"""That are drawn of models and settings. Those of further datasets always are."""
LOWEST_FACET = 1.44
"""In inches. Facets are made that low to fit a page, and further ones go on in another figure."""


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
    tied: Collection[tuple[int, int]] = ()  # the cells that can't be told from the bold one, which are underlined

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
    size: tuple[float, float] = (2.1, 2.0)  # that a facet needs, in inches
    share_x: bool = True
    share_y: bool = True
    named: bool = False  # methods are named at the ends of their curves, and not in the legend

    @property
    def columns(self) -> int:
        across = max(1, int(TEXT_WIDTH / max(self.size[0], COLUMN_WIDTH * self.named) + 1e-6))
        return min(across, 2 if len(self.facets) == 4 else len(self.facets))

    @property
    def width(self) -> float:
        return COLUMN_WIDTH if len(self.facets) == 1 and self.size[0] <= COLUMN_WIDTH else TEXT_WIDTH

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
        across = max(1, replace(self, facets=shown).columns)
        most = across * max(1, int(TEXT_HEIGHT / (self.size[1] if self.named else LOWEST_FACET) + 1e-6))
        parts = [shown[start : start + most] for start in range(0, len(shown), most)]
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
