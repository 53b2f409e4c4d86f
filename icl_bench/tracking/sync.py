"""Bringing MLflow up to date with the records. It can stop anywhere, and be repeated, with no run lost or doubled."""

import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from icl_bench.files import as_private_as, digest, write_atomically
from icl_bench.terminal import count, progress, say
from icl_bench.tracking.artifacts import artifact_files, write_files
from icl_bench.tracking.kept_texts import KeptTexts, sources_of, texts_key
from icl_bench.tracking.new_runs import MISTAKES, NewRun, log_run
from icl_bench.tracking.records import Records
from icl_bench.tracking.runs import TAG, Run
from icl_bench.tracking.sqlite_runs import add_to_runs, finished_ids, held_ids, insert_runs, lost_artifacts
from icl_bench.tracking.store import REPORTS, Store, experiment_name

FEW = 100
"""Up to this many runs are looked up one by one; for more, the whole store is listed."""
BULK = 100
"""New runs that the default store takes at once."""
UNRECORDED, WITHOUT = "unrecorded", " without "
WITHDRAWN = TAG + "deleted"

Writer = Callable[[Sequence[NewRun]], int]
"""Returns the number of runs that it wrote."""


class Ledger:
    """The records that a store has, so that a repeated sync asks it for nothing but its experiments.

    An entry is a run's id, its status and, for a failure, its time. That of a run which went without its texts ends
    with their key. Each line names its experiment by id and creation time: a store that was wiped or replaced is
    filled again.
    """

    def __init__(self, output_dir: Path) -> None:
        self._path = output_dir / "mlflow.ledger"

    def entries(self, experiments: Iterable[Any]) -> set[str]:
        marks = set(map(_mark, experiments))
        return {entry for mark, _, entry in (line.partition(" ") for line in self._lines()) if mark in marks}

    def run_ids(self) -> set[str]:
        return set(map(_run_id, self._lines()))

    def add(self, experiment: Any, entry: str) -> None:
        with self._path.open("a") as file:
            file.write(f"\n{_mark(experiment)} {entry}")

    def forget(self, ids: Collection[str]) -> None:
        write_atomically(self._path, "\n".join(line for line in self._lines() if _run_id(line) not in ids))

    def _lines(self) -> list[str]:
        return self._path.read_text(errors="replace").splitlines() if self._path.exists() else []


def _run_id(line: str) -> str:
    return line.partition(" ")[2].partition(" ")[0]


def _mark(experiment: Any) -> str:
    return digest([experiment.experiment_id, experiment.creation_time, experiment.name])


def is_withdrawn(run: Any) -> bool:
    """Whether `delete` removed it. It then stands for no run, so one that is computed again is logged again."""
    return run.info.lifecycle_stage != "active" and WITHDRAWN in run.data.tags


def sync(store: Store, seconds: float = math.inf) -> int:
    """Log the records that the store lacks, for at most about `seconds`, and return their number."""
    records, logged = Records(store.output_dir), 0
    if not (statuses := records.statuses()):
        return 0
    with store.opened(patience=min(seconds, 1800)):
        experiments, ledger = store.listed_experiments(), Ledger(store.output_dir)
        kept = KeptTexts(store.output_dir) if store.takes_texts else None
        known = _settled(ledger.entries(experiments), kept)
        entries = {run_id: _entry(records, run_id, status) for run_id, status in statuses.items()}
        due = sorted(run_id for run_id, entry in entries.items() if entry not in known)
        experiment, deadline = cache(store.experiment), time.monotonic() + seconds
        with progress("MLflow", len(due)) as advance:
            for ids, write in _batches(store, experiments, due, FEW if seconds == math.inf else math.inf):
                if time.monotonic() > deadline:
                    break
                found = filter(None, (records.read(run_id, details=True) for run_id in ids))
                batch = [(experiment(experiment_name(record)), record) for record in found]
                new = [NewRun.of(home.experiment_id, record, kept) for home, record in batch]
                with as_private_as(sources_of((record for _, record in batch), store.output_dir), store.output_dir):
                    logged += write(new)
                for (home, record), run in zip(batch, new, strict=True):
                    lacking = WITHOUT + texts_key(record["settings"]) if run.tags.get(MISTAKES) == "rows" else ""
                    ledger.add(home, entries[record["id"]] + lacking)
                advance(len(ids))
        if store.database and seconds == math.inf:  # any other store would take a request for each run
            for run_id, folder in lost_artifacts(store.database, store.artifacts).items():
                if lost := records.read(run_id, details=True):
                    with as_private_as(sources_of([lost], store.output_dir), folder):
                        write_files(folder, artifact_files(lost, kept))
    return logged


def _settled(entries: Iterable[str], kept: KeptTexts | None) -> set[str]:
    """Less those of the runs that went without their texts, and can now have them."""
    parts = (entry.partition(WITHOUT) for entry in entries)
    return {entry for entry, _, key in parts if not (key and kept and kept.has(key))}


def _batches(
    store: Store, experiments: Sequence[Any], due: list[str], few: float
) -> Iterator[tuple[list[str], Writer]]:
    """Run ids, and what writes them: SQL for those that the default store lacks or has whole, else the client."""
    if store.database and due:
        _ = store.client  # which upgrades the tables
        if store.writable():
            places, whole = (store.database, store.artifacts), finished_ids(store.database)
            new, older = sorted(set(due) - held_ids(store.database)), sorted(whole.keys() & due)
            for ids, write in ((new, partial(insert_runs, *places)), (older, partial(add_to_runs, *places, whole))):
                yield from ((ids[start : start + BULK], write) for start in range(0, len(ids), BULK))
            due = sorted(set(due) - {*new, *older})
    listed = {run.data.tags[TAG + "run_id"]: run for run in _standing(store, experiments)} if len(due) > few else None

    def log(run: NewRun) -> bool:
        run_id = run.tags[TAG + "run_id"]
        earlier = next(_standing(store, experiments, run_id), None) if listed is None else listed.get(run_id)
        return log_run(store.client, run, earlier)

    for run_id in due:
        yield [run_id], lambda runs: sum(map(log, runs))


def _standing(store: Store, experiments: Sequence[Any], run_id: str | None = None) -> Iterator[Any]:
    return (run for run in store.search(experiments, run_id, deleted=True) if not is_withdrawn(run))


def _entry(records: Records, run_id: str, status: str) -> str:
    """A run finishes once, but may fail again, for another cause. Before "linked", MLflow got less of it."""
    failure = records.read(run_id) if status == "failed" else None
    return f"{run_id} {status}" + (f" {failure['ended']}" if failure else " linked")


def stored_runs(store: Store) -> list[Run]:
    """All runs in the store, after it has caught up.

    One that came from this folder and has since lost its record has the status UNRECORDED. A folder with no records
    at all is only a copy of a store, and loses nothing.
    """
    sync(store)
    if not store.exists():
        return []
    with store.opened():
        runs, logged = store.runs(), Ledger(store.output_dir).run_ids()
    lost = logged - recorded.keys() if (recorded := Records(store.output_dir).statuses()) else set()
    return [replace(run, status=UNRECORDED) if run.id in lost else run for run in runs]


def synced_runs(store: Store) -> list[Run]:
    """The runs that `status` counts too, and those of colleagues who share the store."""
    runs = stored_runs(store)
    if lost := sum(run.status == UNRECORDED for run in runs):
        say(
            f"Left out {count(lost, 'run')} that MLflow holds, and whose records were removed. Repeat their command, "
            f"or run `icl-bench delete --where status={UNRECORDED}`."
        )
    return [run for run in runs if run.status != UNRECORDED]


def log_report(store: Store, files: dict[str, bytes], fingerprint: str, metrics: dict[str, float]) -> str:
    """A summary run with the report's files, whose id is returned. The same report is logged once."""
    with store.opened():
        home, now = store.experiment(REPORTS).experiment_id, int(1000 * time.time())
        name, tags = f"report of {metrics['runs']:,.0f} runs", {TAG + "report": fingerprint}
        points = [(key, value, 0) for key, value in metrics.items()]
        new = NewRun(home, name, "FINISHED", now, now, tags, {}, points, [], lambda: files)
        if database := store.writable():
            if fingerprint not in held_ids(database, "report"):
                insert_runs(database, store.artifacts, [new])
            if own := finished_ids(database, "report").get(fingerprint):  # unless it was interrupted or deleted
                return own
        search = partial(store.client.search_runs, [home], f"tags.`{TAG}report` = '{fingerprint}'")
        log_run(store.client, new, next(iter(search()), None))
        return search()[0].info.run_id
