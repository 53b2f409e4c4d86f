"""The report's figures and tables as objects, for a notebook or a paper's own scripts. Nothing is written or logged."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib.figure
import pandas as pd

from icl_bench.analysis.costs import Prices
from icl_bench.analysis.curves import curve_metric
from icl_bench.analysis.report import Report
from icl_bench.analysis.report.blocks import Block, Figure, Table
from icl_bench.analysis.report.drawing import draw
from icl_bench.api import OUTPUTS, runs_to_analyse

NUMBER = r"(-?(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d{0,14})(?:\.\d+)?)"
FORMS = {NUMBER: ("",), f"{NUMBER}(?: ± {NUMBER})?": ("", " sd"), f"{NUMBER} to {NUMBER}": (" low", " high")}
"""What all cells of a column may look like, and the endings of the names of the columns that it then becomes."""
NAMES = ("dataset", "model", "method", "wording", "value", "missing", "failed", "cause", "text", "label")
"""Headings of columns that stay text, whatever they hold."""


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
    metric = curve_metric(metric)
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


def table_frame(table: Table) -> pd.DataFrame:
    """A column with any other cell, such as an open crossing, stays text. The caption is in `attrs`."""
    columns: dict[str, pd.Series] = {}
    repeated = Counter(table.header)
    for at, heading in enumerate(table.header):
        name = f"{table.header[at - 1]}: {heading}" if repeated[heading] > 1 else heading
        columns |= _columns(name, [row[at] for row in table.rows])
    frame = pd.DataFrame(columns)
    frame.attrs["caption"] = table.caption
    return frame


def _columns(name: str, cells: Sequence[str]) -> dict[str, pd.Series]:
    for form, endings in FORMS.items() if name.lower() not in NAMES and any(cells) else ():
        matches = [re.fullmatch(form, cell) for cell in cells]
        if all(match or not cell for match, cell in zip(matches, cells, strict=True)):
            return {
                name + ending: pd.to_numeric(
                    pd.Series([match[at].replace(",", "") if match and match[at] else None for match in matches])
                )
                for at, ending in enumerate(endings, start=1)
            }
    return {name: pd.Series(cells, dtype=object)}
