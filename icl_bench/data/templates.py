"""Turning examples into prompts, and answers back into labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from icl_bench.data.corpus import Text
from icl_bench.data.replies import UNPARSED
from icl_bench.data.spelling import normalise_text
from icl_bench.errors import InputError

Example = tuple[Text, int]
QUESTION = -1
"""The piece of a template that stands for a label's question, which follows a text's columns."""
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


@dataclass(frozen=True)
class Template:
    """`pieces` are literal text and the numbers of text columns, so nothing in a user's text is ever interpreted."""

    instruction: str
    pieces: tuple[str | int, ...]
    label_words: tuple[str, ...]
    system: str = ""
    questions: tuple[str, ...] = ()  # with several labels a row: the one that asks about each

    def yes_or_no(self) -> "Template":
        """For texts that have one of `questions` as a further column."""
        return replace(self, label_words=("no", "yes"), questions=())

    @property
    def continuations(self) -> list[str]:
        return [self._gap + word for word in self.label_words]

    @property
    def _gap(self) -> str:
        return "" if str(self.pieces[-1]).endswith("\n") else " "

    def item(self, text: Text) -> str:
        """One input, up to where its label goes."""
        return "".join(piece if isinstance(piece, str) else text[piece] for piece in self.pieces)

    def prefix(self, shots: Sequence[Example]) -> str:
        """All that comes before the query."""
        blocks = [block for block in (self.system, self.instruction) if block]
        blocks += [self.item(text) + self._gap + self.label_words[label] for text, label in shots]
        return "".join(block + "\n\n" for block in blocks)

    def messages(self, shots: Sequence[Example], text: Text, turns: bool) -> list[dict[str, str]]:
        """For a chat model. With `turns`, each shot is a question and its answer; the instruction opens the first."""
        asked = [*(self.item(shot) for shot, _ in shots if turns), self.item(text)]
        asked[0] = replace(self, system="").prefix(() if turns else shots) + asked[0]
        messages = [{"role": "system", "content": self.system}] if self.system else []
        for question, (_, label) in zip(asked[:-1], shots, strict=False):
            messages += [
                {"role": "user", "content": question},
                {"role": "assistant", "content": self.label_words[label]},
            ]
        return [*messages, {"role": "user", "content": asked[-1]}]

    def parse(self, answer: str) -> int:
        """The label whose word is the answer's whole first clause: "Yes, it is" counts, and "No idea" doesn't."""
        line = normalise_text(answer.strip().partition("\n")[0])
        for label, word in _longest_first(self.label_words):
            if word in line and re.match(rf"""["'*`(]*{re.escape(word)}["'*`)]*($|[.,;:!]+["'*`)]*($|\s))""", line):
                return label
        return UNPARSED


@lru_cache(maxsize=16)
def _longest_first(words: tuple[str, ...]) -> list[tuple[int, str]]:
    """So that "no, never" is not taken for the label "no"."""
    return [(label, normalise_text(word)) for label, word in sorted(enumerate(words), key=lambda pair: -len(pair[1]))]


def split_template(template: str, columns: Sequence[str]) -> tuple[str | int, ...]:
    """Find `{column}`, or `{text}` where there is one column. Other braces are literal."""
    names = ({"text": 0} if len(columns) == 1 else {}) | {
        normalise_text(name): number for number, name in enumerate(columns)
    }
    pieces: list[str | int] = []
    for place, part in enumerate(PLACEHOLDER.split(template.rstrip(" "))):
        pieces.append(names.get(normalise_text(part), f"{{{part}}}") if place % 2 else part)
    for number, name in enumerate(columns):
        if number not in pieces:
            raise InputError(f"dataset.template {template!r} has no place for the column {name!r}. Add {{{name}}}.")
    return tuple(pieces)
