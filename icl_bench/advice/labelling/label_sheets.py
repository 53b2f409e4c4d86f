"""Reading the labels that were typed into a `to-label` file, however a spreadsheet has saved it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from icl_bench.data.corpus import label_key, normalise_text, some, text_key
from icl_bench.data.formats.base import ReadOptions, as_text
from icl_bench.data.tables import open_table
from icl_bench.errors import InputError


class Typed(NamedTuple):
    key: str  # of the row's text
    label: str
    place: str  # the file and the line, for a message


def typed_labels(path: Path, headings: Sequence[str], line_column: str, keys: Mapping[str, str]) -> Iterator[Typed]:
    """`headings` are those of the texts and the label, and `keys` those of the texts as written, by their `line`.

    A spreadsheet changes some texts, such as `007` or `1/2`, so a text that was not written is known by its line.
    """
    try:
        table, written = open_table(path, {"columns": headings}, ReadOptions(quote='"')), set(keys.values())
        header, repeated_header = list(map(normalise_text, table.header)), list(map(normalise_text, headings))
        for line, cells in table.rows():
            *text, label = map(as_text, table.pick(line, cells))
            if not label or list(map(normalise_text, [*text, label])) == repeated_header:
                continue
            if (key := text_key(tuple(re.sub(r"^'(?=\s*[=+\-@])", "", own) for own in text)).hex()) not in written:
                with suppress(ValueError, KeyError):
                    key = keys[re.sub(r"\D", "", label_key(as_text(cells[header.index(line_column)])))]
            yield Typed(key, label, f"{path.name}, line {line}")
    except InputError as error:  # whose remedies are options for the user's own file
        cause = " ".join(
            part for part in re.split(r"(?<=\.) ", str(error)) if not re.search("dataset[.]|columns[=.]", part)
        )
        raise InputError(f"{cause} Save it as UTF-8 or as a workbook, with the columns {some(headings)}.") from error


def as_classes(typed: Sequence[Typed], classes: Mapping[str, str], closed: bool) -> dict[str, str]:
    """Each text's class. `classes` has them by the `label_key` of each spelling, and if `closed` there is no other."""
    if closed and (strays := [one for one in typed if label_key(one.label) not in classes]):
        close = get_close_matches(label_key(strays[0].label), classes, n=1)
        others = list(dict.fromkeys(repr(one.label) for one in strays[1:]))
        raise InputError(
            f"{strays[0].place} has the label {strays[0].label!r}, which is no class"
            + (f"; so do {len(strays) - 1:,} more rows, with {some(others)}. " if others else ". ")
            + (f"Did you mean {classes[close[0]]!r}? " if close else "")
            + f"Correct it or empty the cell, or add it with --classes. The classes are: "
            f"{some(sorted(set(classes.values())), 20)}."
        )
    found: dict[str, Typed] = {}
    for one in typed:
        one = one._replace(label=classes.get(label_key(one.label), one.label))
        if label_key((first := found.setdefault(one.key, one)).label) != label_key(one.label):
            raise InputError(
                f"One text has the label {first.label!r} in {first.place}, and {one.label!r} in {one.place}. Keep one."
            )
    return {key: one.label for key, one in found.items()}
