"""A fitted prompt whose shots are chosen for each query, by the same `shots` in its test and ever after."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.methods.fitted import Fitted
from icl_bench.methods.prompting.base import FittedPrompt
from icl_bench.methods.prompting.prompter import Case, Prompter
from icl_bench.methods.prompting.retrievers.base import Pool
from icl_bench.methods.task import Context, LabelledRows

EXAMPLES = "examples.json"
ShotRows = np.ndarray | Sequence[np.ndarray]
"""Rows of examples: [1, shot] where all queries share them, or else [query, shot]."""


@dataclass(frozen=True, kw_only=True)
class Asking(Context):
    """The context that `shots` gets. What it asks of `prompter` and reads of `pool` is on the run's bill."""

    prompter: Prompter
    pool: Pool


@dataclass(kw_only=True, eq=False)
class FittedChoice(FittedPrompt):
    """Its state also has the `number` of shots. It holds the labelled rows, as any of them may be shown."""

    method: Any
    labelled: LabelledRows

    def cases(self, prompter: Prompter, texts: Sequence[Text]) -> Sequence[Case]:
        task = self.labelled.task(self.context, texts)
        context = Asking(**vars(self.context), prompter=prompter, pool=self._pool)
        return self.method.cases(task, self.method.shots(task, context, self.state["number"]))

    def files(self) -> dict[str, bytes]:
        return super().files() | {EXAMPLES: json.dumps(self.labelled._asdict(), ensure_ascii=False).encode()}

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        return Fitted.save(self, folder, temperature) | dict.fromkeys(("examples", "labels"), len(self.labelled.rows))

    @cached_property
    def _pool(self) -> Pool:
        return self.method.pool(self.labelled.task(self.context))
