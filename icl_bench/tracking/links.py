"""Links that open MLflow's UI on a sweep's runs, with the axes that vary and the scores as columns."""

import json
import math
from collections.abc import Sequence
from typing import Any

from icl_bench.files import digest
from icl_bench.tracking.record_types import Record
from icl_bench.tracking.runs import AXES, SCORES, Run
from icl_bench.tracking.store import Store, experiment_name

SAVED_VIEW, LATEST = "mlflow.sharedViewState.", "last-sweep"
"""A link can't name columns, but it can name a view that is saved in a tag of the experiment."""
SHOWN = (*AXES, "prompt")
MOST_COLUMNS = 10


def sweep_pages(store: Store, records: Sequence[Record]) -> list[str]:
    """For each of the records' experiments, the part of the link after the server's address."""
    pages = []
    with store.opened():
        for name in dict.fromkeys(map(experiment_name, records)):
            view = json.dumps(_view([record for record in records if experiment_name(record) == name]))
            experiment, key = store.experiment(name), digest(view)[:8]
            for tag in (SAVED_VIEW + key, SAVED_VIEW + LATEST):
                if experiment.tags.get(tag) != view:
                    store.client.set_experiment_tag(experiment.experiment_id, tag, view)
            pages.append(_page(experiment, key))
    return pages


def latest_pages(store: Store) -> dict[str, str]:
    """By experiment: the page of its last sweep, or else of all its runs."""
    with store.opened():
        active = (item for item in store.experiments() if item.lifecycle_stage == "active")
        return {item.name: _page(item, LATEST if SAVED_VIEW + LATEST in item.tags else None) for item in active}


def _page(experiment: Any, view: str | None) -> str:
    """Without `workflowType`, MLflow 3.18 opens an experiment on its traces."""
    page = f"/#/experiments/{experiment.experiment_id}/runs?workflowType=machine_learning"
    return f"{page}&viewStateShareKey={view}" if view else page


def _view(records: Sequence[Record]) -> dict[str, Any]:
    """A filter can't list runs, so it gives their time span and the axes that they have in common."""
    rows = [Run.of(record).params for record in records]
    keys = [*SHOWN, *sorted({key for row in rows for key in row if key.startswith(("seeds.", "method."))})]
    varied = [key for key in keys if len({row[key] for row in rows if key in row}) > 1 and key != "method.target"]
    fixed = {key: rows[0][key] for key in AXES if key not in varied and key != "dataset"}
    times = [1000 * record["started"] for record in records]
    clauses = [
        f"attributes.start_time >= {math.floor(min(times))}",
        f"attributes.start_time <= {math.ceil(max(times))}",
    ]
    clauses += [f"params.{key} = '{value}'" for key, value in fixed.items() if value.isidentifier() and value != "none"]
    columns = [*(f"params.`{key}`" for key in varied[:MOST_COLUMNS]), *(f"metrics.`{name}`" for name in SCORES)]
    columns += [f"attributes.`{name}`" for name in ("Dataset", "User", "Source")]
    return {"selectedColumns": columns, "searchFilter": " and ".join(clauses)}
