"""A file's different texts in blocks on disk, and each block's answers. A block is what a kill can lose."""

import hashlib
import json
import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.classifiers.fast.choices import GRAPH, STUDENT, Choice, Outcome, read_kept
from icl_bench.data.answers import as_json, from_json
from icl_bench.data.cleaning import sampled
from icl_bench.data.corpus import Text
from icl_bench.engine.cuts import Reader
from icl_bench.files import write_atomically
from icl_bench.methods.fitted import Predictions
from icl_bench.metrics import confidence

BLOCK_CHARACTERS, ROWS_AT_ONCE = 4_000_000, 65_536
CONFIDENCE_STEPS, SENT = 10_000, -2


@dataclass
class Blocks:
    """Each file in `folder` appears whole or not at all, and is the same whichever process writes it."""

    folder: Path
    rows: int = 0
    sizes: list[int] = field(default_factory=list)  # the number of texts in each block
    sets: list[list[int]] = field(default_factory=list)  # of several labels a text: those that `answers` has numbered

    @classmethod
    def kept(cls, folder: Path) -> "Blocks | None":
        """None until `fill` has finished, or if a file that is still needed has gone."""
        if not (path := folder / "contents.json").exists():
            return None
        found = cls(folder, **json.loads(path.read_bytes()))
        needed = [*(f"texts/{block}" for block in found.pending()), *found._row_files()]
        return found if all(found._path(name).exists() for name in needed) else None

    def fill(self, rows: Iterable[Text], block_size: int) -> "Blocks":
        """Keep each different text once, in the order in which they come, and for each row its text's number."""
        self._path("contents").unlink(missing_ok=True)

        def kept_texts() -> Iterator[Text]:
            for block in _in_blocks(self._new_texts(iter(rows)), block_size):
                self._write(f"texts/{len(self.sizes)}", list(map(as_json, block)))
                self.sizes.append(len(block))
                yield from block

        self._write("texts/sample", sampled(kept_texts()))
        self._write("contents", {"rows": self.rows, "sizes": self.sizes})
        return self

    @property
    def total(self) -> int:
        """The number of texts."""
        return sum(self.sizes)

    def pending(self) -> list[int]:
        done = {path.stem for path in self.folder.glob("answers/*.json")}
        return [block for block in range(len(self.sizes)) if str(block) not in done]

    def answered(self) -> int:
        """The number of texts."""
        return self.total - sum(self.sizes[block] for block in self.pending())

    def accounts(self) -> list[str]:
        """For the user: what the checks of a lower precision and of a student have found so far."""
        decided = read_kept(Choice, self.folder), read_kept(Outcome, self.folder)
        return [own.account for own in decided if own and own.account]

    def texts(self, block: int | str) -> list[Text]:
        """The block "sample" is a random sample of all the others."""
        return list(map(from_json, self._read(f"texts/{block}")))

    def keep(self, block: int, found: Predictions, cuts: Mapping[Reader, int], nearness: np.ndarray | None) -> None:
        """Confidences are in steps, -1 where there is none, and SENT where a cascade asks its large model."""
        steps = np.full(len(found.labels), -1)
        if found.probs is not None:
            steps = np.nan_to_num(confidence(found.probs, found.labels) * CONFIDENCE_STEPS, nan=-1).round()
        if found.labels.ndim == 2:
            labels, steps = [np.flatnonzero(row).tolist() for row in found.labels], steps.astype(int)
        else:
            labels, steps = found.labels.tolist(), np.where(found.labels < 0, -1, steps).astype(int)
        if found.sent is not None:
            steps[found.sent] = SENT
        answers = {"labels": labels, "steps": steps.tolist(), "cuts": list(cuts.items())}
        if nearness is not None:
            self._write(f"nearness/{block}", nearness.tolist())
        self._write(f"answers/{block}", answers)

    def keep_probabilities(self, block: int, probs: np.ndarray) -> None:
        """Before `keep`, which marks the block as done."""
        np.save(content := BytesIO(), probs.astype(np.float32))
        write_atomically(self.folder / f"probabilities/{block}.npy", content.getvalue())

    def probabilities(self, texts: np.ndarray, classes: list[int]) -> np.ndarray:
        """[text, class], read from the disk for just these. The text -1 has NaN."""
        found, starts = np.full((len(texts), len(classes)), np.nan, dtype=np.float32), np.cumsum([0, *self.sizes])
        blocks = np.searchsorted(starts, texts, "right") - 1
        for block in np.unique(blocks[texts >= 0]):
            kept, own = np.load(self.folder / f"probabilities/{block}.npy", mmap_mode="r"), blocks == block
            found[own] = kept[np.ix_(texts[own] - starts[block], classes)]
        return found

    def repeats(self) -> np.ndarray:
        """[text + 1], like `answers`: the rows that have it."""
        found = np.zeros(self.total + 1, dtype=np.int32)
        for numbers in self.numbers():
            np.add.at(found, numbers, 1)
        return found

    def answers(self) -> tuple[np.ndarray, Counter[Reader]]:
        """The label and the confidence of each text, [text + 1, 2], whose last row is for no text; and the cuts.

        Several labels stand as their place in `sets`.
        """
        sets: dict[tuple[int, ...], int] = {}
        found, cuts, start = np.full((self.total + 1, 2), -1, dtype=np.int32), Counter[Reader](), 0
        for block, size in enumerate(self.sizes):
            own = self._read(f"answers/{block}")
            if isinstance(own["labels"][0], list):
                own["labels"] = [sets.setdefault(tuple(labels), len(sets)) for labels in own["labels"]]
            found[start : (start := start + size)] = np.column_stack([own["labels"], own["steps"]])
            cuts.update({(model, tokens): cut for (model, tokens), cut in own["cuts"]})
        self.sets = list(map(list, sets))
        return found, cuts

    def nearness(self) -> np.ndarray | None:
        """[text + 1], like `answers`, where it was kept."""
        if not self._path("nearness/0").exists():
            return None
        return np.concatenate([*(np.array(self._read(f"nearness/{block}")) for block in range(len(self.sizes))), [0]])

    def numbers(self) -> Iterator[np.ndarray]:
        """Of each row's text, many rows at a time. A row with no text has -1."""
        return (np.array(self._read(name)) for name in self._row_files())

    def tidy(self) -> None:
        """Remove what only the answering needs."""
        shutil.rmtree(self.folder / "texts", ignore_errors=True)
        for name in (GRAPH, STUDENT):
            (self.folder / name).unlink(missing_ok=True)

    def _new_texts(self, rows: Iterator[Text]) -> Iterator[Text]:
        """Writes the rows' numbers meanwhile. The texts' hashes spill into a temporary file of this process."""
        with closing(sqlite3.connect("")) as seen:
            seen.executescript("PRAGMA cache_size=-32000; CREATE TABLE texts (key PRIMARY KEY, number) WITHOUT ROWID")
            known = 0
            for first in rows:
                numbers = []
                for text in chain([first], islice(rows, ROWS_AT_ONCE - 1)):
                    key = hashlib.blake2b(repr(as_json(text)).encode(), digest_size=16).digest()
                    if not any(text):
                        numbers.append(-1)
                    elif seen.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", (key, known)).rowcount:
                        numbers.append(known)
                        known += 1
                        yield text
                    else:
                        numbers += seen.execute("SELECT number FROM texts WHERE key = ?", (key,)).fetchone()
                self._write(f"rows/{self.rows}", numbers)
                self.rows += len(numbers)

    def _row_files(self) -> list[str]:
        return [f"rows/{start}" for start in range(0, self.rows, ROWS_AT_ONCE)]

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def _read(self, name: str) -> Any:
        return json.loads(self._path(name).read_bytes())

    def _write(self, name: str, value: Any) -> None:
        write_atomically(self._path(name), json.dumps(value, separators=(",", ":")))


def _in_blocks(texts: Iterable[Text], size: int) -> Iterator[list[Text]]:
    block, characters = [], 0
    for text in texts:
        block.append(text)
        if (characters := characters + sum(map(len, text))) >= BLOCK_CHARACTERS or len(block) == size:
            yield block
            block, characters = [], 0
    if block:
        yield block
