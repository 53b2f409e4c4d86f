"""Reading the whole of a text with an encoder: in windows where it is long, and with unknown characters spelt out.
`Ngrams` reads it by its characters, beside the encoder.

A saved classifier holds a copy of this file, for use without icl-bench. So it imports only NumPy.
"""

import re
import unicodedata
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

Text = tuple[str, ...]
"""One segment, or a pair of them."""
SENTENCE_END = re.compile(
    r"""(?: (?<=[.!?\u2026]) (?<!\b[A-Z]\.) (?<!\b(?:Mr|Ms|Dr|St|vs)\.) (?<!\bMrs\.) (?<!\.[a-z]\.)
          | (?<=[.!?\u2026]["'\u201d\u2019)\]]) ) \s+
    | \n | (?<=[\u3002\uff01\uff1f])""",
    re.VERBOSE,
)
SHORTEST, LONGEST = 16, 400
"""In characters: what is never halved, and the most that counts as one sentence."""
SPECIAL_TOKENS = 8
"""More than any tokenizer puts around a text."""
SURENESS = 4
"""Without a gate, a window's weight is this power of the lead of its best class."""
PLACES = ("first", "last", "from the start", "from the end")
CUES = (*PLACES, "like a neighbour", "length", "question", "lower case")
"""What a gate knows of a sentence beside its embedding."""
WORD, NGRAM_SIZES, LONGEST_WORD = re.compile(r"\w+|[^\w\s]"), range(2, 6), 200
NGRAMS, REMEMBERED_WORDS = "ngrams.npz", 2**15


def may_be_too_long(text: str, limit: int) -> bool:
    """No tokenizer makes more tokens of a text in ASCII than it has characters."""
    return len(text) + SPECIAL_TOKENS > limit or not text.isascii()


def sentences(text: str) -> list[str]:
    """A line break ends one too. Bare punctuation is left out, unless there is nothing else."""
    found = (part.strip() for part in SENTENCE_END.split(text))
    return [part for part in found if not part.isascii() or any(map(str.isalnum, part))] or [text]


def is_symbol(character: str) -> bool:
    """As emoji are."""
    return unicodedata.category(character) == "So"


def name_of(character: str) -> str:
    """A symbol's Unicode name. A Latin letter loses its accent, and any other keeps the last word of its name."""
    if (base := unicodedata.normalize("NFD", character)[0]).isascii() and base.isalpha():
        return base
    name = unicodedata.name(character, f"{ord(character):x}").lower()
    return f" {re.split('[ -]', name)[-1] if unicodedata.category(character)[0] in 'LM' else name} "


@dataclass
class Splitter:
    """Prepares texts for a tokenizer, of whose tokens a model reads `limit` at once."""

    tokenize: Callable[[list[Text]], list[list[int]]]  # it may stop beyond `limit` tokens
    limit: int
    unknown: int | None  # the id of the unknown token
    letters: bool = True  # whether more than symbols is spelt
    _spellings: dict[int, str] = field(default_factory=dict)

    def spelt(self, text: str) -> str:
        """With each character that has no token, such as an emoji, replaced by its name."""
        if text.isascii() or self.unknown is None:
            return text
        if new := [own for own in set(text) if ord(own) not in self._spellings and not own.isascii()]:
            known, *found = (ids.count(self.unknown) for ids in self.tokenize([(own,) for own in ["a", *new]]))
            for own, unknown in zip(new, found, strict=True):  # the same token may also end every text
                self._spellings[ord(own)] = (
                    name_of(own) if unknown > known and (self.letters or is_symbol(own)) else own
                )
        return text.translate(self._spellings)

    def too_long(self, texts: Sequence[Text]) -> list[bool]:
        doubtful = [text for text in texts if may_be_too_long("".join(text), self.limit)]
        found = self.tokenize(doubtful) if doubtful else []
        long = {text for text, ids in zip(doubtful, found, strict=True) if len(ids) > self.limit}
        return [text in long for text in texts]

    def halved(self, text: Text, longest: float = np.inf) -> list[Text]:
        """Its longer segment is halved until each part fits, and has at most `longest` characters."""
        at = max(range(len(text)), key=lambda at: len(text[at]))
        if (size := len(text[at])) < SHORTEST or (size <= longest and not self.too_long([text])[0]):
            return [text]
        halves = ((*text[:at], half, *text[at + 1 :]) for half in _halves(text[at]))
        return [part for half in halves for part in self.halved(half, longest)]

    def by_sentence(self, text: Text) -> list[Text]:
        return [part for sentence in sentences(" ".join(text)) for part in self.halved((sentence,), LONGEST)]

    def windows(self, texts: Sequence[Text], split: str, long: Sequence[bool] | None = None) -> "Windows":
        """Of texts that are spelt. `split` is "long" or "all", for the texts read by sentence, or "halves"."""
        long = [True] * len(texts) if split == "all" else self.too_long(texts) if long is None else long
        parts = self.halved if split == "halves" else self.by_sentence
        each = [parts(text) if own else [text] for text, own in zip(texts, long, strict=True)]
        return Windows([part for own in each for part in own], np.array(list(map(len, each)), dtype=np.int64))


def _halves(text: str) -> tuple[str, str]:
    """At the end of a sentence in its middle half, or else at a space there."""
    middle, quarter = len(text) // 2, len(text) // 4
    ends = [found.end() for found in SENTENCE_END.finditer(text, quarter, 3 * quarter)]
    ends = ends or [found.end() for found in re.compile(r"\s").finditer(text, quarter, 3 * quarter)]
    end = min(ends, key=lambda end: abs(end - middle), default=middle)
    return text[:end], text[end:]


@dataclass
class Windows:
    """Those of some texts, one text after the other."""

    texts: list[Text]  # [window]
    counts: np.ndarray  # [text]

    @cached_property
    def starts(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    def sums(self, values: np.ndarray) -> np.ndarray:
        """From [window, ...] to [text, ...]."""
        return values if len(values) == len(self.counts) else np.add.reduceat(values, self.starts)

    def shares(self, scores: np.ndarray) -> np.ndarray:
        """[window]: the softmax within each text."""
        weights = np.exp(scores - np.maximum.reduceat(scores, self.starts).repeat(self.counts))
        return weights / self.sums(weights).repeat(self.counts)

    def features(self, vectors: np.ndarray) -> np.ndarray:
        """[window, dimension + cue]"""
        before = np.arange(len(vectors)) - self.starts.repeat(self.counts)
        after = self.counts.repeat(self.counts) - 1 - before
        cosines = np.pad(np.einsum("ij,ij->i", vectors[1:], vectors[:-1]), 1)
        near = np.maximum(cosines[:-1] * (before > 0), cosines[1:] * (after > 0))
        form = [(np.log1p(len(text)) / 4, text.endswith("?"), text[:1].islower()) for text, *_ in self.texts]
        cues = np.column_stack([before == 0, after == 0, before.clip(0, 8) / 8, after.clip(0, 8) / 8, near, form])
        return np.hstack([vectors, 0.3 * cues], dtype=np.float32)  # so that they vary about as a dimension does

    def weights(self, vectors: np.ndarray, gate: Any) -> np.ndarray:
        """[window]: they sum to 1 in each text, and are equal without a gate."""
        if gate is None or not np.any(gate):
            return (1 / self.counts).repeat(self.counts)
        return self.gated(self.features(vectors), np.asarray(gate, dtype=np.float32))

    def gated(self, features: np.ndarray, gate: np.ndarray) -> np.ndarray:
        """The gate's last entry caps the scores, so that several sentences can count alike."""
        return self.shares(np.minimum(features @ gate[:-1], gate[-1]))

    def pooled(self, vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[text, dimension], at unit length."""
        if len(vectors) == len(self.counts):
            return vectors
        sums = self.sums(vectors * weights[:, None].astype(vectors.dtype))
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)

    def voted(self, logits: np.ndarray, several: bool = False) -> np.ndarray:
        """[text, class]. A window that is sure of its class outweighs many that are not.

        With `several` labels a text, it has each one that any of its windows has.
        """
        if len(logits) == len(self.counts):
            return logits
        if several:
            return np.maximum.reduceat(logits, self.starts)
        second, best = np.sort(logits, axis=1)[:, -2:].T
        return self.sums(logits * self.shares(SURENESS * np.log(best - second + 1e-6))[:, None])


def words_of(texts: Sequence[str]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """All different words, the places among them of each text's different words, and how many each text has."""
    each = [dict.fromkeys(WORD.findall(text.lower()) or [""]) for text in texts]
    known: dict[str, int] = {}
    places = [known.setdefault(word, len(known)) for own in each for word in own]
    return list(known), np.array(places, dtype=np.int64), np.array(list(map(len, each)), dtype=np.int64)


def ngram_keys(word: str) -> list[int]:
    padded = f" {word[:LONGEST_WORD]} "
    grams = (padded[at : at + size] for size in NGRAM_SIZES for at in range(len(padded) - size + 1))
    return [zlib.crc32(gram.encode(errors="replace")) for gram in grams]


@dataclass(eq=False)
class Ngrams:
    """A linear model of TF-IDF on the character n-grams of a text's different words.

    A text's squared norm is taken as the sum of its words', so each word is looked up once for all texts.
    """

    keys: np.ndarray  # [n-gram]: hashes
    idf: np.ndarray  # [n-gram + 1], with that of any other n-gram last
    weights: np.ndarray  # [n-gram, class]

    @property
    def arrays(self) -> dict[str, Any]:
        return {"keys": self.keys, "idf": self.idf, "weights": self.weights}

    def logits(self, texts: Sequence[str]) -> np.ndarray:
        """[text, class]"""
        found = [np.zeros((0, self.weights.shape[1]))]
        for start in range(0, len(texts), 256):  # which bounds the memory
            words, places, counts = words_of(texts[start : start + 256])
            sums = np.add.reduceat(np.array(list(map(self._word, words)))[places], counts.cumsum() - counts)
            found.append(sums[:, :-1] / np.sqrt(sums[:, -1:]).clip(1e-6))
        return np.vstack(found)

    @cached_property
    def _word(self) -> Callable[[str], np.ndarray]:
        """Its logits, and then its squared norm."""
        places, other = {key: at for at, key in enumerate(self.keys.tolist())}, len(self.keys)
        terms = np.column_stack([np.pad(self.weights, ((0, 1), (0, 0))), self.idf]) * self.idf[:, None]
        return lru_cache(REMEMBERED_WORDS)(
            lambda word: terms[[places.get(key, other) for key in ngram_keys(word)]].sum(axis=0)
        )


@lru_cache(maxsize=1)
def _saved_ngrams() -> Ngrams:
    """Those beside a classifier's copy of this file."""
    return read_ngrams(Path(__file__).with_name(NGRAMS))


def read_ngrams(path: Path) -> Ngrams:
    with np.load(path) as arrays:
        return Ngrams(**arrays)


def whole_logits(
    texts: Sequence[Text], splitter: Splitter, about: dict[str, Any], run: Callable[[list[Text]], np.ndarray]
) -> np.ndarray:
    """[text, class]. `about` is the entry `windows` of the model's files.

    `run` gives each window's logits or, if the model has a gate, its embedding at unit length.
    """
    windows = splitter.windows(spelt := [tuple(map(splitter.spelt, text)) for text in texts], about["split"])
    found = run(windows.texts)
    if "gate" in about:
        head = np.array(about["head"])
        logits = windows.pooled(found, windows.weights(found, about["gate"])) @ head[:-1] + head[-1]
    else:
        logits = windows.voted(found, about.get("several", False))
    return logits + _saved_ngrams().logits(list(map(" ".join, spelt))) if about.get("ngrams") else logits
