"""Runs as a DataFrame: what `results` returns and `export` prints."""

import json
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from icl_bench.analysis.cells import natural
from icl_bench.tracking.runs import AXES, FURTHER_SCORES, NONE, SCORES, Run

NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?(e[+-]\d\d)?")
ORDER = ("dataset", *(axis for axis in AXES if axis != "dataset"))
NAMES = ("model", "dataset", "method", "prompt")


def run_table(runs: Sequence[Run]) -> pd.DataFrame:
    """A row for each run. An axis that a method ignores is missing."""
    runs = sorted(runs, key=lambda run: (natural(run.params[axis] for axis in ORDER), run.id))
    found = {name for run in runs for name in run.metrics}
    metrics = dict.fromkeys([*SCORES, *(name for name in FURTHER_SCORES if name in found), *sorted(found)])
    params = sorted({key for run in runs for key in run.params} - {*AXES})
    columns: dict[str, Any] = {"run_id": [run.id for run in runs]}
    columns |= {axis: _column(axis, runs) for axis in AXES} | {"status": [run.status for run in runs]}
    columns |= {name: pd.Series([run.metrics.get(name) for run in runs], dtype=float) for name in metrics}
    columns |= {key: _column(key, runs) for key in params} | {"error": [run.cause for run in runs]}
    return pd.DataFrame(columns)


def _column(key: str, runs: Sequence[Run]) -> pd.Series:
    """MLflow holds every setting as text. Numbers become numbers again."""
    values: list[Any] = [run.params.get(key) for run in runs]
    values = [None if key in AXES and value == NONE else value for value in values]
    if key not in NAMES and not key.startswith("prompt.") and not key.endswith(("name", "digest", "revision")):
        values = [json.loads(value) if value and NUMBER.fullmatch(value) else value for value in values]
    kinds = {type(value) for value in values if value is not None}
    return pd.Series(values, dtype="Int64" if kinds == {int} else float if kinds == {float} else object)
