"""Links that open MLflow's UI on a study's runs, and those that lead from there to the report."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from icl_bench.files import digest
from icl_bench.tracking.artifacts import MODE, artifact_link
from icl_bench.tracking.record_types import Record
from icl_bench.tracking.runs import AXES, FURTHER_SCORES, NOTE, TAG, Run
from icl_bench.tracking.store import PREFIX, REPORTS, Store, experiment_name

SAVED_VIEW, VIEW = "mlflow.sharedViewState.", "study"
"""A link can't name columns, but it can name a view that is saved in a tag of the experiment."""
FURTHER_COLUMNS, REPORTED = TAG + "columns", TAG + "reported"
MOST_COLUMNS = 10
NAME, STATUS = "attributes.`Run Name`", "runDateAndNestInfo"
WIDTHS = {NAME: 330, STATUS: 40, "params.`method`": 130, "params.`train_size`": 95, "params.`seed`": 65}
"""In pixels. They keep the score in view beside MLflow's side panels. Of a run's time, only its status's mark stays."""
OWN_LINE = re.compile(r"\A\[(Learning curves|Report)\]\(#/experiments/.*\n*")


def study_pages(store: Store, records: Sequence[Record] | None = None) -> dict[str, str]:
    """By title, the part of a link after the server's address: for each of the records' experiments, or of the store's.

    If there are several, a page with the runs of them all comes first.
    """
    with store.opened():
        if records is None:
            homes = [(experiment, list[Record]()) for experiment in _studies(store)]
        else:
            names = dict.fromkeys(map(experiment_name, records))
            homes = [
                (store.experiment(name), [own for own in records if experiment_name(own) == name]) for name in names
            ]
        for experiment, own in homes:
            _save_views(store, experiment, own)
    ids = {home.name.removeprefix(PREFIX): home.experiment_id for home, _ in homes}
    pages = {name: f"/#/experiments/{own}/runs?{MODE}&viewStateShareKey={VIEW}" for name, own in ids.items()}
    listed = quote(json.dumps([*ids.values()], separators=(",", ":")))
    whole = {"all": f"/#/compare-experiments/s?experiments={listed}&{MODE}&viewStateShareKey={VIEW}-all"}
    return (whole if len(pages) > 1 else {}) | pages


def link_report(store: Store, runs: Sequence[Run], report: str, page: str, curves: Mapping[str, str]) -> None:
    """Put links above every table of runs. `page` and `curves`, by dataset, are artifacts of MLflow's run `report`."""
    with store.opened():
        home = store.experiment(REPORTS)
        for experiment in _studies(store):
            dataset = re.sub(r" \(\d+\)$", "", name := experiment.name.removeprefix(PREFIX).partition("/")[2])
            paths = {"Learning curves": curves.get(name) or curves.get(dataset), "Report": page}
            line = " · ".join(
                f"[{title}]({artifact_link(home.experiment_id, report, path)})" for title, path in paths.items() if path
            )
            theirs = OWN_LINE.sub("", experiment.tags.get(NOTE, ""))
            note = f"{line} (of {len(runs):,} runs). A run's name leads to its mistakes.\n\n{theirs}".strip()
            store.tag(experiment, {NOTE: note})
        store.tag(home, {REPORTED: _fingerprint(runs)})


def is_reported(store: Store, runs: Sequence[Run]) -> bool:
    """Whether the links lead to a report of just these runs."""
    with store.opened():
        return store.experiment(REPORTS).tags.get(REPORTED) == _fingerprint(runs)


def _fingerprint(runs: Iterable[Run]) -> str:
    return digest(sorted((run.id, run.status) for run in runs))


def _studies(store: Store) -> list[Any]:
    active = (item for item in store.listed_experiments() if item.lifecycle_stage == "active")
    return sorted((item for item in active if not item.name.startswith(PREFIX + REPORTS)), key=lambda item: item.name)


def _save_views(store: Store, experiment: Any, records: Sequence[Record]) -> None:
    """Each sweep adds the settings that it varied. Until one does, a view that was changed in the UI stays."""
    runs, held = [Run.of(record) for record in records], experiment.tags.get(FURTHER_COLUMNS)
    keys = {key for run in runs for key in run.params if key.startswith(("seeds.", "method."))} - {"method.target"}
    varied = [key for key in sorted(keys) if len({run.params[key] for run in runs if key in run.params}) > 1]
    scores = [name for name in FURTHER_SCORES if any(name in run.metrics for run in runs)]
    new = [*(f"metrics.`{name}`" for name in scores), *(f"params.`{key}`" for key in varied)]
    further = list(dict.fromkeys([*json.loads(held or "[]"), *new]))[:MOST_COLUMNS]
    if held == json.dumps(further):
        return
    ordering = experiment.name.startswith(f"{PREFIX}ordering/")
    first = ("method", "shots" if ordering else "train_size", "seed")
    columns = [f"params.`{key}`" for key in first]
    columns += [f"metrics.`{name}`" for name in ("f1_macro", "accuracy")[:: -1 if ordering else 1]]
    columns += [f"params.`{key}`" for key in (*AXES, "prompt") if key not in (*first, "dataset")]
    columns += [*further, "metrics.`mcc`", "metrics.`ece`"]
    tags = {SAVED_VIEW + VIEW: _view(columns), f"{SAVED_VIEW}{VIEW}-all": _view(["params.`dataset`", *columns])}
    store.tag(experiment, tags | {FURTHER_COLUMNS: json.dumps(further)})


def _view(columns: list[str]) -> str:
    order = [NAME, STATUS, *columns, "duration"]
    view = {"selectedColumns": columns, "columnOrder": order, "columnWidths": WIDTHS, "runsHiddenMode": "SHOW_ALL"}
    return json.dumps(view)
