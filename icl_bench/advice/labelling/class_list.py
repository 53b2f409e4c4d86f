"""The classes that `--classes` names, each as `LABEL` or `LABEL: what it means`."""

import csv
import re
from collections.abc import Sequence

from icl_bench.data.descriptions import Description, read_descriptions
from icl_bench.data.file_dataset import FileDataset
from icl_bench.data.labels import MAX_CLASSES
from icl_bench.data.spelling import label_key
from icl_bench.errors import InputError

MEANS = re.compile(r":\s+")
CLAUSE = re.compile(r"(and|or|but|not|such as|like|including|which|e\.g\.)\s", re.IGNORECASE)


def split_classes(values: str | Sequence[str]) -> tuple[str, ...]:
    """One value is a list with commas, as a line of CSV. Of several, each is one class, whatever it holds."""
    if not isinstance(values, str) and len(values) != 1:
        return tuple(map(str.strip, values))
    line = " ".join((values if isinstance(values, str) else values[0]).split())
    classes = tuple(map(str.strip, next(csv.reader([line], skipinitialspace=True))))
    bare = [name for name in classes if f'"{name}"' not in line]
    unquoted = re.sub(r'"[^"]*"', "x", line)
    if len(classes) > 1 and (
        len({bool(MEANS.search(name)) for name in bare}) > 1
        or any(CLAUSE.match(name) and ", " in unquoted for name in bare[1:])
        or ";" in unquoted
        or (re.search(r",\S", unquoted) and ", " in unquoted and any(" " in name for name in bare))
    ):
        raise InputError(
            f"--classes would be cut at its commas into {len(classes)} classes: {' | '.join(classes[:8])}. If a comma "
            "belongs to a class, repeat the option for each, as --classes 'refund: Money back, or an exchange.' "
            "--classes other, or pass a file with --descriptions."
        )
    return classes


def declared_classes(dataset: FileDataset, classes: Sequence[str]) -> tuple[Description, ...]:
    """Those of `--classes` and `--descriptions`, whose file has the last word on a class that is in both."""
    pairs = [(*MEANS.split(entry, maxsplit=1), "")[:2] for entry in classes]
    named = {label_key(label): {"label": label, "description": sentence} for label, sentence in pairs}
    if len(named.keys() - {""}) != len(classes) or len(classes) > MAX_CLASSES:
        raise InputError(f"--classes needs 2 to {MAX_CLASSES:,} different names, as refund,delivery,other.")
    named |= {label_key(entry["label"]): entry for entry in dataset.descriptions or ()}
    return read_descriptions(list(named.values())) if named else ()
