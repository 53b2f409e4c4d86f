"""How many labelled rows the first comparison can take within the time budget."""

import math

import numpy as np

from icl_bench.advice.data_check import lengths
from icl_bench.data.corpus import Corpus

FEWEST, SHARE = 512, 0.4
"""The rows that are used whatever the budget, and the share of it that the classifier on embeddings may take."""
EMBEDDED_CHARACTERS = 1024
CHARACTER_SECONDS = {False: 5e-5, True: 2.5e-6}
"""To embed, on two cores and on a GPU. No rate is measured, as the same command must draw the same sample."""
ROW_SECONDS, CLASS_SECONDS = 1e-3, 4e-5
"""For a row in all regressions and records, and for each of its classes."""


def minutes_for_all(corpus: Corpus, gpu: bool) -> float:
    characters = float(np.minimum(lengths(corpus), EMBEDDED_CHARACTERS).sum())
    rest = len(corpus.texts) * (ROW_SECONDS + CLASS_SECONDS * len(corpus.classes))
    return (characters * CHARACTER_SECONDS[gpu] + rest) / SHARE / 60


def most_rows(corpus: Corpus, minutes: float, gpu: bool) -> int | None:
    """None for all. It is a power of two, so that a slightly larger budget goes on with the same sample."""
    if (needed := minutes_for_all(corpus, gpu)) <= minutes:
        return None
    most = 2 ** math.floor(math.log2(max(FEWEST, len(corpus.texts) * minutes / needed)))
    return most if most < max((corpus.parts == part).sum() for part in ("train", "test")) else None
