"""CondAcc (Chang and Jia 2023), as section 4.5 of the ordering paper uses it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from icl_bench.errors import Incompatible
from icl_bench.methods.ordering.criteria import conditional_accuracy
from icl_bench.methods.ordering.selectors import Oracle
from icl_bench.methods.prompting.calibration import Array
from icl_bench.methods.prompting.candidates import best
from icl_bench.methods.task import Setup


@dataclass(frozen=True, kw_only=True)
class CondAcc(Oracle):
    """One prompt, of the examples whose sets were most accurate, with the best one last."""

    candidates: Literal["orderings", "sets"] = "sets"
    orderings: int = 120

    id_name = "cond_acc"
    ignores = ("prior", "top")
    can_race = False

    def resolve_defaults(self, setup: Setup) -> Setup:
        if self.candidates != "sets" or setup.shots == 0:
            raise Incompatible("cond_acc chooses examples, so it needs method.candidates=sets and at least one shot.")
        return super().resolve_defaults(setup)

    def choose(self, candidates: np.ndarray, losses: Array) -> np.ndarray:
        examples, accuracy = conditional_accuracy(candidates, 1 - losses)
        return examples[best(-accuracy, candidates.shape[1])][None, ::-1]
