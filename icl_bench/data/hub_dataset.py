"""Datasets with numbered classes and named splits, from the hub or from `data_dir`."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from icl_bench.data.corpus import Corpus, Text
from icl_bench.data.dataset import DataFolders, Dataset
from icl_bench.data.formats.base import as_text
from icl_bench.data.tables import open_table
from icl_bench.errors import InputError
from icl_bench.files import digest, write_atomically
from icl_bench.terminal import count


def fetch_split(hub: str, config: str | None, revision: str | None, split: str, downloads: Path) -> Path:
    """A split as a plain Parquet file, fetched once. Reading it takes no network and no locks."""
    path = downloads / f"{hub.split('/')[-1]}-{digest([hub, config, revision, split])}.parquet"
    if not path.exists():
        import datasets

        try:
            rows = datasets.load_dataset(hub, config, revision=revision, split=split)
        except Exception as error:  # the library's errors share no base class
            raise InputError(
                f"The hub did not give the {split} split of {hub}: {str(error).strip().splitlines()[0]} "
                "To read local files, pass data_dir=DIR with DIR/<dataset>/<split>.parquet, or dataset=file."
            ) from error
        content = io.BytesIO()
        rows.to_parquet(content)
        write_atomically(path, content.getvalue())
    return path


@dataclass(frozen=True, kw_only=True)
class HubDataset(Dataset):
    """Label i is `classes[i]`. `other` names further labelled splits, which the pooled split includes."""

    name: str
    hub: str
    classes: tuple[str, ...]
    config: str | None = None
    revision: str | None = None
    train: str = "train"
    test: str | None = "test"
    other: tuple[str, ...] = ()

    sorts_classes: ClassVar[bool] = False

    def load(self, places: DataFolders) -> Corpus:
        if len(self.label_columns) != 1:
            raise InputError("For a column for each label, pass dataset=file with dataset.hub=OWNER/NAME.")
        texts: list[Text] = []
        labels, parts, ids, empty = [], [], [], 0
        sources = dict.fromkeys(self.other, "other") | {self.train: "train"}
        for split, part in (sources | ({self.test: "test"} if self.test else {})).items():
            table = open_table(
                self._path(split, places), {"dataset.text": self.columns, "dataset.label": self.label_columns}
            )
            rows = [cells for _, cells in table.picked()]
            self._check_labels(split, [cells[-1] for cells in rows])
            for number, (*cells, label) in enumerate(rows):
                if any(text := tuple(map(as_text, cells))):
                    texts.append(text)
                    labels.append(int(label))
                    parts.append(part)
                    ids.append(f"{split}:{number}")
                else:
                    empty += 1
        notes = [f"Dropped {count(empty, 'row')} with no text."] if empty else []
        return Corpus(texts, np.array(labels), self.classes, np.array(parts), ids, notes=notes, dropped=empty)

    def _path(self, split: str, places: DataFolders) -> Path:
        if places.data_dir is None:
            return fetch_split(self.hub, self.config, self.revision, split, places.downloads)
        path = places.data_dir / self.name / f"{split}.parquet"
        if not path.is_file():
            raise InputError(f"data_dir has no {path}. Add it, or pass data_dir='' to read {self.hub} from the hub.")
        return path

    def _check_labels(self, split: str, labels: list[object]) -> None:
        where = f"The {split} split of {self.name}"
        if not labels:
            raise InputError(f"{where} has no rows.")
        if unlabelled := sum(label in (-1, None) for label in labels):
            raise InputError(
                f"{where} has {count(unlabelled, 'unlabelled row')} (label -1 or empty) among {len(labels):,}. "
                "Remove them, or name labelled splits with dataset.train and dataset.test."
            )
        if strays := set(labels) - set(range(len(self.classes))):
            raise InputError(
                f"{where} has the label {min(strays, key=str)!r}, but dataset.classes gives only the numbers "
                f"0 to {len(self.classes) - 1}. For labels that are words, use dataset=file."
            )
