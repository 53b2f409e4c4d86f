"""Labelled texts in memory."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from icl_bench.data.answers import answer_of
from icl_bench.data.cleaning import Cleaning
from icl_bench.data.near_duplicates import Families, components, join_near_duplicates
from icl_bench.data.spelling import normalise_text
from icl_bench.data.unicode_versions import ADDED, NEWER, stable_repr
from icl_bench.files import digest

Text = tuple[str, ...]
"""One input: a string for each text column. `answer_of` gives the stored answer that it may carry."""


def numbered(values: Iterable[object]) -> np.ndarray:
    """Equal values get equal numbers, counting from 0 in order of first appearance."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], dtype=np.int64)


def class_rows(labels: np.ndarray, classes: int = 0) -> np.ndarray:
    """[class]: how many rows have it. `classes` is their number, where the last ones may have no row."""
    return labels.sum(axis=0) if labels.ndim == 2 else np.bincount(labels, minlength=classes)


def classes_in(labels: np.ndarray) -> np.ndarray:
    """Those that any row has."""
    return np.flatnonzero(class_rows(labels))


def label_sets(labels: np.ndarray) -> np.ndarray:
    """[row]: equal for rows with the same label, or the same set of labels."""
    return numbered(map(bytes, np.packbits(labels, axis=1))) if labels.ndim == 2 else labels


def text_key(text: Text) -> bytes:
    return hashlib.blake2b("\0".join(map(normalise_text, text)).encode(), digest_size=16).digest()


@dataclass(frozen=True, eq=False)
class Corpus:
    """Parallel sequences with an entry for each row."""

    texts: Sequence[Text]
    labels: np.ndarray  # indices into classes; with several labels a row, [row, class] of 0 and 1
    classes: tuple[str, ...]
    parts: np.ndarray  # "train", "test", "other" (only the pooled split uses it) or "chosen" (no random sample)
    ids: Sequence[str]  # where each row stands in its source
    groups: Sequence[str] | None = None
    notes: list[str] = field(default_factory=list)  # what reading dropped or merged
    dropped: int = 0  # rows that were read, and are not here
    unlabelled: Sequence[tuple[Text, str]] = ()  # the texts and groups of rows with no label; no part of `digest`
    cleaning: Cleaning | None = None  # what was removed from the texts, and must be removed from new ones
    originals: Sequence[Text] = ()  # after a cleaning that nobody asked for: `texts` before it, and then `unlabelled`

    def __repr__(self) -> str:
        """With no text, as tracebacks and logs print it."""
        return f"<Corpus of {len(self.texts):,} rows in {len(self.classes):,} classes>"

    @property
    def several(self) -> bool:
        """Whether a row may have any number of labels."""
        return self.labels.ndim == 2

    def account(self) -> str:
        used = len(self.texts)
        return f"Rows: {used + self.dropped:,} read, {self.dropped:,} dropped, {used:,} used."

    @cached_property
    def keys(self) -> np.ndarray:
        """Rows with the same text have the same key."""
        return numbered(map(text_key, self.texts))

    @cached_property
    def families(self) -> np.ndarray:
        """Rows that are linked by a text or a group, directly or through other rows, have the same number."""
        if self.groups is None:
            return self.keys
        rows = len(self.texts)
        groups = rows + numbered(group or row for row, group in enumerate(self.groups))
        return numbered(components([np.array([self.keys, groups])], 2 * rows)[self.keys].tolist())

    @cached_property
    def near_duplicates(self) -> Families:
        return join_near_duplicates(self.texts, self.families)

    @property
    def near_families(self) -> np.ndarray:
        """`families`, joined wherever two texts are nearly the same. They are no part of `digest`."""
        return self.near_duplicates.numbers

    @cached_property
    def uncleaned(self) -> "Corpus":
        """With its `originals`, and with the same families, so that it is split in the same way."""
        rows, idle = len(self.texts), Cleaning((), idle=True)
        unlabelled = [(text, group) for text, (_, group) in zip(self.originals[rows:], self.unlabelled, strict=True)]
        corpus = replace(self, texts=self.originals[:rows], unlabelled=unlabelled, cleaning=idle, originals=())
        vars(corpus).update({key: getattr(self, key) for key in ("keys", "families", "near_duplicates", "digest")})
        return corpus

    @cached_property
    def has_test(self) -> bool:
        return bool((self.parts == "test").any())

    @cached_property
    def answered(self) -> np.ndarray:
        """[row]: whether it has a stored answer."""
        return np.array([bool(answer_of(text).reply) for text in self.texts], dtype=bool)

    @cached_property
    def digest(self) -> str:
        """A hash of the content, whatever file or format it came from."""
        return self._digest(None)

    def former_digests(self) -> set[str]:
        """Those that 0.1.0 gave this content under Python 3.12 and 3.13, where they differ from `digest`."""
        if not any(not column.isascii() and NEWER.search(column) for text in self.texts for column in text):
            return set()
        return {self._digest(version) for version in ADDED} - {self.digest}

    def _digest(self, unicode_version: str | None) -> str:
        content = hashlib.sha256()
        for text in self.texts:
            content.update(stable_repr(text, unicode_version).encode())
        for column in (self.labels, self.families, self.parts == "train", self.parts == "test"):
            content.update(column.astype("<i8").tobytes())
        if self.answered.any():
            content.update(digest(list(map(answer_of, self.texts))).encode())
        for text in self.originals[: len(self.texts)]:
            content.update(stable_repr(text, unicode_version).encode())
        removed = [self.cleaning.openings, *self.cleaning.passages] if self.cleaning else []
        return digest([content.hexdigest(), self.classes, *removed])
