"""What a run answered for each test row: from its record where that is at hand, or else from its MLflow artifact."""

import csv
import gzip
import hashlib
import io
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from icl_bench.devices import process_pool
from icl_bench.errors import InputError
from icl_bench.metrics import Scale
from icl_bench.ordered_classes import class_values
from icl_bench.safe_csv import inert
from icl_bench.terminal import progress
from icl_bench.tracking.artifacts import FAMILY, PREDICTIONS
from icl_bench.tracking.record_scores import lacks_scores, rescored, scale_of, untested_classes
from icl_bench.tracking.record_types import Record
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
    wanted = {run.id: run for run in runs if run.status == "finished" and run.id not in found}
    with progress("Reading predictions", len(wanted)) as advance:
        for run_id in wanted:
            if record := records.read(run_id, details=True):
                found[run_id] = _rows_of(record)
                advance(1)
        if remote := set(wanted) - found.keys():
            with store.opened(), TemporaryDirectory() as folder:
                for held in store.search(store.experiments()):
                    if (run_id := held.data.tags[TAG + "run_id"]) in remote and run_id not in found:
                        names = {file.path for file in store.client.list_artifacts(held.info.run_id)}
                        for name in names.intersection(PREDICTIONS):
                            path = store.client.download_artifacts(held.info.run_id, name, folder)
                            found[run_id] = _from_artifact(Path(path), wanted[run_id])
                        advance(1)
    return [_completed(run, found.get(run.id)) for run in runs]


def _completed(run: Run, rows: RowResults | None) -> Run:
    """An older run whose record is elsewhere may still lack some scores."""
    more = rescored(rows.labels, rows.predicted, rows.scale) if rows and lacks_scores(run.metrics) else {}
    return replace(run, rows=rows, metrics=run.metrics | more)


def _rows_of(record: Record) -> RowResults:
    details = record["details"]
    labels, predicted = np.array(details["labels"]), np.array(details["predicted"])
    families = np.array(details["families"], dtype=np.int32) if "families" in details else None
    return _results(details["test"], details["classes"], labels, predicted, scale_of(record), families)


def _recorded_rows(output_dir: Path, ids: Sequence[str]) -> dict[str, RowResults]:
    """A record that can't be read is left to the first process, which says so and sets it aside."""
    records, found = Records(output_dir, repair=False), {}
    for run_id in ids:
        with suppress(InputError), redirect_stderr(io.StringIO()):
            if (record := records.read(run_id, details=True)) and record["status"] == "finished":
                found[run_id] = _rows_of(record)
    return found


def _from_artifact(path: Path, run: Run) -> RowResults:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8", newline="") as file:
        header = next(reader := csv.reader(file))
        ranks, ids, labels, predicted, last = np.array([[*cells[:4], cells[-1]] for cells in reader]).T
    rows = int((ranks == "0").sum())
    families = pd.factorize(np.where(last == "", ids, last)[:rows])[0] if header[-1] == FAMILY else None
    if header[2] == "labels":
        classes = [heading[2:-1] for heading in header[4:] if heading != FAMILY]
        sets = np.array([[name in own for name in classes] for own in map(json.loads, [*labels[:rows], *predicted])])
        scale = Scale((), int(run.metrics["classes_missing"]))
        said = sets[rows:].reshape(-1, rows, len(classes))
        return _results(ids[:rows].tolist(), classes, sets[:rows], said, scale, families)
    values = {inert(name): value for name, value in run.about.get("class_values", {}).items()}
    names = np.setdiff1d([*values, *labels, *predicted], [""])
    true, said = (np.where(own == "", -1, names.searchsorted(own)) for own in (labels[:rows], predicted))
    untested = untested_classes(
        run.metrics, run.params.get("split"), run.params.get("test_size"), len(names) - len({*true})
    )
    scale = Scale(tuple(map(values.__getitem__, names)) if values else class_values(names.tolist()), untested)
    return _results(ids[:rows].tolist(), names.tolist(), true, said.reshape(-1, rows), scale, families)


def _results(
    ids: Sequence[str],
    names: Sequence[str],
    labels: np.ndarray,
    predicted: np.ndarray,
    scale: Scale,
    families: np.ndarray | None,
) -> RowResults:
    """Classes are numbered as they first appear among the labels, and then by name, however they were numbered.

    With several labels a row, they are numbered by name.
    """
    if labels.ndim == 2:
        true, said = (own[..., np.argsort(names)].astype(np.int16) for own in (labels, predicted))
        return RowResults(_hashed(tuple(ids)), true, said, scale, families)
    order = list(dict.fromkeys([*labels.tolist(), *np.argsort(names).tolist()]))
    numbers = np.append(np.argsort(order), -1).astype(np.int16)
    scale = replace(scale, values=scale.values and tuple(scale.values[at] for at in order))
    return RowResults(_hashed(tuple(ids)), numbers[labels], numbers[predicted], scale, families)


@lru_cache(maxsize=512)
def _hashed(ids: tuple[str, ...]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.blake2b(name.encode(), digest_size=8).digest() for name in ids), dtype="<i8")
