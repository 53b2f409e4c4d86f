"""The short tuning of `strong_probe`'s encoder, toward the centres that its frozen embeddings gave."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from icl_bench.data.corpus import Corpus
from icl_bench.methods.label_heads import UNSEEN
from icl_bench.methods.prompting.calibration import Array
from icl_bench.methods.task import Task
from icl_bench.methods.work import SAMPLED_TEXTS

FEWEST_ROWS = 32
"""With fewer labels, a tuned encoder gains less than it loses of what unlabelled texts add."""
MANY_ROWS = 500
SHORT_BYTES = 300
"""Of the mean text. Longer ones would take minutes a run, and the constants were chosen on 64 tokens or fewer."""
JITTER = 0.15
"""The deviation of the noise on the texts' log lengths, by which they are sorted into batches with little padding."""


def suits_tuning(corpus: Corpus) -> bool:
    """Whether it is done by default."""
    texts = corpus.texts[:: 1 + len(corpus.texts) // SAMPLED_TEXTS]
    return not corpus.several and sum(len(" ".join(text).encode()) for text in texts) <= SHORT_BYTES * len(texts)


class Schedule(NamedTuple):
    steps: int
    batch_size: int

    @classmethod
    def of(cls, rows: int, row_tokens: float, most_tokens: int) -> "Schedule":
        """6 passes over 64 rows, and 3 over 256 or 1,000. It does not depend on the machine's speed."""
        size = 16 if rows < MANY_ROWS else 32
        return cls(min(round(3 * math.sqrt(rows)), int(most_tokens / size / row_tokens)), size)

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
    from icl_bench.engine.training.contrastive import CentreTraining
    from icl_bench.engine.training.loop import train

    batches = schedule.batches(np.array(list(map(len, texts))), random := task.random("batches"))
    return train(CentreTraining(body, texts, labels, head, batches, task.context.local.dtype, random)).history.curves
