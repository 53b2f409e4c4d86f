"""Labels that are no classes: marks for "not labelled yet", several labels in one cell, and continuous scores."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise

import numpy as np

from icl_bench.data.spelling import label_key, some
from icl_bench.errors import InputError
from icl_bench.terminal import count

MAX_CLASSES = 1000
NO_VALUE = {"\\N", "NaN", "<NA>", "#N/A", "#NV", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}
"""What databases, pandas and spreadsheets write where there is no value."""
NULLS = {"na", "n/a", "nan", "null"}
"""What programs write too, and what may as well be North America, a language's code or a kind of bug."""
PLACEHOLDERS = {"n.a.", "?", "??", "???", "-", "--", "\u2014", ".", "tbd", "todo", "missing", "(blank)"}
PLACEHOLDERS |= {"unlabelled", "unlabeled", "notlabelled", "notlabeled", "nolabel"}
"""And what people type."""

SEPARATORS = re.compile(r"\s*(?:[|;,#/+&\n]|\band\b|['\"] ['\"])\s*")
"""Between the labels of one cell. NumPy prints a list with spaces alone."""
LIST_MARKS = "[](){}'\" "
NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d+)?(?= ?%?$)")
STRAY_WORDS = 20
"""Among numbers, words that stand once are remarks, if fewer than one row in so many has one."""
FEW_SCORES = 10
"""So many different numbers are classes, whatever their values."""


def missing_labels(
    where: str, labels: Counter[str], described: Collection[str], is_bare: Callable[[str], bool]
) -> set[str]:
    """Those that mark rows with no label. `described` are the keys of labels that are known to be classes.

    `is_bare` tells whether a file that quotes its texts leaves a label unquoted.
    """
    sure = {label for label in labels.keys() & NO_VALUE if label_key(label) not in described}
    keys = {label: label_key(label) for label in labels if label not in sure}
    doubtful = [label for label, key in keys.items() if key in NULLS or key in PLACEHOLDERS]
    others = {key for label, key in keys.items() if label not in doubtful}
    if "+" in others:
        doubtful = [label for label in doubtful if keys[label] not in ("-", "--")]
    numbers = {as_number(key) for key in others}
    if -1 in numbers and not _is_scale(numbers):
        doubtful += [label for label, key in keys.items() if key == "-1"]
    if "None" in labels and not any(label[0].isupper() for label in labels.keys() - {"None", "True", "False", *sure}):
        doubtful.append("None")  # Python's, unless the other labels have capitals too
    words = [label for label, key in keys.items() if key in others and as_number(key) is None]
    if all(labels[word] == 1 for word in words) and len(words) * STRAY_WORDS < labels.total() and len(numbers) > 2:
        doubtful += words
    doubtful = [label for label in dict.fromkeys(doubtful) if keys[label] not in described]
    typed = None not in numbers or others <= {"true", "false"}
    sure |= {label for label in doubtful if keys[label] in NULLS and (typed or is_bare(label))}
    if doubtful := [label for label in doubtful if label not in sure]:
        found = some([f"{label!r} in {count(labels[label], 'row')}" for label in doubtful])
        raise InputError(
            f"{where} has the label {found}. Is that a class, or does it mark rows with no label? For no label, pass "
            f'"dataset.missing=[{",".join(map(repr, doubtful))}]". For a class, pass "dataset.missing=[]".'
        )
    return sure


def _is_scale(numbers: Collection[float | None]) -> bool:
    """Around zero, as -1, 0 and 1. Beside classes that count up, or beside words, -1 is a common mark for no label."""
    known = [number for number in numbers if number is not None]
    return len(known) > 1 and (max(known) <= 1 or sum(number < 0 for number in known) > 1)


def list_like(labels: Counter[str]) -> list[str]:
    """Those that look like several labels in one cell, the commonest first.

    `Sci/Tech` and `Yes, often` are no lists: a list's parts also stand alone, or in other places of other lists.

    Names of classes often hold a slash, an "and" or a space, so it takes two such lists to show several labels.
    """
    if all((number := as_number(label)) is not None and (2 * number).is_integer() for label in labels):
        return []
    split = {label: [part.strip(LIST_MARKS) for part in SEPARATORS.split(label.casefold())] for label in labels}
    alone = {label_key(named[0]) for own in split.values() if len(named := list(filter(None, own))) == 1}
    split |= {label: label.split() for label in labels if alone.issuperset(map(label_key, label.split()))}
    parts = {label: [label_key(part) for part in own if part] for label, own in split.items()}
    places = Counter(part for part, _ in {(part, at) for own in parts.values() for at, part in enumerate(own)})
    lists = [
        label
        for label, own in parts.items()
        if len(set(own)) > 1
        and (any if re.search(r"[|;[]", label) else all)(part in alone or places[part] > 1 for part in own)
    ]
    plain = any(re.search(r"[|;[,#\n]", label) for label in lists)
    if len(places) <= MAX_CLASSES and (plain or len({frozenset(parts[label]) for label in lists}) > 1):
        return sorted(lists, key=labels.__getitem__, reverse=True)
    return []


def as_number(label: str) -> float | None:
    """With a decimal point or a decimal comma, and perhaps a percent sign."""
    found = NUMBER.match(label.replace("\u2212", "-"))
    return float(found[0].replace(",", ".")) if found else None


def refuse_scores(where: str, labels: Counter[str]) -> None:
    """Whole numbers and halves are ratings or codes, unless most of a great many stand only once or twice."""
    numbers: Counter[float] = Counter()
    for label, rows in labels.items():
        if (number := as_number(label)) is not None:
            numbers[number] += rows
    if len(numbers) <= FEW_SCORES or numbers.total() < 0.9 * labels.total():
        return
    if all((2 * number).is_integer() for number in numbers):
        counted = max(numbers) - min(numbers) < len(numbers)  # as the numbers of classes are
        if counted or len(numbers) <= 3 * FEW_SCORES or np.median(list(numbers.values())) > 2:
            return
    cuts = dict.fromkeys(f"{cut:.3g}" for cut in np.quantile(list(numbers.elements()), [1 / 3, 2 / 3]))
    raise InputError(
        f"{where} has {len(numbers):,} different numbers from {min(numbers):g} to {max(numbers):g}, which look like "
        f"scores and not like classes. Say where to cut them into classes: dataset.bins=[{','.join(cuts)}] gives "
        "classes of about equal size. If each number is a class, pass dataset.labels=one."
    )


def bin_names(cuts: Sequence[float]) -> list[str]:
    """From the lowest. A score that equals a cut belongs to the class above it."""
    if not cuts or not all(low < high for low, high in pairwise([-np.inf, *cuts, np.inf])):
        raise InputError(f"dataset.bins must be rising numbers at which to cut the scores, and not {list(cuts)}.")
    shown = [f"{cut:.12g}" for cut in cuts]
    return [f"under {shown[0]}", *(f"{low} to under {high}" for low, high in pairwise(shown)), f"{shown[-1]} or more"]


def binned(where: str, labels: Iterable[str], cuts: Sequence[float]) -> dict[str, str]:
    """Each score's class."""
    names, found = bin_names(cuts), {}
    for label in labels:
        if (number := as_number(label)) is not None:
            found[label] = names[bisect_right(cuts, number)]
        elif label not in names:
            raise InputError(f"{where} has the label {label!r}, and dataset.bins can cut only numbers.")
    return found
