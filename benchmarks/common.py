"""Timing, isolation and data for the benchmarks."""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
HUB_FILES = {
    "mr": "hf://datasets/cornell-movie-review-data/rotten_tomatoes/train.parquet",
    "sst2": "hf://datasets/nyu-mll/glue/sst2/train-00000-of-00001.parquet",
}
FILE_KEYS = {
    "fomc": [
        "dataset.text=sentence",
        "dataset.label_name='monetary policy stance'",
        "dataset.words=[dovish,hawkish,neutral]",
    ],
    "github_issues": ["dataset.text=[title,body]", "dataset.label_name='issue type'"],
}
"""The datasets that have no config."""


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data-dir", default=os.environ.get("ICL_BENCH_DATA_DIR"), help="in place of the hub")
    return arguments


def reviews(dataset: str, data_dir: str | None, count: int) -> tuple[list[str], list[int]]:
    """A fixed random sample of a dataset's training texts and labels."""
    import pandas as pd

    path = Path(data_dir, dataset, "train.parquet") if data_dir else HUB_FILES[dataset]
    rows = pd.read_parquet(path).rename(columns={"sentence": "text"}).sample(count, random_state=0)
    return rows["text"].str.strip().tolist(), rows["label"].tolist()


def timed(work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def command(name: str, output_dir: Path | str, *arguments: str) -> tuple[float, str]:
    """The seconds and the output of an icl-bench command, which logs to `output_dir` and to no server."""
    line = [sys.executable, "-m", "icl_bench", name, f"--output-dir={output_dir}", *arguments]
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    seconds, done = timed(lambda: subprocess.run(line, capture_output=True, text=True))
    if done.returncode:
        sys.exit(done.stderr)
    return seconds, done.stdout


def planned(arguments: list[str]) -> list[tuple[Any, Any]]:
    """The spec and the task of each run of a grid."""
    from icl_bench.sweep.command import preview

    plan, _ = preview(arguments)
    return [(spec, spec.task(plan.corpora)) for spec in plan.runs.values()]


def labelled_texts(dataset: str, data_dir: str | None, rows: int) -> Any:
    """A fixed random sample of a dataset's distinct texts, as a DataFrame of `text` and the class's name, `label`."""
    import pandas as pd

    [(_, task)] = planned([f"dataset={dataset}", "method=majority", *([f"data_dir={data_dir}"] if data_dir else [])])
    corpus, chosen = task.corpus, task.split.train[:rows]
    names = [corpus.classes[label] for label in corpus.labels[chosen]]
    return pd.DataFrame({"text": [" ".join(text).strip() for text in task.texts(chosen)], "label": names})


def sampled(dataset: str, data_dir: str | None, train: int, test: int, folder: Path) -> list[str]:
    """The overrides for fixed random samples of a dataset's training and test rows, which are copied into `folder`."""
    import pandas as pd

    if not data_dir:
        sys.exit("This benchmark needs --data-dir.")
    paths = (Path(data_dir, dataset, f"{split}.parquet") for split in ("train", "test"))
    known, *tested = (pd.read_parquet(path).sample(frac=1, random_state=0) for path in paths if path.exists())
    (copy := folder.absolute() / "samples" / dataset).mkdir(parents=True, exist_ok=True)
    known[:train].to_parquet(copy / "train.parquet", index=False)
    (tested[0] if tested else known[train:])[:test].to_parquet(copy / "test.parquet", index=False)
    if dataset in FILE_KEYS:
        return [
            "dataset=file",
            f"dataset.path={copy}/train.parquet",
            f"dataset.test_path={copy}/test.parquet",
            *FILE_KEYS[dataset],
        ]
    return [f"dataset={dataset}", f"data_dir={copy.parent}", "dataset.test=test", "dataset.other=[]", "split=official"]


def embedded(dataset: str, data_dir: str | None, rows: int) -> tuple[Any, Any]:
    """Those texts as `advise`'s English encoder embeds them, and their classes as numbers."""
    from icl_bench.advice.contenders.sweep_design import ENGLISH
    from icl_bench.engine.embedding import Embedder
    from icl_bench.engine.models.local_model import LocalModel

    found = labelled_texts(dataset, data_dir, rows)
    return Embedder(LocalModel(ENGLISH).resolve())(found.text.tolist()), found.label.factorize(sort=True)[0]


def f1_by_name(truth: Any, said: Any) -> float:
    """Macro-F1 of classes that are given by their names."""
    from sklearn.metrics import f1_score

    return float(f1_score(truth, said, labels=sorted(set(truth)), average="macro"))


def isolated(function: Callable[..., T], *args: Any) -> T:
    """Call in a new process, so that neither side inherits the other's memory or warm caches."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_megabytes() -> float:
    """This process's peak: GPU memory where there is a GPU, otherwise resident memory."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        return torch.cuda.max_memory_allocated() / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"
