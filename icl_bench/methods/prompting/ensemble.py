"""The mean of a dataset's wordings, each with its own bias taken off. It reads no label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.errors import InputError
from icl_bench.methods.fitted import Account, Fitted, Predictions, Saved, totals
from icl_bench.methods.prompting.base import FittedPrompt, prompt_state, write_prompts
from icl_bench.methods.prompting.calibration import probabilities
from icl_bench.methods.prompting.prompter import Prompter
from icl_bench.methods.prompting.several_wordings import SeveralWordings
from icl_bench.methods.task import Setup, Task
from icl_bench.methods.work import Work, prompting, some_dev


@dataclass(eq=False)
class FittedEnsemble(Fitted):
    members: Sequence[FittedPrompt]

    def predict(self, texts: Sequence[Text]) -> Predictions:
        found = [member.predict(texts) for member in self.members]
        metrics = {name: sum(own.metrics[name] for own in found) for name in found[0].metrics}
        metrics |= {name: total / len(found) for name, total in metrics.items() if name.endswith("_share")}
        logprobs = np.log(np.maximum(np.array([own.probs for own in found]), 1e-300))
        return Predictions.of(probabilities(logprobs.mean(axis=0)), **metrics)

    def files(self) -> dict[str, bytes]:
        return {}

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        return write_prompts(folder, self.members)


@dataclass(frozen=True, kw_only=True)
class PromptEnsemble(SeveralWordings):
    """The biases come from unlabelled training texts and not from the test rows, so it can label one new row."""

    id_name = "prompt_ensemble"
    sources = ("split", "labels")

    def resolve_defaults(self, setup: Setup) -> Setup:
        if setup.dev_size is None:
            raise InputError("dev_size must be a number for this method.")
        return replace(setup, scoring="batch", shots=0, train_size=None, sampling=None, prompt=None)

    def fit(self, task: Task) -> Fitted:
        dev = task.unlabelled(task.setup.dev_size or 0)
        prompters = [Prompter.of(self.worded(task.context, name, "batch")) for name in self.wordings or ()]
        states = []
        for prompter in prompters:
            prompter.fit(lambda _: [((), task.texts([*dev, *task.test]))], 0)
            states.append(prompt_state(prompter, (), prompter.offset([((), task.texts(dev))], tested=False)))
        cut = max(prompter.truncated for prompter in prompters)
        fitted = self.load(Saved({"members": states}, task.context, {}))
        fitted.account = Account(
            examples={"dev": dev},
            metrics=totals(*(own.totals() for own in prompters)) | {"labels_used": 0, "truncated_share": cut},
            prompt="\n\n---\n\n".join(prompter.outline(()) for prompter in prompters),
            runtime_info=prompters[0].backend.runtime_info,
        )
        return fitted

    def load(self, saved: Saved) -> Fitted:
        pairs = zip(self.wordings or (), saved.state["members"], strict=True)
        members = [FittedPrompt(self.worded(saved.context, name, "batch"), state=own) for name, own in pairs]
        return FittedEnsemble(members, state=saved.state)

    def work(self, task: Task) -> Iterator[Work]:
        rows = np.concatenate([some_dev(task), task.test])
        return (prompting(task, rows, template=template) for template in self.templates)
