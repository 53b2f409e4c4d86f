"""Cutting a text to fit, and counting the texts that a model reads only in part."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.model_files import bare_tokenizer
from icl_bench.engine.windows import Splitter, Text, may_be_too_long
from icl_bench.terminal import count, say_once

EMBEDDED_TOKENS = 256
"""The most that a sentence embedding reads of a text."""
AT_ONCE = 256
CHARACTERS_PER_TOKEN = 8
"""More than in nearly any text."""
GAP = " ... "
"""Stands for the middle of a text that was cut."""

Reader = tuple[str, int]
"""A model's name, and the number of tokens that it reads."""


@dataclass
class Cuts:
    """Whether each text was cut, by reader."""

    texts: dict[Reader, dict[Hashable, bool]] = field(default_factory=dict)

    @property
    def share(self) -> float:
        """Under the reader that cut most."""
        return max((sum(own.values()) / len(own) for own in self.texts.values()), default=0.0)

    def counts(self) -> dict[Reader, int]:
        return {reader: cut for reader, own in self.texts.items() if (cut := sum(own.values()))}

    def among(self, texts: Sequence[tuple[str, ...]]) -> dict[Reader, int]:
        """`counts`, without the other texts that a method has read, such as its examples. Columns may be joined."""
        found = {
            reader: sum(own.get(text, False) or own.get(" ".join(text), False) for text in texts)
            for reader, own in self.texts.items()
        }
        return {reader: cut for reader, cut in found.items() if cut}

    def lines(self) -> list[str]:
        return [cut_line(reader, cut, len(self.texts[reader])) for reader, cut in self.counts().items()]


_counting: ContextVar[Cuts | None] = ContextVar("cuts", default=None)


@contextmanager
def counting_cuts() -> Iterator[Cuts]:
    """Collects what `note_cuts` is told inside."""
    token = _counting.set(cuts := Cuts())
    try:
        yield cuts
    finally:
        _counting.reset(token)


def note_cuts(model: str, tokens: int, texts: Sequence[Hashable], cut: Iterable[bool]) -> None:
    """A model that reads `tokens` tokens was given `texts`. If nobody is counting, the user is told at once."""
    cuts = _counting.get() or Cuts()
    if texts:
        cuts.texts.setdefault((Path(model).name, tokens), {}).update(zip(texts, map(bool, cut), strict=True))
    if cuts is not _counting.get():
        for line in cuts.lines():
            say_once(line)


def cut_line(reader: Reader, cut: int, texts: int) -> str:
    verb = "was" if cut == 1 else "were"
    return f"{cut:,} of {count(texts, 'text')} {verb} cut to fit the {reader[1]:,} tokens that {reader[0]} reads."


def both_ends(text: str, limit: int) -> str:
    """At most `limit` characters, as many from its end as from its start."""
    if len(text) <= limit or (half := (limit - len(GAP)) // 2) < 1:
        return text[:limit]
    return text[:half] + GAP + text[-half:]


def ends_that_fit(splitter: Splitter, text: Text) -> Text:
    """Both ends of each segment, and as much of them as fits."""
    short, size = text, min(max(map(len, text)), CHARACTERS_PER_TOKEN * splitter.limit)
    while size and splitter.too_long([short])[0]:
        short, size = tuple(both_ends(segment, size) for segment in text), int(0.9 * size)
    return short


def splitter_of(tokenize: Callable[..., Any], limit: int, unknown: int | None) -> Splitter:
    """`tokenize` is called as a tokenizer of transformers is."""
    return Splitter(
        lambda texts: tokenize(segments(texts), truncation=True, max_length=limit + 1).input_ids, limit, unknown
    )


def segments(texts: Sequence[Text]) -> list[Any]:
    """As a tokenizer takes them."""
    return [text if len(text) > 1 else text[0] for text in texts]


def too_long(tokenize: Callable[..., Any], texts: Sequence[str | tuple[str, str]], limit: int) -> list[bool]:
    """`tokenize` is called as a tokenizer of transformers is. A text may be a pair of segments."""
    found = tokenize(list(texts), truncation=True, max_length=limit + 1).input_ids if texts else []
    return [len(ids) > limit for ids in found]


def truncated(
    tokenize: Callable[..., Any], texts: Sequence[str | tuple[str, str]], limit: int
) -> tuple[Any, np.ndarray]:
    """The texts' tokens, and whether each lost any. Only one that fills the limit can."""
    found = tokenize(list(texts), truncation=True, max_length=limit)
    cut = np.array([len(ids) == limit for ids in found.input_ids])
    cut[np.flatnonzero(cut)] = too_long(tokenize, list(compress(texts, cut)), limit)
    return found, cut


def count_too_long(model: LocalModel, texts: Sequence[str], limit: int = EMBEDDED_TOKENS) -> int | None:
    """From the model's tokenizer.json alone, with no torch. None if it has no such file."""
    if not (doubtful := [text for text in texts if may_be_too_long(text, limit)]):
        return 0
    if not (tokenizer := bare_tokenizer(model.name, model.revision)):
        return None
    tokenizer.encode_special_tokens = True
    batches = (doubtful[start : start + AT_ONCE] for start in range(0, len(doubtful), AT_ONCE))
    return sum(len(found) > limit for batch in batches for found in tokenizer.encode_batch_fast(batch))
