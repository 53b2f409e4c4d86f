"""A run's mistakes: a page for MLflow's artifacts, and a picture of the first few for its description.

A description is kept in the database, which others may read. A picture keeps its texts in the artifacts.
"""

from collections.abc import Sequence
from html import escape
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from icl_bench.metrics import confidence, is_right
from icl_bench.terminal import count, one_line
from icl_bench.tracking.kept_texts import Texts
from icl_bench.tracking.record_types import Details

PAGE, PICTURE = "mistakes.html", "mistakes.svg"
LISTED, LONGEST_TEXT = 100, 600
PICTURED, LINE, LONGEST_LINE = 5, 18, 90
STYLE = (
    "body{font:14px sans-serif;background:white}table{border-collapse:collapse}"
    "td,th{border-top:1px solid #ddd;padding:6px 10px;text-align:left;vertical-align:top}"
)
NO_TEXTS = (
    "The texts are not here. A tracking server gets them only under ICL_BENCH_UPLOAD_TEXTS=1, and an older run only "
    "if `icl-bench ui` can still read its data."
)


class Mistake(NamedTuple):
    text: str
    label: str
    predicted: str
    confidence: str
    row: str


def answer_name(classes: Sequence[str], answer: Any) -> str:
    """Of a class's number, or with several labels a row of each class's 0 or 1."""
    if isinstance(answer, list):
        return "; ".join(sorted(compress(classes, answer))) or "(none)"
    return classes[answer] if answer >= 0 else "(no label)"


def wrong_rows(details: Details) -> np.ndarray:
    """Of the best prompt, where the run kept several."""
    return np.flatnonzero(~is_right(np.array(details["labels"]), np.array(details["predicted"][0])))


def mistake_files(details: Details, texts: Texts | None) -> dict[str, bytes]:
    wrong, said, sure = wrong_rows(details), details["predicted"][0], np.full(len(details["test"]), np.nan)
    if details["probs"]:
        sure = confidence(np.array(details["probs"][0]), np.array(said))
    listed = [
        Mistake(
            one_line(" | ".join(texts[at]), LONGEST_TEXT) if texts else "",
            one_line(answer_name(details["classes"], details["labels"][at])),
            one_line(answer_name(details["classes"], said[at])),
            f"{sure[at]:.2f}" if details["probs"] else "",
            details["test"][at],
        )
        for at in wrong[np.argsort(-sure[wrong], kind="stable")[:LISTED]]
    ]
    about = f"{count(len(wrong), 'mistake')} in {count(len(said), 'test row')}"
    about += " of the best prompt" * (len(details["predicted"]) > 1) + ", the surest first" * bool(details["probs"])
    about += f". These are the first {LISTED}: icl_bench.predictions gives them all" * (len(wrong) > LISTED)
    files = {PAGE: _page(f"{about}. {'' if texts else NO_TEXTS}", listed)}
    return files | ({PICTURE: _picture(listed[:PICTURED])} if texts else {})


def _page(about: str, listed: Sequence[Mistake]) -> bytes:
    rows = ["<tr><th>" + "<th>".join(Mistake._fields), *("<tr><td>" + "<td>".join(map(escape, own)) for own in listed)]
    head = f'<!doctype html><meta charset="utf-8"><title>Mistakes</title><style>{STYLE}</style><p>{about}<table>'
    return "\n".join([head, *rows, "</table>"]).encode()


def _picture(listed: Sequence[Mistake]) -> bytes:
    said = (one_line(f"Is {own.label}, not {own.predicted}: {own.text}", LONGEST_LINE) for own in listed)
    lines = [f'<text y="{LINE * number - 4}">{escape(line)}</text>' for number, line in enumerate(said, start=1)]
    size = f'width="{7 * LONGEST_LINE}" height="{max(1, LINE * len(lines))}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font:13px sans-serif;background:white">'
    return "".join([head, *lines, "</svg>"]).encode()
