"""Which runs `duplicates=near` changes. All others have the same id as under `duplicates=exact`."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from icl_bench.data.corpus import Corpus, label_sets
from icl_bench.data.sampling import published_split, split_rows
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.terminal import count
from icl_bench.tracking.records import Records

FEW_ALIKE, FEW = 0.01, 0.05
"""Shares of the rows that repeat another: with its label, which raises an accuracy by that much at most, and at all."""


def changes_rows(spec: RunSpec, corpus: Corpus) -> bool:
    """Of the official split, it changes only what `train_size=full` means, and the rows that validate."""
    if spec.setup.split == "official":
        if spec.setup.train_size == "full" and spec.method.role != "general" and spec.method.study != "ordering":
            seed = spec.setup.seed_of("split")
            if len(published_split(corpus, seed).train) > len(split_rows(corpus, "official", seed).train):
                return True
        if not spec.traits.holds_out:
            return False
    return _matter(corpus, spec.data, spec.output_dir)


@lru_cache(maxsize=32)
def _matter(corpus: Corpus, data: str, output_dir: Path) -> bool:
    """A few don't if none shares its label. Nor are they a reason to repeat runs from before the key `duplicates`."""
    exact, near = corpus.families, corpus.near_families
    labels = label_sets(corpus.labels)
    apart, joined = (len(np.unique(own * (labels.max() + 1) + labels)) for own in (exact, near))
    if apart - joined >= FEW_ALIKE * len(near) or exact.max() - near.max() >= FEW * len(near):
        return True
    older = (record for record in Records(output_dir).finished() if "duplicates" not in record["config"])
    return joined < apart and all(record["settings"]["dataset.digest"] != data for record in older)


def near_duplicate_notes(corpus: Corpus) -> Iterator[str]:
    families, loose = corpus.near_duplicates
    joined = np.bincount(families[np.unique(corpus.families, return_index=True)[1]]) > 1
    if joined.any():
        yield (
            f"Found {count(int(joined.sum()), 'group')} of near-duplicates, with {joined[families].sum():,} rows. "
            "Each group is held out whole, so the score is for texts unlike those that were learned."
        )
    if loose:
        yield (
            f"{loose:,} rows resemble over a fifth of all rows, too many to hold out together. The score holds only "
            "for new texts that resemble them too."
        )
