"""What a report is made of. All text here is plain; each format escapes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from matplotlib.axes import Axes

MOST_FACETS = 12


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


@dataclass(frozen=True)
class Facet:
    title: str
    draw: Callable[[Axes], None]


@dataclass(frozen=True)
class Figure:
    """Facets in a grid, with one legend below."""

    kind: ClassVar[str] = "figure"
    name: str
    about: str
    facets: Sequence[Facet]
    size: tuple[float, float] = (3.6, 3.0)  # of a facet, in inches

    @property
    def caption(self) -> str:
        rest = f" The first {MOST_FACETS} of {len(self.facets)} panels: choose others with --model and --dataset."
        return self.about + (rest if len(self.facets) > MOST_FACETS else "")


Block = Text | Table | Figure


def filled(blocks: Sequence[Block]) -> list[Block]:
    """Those that the runs support."""
    return [
        block
        for block in blocks
        if (block.lines if isinstance(block, Text) else block.rows if isinstance(block, Table) else block.facets)
    ]
