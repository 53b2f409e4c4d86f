"""What `icl_bench.advise` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from icl_bench.advice.contenders.trials import Trial
from icl_bench.classifiers.loading import SavedFolder
from icl_bench.classifiers.recall import RecallPromise
from icl_bench.errors import InputError

SHOWN = ["contender", "status", "f1_macro", "lead", "lead_low", "lead_high", "rows", "seconds_per_prediction"]


@dataclass(frozen=True, eq=False, repr=False)
class Advice:
    decision: str
    evidence: pd.DataFrame  # a row for each contender; docs/python.md gives the columns
    explanation: Sequence[str]  # the evidence and the data check, as the command prints them
    folder: Path | None  # of the shipped model; there is none while neither labels nor classes are known
    report: Path | None = None
    to_label: Path | None = None  # the rows to label next, if some have no label
    complete: bool = True  # whether all that the user asked for worked
    cascade: Path | None = None  # the folder of the one that takes over some of a large model's calls, if any can
    recall: RecallPromise | None = None  # with `find`: the threshold, its precision, and the share of rows to read

    @cached_property
    def model(self) -> SavedFolder:
        if self.folder is None:
            raise InputError("There is no model yet. Label the proposed rows, or name the classes.")
        return SavedFolder(self.folder)

    def __repr__(self) -> str:
        return "\n".join([self.decision, "", *self.explanation])

    def _repr_html_(self) -> str:
        tested = self.evidence.reindex(columns=SHOWN).dropna(subset="f1_macro").astype({"rows": int})
        table = tested.to_html(index=False, float_format="{:.3g}".format, na_rep="") if len(tested) else ""
        details = escape("\n".join(self.explanation))
        return (
            f"<p><b>{escape(self.decision)}</b></p>{table}<p>Model: <code>{escape(str(self.folder))}</code></p>"
            f'<details><summary>Details</summary><pre style="white-space: pre-wrap">{details}</pre></details>'
        )


def evidence_table(trials: Sequence[Trial], best: Trial, shipped: Trial) -> pd.DataFrame:
    def row(trial: Trial) -> dict[str, Any]:
        found = {"contender": trial.title, "side": trial.contender.side, "status": trial.status}
        scores: dict[str, Any] = {}
        if trial.status in ("tested", "dropped"):
            result, lead = trial.result, trial.result.lead_over(best.result)
            scores = result.scores | {"margin": result.margin, "rows": result.tested}
            scores |= {"lead": lead.mean, "lead_low": lead.low, "lead_high": lead.high}
            scores |= {name: trial.mean(name) for name in ("train_seconds", "seconds_per_prediction")}
        ids = [record["id"] for record in trial.records]
        return found | scores | {"shipped": trial is shipped, "run_ids": ids, "cause": trial.cause}

    rows = pd.DataFrame([row(trial) for trial in trials if trial.status != "superseded"])
    return rows.sort_values("lead", ascending=False, kind="stable", ignore_index=True)
