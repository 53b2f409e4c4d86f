"""The classes that stored answers name, in a file that has no labels to tell them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from icl_bench.data.label_lists import refuse_lists
from icl_bench.data.replies import UNPARSED, read_reply
from icl_bench.data.spelling import label_key, some
from icl_bench.errors import InputError
from icl_bench.thoughts import after_thinking

NAME = re.compile(r"(?!.*: )[^\n{}\[\]]{1,80}")
"""A reply that may be a class's name, and no more."""
MARKS = " .*\"'`"
MOST_STRAYS = 0.05
"""The share of replies that may be one of a kind, or more than a name."""


def classes_of(replies: Iterable[str], known: Sequence[str], column: str) -> dict[str, str]:
    """The class of each reply that gives one. Unless the classes are `known`, they are the replies that recur."""
    if not (counts := Counter(filter(None, replies))):
        raise InputError(f"The column {column!r} of dataset.answer is empty.")
    classes = known or _recurring(counts, column)
    found = {reply: classes[label] for reply in counts if (label := read_reply(reply, classes)) != UNPARSED}
    if len(set(found.values())) < 2:
        shown = some([repr(reply[:40]) for reply, _ in counts.most_common()], 3)
        raise InputError(f"The answers in the column {column!r} give fewer than two of the classes. They are: {shown}.")
    return found


def _recurring(counts: Counter[str], column: str) -> list[str]:
    rows, spelling = Counter[str](), dict[str, str]()
    for reply, times in counts.most_common():
        rows[key := label_key(name := after_thinking(reply).strip(MARKS))] += times
        spelling.setdefault(key, name)
    names = [key for key, times in rows.items() if times > 1 and NAME.fullmatch(spelling[key])]
    refuse_lists(f"The column {column!r} of dataset.answer", Counter({spelling[key]: rows[key] for key in names}))
    if sum(rows[key] for key in names) < (1 - MOST_STRAYS) * rows.total():
        stray = next(name for key, name in spelling.items() if key not in set(names))
        raise InputError(
            f"There are no labels to tell the classes, and the answers in the column {column!r} are more than their "
            f"names, as {stray[:60]!r} is. Name the classes with --classes."
        )
    return [spelling[key] for key in names]
