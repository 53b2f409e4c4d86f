"""Reading a model's raw reply as a class, whether it has just been given or was stored in a column."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from icl_bench.data.spelling import label_key, normalise_text
from icl_bench.thoughts import after_thinking

UNPARSED = -1

ANSWER_KEYS = r"answer|label|class|classification|category|intent|sentiment|topic|emotion|prediction|verdict|result"
QUOTES = r"""'"*_`\u2018-\u201e«»"""
MARKS = rf"\s{QUOTES}(\[{{#>"
OPENING = re.compile(rf"(?:[{MARKS}]|[-•] )*")
CLOSING = rf"[ {QUOTES})\]}}$]*"
CLAUSE_END = re.compile(rf"{CLOSING}(?:$|\n|<|[.,;:!]+{CLOSING}(?:$|\s)|。|(?<= )(?:\(|[-\u2013—] |because\b))")
LINE_END = re.compile(rf"{CLOSING}[.!。]*{CLOSING}(?:$|\n)")
ANNOUNCED = re.compile(
    rf"(?P<final>final[ _])?(?:{ANSWER_KEYS}){CLOSING}(?::|=| is\b:?|\n)|\\boxed(?:\{{\\text)?|<(?:{ANSWER_KEYS})>"
)
NAMED = re.compile(rf"(?:\b(?:is|as|be|under|to)\b(?: an?| the)?|'s|(?<!\x22):)[{MARKS}]*$")
KIND = re.compile(rf"{CLOSING}(?:{ANSWER_KEYS})\b")
DOUBT = re.compile(r"\b(?:not|no|neither|nor|never|cannot|either|whether|if|than|unlike)\b|n['\u2019]t\b")
CHOICE = re.compile(rf"{CLOSING}(?:,|/|,? ?(?:or|and)\b)[{MARKS}]*")


def read_replies(replies: Iterable[str], words: Sequence[str]) -> np.ndarray:
    """[reply]: `read_reply` of each."""
    return np.array([read_reply(reply, words) for reply in replies], dtype=np.int64)


def read_reply(reply: str, words: Sequence[str]) -> int:
    """The place in `words` of the label that a reply gives, or UNPARSED where it gives none, or leaves a choice open.

    Thinking is skipped. Then the first of these counts: the label alone; JSON; a "final answer"; a first line that is
    a label; the last "Answer: X"; a last line or a first clause that is a label; the one label that a sentence names.
    """
    labels, reply = _labels(tuple(words)), after_thinking(reply)
    if (key := label_key(reply)) in labels.exact:
        return labels.exact[key]
    for value in json_values(reply):
        if (label := _in_json(value, labels)) != UNPARSED:
            return label
    text = "\n".join(filter(None, map(normalise_text, reply.splitlines())))
    announced = [(found["final"], labels.at(text, found.end())) for found in ANNOUNCED.finditer(text)][::-1]
    readings = (
        *(label for final, label in announced if final),
        labels.at(text, 0, LINE_END),
        *(label for _, label in announced),
        labels.at(text, text.rfind("\n") + 1, LINE_END),
        UNPARSED if text.startswith("{") else labels.at(text, 0),  # or a key of broken JSON would count
    )
    given = [label for label in readings if label != UNPARSED]
    return given[0] if given else labels.named(text)


class _Labels:
    """Finds label words in normalised text, however their parts are joined: card_arrival or Card Arrival."""

    def __init__(self, words: tuple[str, ...]) -> None:
        self.exact = {label_key(word): label for label, word in enumerate(words)}
        self._order = sorted(range(len(words)), key=lambda label: -len(words[label]))  # "no, never" before "no"
        either = "|".join(f"({_spellings(words[label])})" for label in self._order)
        self._word = re.compile(rf"(?<![a-z0-9])(?<![a-z0-9][_-])(?:{either})(?![_-]?[a-z0-9+#])(?![.,]\d)")

    def at(self, text: str, start: int, ending: re.Pattern[str] = CLAUSE_END) -> int:
        """The label that stands there, behind any marks or its number in a list, and is followed by `ending`."""
        opening = OPENING.match(text, start)
        assert opening is not None
        numbered = re.compile(rf"\w{{1,3}}[.)] [{MARKS}]*").match(text, opening.end())
        for place in (*([numbered.end()] if numbered else []), *range(start, opening.end() + 1)):
            if (found := self._word.match(text, place)) and ending.match(text, found.end()):
                return UNPARSED if self._one_of_several(text, found) else self._label(found)
        return UNPARSED

    def named(self, text: str) -> int:
        """As in "I would file this under billing." A label that is denied, or merely a word of the prose, is none."""
        named = set()
        for found in self._word.finditer(text):
            before = re.split(r"[.!?]\s|\n|[,;] (?:so|but) ", text[max(0, found.start() - 200) : found.start()])[-1]
            ends = CLAUSE_END.match(text, found.end()) or KIND.match(text, found.end())
            if ends and NAMED.search(before) and not DOUBT.search(before):
                named.add(UNPARSED if self._one_of_several(text, found) else self._label(found))
        return named.pop() if len(named) == 1 else UNPARSED

    def _label(self, found: re.Match[str]) -> int:
        return self.exact.get(label_key(found[0]), self._order[(found.lastindex or 1) - 1])

    def _one_of_several(self, text: str, found: re.Match[str]) -> bool:
        """As in "joy, anger or fear"."""
        other = (choice := CHOICE.match(text, found.end())) and self._word.match(text, choice.end())
        if not other or self._label(other) == self._label(found):
            return False
        return bool(CLAUSE_END.match(text, other.end()) or CHOICE.match(text, other.end()))


@lru_cache(maxsize=16)
def _labels(words: tuple[str, ...]) -> _Labels:
    return _Labels(words)


def _spellings(word: str) -> str:
    """A pattern. Markdown writes card\\_arrival, and a label's own last "?" or "." may be left out."""
    word = normalise_text(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", word))
    if re.fullmatch(r"[-+]?\d[\d.,-]*", word):
        return rf"(?<![-+.]){re.escape(word)}(?:\.0+)?"
    stem = word.rstrip("?.!") or word
    parts = re.split(r"(?<=[^\W_])[ _-]+(?=[^\W_])| ?(?=/)|(?<=/) ?", stem)
    return r"[ _\\-]*".join(map(re.escape, parts)) + f"(?:{re.escape(word[len(stem) :])})?"


def json_values(reply: str) -> Iterator[Any]:
    """The objects in a reply, the last first; or the list that it is."""
    decoder, found, end = json.JSONDecoder(strict=False), [], 0
    for opening in re.finditer(r'\{\s*"|^\[', reply):
        if opening.start() >= end:
            with suppress(ValueError, RecursionError):
                value, end = decoder.raw_decode(reply, opening.start())
                found.append(value)
    return reversed(found)


def _in_json(value: Any, labels: _Labels) -> int:
    """The label under a key such as "label", or else the only value that is a label."""
    if isinstance(value, dict):
        keyed = [own for key, own in value.items() if re.search(rf"(?:^|[ _])(?:{ANSWER_KEYS})$", key, re.I)]
        value = keyed or [own for key, own in value.items() if not re.search("conf|score|prob", key, re.I)]
    if not isinstance(value, list):
        text = label_key(str(value))
        return labels.exact.get(text, labels.at(text, 0, LINE_END))
    found = {_in_json(own, labels) for own in value} - {UNPARSED}
    return found.pop() if len(found) == 1 else UNPARSED
