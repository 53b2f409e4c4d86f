"""A method of a user of d980834, after the upgrade steps of CHANGELOG.md."""

from dataclasses import dataclass

import numpy as np

from icl_bench.methods.base import without_prompt
from icl_bench.methods.tuning.base import Tuning


@dataclass(frozen=True, kw_only=True)
class LongestWins(Tuning):
    def resolve_defaults(self, setup):
        return without_prompt(setup)

    def fit(self, task):
        label = max(task.examples(task.labelled), key=lambda example: len(example[0][0]))[1]
        return lambda texts: np.eye(2)[[label] * len(texts)]
