"""A large model's stored answer, which travels with its row's text and is no part of it."""

from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from icl_bench.data.formats.base import as_text
from icl_bench.errors import InputError

EMPTY_CELLS = {"NA", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", "\\N"}
"""What R, pandas, spreadsheets and databases write for one."""


class Answer(NamedTuple):
    reply: str = ""  # as the model gave it; empty for a gap
    confidence: float | None = None  # from 0 to 1

    @classmethod
    def read(cls, reply: Any = None, confidence: Any = None) -> "Answer":
        """From a row's cells. A confidence may be written as 0.85, 0,85 or 85%."""
        reply, written = as_text(reply), as_text(confidence)
        if not reply or not written or written in EMPTY_CELLS:
            return cls(reply)
        try:
            share = float(written.removesuffix("%").replace(",", ".")) / (100 if written.endswith("%") else 1)
        except ValueError:
            share = -1
        if not 0 <= round(share, 4) <= 1:
            raise InputError(f"The confidence {written[:40]!r} is not from 0 to 1, or from 0% to 100%.")
        return cls(reply, min(abs(share), 1.0))


class Answered(tuple[str, ...]):
    """A text with its answer. It compares, hashes, prints and iterates as the text alone, so no method meets the
    answer unless it calls `answer_of`."""

    answer: Answer


def answer_of(text: tuple[str, ...]) -> Answer:
    return text.answer if isinstance(text, Answered) else Answer()


def with_answer(text: Iterable[str], answer: Answer) -> tuple[str, ...]:
    """A row with a gap stays a plain text."""
    if not answer.reply:
        return tuple(text)
    (both := Answered(text)).answer = answer
    return both


def answered(text: Iterable[str], cells: Sequence[Any], path: Path, line: int) -> tuple[str, ...]:
    """With the answer in a file's row, whose `cells` are those of the answer columns."""
    try:
        return with_answer(text, Answer.read(*cells))
    except InputError as error:
        raise InputError(f"{path.name}, row {line}: {error}") from None


def without_empty_answer(text: tuple[str, ...], labels: Container[str]) -> tuple[str, ...]:
    """A reply such as NA is a gap, unless it is one of the file's labels."""
    return tuple(text) if (reply := answer_of(text).reply) in EMPTY_CELLS and reply not in labels else text


def as_json(text: tuple[str, ...]) -> tuple[Any, ...]:
    """The text and then its answer, if it has one. Unlike texts, these differ where the answers do."""
    return (*text, tuple(text.answer)) if isinstance(text, Answered) else text


def from_json(cells: list[Any]) -> tuple[str, ...]:
    return tuple(cells) if isinstance(cells[-1], str) else with_answer(cells[:-1], Answer(*cells[-1]))
