"""What a run answered for each test row: from its record where that is at hand, or else from its MLflow artifact."""

import csv
import gzip
import hashlib
import io
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from icl_bench.devices import process_pool
from icl_bench.errors import InputError
from icl_bench.terminal import progress
from icl_bench.tracking.artifacts import PREDICTIONS
from icl_bench.tracking.record_types import Details
from icl_bench.tracking.records import Records
from icl_bench.tracking.runs import TAG, RowResults, Run
from icl_bench.tracking.store import Store

AHEAD_FROM = 2000
"""The records from which another process reads their rows while the store is opened."""


def loaded_with_rows(load: Callable[[], Sequence[Run]], store: Store) -> list[Run]:
    """`with_rows` of the runs that `load` gets from the store."""
    ids = [path.stem for path in Records(store.output_dir).path("").parent.glob("*.json")]
    if len(ids) < AHEAD_FROM:
        return with_rows(load(), store)
    with process_pool(1) as pool:
        ahead = pool.submit(_recorded_rows, store.output_dir, ids)
        return with_rows(load(), store, ahead.result())


def with_rows(runs: Sequence[Run], store: Store, known: Mapping[str, RowResults] | None = None) -> list[Run]:
    """`known` has those that were read already, by run id."""
    records, found = Records(store.output_dir), dict(known or {})
    wanted = [run.id for run in runs if run.status == "finished" and run.id not in found]
    with progress("Reading predictions", len(wanted)) as advance:
        for run_id in wanted:
            if record := records.read(run_id, details=True):
                found[run_id] = _rows_of(record["details"])
                advance(1)
        if remote := set(wanted) - found.keys():
            with store.opened(), TemporaryDirectory() as folder:
                for held in store.search(store.experiments()):
                    if (run_id := held.data.tags[TAG + "run_id"]) in remote and run_id not in found:
                        names = {file.path for file in store.client.list_artifacts(held.info.run_id)}
                        for name in names.intersection(PREDICTIONS):
                            path = store.client.download_artifacts(held.info.run_id, name, folder)
                            found[run_id] = _from_artifact(Path(path))
                        advance(1)
    return [replace(run, rows=found.get(run.id)) for run in runs]


def _rows_of(details: Details) -> RowResults:
    return _results(details["test"], np.array(details["labels"]), np.array(details["predicted"]))


def _recorded_rows(output_dir: Path, ids: Sequence[str]) -> dict[str, RowResults]:
    """A record that can't be read is left to the first process, which says so and sets it aside."""
    records, found = Records(output_dir, repair=False), {}
    for run_id in ids:
        with suppress(InputError), redirect_stderr(io.StringIO()):
            if (record := records.read(run_id, details=True)) and record["status"] == "finished":
                found[run_id] = _rows_of(record["details"])
    return found


def _from_artifact(path: Path) -> RowResults:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8", newline="") as file:
        ranks, ids, labels, predicted = np.array([cells[:4] for cells in csv.reader(file)][1:]).T
    rows = int((ranks == "0").sum())
    return _results(ids[:rows].tolist(), labels[:rows], predicted.reshape(-1, rows))


def _results(ids: Sequence[str], labels: np.ndarray, predicted: np.ndarray) -> RowResults:
    """Classes are numbered as they first appear among the labels, so that names and numbers give the same."""
    true, said = np.full(labels.shape, -1, dtype=np.int16), np.full(predicted.shape, -1, dtype=np.int16)
    for number, label in enumerate(dict.fromkeys(labels.tolist())):
        true[labels == label], said[predicted == label] = number, number
    return RowResults(_hashed(tuple(ids)), true, said)


@lru_cache(maxsize=512)
def _hashed(ids: tuple[str, ...]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.blake2b(name.encode(), digest_size=8).digest() for name in ids), dtype="<i8")
