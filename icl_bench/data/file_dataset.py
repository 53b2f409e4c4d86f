"""A user's own labelled rows, from a file or from any hub dataset."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from icl_bench.data.answers import answer_of, with_answer, without_empty_answer
from icl_bench.data.cleaning import Cleaning
from icl_bench.data.corpus import Corpus, Text, classes_in, label_sets
from icl_bench.data.dataset import DataFolders
from icl_bench.data.descriptions import with_described_classes
from icl_bench.data.file_rows import RowReader, composed
from icl_bench.data.hub_dataset import fetch_split
from icl_bench.data.label_lists import as_vote, names_in
from icl_bench.data.labels import MAX_CLASSES, bin_names
from icl_bench.data.read_rows import FileRows
from icl_bench.data.sampling import Sampling, SplitName
from icl_bench.data.spelling import label_key, normalise_text, some, spelling_key
from icl_bench.data.votes import Election, SetElection, united
from icl_bench.errors import InputError
from icl_bench.terminal import count

FEW_CLASSES, OWN_LABELS = 100, 0.9
"""A column with more labels than the first, and with more than the second for each row, is an id or a text."""
PATH_KEYS = ("path", "test_path", "unlabelled_path")
SAMPLE = Path(__file__).with_name("sample.csv")


@dataclass(frozen=True, kw_only=True)
class FileDataset(RowReader):
    """Rows come from the files `path` and `test_path`, or from the splits `train` and `test` of `hub`."""

    path: str | None = None
    test_path: str | None = None
    unlabelled_path: str | None = None  # further texts to learn from, of which no label is read
    hub: str | None = None
    config: str | None = None
    revision: str | None = None
    train: str = "train"
    test: str | None = None
    clean: bool | None = None  # whether to remove HTML markup and shared boilerplate; None: unless they help

    @property
    def trains_on_all(self) -> bool:
        """Whoever made a split has chosen how many rows to train on."""
        return bool(self.test_path or (self.hub and self.test))

    def title(self) -> str | None:
        return self.name or Path(self.path or self.hub or "file").stem

    def own_files(self) -> list[Path]:
        return [Path(name) for name in (self.path, self.test_path, self.unlabelled_path) if name]

    def anchored(self) -> Self:
        given = (key for key in PATH_KEYS if getattr(self, key))
        paths: dict[str, Any] = {key: str(Path(getattr(self, key)).expanduser().absolute()) for key in given}
        return replace(self, **paths)

    def preferences(self, corpus: Corpus) -> tuple[SplitName | None, Sampling | None]:
        return "official" if corpus.has_test else "pooled", "natural"

    def load(self, places: DataFolders) -> Corpus:
        files = self._read_alike(self._files(places))
        further = {"further": self.rows(Path(self.unlabelled_path), label_column=False)} if self.unlabelled_path else {}
        if any(not file.rows for file in further.values()):
            raise InputError(f"dataset.unlabelled_path={self.unlabelled_path} has no row with a text.")
        cleaning, originals = self._clean(files | further)
        spellings = sum((file.names() for file in files.values()), Counter[str]())
        for row in (row for file in files.values() for row in file.rows if self.answer):
            row.text = without_empty_answer(row.text, spellings)
        key = spelling_key if self.verbatim else label_key
        keys, several = {label: key(label) for label in spellings}, files["train"].several
        election = _set_election(files.values(), keys) if several else Election(keys, majority=not self.verbatim)
        row_each = several and _has_a_row_for_each_label(files.values())
        others = [("train", row) for row in files["train"].rows if not row.votes]
        others += [(part, row) for part, file in further.items() for row in file.rows]
        for file in files.values():
            file.keep([row for row in file.rows if row.votes], "with no label")
            if not file.rows:
                columns = [f"Its columns are: {', '.join(file.table.columns())}."] if file.table.keys else []
                notes = [*_dropped(file.dropped), *file.remarks, *columns]
                raise InputError(" ".join([f"{file.table.path.name} has no row with both a text and a label.", *notes]))
            if row_each:
                file.keep(united(file.rows), "whose label was added to an earlier row of its text")
            file.rows = election.winners(file.rows, published="test" in files and not self.verbatim)
        rows = [(part, row) for part, file in files.items() for row in file.rows]
        labels = [names_in(row.votes[0]) if several else [keys[row.votes[0]]] for _, row in rows]
        names = self._class_names(spellings, keys, set(chain.from_iterable(labels)))
        self._check_classes(names, len(rows), files["train"].table.path)

        dropped = sum((file.dropped for file in files.values()), election.dropped)
        texts, numbers = [row.text for _, row in rows], {label: number for number, label in enumerate(names)}
        notes = [*_dropped(dropped), *(remark for file in files.values() for remark in file.remarks), *election.notes()]
        for spelling, given in sorted(spellings.items()):
            if (name := names.get(keys[spelling])) and name != self._shown(spelling):
                notes.append(f"Read the label {spelling!r} as {name!r} in {count(given, 'row')}.")
        if self.none and not several and self.none_class(list(names.values())) not in names.values():
            notes.append(
                f"No row has the label {self.none!r}, so no model will answer it. The classes are: "
                f"{some(list(names.values()), 20)}."
            )
        if numbers.keys() == {"-1", "0", "1"} and self.missing is None and not self._is_none("-1"):
            notes.append("The label -1 is read as a class. If it marks rows with no label, pass dataset.missing=-1.")
        numbered = np.array([numbers[label] for own in labels for label in own])
        if several:
            sizes = np.array(list(map(len, labels)))
            (sets := np.zeros((len(rows), len(names)), dtype=np.int64))[
                np.arange(len(rows)).repeat(sizes), numbered
            ] = 1
            notes.append(
                f"Several labels a row: {len(names):,} labels, {sizes.mean():.2f} a row. Rows with more than one: "
                f"{(sizes > 1).sum():,}. With none: {(sizes == 0).sum():,}."
            )
        notes += [cleaning.account()] if cleaning else []
        corpus = Corpus(
            texts,
            sets if several else numbered,
            tuple(names.values()),
            np.array([part for part, _ in rows]),
            [f"{part}:{row.line}" for part, row in rows],
            [row.group for _, row in rows] if self.group is not None else None,
            notes,
            dropped.total(),
            [(row.text, row.group) for _, row in others],
            cleaning,
            [with_answer(originals[part, row.line], answer_of(row.text)) for part, row in rows + others if originals],
        )
        notes += _overlaps(corpus)
        if corpus.has_test and not self.verbatim and not self.described_classes:
            _refuse_other_labels(corpus)
        return with_described_classes(corpus, self.descriptions)

    def _read_alike(self, paths: Mapping[str, Path]) -> dict[str, FileRows]:
        """A small test file may not show that its rows have several labels, or what parts them."""
        files = {part: self.rows(path) for part, path in paths.items()}
        if len({own.splitting and own.splitting.separators for own in files.values()}) > 1:
            marks = [mark for own in files.values() if own.splitting for mark in own.splitting.separators]
            alike = replace(self, labels="several", separator=tuple(dict.fromkeys(marks)))
            for part, own in files.items():
                if not own.splitting or set(own.splitting.separators) != set(marks):
                    files[part] = alike.rows(paths[part])
        if self.empty and not files["train"].several:
            raise InputError(
                "dataset.empty is for rows with several labels. If these are, pass dataset.labels=several."
            )
        return files

    def _files(self, places: DataFolders) -> dict[str, Path]:
        if bool(self.path) == bool(self.hub):
            raise InputError("dataset=file needs either dataset.path=FILE or dataset.hub=OWNER/NAME.")
        files = {part: Path(name) for part, name in (("train", self.path), ("test", self.test_path)) if name}
        for part, split in (("train", self.train), ("test", self.test)):
            if self.hub and split and part not in files:
                files[part] = fetch_split(self.hub, self.config, self.revision, split, places.downloads)
        return dict(sorted(files.items(), reverse=True))

    def _clean(self, files: Mapping[str, FileRows]) -> tuple[Cleaning | None, dict[tuple[str, int], Text]]:
        """It is learned from labelled rows and others alike, so that labelling more rows leaves it as it was.

        If it was not asked for, the texts as they were come too, by part and line.
        """
        every = (row.text for part, file in files.items() for row in file.rows if row.votes or part == "train")
        if not (cleaning := Cleaning.of(every, len(self.columns), self.clean)):
            return None, {}
        cleaning = replace(cleaning, passages=()) if self.verbatim else cleaning
        originals = {(part, row.line): row.text for part, file in files.items() for row in file.rows}
        for file in files.values():
            for row in file.rows:
                row.text = cleaning(row.text)
            file.keep([row for row in file.rows if any(row.text)], "with no text")
        return cleaning, originals if cleaning.unasked else {}

    def _shown(self, spelling: str) -> str:
        return " ".join((spelling if self.verbatim else composed(spelling)).split())

    def _class_names(self, spellings: Counter[str], keys: Mapping[str, str], won: set[str]) -> dict[str, str]:
        """The commonest spelling of each label that a row has, by its key, in class order."""
        shown: dict[str, Counter[str]] = defaultdict(Counter)
        for spelling, given in spellings.items():
            if keys[spelling] in won:
                shown[keys[spelling]][self._shown(spelling)] += given
        names = {label: max(zip(own.values(), own, strict=True))[1] for label, own in shown.items()}
        order = bin_names(self.cuts) if self.cuts else sorted(names.values(), key=normalise_text)
        places = {name: place for place, name in enumerate(order)}
        return dict(sorted(names.items(), key=lambda item: places.get(item[1], len(places))))

    def _check_classes(self, names: Mapping[str, str], rows: int, path: Path) -> None:
        if not names:
            raise InputError(f"{self.label_place(path)} gives no row a label.")
        where = self.label_place(path)
        if len(names) > MAX_CLASSES:
            raise InputError(
                f"{where} has more than {MAX_CLASSES:,} different labels, the limit. Is it the label column?"
            )
        if len(names) > max(FEW_CLASSES, OWN_LABELS * rows):
            raise InputError(f"{where} has {len(names):,} different labels in {rows:,} rows. Is it the label column?")
        if max(len(names), len(self.described_classes)) < 2:
            raise InputError(f"{where} has only the label {min(names.values())!r}; two are needed.")


@dataclass(frozen=True, kw_only=True)
class SampleDataset(FileDataset):
    """The bundled review sentences, which a language model wrote and labelled."""

    text: str | tuple[str, ...] = "text"
    label: str | tuple[str, ...] = "label"
    edition: int | None = None  # the first shares its topics so evenly between the classes that word counts mislead

    file: ClassVar[Path] = SAMPLE

    def preferences(self, corpus: Corpus) -> tuple[SplitName | None, Sampling | None]:
        return None, None

    def _files(self, places: DataFolders) -> dict[str, Path]:
        if self.edition not in (None, 1, 2):
            raise InputError(f"dataset.edition is 1 or 2, and not {self.edition}.")
        return {"train": self.file.with_stem(f"{self.file.stem}_1") if self.edition == 1 else self.file}


@dataclass(frozen=True, kw_only=True)
class ShortReviews(SampleDataset):
    """Bundled reviews that are plain enough for GPT-2. A language model wrote and labelled them."""

    file = SAMPLE.with_name("short_reviews.csv")


def _dropped(causes: Counter[str]) -> list[str]:
    return [f"Dropped {count(rows, 'row')} {cause}." for cause, rows in causes.items()]


def _set_election(files: Iterable[FileRows], keys: Mapping[str, str]) -> Election:
    """Each name in the files' votes becomes its key."""
    votes: dict[str, str] = {}
    for file in files:
        file.relabel({vote: as_vote(map(keys.__getitem__, names_in(vote))) for vote in file.labels()})
        votes |= {vote: vote for vote in file.labels()}
    return SetElection(votes)


def _has_a_row_for_each_label(files: Iterable[FileRows]) -> bool:
    """Where no row has two labels, the rows of a text are not its raters."""
    rows = (row.votes for file in files for row in file.rows)
    return all(len(votes) == 1 and len(names_in(votes[0])) <= 1 for votes in rows if votes)


def _refuse_other_labels(corpus: Corpus) -> None:
    """Numbers in one file and names in the other would give every method a score of zero."""
    train, test = (classes_in(corpus.labels[corpus.parts == part]) for part in ("train", "test"))
    if not np.isin(test, train).any():
        trained, tested = (some([corpus.classes[label] for label in own]) for own in (train, test))
        raise InputError(
            f"The test rows have the labels {tested}, and the training rows {trained}. Name the classes alike in both."
        )


def _overlaps(corpus: Corpus) -> Iterator[str]:
    labels = label_sets(corpus.labels)
    labelled_keys = np.unique(corpus.keys * (labels.max() + 1) + labels) // (labels.max() + 1)
    if conflicts := int((np.bincount(labelled_keys) > 1).sum()):
        yield f"Found {count(conflicts, 'text')} with conflicting labels." + (
            " Each stays on one side of the split: a test takes all its rows and training takes one of them, by the "
            "seed." * (not corpus.has_test)
        )
    test = corpus.parts == "test"
    if corpus.groups is not None and corpus.has_test:
        groups = np.array(corpus.groups, dtype=object)
        tested = set(groups[test]) - {""}
        if shared := sum(group in tested for group in groups[~test]):
            yield f"Left out {count(shared, 'training row')} whose group is among the test rows."
    if corpus.answered.any() and (gaps := int((~corpus.answered).sum())):
        yield f"No stored answer for {count(gaps, 'labelled row')}. Such a row may be trained on, and is never tested."
    tested_only = np.setdiff1d(classes_in(corpus.labels[test]), classes_in(corpus.labels[~test]))
    if unseen := [corpus.classes[label] for label in tested_only]:
        yield f"Only the test rows have the labels: {', '.join(unseen)}."
