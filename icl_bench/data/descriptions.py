"""What a dataset's classes mean: for each, a name for prompts and a sentence. docs/classes.md has the formats."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import yaml

from icl_bench.data.corpus import Corpus
from icl_bench.data.formats.base import as_text
from icl_bench.data.spelling import label_key, normalise_text, some
from icl_bench.data.tables import Table, open_table
from icl_bench.errors import InputError

KEY = "dataset.descriptions"
MAX_DESCRIBED, MAX_CHARACTERS, MAX_MEGABYTES = 1000, 1000, 2
LABEL_COLUMNS, TEXT_KEYS = ("label", "class"), ("name", "description")


class Description(TypedDict):
    """`label` is the class as the rows spell it. Either of the others may be empty."""

    label: str
    name: str
    description: str


def read_descriptions(given: Any) -> tuple[Description, ...]:
    """From a file's path, a map by label, or a list of entries. They are sorted as a file's classes are."""
    source = KEY
    if isinstance(given, str | PathLike):
        source, given = (path := Path(given).expanduser()).name, _read_file(path)
    if isinstance(given, Mapping):
        given = [
            {**(own if isinstance(own, Mapping) else {"description": own}), "label": label}
            for label, own in given.items()
        ]
    if not isinstance(given, list | tuple) or not given or not all(isinstance(entry, Mapping) for entry in given):
        raise InputError(f'{source} must give each class a sentence, as in `refund: "They want their money back."`.')
    if len(given) > MAX_DESCRIBED:
        raise InputError(f"{source} has {len(given):,} classes, and the limit is {MAX_DESCRIBED:,}.")
    found = [_checked(entry, source) for entry in given]
    for what, values in (
        ("class", [entry["label"] for entry in found]),
        ("name", [entry["name"] or entry["label"] for entry in found]),
    ):
        seen = set()
        for value in values:
            if label_key(value) in seen:
                raise InputError(f"{source} has the {what} {value!r} twice.")
            seen.add(label_key(value))
    return tuple(sorted(found, key=lambda entry: normalise_text(entry["label"])))


def by_class(descriptions: Sequence[Description] | None, classes: Sequence[str]) -> list[Description]:
    """An entry for each class, which is empty where the class is not described."""
    known = {label_key(entry["label"]): entry for entry in descriptions or ()}
    found = [known.pop(label_key(name), Description(label=name, name="", description="")) for name in classes]
    if strays := [entry["label"] for entry in known.values()]:
        raise InputError(f"{KEY} describes {some(strays)}, but the classes are: {some(classes, 20)}.")
    return found


def with_described_classes(corpus: Corpus, descriptions: Sequence[Description] | None) -> Corpus:
    """A file's corpus, with the described classes that no row has yet."""
    described, met = {label_key(entry["label"]): entry["label"] for entry in descriptions or ()}, corpus.classes
    undescribed = [name for name in met if described.pop(label_key(name), None) is None]
    if not (new := list(described.values())):
        return corpus
    if undescribed:
        raise InputError(
            f"{KEY} describes {some(new)}, which no row has, and not {some(undescribed)}, which rows have. Correct "
            "the spelling, or describe those too."
        )
    classes = tuple(sorted([*met, *new], key=normalise_text))
    note = f"No row has the described classes {some(new)}. They can be predicted, but no score covers them."
    places = np.array(list(map(classes.index, met)), dtype=np.int64)
    if corpus.several:
        (labels := np.zeros((len(corpus.labels), len(classes)), dtype=np.int64))[:, places] = corpus.labels
    else:
        labels = places[corpus.labels]
    return replace(corpus, classes=classes, labels=labels, notes=[*corpus.notes, note])


def _checked(entry: Mapping[Any, Any], source: str) -> Description:
    label = _line(entry.get("label"), "a label", source)
    if strays := [key for key in entry if key not in ("label", *TEXT_KEYS)]:
        raise InputError(f"{source}: {label!r} has the key {strays[0]!r}. A class has a name and a description.")
    name, sentence = (_line(entry.get(key), f"the {key} of {label!r}", source) for key in TEXT_KEYS)
    if not label:
        raise InputError(f"{source}: {name or sentence!r} has no label.")
    return Description(label=label, name=name, description=sentence)


def _line(value: Any, what: str, source: str) -> str:
    if isinstance(value, list | tuple | Mapping):
        raise InputError(f"{source}: {what} must be one text. Put quotes around it.")
    if len(line := " ".join(as_text(value).replace("\0", " ").split())) > MAX_CHARACTERS:
        raise InputError(f"{source}: {what} has {len(line):,} characters, and the limit is {MAX_CHARACTERS:,}.")
    return line


def _read_file(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{KEY}: there is no file {path}.")
    if path.stat().st_size > 1e6 * MAX_MEGABYTES:
        raise InputError(f"{path.name} has more than {MAX_MEGABYTES} MB, the limit of {KEY}. Is it the right file?")
    if path.suffix.lower() in (".yaml", ".yml"):
        try:
            return yaml.load(path.read_bytes(), _TextLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(
                f"{path.name} is not YAML: {' '.join(str(error).split())} Save it as UTF-8, and put quotes around a "
                "text that holds a colon."
            ) from error
    try:
        table = _table(path)
        columns = {key: at for at, key in enumerate(map(normalise_text, table.header)) if key in TEXT_KEYS}
        columns["label"] = table.places[0]
        unread = [name for at, name in enumerate(table.header) if name.strip() and at not in columns.values()]
        if unread and "description" not in columns:
            raise InputError(f"{path.name} has the column {unread[0]!r}, and none named 'description'.")
        rows = [{key: as_text(cells[at]) for key, at in columns.items()} for _, cells in table.rows()]
    except InputError as error:  # whose remedies are options for the dataset's own file
        cause = " ".join(part for part in re.split(r"(?<=\.) ", str(error)) if "dataset." not in part)
        raise InputError(
            f"{cause} Descriptions are a YAML file, or a table in UTF-8 with the columns label, name and description."
        ) from error
    return [row for row in rows if _says_something(row)]


def _says_something(row: dict[str, str]) -> bool:
    """Not an empty row, a rule such as `---`, or the header again."""
    return bool(re.search(r"\w", "".join(row.values()))) and any(key != normalise_text(row[key]) for key in row)


def _table(path: Path) -> Table:
    errors = []
    for columns in product(LABEL_COLUMNS, reversed(TEXT_KEYS)):
        try:
            return open_table(path, {KEY: columns})
        except InputError as error:
            errors.append(error)
    raise errors[0]


class _TextLoader(yaml.BaseLoader):
    """Every value is text, so that the labels `no` and `007` stay as they are. A repeated key is an error."""

    def construct_scalar(self, node: Any) -> str:
        return "" if node.style is None and node.value in ("null", "~") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in found:
                raise yaml.MarkedYAMLError(problem="a key is repeated, or is no text,", problem_mark=key.start_mark)
            found[key.value] = self.construct_object(value, deep)
        return found
