"""A decision rule that allows for the classes' sizes: an offset on each logit, chosen on held-out rows.

A model that has seen few rows of a class learns those rows, and is much less sure of new ones, so it may never name the
class. Logit adjustment (Menon et al. 2021) adds a multiple of each class's rarity. The multiple is the one at which
the answers are as rare as the labels. It depends on how many rows a class has, and not on which they are, so the rows
that chose it can still test it.

Rows of no class are another matter. They may be half of all rows, and a model that weighs its classes equally then
names a class for most of them. So that answer gets an offset of its own, at which it is as common as the label.
"""

from dataclasses import replace

import numpy as np

from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.data.amended_file import SAMPLE
from icl_bench.data.corpus import Corpus
from icl_bench.methods.prompting.calibration import probabilities
from icl_bench.sweep.planning.class_checks import RARE

UNEVEN = 2
"""Nothing is added unless one class is this many times as large as another."""
LARGEST, HALVINGS = 8.0, 16


def catch_all(corpus: Corpus, none: str | None) -> int | None:
    """The class that means `none` of these. In a sample of new rows that lacks it, the commonest one."""
    if corpus.several:
        return None
    if none in corpus.classes:
        return corpus.classes.index(none)
    sampled = corpus.labels[np.char.startswith(corpus.ids, SAMPLE)]
    return int(np.bincount(sampled).argmax()) if len(sampled) else None


def with_offsets(result: HeldOut) -> HeldOut:
    """The answers of the same models under that rule. With several labels, each method has chosen its thresholds."""
    if result.probs is None or result.labels.ndim == 2 or (result.predicted < 0).any():
        return result
    logits, first = np.log(result.probs.clip(1e-30)), np.unique(result.rows, return_index=True)[1]
    offsets = class_offsets(logits[first], result.labels[first])
    if (own := result.catch_all) is not None and RARE <= (has := result.labels[first] == own).sum() < len(first):
        shifted = logits[first] + offsets
        behind = np.delete(shifted, own, axis=1).max(axis=1) - shifted[:, own]
        offsets[own] += np.clip(np.quantile(behind, has.mean(), method="hazen"), -LARGEST, LARGEST)
    if not offsets.any():
        return result
    probs = probabilities(logits + offsets)
    return replace(result, predicted=probs.argmax(axis=1), probs=probs, offsets=offsets)


def class_offsets(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[class], from held-out `logits`, [row, class]. They are 0 where small classes get their due already."""
    sizes = np.bincount(labels, minlength=logits.shape[1]).clip(RARE)
    rarity = np.log(sizes.max() / sizes) * (sizes.max() >= UNEVEN * sizes.min())
    if not rarity.any():
        return rarity
    most, reached = _largest_multiple(logits, rarity, rarity[labels].sum() + 1e-9)
    if reached <= rarity[logits.argmax(axis=1)].sum() + 1e-9:
        return 0 * rarity
    least, _ = _largest_multiple(logits, rarity, reached - 1e-9)
    return (least + most) / 2 * rarity


def _largest_multiple(logits: np.ndarray, rarity: np.ndarray, total: float) -> tuple[float, float]:
    """At which the answers' summed rarity is at most `total`, and that sum."""
    low, high = 0.0, LARGEST
    below, above = (rarity[(logits + own * rarity).argmax(axis=1)] for own in (low, high))
    for _ in range(HALVINGS):
        middle, found, unsettled = (low + high) / 2, below.copy(), below != above
        found[unsettled] = rarity[(logits[unsettled] + middle * rarity).argmax(axis=1)]
        if found.sum() <= total:
            low, below = middle, found
        else:
            high, above = middle, found
    return low, float(below.sum())
