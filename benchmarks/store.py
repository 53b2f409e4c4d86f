"""`status`, a repeated sync and `report` on 10,000 made-up records, in the shape of the two papers' grids."""

import argparse
import os
import time
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.common import command, timed
from icl_bench.files import digest

METHODS = ("random_order", "local_e", "global_e", "pdo_fewshot", "pdo_u", "pdo_up", "oracle")
SIZES = (10, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 20000)


def templates(folder: Path) -> dict[str, Any]:
    """Real records, so that the made-up ones have as many params, metrics and artifacts."""
    from icl_bench.tracking.records import Records

    methods = f"method={','.join(METHODS)},icl,finetune"
    command(
        "run", folder, "-m", "model=distilgpt2,minilm", methods, "shots=4", "dev_size=2", "test_size=2", "train_size=10"
    )
    found = (Records(folder).find(run_id) for run_id in Records(folder).statuses())
    return {record["names"]["method"]: record for record in found}


def made_up(real: dict[str, dict[str, Any]]) -> Iterator[Any]:
    """8,190 runs of the ordering study and 1,810 of the break-even study."""
    random = np.random.RandomState(0)

    def record(method: str, model: int, dataset: int, score: float, **settings: Any) -> dict[str, Any]:
        base = real[method]
        names = {"model": f"model{model}", "dataset": f"data{dataset}", "method": method}
        settings = base["settings"] | settings | {"model.name": names["model"], "dataset.digest": names["dataset"]}
        scores = dict.fromkeys(("accuracy", "f1_macro"), score + random.normal(0, 0.02)) | {"train_rows": SIZES[-1]}
        scores |= {"labels_used": settings["train_size"]} if method == "finetune" else {}
        return base | {
            "id": digest(settings),
            "names": names,
            "settings": settings,
            "metrics": base["metrics"] | scores,
        }

    for model, dataset, method, rule, seed in product(range(9), range(13), METHODS, ("direct", "pmi"), range(5)):
        yield record(method, model, dataset, 0.6 + 0.02 * METHODS.index(method), scoring=rule, seed=seed)
    for seed, dataset, model, size in islice(product(range(16), range(3), range(4), SIZES), 1810):
        tuned = model < 2
        score = 0.4 + 0.05 * np.log(size) if tuned else 0.65
        yield record("finetune" if tuned else "icl", 10 + model, dataset, score, train_size=size, seed=seed)


def main() -> None:
    from icl_bench.tracking.kept_texts import KeptTexts, texts_key
    from icl_bench.tracking.records import Records
    from icl_bench.tracking.store import Store
    from icl_bench.tracking.sync import sync

    os.environ.pop("MLFLOW_TRACKING_URI", None)  # made-up runs go to no server
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--folder", type=Path, help="keep the store here, and reuse it")
    with TemporaryDirectory() as scratch:
        folder = arguments.parse_args().folder or Path(scratch, "store")
        if not (records := Records(folder)).statuses():
            for record in made_up(templates(Path(scratch, "real"))):
                records.write(record | {"started": time.time(), "ended": time.time()})
                if not (kept := KeptTexts(folder)).has(key := texts_key(record["settings"])):
                    kept.write(key, [[row] for row in record["details"]["test"]], record["details"]["labels"])
        for attempt in ("first", "second"):
            seconds, logged = timed(lambda: sync(Store(folder)))
            print(f"{attempt} sync: {logged:,} runs logged in {seconds:.1f} s", flush=True)
        seconds, shown = command("status", folder)
        print(f"status: {seconds:.1f} s, {shown.splitlines()[0]}")
        seconds, page = command("report", folder)
        summary = Path(page.strip()).read_text().partition("<p>")[2].partition("</p>")[0]
        print(f"report: {seconds:.1f} s, {summary}")


if __name__ == "__main__":
    main()
