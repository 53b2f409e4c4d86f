"""The short tuning of `strong_probe`'s encoder: on pairs of texts or, with many classes, toward their centres."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from icl_bench.data.corpus import Corpus, class_rows
from icl_bench.methods.label_heads import UNSEEN
from icl_bench.methods.prompting.calibration import Array
from icl_bench.methods.task import Task
from icl_bench.methods.tuning.setfit import sample_pairs
from icl_bench.methods.work import SAMPLED_TEXTS

FEWEST_TUNED = 32
"""With fewer rows to learn from, a tuned encoder gains less than it loses of what unlabelled texts add."""
LEARNT_ROWS = 50
"""The rows' worth of skill that outweighs any surplus."""
MANY_ROWS = 500
FEW_CLASSES = 8
"""With more, few of a batch's texts have another of their class to be paired with."""
PAIRS_PER_TEXT = 16
PAIR_RATE = 2 / 3
"""The share of the learning rate that pairs get, as they take twice the steps."""
SHORT_BYTES = 300
"""Of the mean text. Longer ones would take minutes a run, and the constants were chosen on 64 tokens or fewer."""
JITTER = 0.15
"""The deviation of the noise on the texts' log lengths, by which they are sorted into batches with little padding."""


def suits_tuning(corpus: Corpus) -> bool:
    """Whether it is done by default."""
    texts = corpus.texts[:: 1 + len(corpus.texts) // SAMPLED_TEXTS]
    return not corpus.several and sum(len(" ".join(text).encode()) for text in texts) <= SHORT_BYTES * len(texts)


def surplus(labels: np.ndarray) -> int:
    """The rows of the commonest class that are not tuned on. It keeps one more than the next, as in a balanced sample.

    With them all, an encoder learns the other classes' rows by heart, as exceptions, and takes new texts for that one.
    """
    *_, second, first = np.sort(class_rows(labels, 2))
    return max(0, int(first - second - 1))


def tuned_rows(labels: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    commonest = np.flatnonzero(labels == class_rows(labels).argmax())
    return np.delete(np.arange(len(labels)), random.permutation(commonest)[: surplus(labels)])


def worth_tuning(labels: np.ndarray, skill: float) -> bool:
    """Where one class prevails and the frozen encoder's `skill` is slight, a tuning on few rows adds only noise."""
    return skill * (len(labels) - surplus(labels)) >= LEARNT_ROWS * surplus(labels) / len(labels)


class Schedule(NamedTuple):
    steps: int
    batch_size: int
    paired: bool

    @classmethod
    def of(cls, rows: int, classes: int, row_tokens: float, most_tokens: int) -> "Schedule":
        """6 passes over 64 rows, and 3 over 256 or 1,000; paired, twice that. The machine's speed has no say."""
        size, paired = 16 if rows < MANY_ROWS else 32, classes <= FEW_CLASSES
        steps = round((6 if paired else 3) * math.sqrt(rows))
        return cls(min(steps, int(most_tokens / size / row_tokens)), size, paired)

    def batches(self, lengths: np.ndarray, random: np.random.RandomState) -> list[np.ndarray]:
        found: list[np.ndarray] = []
        while len(found) < self.steps:
            order = np.argsort(np.log1p(lengths) + JITTER * random.randn(len(lengths)))
            parts = np.array_split(order, math.ceil(len(order) / self.batch_size))
            found += [parts[at] for at in random.permutation(len(parts))]
        return found[: self.steps]


def softened(head: Array, vectors: Array, labels: np.ndarray) -> Array:
    """A head is sure of its own rows, which would leave nothing to learn, so it is scaled down.

    A row's own logit leads the mean of its k logits by the root of k - 1, as it would if their deviation were 1.
    """
    logits, known = vectors @ head[:-1] + head[-1], head[-1] > UNSEEN / 2
    lead = float((logits[np.arange(len(labels)), labels] - logits[:, known].mean(axis=1)).mean())
    return np.where(known, head * math.sqrt(known.sum() - 1) / max(lead, 1e-3), head)


def tune(
    body: Any, texts: Sequence[str], labels: np.ndarray, head: Array, schedule: Schedule, task: Task
) -> dict[str, list[tuple[int, float]]]:
    """Changes `body`, and returns the curve of its loss."""
    from icl_bench.engine.training.contrastive import CentreTraining, PairTraining, short_rate
    from icl_bench.engine.training.loop import train

    batches = schedule.batches(np.array(list(map(len, texts))), random := task.random("batches"))
    dtype = task.context.local.dtype
    if not schedule.paired:
        return train(CentreTraining(body, texts, labels, head, batches, dtype, random)).history.curves
    pairs = [own[sample_pairs(labels[own], PAIRS_PER_TEXT * len(own), random)] for own in batches]
    training = PairTraining(body, texts, labels, pairs, PAIR_RATE * short_rate(body), dtype)
    training.dropout = False  # whose draws differ between devices, on which a run may be tuned again
    return train(training).history.curves
