"""Reading a model's raw reply as a set of labels, where a row may have several."""

import re
from collections.abc import Sequence
from typing import Any

from icl_bench.data.label_lists import printed_list, split_cell
from icl_bench.data.replies import ANSWER_KEYS, UNPARSED, json_values, read_reply
from icl_bench.data.spelling import label_key
from icl_bench.thoughts import after_thinking

NONE = re.compile(r"\W*(?:none|no labels?|nothing)(?: of (?:these|them|the above))?(?: appl(?:y|ies))?\W*", re.I)
KEYS = rf"(?:{ANSWER_KEYS}|tag|categorie)(?:e?s)?"
ANNOUNCED = re.compile(rf"\b{KEYS}\W{{0,3}}(?::|\b(?:are|is)\b:?)", re.I)


def read_label_set(reply: str, words: Sequence[str]) -> frozenset[int] | None:
    """The places in `words` of the labels that a reply lists, or None where it is no such list.

    It may be JSON, a list with separators or bullets, or "none". A name that is no label is passed over.
    """
    reply = re.sub(r"```\w*", "", after_thinking(reply)).strip()
    if objects := [value for value in json_values(reply) if isinstance(value, dict)]:
        return _in_object(objects[0], words)
    if (listed := printed_list(reply := ANNOUNCED.split(reply)[-1].strip(" \n*`"))) is not None:
        return _named(listed, words)
    whole = set(map(label_key, words))
    names = [
        name
        for part in split_cell(reply.partition("\n\n")[0], whole=whole)
        for name in ([part] if label_key(part) in whole else re.split(r"(?:^| )and ", part))
    ]
    found = _named(names, words) if names else None
    return frozenset() if found is None and NONE.fullmatch(reply) else found


def _named(names: Sequence[str], words: Sequence[str]) -> frozenset[int] | None:
    """A line such as "joy: no" denies its label."""
    kept = [name for name in names if name and not re.search(r":\W*(?:no|false|0)\W*$", name, re.I)]
    found = frozenset(read_reply(name, words) for name in kept) - {UNPARSED}
    return found if found or not kept else None


def _in_object(value: dict[str, Any], words: Sequence[str]) -> frozenset[int] | None:
    """A list under a key such as "labels", or a yes or a no under each label's name."""
    named = {label: own for key, own in value.items() if (label := read_reply(key, words)) != UNPARSED}
    lists = [own for key, own in value.items() if re.search(rf"(?:^|[ _]){KEYS}$", key, re.I)]
    if named and not any(isinstance(own, list | dict) for own in lists):
        return frozenset(label for label, own in named.items() if _is_yes(own))
    match lists or [own for own in value.values() if isinstance(own, list)]:
        case [dict() as inner]:
            return _in_object(inner, words)
        case [list() as items]:
            return _named([own if isinstance(own, str) else str(own).replace("'", '"') for own in items], words)
        case [str() as text]:
            return read_label_set(text, words)
    return None


def _is_yes(value: Any) -> bool:
    return value >= 0.5 if isinstance(value, int | float) else str(value).casefold() in ("yes", "true", "1")
