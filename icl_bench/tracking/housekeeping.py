"""Deleting runs, and taking in those of another output folder."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from icl_bench.errors import InputError
from icl_bench.files import as_private_as, write_atomically
from icl_bench.terminal import progress, say
from icl_bench.tracking.filters import select
from icl_bench.tracking.kept_texts import KeptTexts, texts_key
from icl_bench.tracking.records import Records
from icl_bench.tracking.runs import TAG, Run
from icl_bench.tracking.store import Store
from icl_bench.tracking.sync import WITHDRAWN, Ledger, is_withdrawn, stored_runs


class Merged(NamedTuple):
    added: int
    present: int  # finished here already, and left as they were
    unreadable: int


def runs_to_delete(store: Store, where: dict[str, Any]) -> list[Run]:
    """Of those in MLflow, and those with a record that were deleted in its UI. In a shared store, only ours."""
    if not where:
        raise InputError("Say which runs to delete, as in --where method=tfidf.")
    for key, value in where.items():
        values = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
        if any(item is None for item in values):
            raise InputError(f"{key} is None, and an unset variable must not delete. For runs without it, pass 'none'.")
        where = where | {key: values}
    runs, records = {run.id: run for run in stored_runs(store)}, Records(store.output_dir)
    if not store.database:
        own = Ledger(store.output_dir).run_ids()
        runs = {run_id: run for run_id, run in runs.items() if run_id in own}
    others = filter(None, map(records.read, records.statuses().keys() - runs.keys()))
    return select([*runs.values(), *map(Run.of, others)], where)


def delete_runs(store: Store, ids: set[str]) -> None:
    """Wherever this stops, each run is whole or gone once the next sync has logged what still has a record.

    A run leaves MLflow in one step, its deletion. The tag that tells that from a deletion in the UI is set before.
    """
    records, ledger = Records(store.output_dir), Ledger(store.output_dir)
    with store.opened():
        ledger.forget({run_id for run_id in ids if records.status(run_id)})  # the others are known only by it
        doomed = [
            run for run in store.search(store.experiments(), deleted=True) if run.data.tags[TAG + "run_id"] in ids
        ]
        with progress("Deleting", len(doomed)) as advance:
            for run in doomed:
                if not is_withdrawn(run):
                    if run.info.lifecycle_stage != "active":
                        store.client.restore_run(run.info.run_id)
                    store.client.set_tag(run.info.run_id, WITHDRAWN, "true")
                    store.client.delete_run(run.info.run_id)
                shutil.rmtree(store.artifacts / run.info.run_id, ignore_errors=True)
                advance(1)
        keys = {record["id"]: texts_key(record["settings"]) for record in records.finished()}
        for key in {*keys.values()} - {key for run_id, key in keys.items() if run_id not in ids}:
            KeptTexts(store.output_dir).path(key).unlink(missing_ok=True)
        for run_id in ids:
            records.remove(run_id)
        ledger.forget(ids)


def merge_runs(source: Path, output_dir: Path) -> Merged:
    """Copy the finished runs that `output_dir` lacks, with their weights and texts. `source` is not changed."""
    theirs, ours = Records(source, repair=False), Records(output_dir)
    if not (ids := sorted(path.stem for path in theirs.path("any").parent.glob("*.json"))):
        raise InputError(f"{source} has no finished runs. Name an output folder: the one that holds records/.")
    missing, unreadable = [run_id for run_id in ids if ours.status(run_id) != "finished"], 0
    for run_id in missing:
        try:
            readable = theirs.status(run_id) == "finished" and theirs.read(run_id, details=True)
        except InputError as error:
            say(f"Not merged: {error}")
            readable = None
        if not readable:
            unreadable += 1
            continue
        texts, copy = (KeptTexts(folder).path(texts_key(readable["settings"])) for folder in (source, output_dir))
        with as_private_as([theirs.path(run_id), texts], ours.path(run_id).parent):
            if os.access(texts, os.R_OK) and not copy.exists():
                write_atomically(copy, texts.read_bytes())
            if theirs.weights(run_id).exists():  # before the record, which makes the run count
                write_atomically(ours.weights(run_id), theirs.weights(run_id).read_bytes())
            write_atomically(ours.path(run_id), theirs.path(run_id).read_bytes())
        ours.path(run_id, "failed").unlink(missing_ok=True)
    return Merged(len(missing) - unreadable, len(ids) - len(missing), unreadable)
