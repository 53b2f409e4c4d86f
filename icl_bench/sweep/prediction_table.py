"""A finished run's predictions, beside the texts that they are about."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from icl_bench.data.dataset import Dataset
from icl_bench.data.file_dataset import FileDataset
from icl_bench.errors import BenchError, InputError
from icl_bench.files import as_private_as, digest
from icl_bench.methods.task import Context, Task
from icl_bench.metrics import confidence, is_right
from icl_bench.sweep.execution.recording import keep_texts
from icl_bench.sweep.planning.spec import Corpora, dataset_of, require_same_data, setup_of
from icl_bench.tracking.kept_texts import KeptTexts, texts_key
from icl_bench.tracking.record_types import Record
from icl_bench.tracking.records import Records


def prediction_table(record: Record, output_dir: Path, rank: int = 0, data: Path | None = None) -> pd.DataFrame:
    details = record["details"]
    if not 0 <= rank < (kept := len(details["predicted"])):
        raise InputError(f"rank is {rank}, but run {record['id']} has the ranks 0 to {kept - 1}.")
    dataset = dataset_of(record)
    task = _task(record, dataset, output_dir, data, Corpora())
    texts = task.texts(task.test)
    names, predicted = np.array([*details["classes"], None]), np.array(details["predicted"][rank])
    columns: dict[str, Any] = {"row_id": details["test"], "text": list(map("\n".join, texts))}
    labels = np.array(details["labels"])
    for key, own in (("label", labels), ("predicted", predicted)):
        columns[key] = [names[:-1][row == 1].tolist() for row in own] if own.ndim == 2 else names[own]
    table = pd.DataFrame(columns)
    probs = np.array(details["probs"][rank]) if details["probs"] else None
    table["confidence"] = np.nan if probs is None else confidence(probs, predicted)
    table["correct"] = is_right(labels, predicted)
    if "replies" in details:
        table["reply"] = details["replies"]
    more = {} if probs is None else {f"p({name})": probs[:, at] for at, name in enumerate(details["classes"])}
    if len(dataset.columns) > 1:
        more |= {f"text.{name}": np.array([text[at] for text in texts]) for at, name in enumerate(dataset.columns)}
    return pd.concat([table, pd.DataFrame(more)], axis=1)


def keep_missing_texts(records: Iterable[Record], output_dir: Path, corpora: Corpora) -> None:
    """For finished runs of an earlier release, wherever their data can still be read."""
    kept, unreadable = KeptTexts(output_dir), set()
    for record in records:
        settings = record["settings"]
        if record["status"] != "finished" or kept.path(texts_key(settings)).exists():
            continue
        if (source := digest([settings["dataset.digest"], record["config"]["dataset"]])) not in unreadable:
            try:
                task = _task(record, dataset := dataset_of(record), output_dir, None, corpora)
                with as_private_as([*dataset.own_files(), Records(output_dir).path(record["id"])], output_dir):
                    keep_texts(task, settings, output_dir)
            except (BenchError, OSError):
                unreadable.add(source)


def _task(record: Record, dataset: Dataset, output_dir: Path, data: Path | None, corpora: Corpora) -> Task:
    """The data is read again. Any copy with the same content will do."""
    then, causes = record["config"]["data_dir"], []
    folders: list[Any] = [data] if data else [then, os.environ.get("ICL_BENCH_DATA_DIR") or then]
    if data and isinstance(dataset, FileDataset):
        dataset, folders = replace(dataset, path=str(data)), [None]
    for folder in dict.fromkeys(folders):
        try:
            corpus = corpora.get(dataset, Path(folder) if folder else None, output_dir)
            require_same_data(corpus, record["settings"]["dataset.digest"], record["names"]["dataset"])
        except InputError as error:
            causes.append(str(error))
        else:
            return Task(corpus, Context(template=dataset.wording("minimal", corpus.classes), setup=setup_of(record)))
    raise InputError(f"The texts can't be read. {causes[0]} Or pass data=, with the run's file or data_dir.")
