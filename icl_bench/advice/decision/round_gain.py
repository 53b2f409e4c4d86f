"""What the labels of the last round gained: one method with them and without them, on the same held-out rows."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from icl_bench.advice.contenders.trials import Trial
from icl_bench.advice.decision.verdict import signed
from icl_bench.methods.evaluation import answers
from icl_bench.methods.fitting import fit_method
from icl_bench.sweep.command import Command
from icl_bench.terminal import count


def round_gain(trial: Trial, fresh: Container[str], command: Command) -> str:
    """A sentence. `fresh` has the ids of that round's rows, and `trial` is of a method that refits from the cache."""
    specs, predicted = {spec.id: spec for spec in trial.specs}, []
    for spec in (specs[record["id"]] for record in trial.records):
        task = spec.task(command.corpora, command.worker.models)
        new = np.array([name in fresh for name in task.corpus.ids])
        kept, labels = task.labelled[~new[task.labelled]], count(int(new.sum()), "label")
        if not len(kept) and trial.contender.side != "combined":  # which has its prompt to go by
            return f"The last round gave the first {labels}, so there is no earlier model to compare with."
        predicted.append(answers(fit_method(spec.method, task.with_rows(kept, task.test)), task).labels)
    before = replace(trial.result, predicted=np.concatenate(predicted), probs=None)
    return (
        f"The last round's {labels} gained {signed(trial.result.lead_over(before))} for {trial.title}: from "
        f"{100 * before.score:.1f} to {100 * trial.result.score:.1f} on the same {before.tested:,} held-out rows."
    )
