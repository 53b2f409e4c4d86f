"""A file's different texts in blocks on disk, and each block's answers. A block is what a kill can lose."""

import hashlib
import json
import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.data.cleaning import cleaning_notes, sampled
from icl_bench.data.corpus import Text
from icl_bench.engine.cuts import Reader
from icl_bench.files import write_atomically
from icl_bench.methods.fitted import Predictions

BLOCK_CHARACTERS, ROWS_AT_ONCE = 4_000_000, 65_536
CONFIDENCE_STEPS = 10_000


@dataclass(frozen=True)
class Contents:
    rows: int
    sizes: list[int]  # the number of texts in each block
    notes: list[str]  # about markup and a shared opening

    @property
    def texts(self) -> int:
        return sum(self.sizes)


class Blocks:
    """Each file in `folder` appears whole or not at all, and is the same whichever process writes it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def contents(self) -> Contents | None:
        """None until `fill` has finished, or if a file that is still needed has gone."""
        if not self._path("contents").exists():
            return None
        found = Contents(**self._read("contents"))
        needed = [*(f"texts/{block}" for block in self.pending(range(len(found.sizes)))), *_row_files(found.rows)]
        return found if all(self._path(name).exists() for name in needed) else None

    def fill(self, rows: Iterable[Text], block_size: int) -> Contents:
        """Keep each different text once, in the order in which they come, and for each row its text's number."""
        self._path("contents").unlink(missing_ok=True)
        sizes: list[int] = []
        total = 0

        def new_texts() -> Iterator[Text]:
            nonlocal total
            numbered = _numbered(rows)
            while True:
                numbers = []
                for number, new in islice(numbered, ROWS_AT_ONCE):
                    numbers.append(number)
                    yield from new
                if not numbers:
                    return
                self._write(f"rows/{total}", numbers)
                total += len(numbers)

        def kept_texts() -> Iterator[Text]:
            for block in _in_blocks(new_texts(), block_size):
                self._write(f"texts/{len(sizes)}", block)
                sizes.append(len(block))
                yield from block

        self._write("texts/sample", sample := sampled(kept_texts()))
        self._write("contents", asdict(found := Contents(total, sizes, cleaning_notes(sample, "--clean"))))
        return found

    def pending(self, blocks: Iterable[int]) -> list[int]:
        done = {path.stem for path in self.folder.glob("answers/*.json")}
        return [block for block in blocks if str(block) not in done]

    def answered(self, contents: Contents) -> int:
        """The number of texts."""
        return contents.texts - sum(contents.sizes[block] for block in self.pending(range(len(contents.sizes))))

    def texts(self, block: int | str) -> list[Text]:
        """The block "sample" is a random sample of all the others."""
        return list(map(tuple, self._read(f"texts/{block}")))

    def keep(self, block: int, found: Predictions, cuts: Mapping[Reader, int]) -> None:
        """Confidences are in steps, and -1 where there is none."""
        steps = np.full(len(found.labels), -1)
        if found.probs is not None:
            steps = np.nan_to_num(found.probs[range(len(steps)), found.labels] * CONFIDENCE_STEPS, nan=-1).round()
        steps = np.where(found.labels < 0, -1, steps).astype(int)
        answers = {"labels": found.labels.tolist(), "steps": steps.tolist(), "cuts": list(cuts.items())}
        self._write(f"answers/{block}", answers)

    def answers(self, contents: Contents) -> tuple[np.ndarray, Counter[Reader]]:
        """The label and the confidence of each text, [text + 1, 2], whose last row is for no text; and the cuts."""
        found, cuts, start = np.full((contents.texts + 1, 2), -1, dtype=np.int16), Counter[Reader](), 0
        for block, size in enumerate(contents.sizes):
            own = self._read(f"answers/{block}")
            found[start : (start := start + size)] = np.column_stack([own["labels"], own["steps"]])
            cuts.update({(model, tokens): cut for (model, tokens), cut in own["cuts"]})
        return found, cuts

    def numbers(self, contents: Contents) -> Iterator[np.ndarray]:
        """Of each row's text, many rows at a time. A row with no text has -1."""
        return (np.array(self._read(name)) for name in _row_files(contents.rows))

    def drop_texts(self) -> None:
        shutil.rmtree(self.folder / "texts", ignore_errors=True)

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def _read(self, name: str) -> Any:
        return json.loads(self._path(name).read_bytes())

    def _write(self, name: str, value: Any) -> None:
        write_atomically(self._path(name), json.dumps(value, separators=(",", ":")))


def _row_files(rows: int) -> list[str]:
    return [f"rows/{start}" for start in range(0, rows, ROWS_AT_ONCE)]


def _numbered(rows: Iterable[Text]) -> Iterator[tuple[int, list[Text]]]:
    """Each text's number, with the text if it is new. Their hashes spill into a temporary file of this process."""
    with closing(sqlite3.connect("")) as seen:
        seen.executescript("PRAGMA cache_size=-32000; CREATE TABLE texts (key PRIMARY KEY, number) WITHOUT ROWID")
        known = 0
        for text in rows:
            key = hashlib.blake2b(repr(text).encode(), digest_size=16).digest()
            if not any(text):
                yield -1, []
            elif seen.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", (key, known)).rowcount:
                yield known, [text]
                known += 1
            else:
                yield seen.execute("SELECT number FROM texts WHERE key = ?", (key,)).fetchone()[0], []


def _in_blocks(texts: Iterable[Text], size: int) -> Iterator[list[Text]]:
    block, characters = [], 0
    for text in texts:
        block.append(text)
        if (characters := characters + sum(map(len, text))) >= BLOCK_CHARACTERS or len(block) == size:
            yield block
            block, characters = [], 0
    if block:
        yield block
