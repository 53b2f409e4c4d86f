"""Reading, grouping and splitting a CSV of 1,000,000 rows, beside one of 100,000.

Each text joins seven runs of three words from AG News. A tenth of the rows copy another, with a typo and a number.
"""

import csv
import random
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.common import isolated, parser, peak_megabytes, timed


def write(path: Path, rows: int, data_dir: str) -> None:
    import pandas as pd

    words, chance = " ".join(pd.read_parquet(Path(data_dir, "ag_news", "test.parquet")).text).split(), random.Random(0)
    with path.open("w", newline="") as file:
        writer, text = csv.writer(file), ""
        writer.writerow(["text", "label"])
        for row in range(rows):
            if row % 10 == 9:
                text = f"{text[: (at := chance.randrange(len(text)))]}x{text[at + 1 :]} (ref {row})"
            else:
                text = " ".join(" ".join(words[at : at + 3]) for at in chance.choices(range(len(words)), k=7))
            writer.writerow([text, f"kind{row // 10 % 5}"])


def read(path: Path) -> tuple[float, float, float, float]:
    """The seconds in all and for grouping, the megabytes beyond those of the imports, and the families for each row."""
    import rapidfuzz.process  # noqa: F401
    import scipy.sparse.csgraph  # noqa: F401

    from icl_bench.data.dataset import DataFolders
    from icl_bench.data.file_dataset import FileDataset
    from icl_bench.data.sampling import split_rows

    before, dataset = peak_megabytes(), FileDataset(path=str(path), text="text", label="label")
    reading, corpus = timed(lambda: dataset.load(DataFolders(None, path.parent)))
    grouping, families = timed(lambda: corpus.near_families)
    hashing = timed(lambda: corpus.digest)[0]
    whole = reading + hashing + grouping + timed(lambda: split_rows(corpus, "pooled", 0))[0]
    return whole, grouping, peak_megabytes() - before, (families.max() + 1) / len(families)


def main() -> None:
    """The sizes take turns, and each figure is a mean, as a machine's speed varies from minute to minute."""
    args, found = parser(__doc__).parse_args(), dict[int, list[Any]]({100_000: [], 1_000_000: []})
    with TemporaryDirectory() as folder:
        for rows in found:
            isolated(write, Path(folder, f"{rows}.csv"), rows, args.data_dir)
        for rows in [100_000, 100_000, 1_000_000, 100_000, 100_000] * 2:
            found[rows].append(isolated(read, Path(folder, f"{rows}.csv")))
    results = [np.mean(own, axis=0) for own in found.values()]
    for rows, (whole, grouping, memory, families) in zip(found, results, strict=True):
        print(f"{rows:,} rows: {whole:.1f} s, of which {grouping:.1f} s group them. {memory:.0f} MB.", end=" ")
        print(f"{families:.3f} families for each row.")
    whole, grouping, memory, _ = (large / small for small, large in zip(*results, strict=True))
    print(f"ten times the rows: {whole:.1f}x the time, {grouping:.1f}x that of grouping, {memory:.1f}x the memory")


if __name__ == "__main__":
    main()
