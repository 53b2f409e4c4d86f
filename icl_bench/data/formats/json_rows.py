"""JSON Lines, and JSON as people and pandas write it. The content decides, whatever the file's ending."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from icl_bench.data.formats.base import JsonRow, Layouts, ReadOptions, Rows, text_lines
from icl_bench.data.spelling import normalise_text, some
from icl_bench.errors import InputError

MAX_DEPTH, DOCUMENT_MEGABYTES = 100, 200
INDEX = "index"
NAMED_DEPTH = 4
"""How deep in objects a list of rows may lie that `sheet` names, as `data.train`."""
Records = Iterable[tuple[int, Any]]
BLANK: dict[str, Any] = {}
"""The record of a blank line."""


def json_layouts(path: Path, reading: ReadOptions) -> Layouts:
    lines = partial(_lines, path, reading.encoding)
    first = list(islice(filter(str.strip, text_lines(path, reading.encoding)), 2))
    with suppress(ValueError, RecursionError):
        if not first or (len(first) > 1 and isinstance(json.loads(first[0]), dict | list)):
            return {"": partial(_rows, path, lines, {})}
    if path.stat().st_size > 1e6 * DOCUMENT_MEGABYTES:
        raise InputError(
            f"{path.name} is one JSON document of over {DOCUMENT_MEGABYTES} MB, the limit. Save it as JSON Lines."
        )
    values = list(_values(path, "".join(text_lines(path, reading.encoding))))
    shapes = _shapes(values[0]) if len(values) == 1 else {"": values}
    if reading.sheet:
        shapes = dict(_row_lists(values[0], depth=NAMED_DEPTH)) | shapes if len(values) == 1 else shapes
        if reading.sheet not in shapes:
            names = f"It has: {some(list(filter(None, shapes)))}." if any(shapes) else "Leave out dataset.sheet."
            raise InputError(f"{path.name} has no list of rows named {reading.sheet!r}. {names}")
        shapes = {reading.sheet: shapes[reading.sheet]}
    return {name: partial(_rows, path, partial(enumerate, records, 1), {}) for name, records in shapes.items()}


def _shapes(document: Any) -> dict[str, list[Any]]:
    """Each list of records that the document may be meant as. The wanted columns then choose."""
    if not isinstance(document, dict):
        return {"": document if isinstance(document, list) else [document]}
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        rows, index = [document["columns"], *document["data"]], document.get("index")
        keyed = isinstance(index, list) and len(index) == len(rows) - 1 and index != list(range(len(index)))
        return {"": _with_keys([INDEX, *document["index"]], rows) if keyed else rows}
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    named = dict(_row_lists(document, depth=1))
    shapes = {key: rows for key, rows in named.items() if isinstance(rows[0], dict)}
    if document and len(lists) == len(document):
        if not named and len(lists) > max(map(len, lists.values())) > 1:
            shapes["by id"] = _with_keys(list(lists), list(lists.values()))
        shapes["by column"] = [dict(zip(lists, cells, strict=True)) for cells in zip_longest(*lists.values())]
    elif document and all(isinstance(value, dict) for value in document.values()):
        names = dict.fromkeys(name for column in document.values() for name in column)
        shapes["by id"] = _with_keys(list(document), list(document.values()))
        if len(names) * len(document) <= 4 * sum(map(len, document.values())):
            records = [{key: column.get(name) for key, column in document.items()} for name in names]
            shapes["by column"] = _with_keys(list(names), records)
    return named | (shapes or {"as one row" if named else "": [document]})


def _with_keys(keys: list[Any], rows: list[Any]) -> list[Any]:
    """The keys under which a document holds its rows are a last column, unless they only count the rows."""
    if keys == list(map(str, range(len(rows)))):
        return rows
    name, taken = INDEX, {normalise_text(own) for row in rows if isinstance(row, dict) for own in row}
    while name in taken:
        name = f"_{name}"
    pairs = ((key, row if isinstance(row, dict | list) else [row]) for key, row in zip(keys, rows, strict=True))
    return [row | {name: key} if isinstance(row, dict) else [*row, key] for key, row in pairs]


def _row_lists(document: Any, depth: int) -> Iterator[tuple[str, list[Any]]]:
    """An object's lists of objects, and its lists of lists, by their dotted names."""
    for key, value in document.items() if depth and isinstance(document, dict) else ():
        if isinstance(value, list) and set(map(type, value)) in ({dict}, {list}):
            yield key, value
        yield from ((f"{key}.{inner}", rows) for inner, rows in _row_lists(value, depth - 1))


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(text_lines(path, encoding), start=1):
        text = text.removeprefix("\ufeff")  # where exports were joined
        yield from ((line, value) for value in (_values(path, text, line) if text.strip() else [BLANK]))


def _number(text: str) -> float | Decimal:
    """A Decimal only where a float would lose digits."""
    if repr(number := float(text)) == text or Decimal(text) in (Decimal(repr(number)), Decimal(f"{number:.17g}")):
        return number
    return Decimal(text)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key[:60]!r} twice")
    return found


DECODER = json.JSONDecoder(parse_float=_number, object_pairs_hook=_object)


def _values(path: Path, text: str, first_line: int = 1) -> Iterator[Any]:
    """The JSON values that follow one another in `text`."""
    end = 0
    while (start := json.decoder.WHITESPACE.match(text, end).end()) < len(text):  # type: ignore[attr-defined]
        try:
            value, end = DECODER.raw_decode(text, start)
            if text.count("[", start, end) + text.count("{", start, end) > MAX_DEPTH:
                _check_depth(value)
            if "\\ud" in text[start:end].lower():  # half of an escaped emoji is no text
                json.dumps(value, ensure_ascii=False, default=str).encode()
        except (ValueError, RecursionError) as error:
            line = first_line + text.count("\n", 0, min(getattr(error, "pos", start), len(text.rstrip())))
            cause = f"is not JSON text: {getattr(error, 'msg', error)}"
            cause = f"is nested more than {MAX_DEPTH} deep, the limit" if isinstance(error, RecursionError) else cause
            raise InputError(f"{path.name}, line {line} {cause}.") from None
        yield value


def _check_depth(value: Any) -> None:
    level = [value] if isinstance(value, list | dict) else []
    for _ in range(MAX_DEPTH):
        inner = (item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer))
        if not (level := [item for item in inner if isinstance(item, list | dict)]):
            return
    raise RecursionError


def _rows(path: Path, records: Callable[[], Records], header: dict[str, str]) -> Rows:
    """The first reading fills in `header`, which takes a pass over all records."""
    if isinstance(next((record for _, record in records() if record != {}), None), list):  # cells, as in a CSV file
        yield from ((line, cells if isinstance(cells, list) else [cells] * (cells != {})) for line, cells in records())
        return
    names: dict[str, str] = {}
    for line, record in () if header else records():
        if not isinstance(record, dict):
            raise InputError(f"{path.name}, row {line} is not a JSON object.")
        for key in record:
            names.setdefault(normalise_text(key), key)
    header |= names
    yield 0, list(header.values())
    for line, record in records():
        cells = {normalise_text(key): value for key, value in record.items()}
        if len(cells) < len(record):
            raise InputError(f"{path.name}, line {line} has keys that differ only in case or spacing. Rename one.")
        yield line, [] if record is BLANK else JsonRow([cells.get(key) for key in header], record)
