"""A user's file as `advise` tests it: with the labels that were typed elsewhere, and with no more rows than fit."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.data.answer_classes import classes_of
from icl_bench.data.answers import answer_of, from_json
from icl_bench.data.corpus import Corpus, text_key
from icl_bench.data.dataset import DataFolders
from icl_bench.data.file_dataset import FileDataset
from icl_bench.data.formats.base import as_text
from icl_bench.data.label_lists import as_vote
from icl_bench.data.read_rows import FileRows, Row
from icl_bench.data.sampling import FOLDS
from icl_bench.data.spelling import label_key, normalise_text
from icl_bench.data.tables import open_table
from icl_bench.errors import InputError

SAMPLE = "sample:"


@dataclass(frozen=True, kw_only=True)
class AmendedFile(FileDataset):
    """`amendments` is a JSON file that names rows of `path` by their `text_key`, in hexadecimal.

    Its `labels` fill the cells that are empty, or the whole column unless `has_label_column`. Its `chosen` rows are no
    random sample, so they are trained on and never tested. Its `sample` has further rows, as an id, a text and
    labels. Those whose id begins with SAMPLE are then the only ones that are tested.
    """

    amendments: str | None = None
    most_rows: int | None = None  # of `path`, and of `test_path`
    answers_as_labels: bool = False  # for a file with no labels, and a method that reads none

    def load(self, places: DataFolders) -> Corpus:
        corpus = super().load(places)
        if self.amendments and (sample := self._amendments().get("sample")):
            named = {f"train:{-1 - at}": name for at, (name, *_) in enumerate(sample)}
            names = [named.get(name, name) for name in corpus.ids]
            corpus = replace(corpus, ids=names, parts=np.where(np.char.startswith(names, SAMPLE), "train", "chosen"))
        elif self.amendments and not corpus.has_test and (chosen := set(self._amendments()["chosen"])):
            table = open_table(Path(str(self.path)), {"dataset.text": self.columns}, self)
            ids = {f"train:{line}" for line, cells in table.picked() if _key(cells) in chosen}
            corpus = replace(corpus, parts=np.where([name in ids for name in corpus.ids], "chosen", corpus.parts))
        return sample_of(corpus, self.most_rows) if self.most_rows else corpus

    def rows(self, path: Path, label_column: bool = True, whole: bool = False) -> FileRows:
        if self.answers_as_labels:
            found = super().rows(path, False, whole)
            replies = [answer_of(row.text).reply for row in found.rows]
            classes = classes_of(replies, [entry["label"] for entry in self.descriptions or ()], str(self.answer))
            for row, reply in zip(found.rows, replies, strict=True):
                row.votes = (classes[reply],) if reply in classes else ()
            return found
        if not self.amendments or path != Path(str(self.path)):
            return super().rows(path, label_column, whole)
        amendments = self._amendments()
        found = super().rows(path, amendments["has_label_column"], whole)
        names = found.table.class_names.get(normalise_text(self.label_columns[0]), [])
        spelt, typed = {label_key(name): name for name in names}, found.typed()
        for row in found.rows:
            if not row.votes and (label := amendments["labels"].get(_key(row.text))):
                own = filterfalse(self._is_none, typed.names(label))
                row.votes = (as_vote(own) if found.several else spelt.get(label_key(label), label),)
        for at, (_, text, labels) in enumerate(amendments.get("sample", ())):  # first, so that a repeat is tested
            found.rows.append(Row(-1 - at, from_json(text), (as_vote(labels) if found.several else labels[0],), ""))
        found.rows.sort(key=lambda row: row.line)
        return found

    def _amendments(self) -> dict[str, Any]:
        try:
            return json.loads(Path(str(self.amendments)).read_bytes())
        except OSError as error:
            raise InputError(f"{self.amendments} can't be read. Repeat advise, which writes it again.") from error


def _key(cells: Sequence[Any]) -> str:
    return text_key(tuple(map(as_text, cells))).hex()


def sample_of(corpus: Corpus, most: int) -> Corpus:
    """A random sample of the test rows and one of the others, each of which lies within any larger one.

    Rows that were chosen stay. So do a few of each class, as chosen ones, so that a rare class can still be learned.
    """
    order = np.argsort(np.array(list(map(text_key, corpus.texts)), dtype="S16"), kind="stable")
    drawn, spared = np.zeros(len(order), dtype=bool), corpus.parts == "chosen"
    for part in ("train", "test"):
        drawn[order[corpus.parts[order] == part][:most]] = True
    known = order[corpus.parts[order] == "train"]
    for label in range(len(corpus.classes)):
        has = corpus.labels[known, label] == 1 if corpus.several else corpus.labels[known] == label
        spared[known[has][:FOLDS]] = True
    rows = np.flatnonzero(drawn | spared).tolist()
    parts = corpus.parts if corpus.has_test else np.where(drawn, corpus.parts, "chosen")
    return replace(
        corpus,
        texts=[corpus.texts[row] for row in rows],
        labels=corpus.labels[rows],
        parts=parts[rows],
        ids=[corpus.ids[row] for row in rows],
        groups=corpus.groups and [corpus.groups[row] for row in rows],
    )
