"""The report's figures and tables as objects, for a notebook or a paper's own scripts. Nothing is written or logged."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib.figure
import pandas as pd

from icl_bench.analysis.costs import Prices
from icl_bench.analysis.report import Report
from icl_bench.analysis.report.blocks import Block, Figure, Table
from icl_bench.analysis.report.drawing import draw
from icl_bench.analysis.report.frames import table_frame
from icl_bench.api import OUTPUTS, runs_to_analyse


def figures(
    output_dir: Path | str = OUTPUTS, *, metric: str = "f1_macro", prices: Prices | None = None, **where: Any
) -> Mapping[str, matplotlib.figure.Figure]:
    """The figures that `report` draws with the same arguments.

    Returns:
        Each matplotlib Figure by the name of its file. It is drawn when it is first looked up.

    Example:
        >>> icl_bench.figures("outputs")["score-against-cost"].axes[0].get_xlabel()
        'Cost'
    """
    blocks = _blocks(output_dir, metric, prices, where)
    return _Figures({block.name: block for block in blocks if isinstance(block, Figure)})


def tables(
    output_dir: Path | str = OUTPUTS, *, metric: str = "f1_macro", prices: Prices | None = None, **where: Any
) -> dict[str, pd.DataFrame]:
    """The tables that `report` writes with the same arguments.

    Returns:
        Each DataFrame by the name of its file, with its caption in `attrs`. Numbers are rounded as in the report. A
        column of "mean ± deviation" or of "low to high" becomes two, and one with an open end stays text.

    Example:
        >>> icl_bench.tables("outputs")["cost-front"].columns.tolist()[:5]
        ['Dataset', 'Method', 'Labels', 'macro-F1 (%)', 'macro-F1 (%) sd']
    """
    blocks = _blocks(output_dir, metric, prices, where)
    return {block.name: table_frame(block) for block in blocks if isinstance(block, Table)}


def _blocks(output_dir: Path | str, metric: str, prices: Prices | None, where: dict[str, Any]) -> list[Block]:
    return Report(runs_to_analyse(Path(output_dir), metric, where), metric, prices).blocks()


class _Figures(Mapping[str, matplotlib.figure.Figure]):
    def __init__(self, blocks: dict[str, Figure]) -> None:
        self._blocks = blocks
        self._drawn = cache(lambda name: draw(blocks[name]))

    def __getitem__(self, name: str) -> matplotlib.figure.Figure:
        if name not in self._blocks:
            raise KeyError(f"There is no figure {name!r}. These runs give: {', '.join(self._blocks) or 'none'}.")
        return self._drawn(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._blocks)

    def __len__(self) -> int:
        return len(self._blocks)

    def __repr__(self) -> str:
        return f"<figures: {', '.join(self._blocks)}>"
