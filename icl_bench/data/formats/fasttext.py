"""fastText's lines, as `__label__bug It broke`."""

import re
from functools import partial
from pathlib import Path

from icl_bench.data.formats.base import Layouts, ReadOptions, Rows, text_lines

LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def is_fasttext(path: Path, reading: ReadOptions) -> bool:
    """Unless the user has said how to split it, a file is known by its first line."""
    if reading.header is not None or reading.delimiter or path.suffix.lower() == ".csv":
        return False
    return bool(LABEL.search(next(filter(str.strip, text_lines(path, reading.encoding)), "")))


def fasttext_layouts(path: Path, reading: ReadOptions) -> Layouts:
    return {"": partial(_rows, path, reading.encoding)}


def _rows(path: Path, encoding: str) -> Rows:
    """A label may stand anywhere in its line."""
    yield 0, ["text", "label"]
    for line, text in enumerate(text_lines(path, encoding), start=1):
        labels = list(dict.fromkeys(LABEL.findall(text := text.removeprefix("\ufeff"))))
        yield line, [LABEL.sub("", text).strip(), labels if len(labels) > 1 else next(iter(labels), None)]
