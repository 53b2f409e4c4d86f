"""A user's own labelled rows, from a file or from any hub dataset."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from icl_bench.data.answers import answer_of, answered, with_answer
from icl_bench.data.cleaning import Cleaning, cleaning_notes
from icl_bench.data.corpus import Corpus, Text, label_key, normalise_text, text_key
from icl_bench.data.dataset import DataFolders, Dataset
from icl_bench.data.descriptions import with_described_classes
from icl_bench.data.file_checks import REVIEW, refuse_joined_rows, refuse_rejected_rows, several_labels_notes
from icl_bench.data.formats.base import ReadOptions, as_text
from icl_bench.data.formats.delimited import delimited_layouts
from icl_bench.data.hub_dataset import fetch_split
from icl_bench.data.sampling import Sampling, SplitName
from icl_bench.data.tables import READERS, Table, open_table
from icl_bench.errors import InputError
from icl_bench.terminal import count

MAX_CLASSES = 1000
FEW_CLASSES, OWN_LABELS = 100, 0.9
"""A column with more labels than the first, and with more than the second for each row, is an id or a text."""
SAMPLE = Path(__file__).with_name("sample.csv")


@dataclass(frozen=True, kw_only=True)
class FileDataset(Dataset, ReadOptions):
    """Rows come from the files `path` and `test_path`, or from the splits `train` and `test` of `hub`."""

    path: str | None = None
    test_path: str | None = None
    group: str | None = None
    where: dict[str, str | bool | tuple[str, ...]] | None = None  # only rows with these values, by column
    hub: str | None = None
    config: str | None = None
    revision: str | None = None
    train: str = "train"
    test: str | None = None
    clean: bool = False  # remove HTML markup, and an opening that most texts share
    answer: str | None = None  # the column of a large model's stored answers
    answer_confidence: str | None = None

    @property
    def answer_columns(self) -> tuple[str, ...]:
        if self.answer_confidence and not self.answer:
            raise InputError("dataset.answer_confidence needs dataset.answer, the column of the answers.")
        return tuple(filter(None, (self.answer, self.answer_confidence)))

    def title(self) -> str | None:
        return self.name or Path(self.path or self.hub or "file").stem

    def anchored(self) -> Self:
        path, test_path = (name and str(Path(name).expanduser().absolute()) for name in (self.path, self.test_path))
        return replace(self, path=path, test_path=test_path)

    def preferences(self, corpus: Corpus) -> tuple[SplitName | None, Sampling | None]:
        return "official" if corpus.has_test else "pooled", "natural"

    def load(self, places: DataFolders) -> Corpus:
        files = self._files(places)
        rows = _Rows(cleaning=Cleaning.of(self._every_text(files), len(self.columns)) if self.clean else None)
        for part, path in files.items():
            before = len(rows.kept)
            for line, text, label, group in self._read(path, rows, part):
                rows.add(part, line, text, label, group)
                if len(rows.spellings) > MAX_CLASSES:
                    raise InputError(
                        f"The column {self.label!r} of {path.name} has more than {MAX_CLASSES:,} different labels, "
                        f"the limit. {rows.doubt()}"
                    )
            if len(rows.kept) == before:
                raise InputError(
                    f"{path.name} has no row with both a text and a label. {' '.join(rows.notes())}".strip()
                )
        if len(rows.spellings) > max(FEW_CLASSES, OWN_LABELS * len(rows.kept)):
            raise InputError(
                f"The column {self.label!r} has {len(rows.spellings):,} different labels in {len(rows.kept):,} rows. "
                f"{rows.doubt()}"
            )
        if max(len(rows.spellings), len(self.described_classes)) < 2:
            raise InputError(f"The column {self.label!r} has only the label {min(rows.spellings)!r}; two are needed.")
        return with_described_classes(rows.corpus(grouped=self.group is not None), self.descriptions)

    def selects(self, cells: Sequence[object]) -> bool:
        """Whether a row is within `where`, given its cells in those columns."""
        allowed = (own if isinstance(own, tuple) else [own] for own in (self.where or {}).values())
        return all(
            label_key(as_text(cell)) in {label_key(str(value)) for value in own}
            for cell, own in zip(cells, allowed, strict=False)
        )

    def table(self, path: Path, wanted: Mapping[str, Sequence[str]]) -> Table:
        """A subclass may fill in cells."""
        return open_table(path, wanted, self)

    def _files(self, places: DataFolders) -> dict[str, Path]:
        if bool(self.path) == bool(self.hub):
            raise InputError("dataset=file needs either dataset.path=FILE or dataset.hub=OWNER/NAME.")
        files = {part: Path(name) for part, name in (("train", self.path), ("test", self.test_path)) if name}
        for part, split in (("train", self.train), ("test", self.test)):
            if self.hub and split and part not in files:
                files[part] = fetch_split(self.hub, self.config, self.revision, split, places.downloads)
        return dict(sorted(files.items(), reverse=True))

    def _every_text(self, files: dict[str, Path]) -> Iterator[Text]:
        """Labelled or not, so that labelling more rows leaves the cleaning as it was."""
        for part, path in files.items():
            rows = _Rows()
            yield from (text for _, text, _, _ in self._read(path, rows, part))
            yield from (text for text, _ in rows.unlabelled)

    def _read(self, path: Path, rows: "_Rows", part: str) -> Iterator[tuple[int, Text, str, str]]:
        headings, width = [normalise_text(name) for name in (*self.columns, self.label)], len(self.columns)
        if len(set(headings)) < len(headings):
            raise InputError("dataset.text and dataset.label must name different columns.")
        if len({*headings, *map(normalise_text, stored := self.answer_columns)}) < len(headings) + len(stored):
            raise InputError("dataset.answer and dataset.answer_confidence need columns that are no text and no label.")
        wanted: dict[str, Sequence[str]] = {"dataset.text": self.columns, "dataset.label": [self.label]}
        wanted |= {"dataset.answer": stored[:1], "dataset.answer_confidence": stored[1:]}
        wanted["dataset.where"], after = list(self.where or ()), width + 1 + len(stored)
        table = self.table(path, wanted | {"dataset.group": [self.group] if self.group else []})
        names = {str(number): name for number, name in enumerate(table.class_names.get(headings[-1], []))}
        if self.where is None and REVIEW not in headings:
            refuse_rejected_rows(table)
        if table.header_line > 1:
            rows.remarks.append(
                f"The header of {path.name} is on line {table.header_line}. What is above it is not read."
            )
        labels = set()
        joined: dict[int, list[str]] = {}
        unsure = self.quote is None and READERS[path.suffix.lower()] is delimited_layouts
        for line, whole in table.rows():
            if unsure and any(cell and ("\n" in cell or "\r" in cell) and table.delimiter in cell for cell in whole):
                joined[line] = list(map(as_text, whole))
            cells = table.pick(line, whole)
            text, label = tuple(map(as_text, cells[:width])), as_text(cells[width])
            text = rows.cleaning(text) if rows.cleaning else text
            group = normalise_text(as_text(cells[-1])) if self.group else ""
            if not any(text):
                rows.dropped["with no text" if label else "with nothing in the columns used"] += 1
            elif normalise_text(label) == headings[-1] and list(map(normalise_text, text)) == headings[:-1]:
                rows.dropped["repeating the header"] += 1
            elif not self.selects(cells[after:]):
                rows.dropped["outside dataset.where"] += 1
            elif not label:
                rows.dropped["with no label"] += 1
                if part == "train":
                    rows.unlabelled.append((answered(text, cells[width + 1 : after], path, line), group))
            elif names and label not in names:
                raise InputError(f"{path.name}, row {line} is unlabelled (label {label}). Use a split with labels.")
            else:
                labels.add(label)
                text = answered(text, cells[width + 1 : after], path, line)
                yield line, text, names.get(label, label), group
        if not labels and table.keys:
            rows.remarks.append(f"Its columns are: {', '.join(table.columns())}.")
        refuse_joined_rows(table, joined, table.places[width], labels)


@dataclass(frozen=True, kw_only=True)
class SampleDataset(FileDataset):
    """The bundled review sentences, which a language model wrote and labelled."""

    text: str | tuple[str, ...] = "text"
    label: str = "label"

    def preferences(self, corpus: Corpus) -> tuple[SplitName | None, Sampling | None]:
        return None, None

    def _files(self, places: DataFolders) -> dict[str, Path]:
        return {"train": SAMPLE}


@dataclass(frozen=True, kw_only=True)
class ShortReviews(SampleDataset):
    """Bundled reviews that are plain enough for GPT-2. A language model wrote and labelled them."""

    def _files(self, places: DataFolders) -> dict[str, Path]:
        return {"train": SAMPLE.with_name("short_reviews.csv")}


@dataclass
class _Rows:
    """Rows as they are read, less exact repeats."""

    kept: dict[tuple[bytes, str, str, str], tuple[Text, str]] = field(default_factory=dict)
    """Each row's text and id, by the key of its text, its label, its part and its group."""
    spellings: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    dropped: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)
    unlabelled: list[tuple[Text, str]] = field(default_factory=list)
    cleaning: Cleaning | None = None

    def doubt(self) -> str:
        """Why a column may have too many labels."""
        return next(several_labels_notes(self.spellings), "Is it the label column?")

    def notes(self) -> list[str]:
        return [f"Dropped {count(rows, 'row')} {cause}." for cause, rows in self.dropped.items()] + self.remarks

    def add(self, part: str, line: int, text: Text, spelling: str, group: str) -> None:
        label = label_key(spelling)
        self.spellings[label][" ".join(spelling.split())] += 1
        if (key := (text_key(text), label, part, group)) in self.kept:
            self.dropped["repeating an earlier text and its label"] += 1
            if not answer_of((first := self.kept[key])[0]).reply:
                self.kept[key] = with_answer(first[0], answer_of(text)), first[1]
        else:
            self.kept[key] = text, f"{part}:{line}"

    def corpus(self, grouped: bool) -> Corpus:
        texts, ids = [text for text, _ in self.kept.values()], [name for _, name in self.kept.values()]
        names = {label: max(zip(own.values(), own, strict=True))[1] for label, own in self.spellings.items()}
        names = dict(sorted(names.items(), key=lambda item: normalise_text(item[1])))
        notes, numbers = self.notes(), {label: number for number, label in enumerate(names)}
        for label, name in names.items():
            spellings = self.spellings[label]
            for spelling in sorted(spellings.keys() - {name}):
                notes.append(f"Read the label {spelling!r} as {name!r} in {count(spellings[spelling], 'row')}.")
        for label in numbers:
            if label.endswith(".") and label[:-1] in numbers:
                notes.append(f"The labels {label[:-1]!r} and {label!r} are read as two classes. Is that meant?")
        if "-1" in numbers:
            notes.append("The label -1 is read as a class. If it marks unlabelled rows, empty those cells.")
        notes += several_labels_notes(self.spellings)
        notes += [self.cleaning.account()] if self.cleaning else cleaning_notes(texts)
        corpus = Corpus(
            texts,
            np.array([numbers[label] for _, label, _, _ in self.kept]),
            tuple(names.values()),
            np.array([part for _, _, part, _ in self.kept]),
            ids,
            [group for *_, group in self.kept] if grouped else None,
            notes,
            self.dropped.total(),
            self.unlabelled,
            self.cleaning,
        )
        notes += _overlaps(corpus)
        return corpus


def _overlaps(corpus: Corpus) -> Iterator[str]:
    labelled_keys = np.unique(corpus.keys * len(corpus.classes) + corpus.labels) // len(corpus.classes)
    if conflicts := int((np.bincount(labelled_keys) > 1).sum()):
        yield (
            f"Found {count(conflicts, 'text')} with conflicting labels. Each stays on one side of the split: "
            "a test takes all its rows and training takes one of them, by the seed."
        )
    test = corpus.parts == "test"
    if shared := int(np.isin(corpus.families[~test], corpus.families[test]).sum()):
        yield f"Left out {count(shared, 'training row')} whose text or group is among the test rows."
    if unseen := [corpus.classes[label] for label in np.setdiff1d(corpus.labels[test], corpus.labels[~test])]:
        yield f"Only the test rows have the labels: {', '.join(unseen)}."
