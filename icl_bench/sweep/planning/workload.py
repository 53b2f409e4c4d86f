"""How long a run will take whose method does not say what it computes: by the times of its finished runs."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.files import digest
from icl_bench.methods.task import Task
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.tracking.records import Records


class Timings:
    """The times of an output folder's finished runs. The records are read when a method first needs them."""

    def __init__(self, output_dir: Path) -> None:
        self._output_dir = output_dir

    def seconds(self, spec: RunSpec, task: Task) -> float | None:
        """From the runs of its method and model: those with its keys and data, if there are any.

        Time is interpolated between their numbers of rows, labelled and tested, and beyond them is in proportion.
        """
        alike = (self._found.get(key) for key in _likenesses(spec.settings))
        if not (times := next(filter(None, alike), None)):
            return None
        sizes = sorted(times)
        rows = len(task.test) + (task.size if task.setup.train_size else 0)
        within = float(np.interp(rows, sizes, [np.median(times[size]) for size in sizes]))
        return within * rows / min(max(rows, sizes[0]), sizes[-1])

    @cached_property
    def _found(self) -> dict[str, dict[float, list[float]]]:
        found: dict[str, dict[float, list[float]]] = {}
        for record in Records(self._output_dir).finished():
            metrics, size = record["metrics"], record["settings"].get("train_size", 0)
            rows = metrics["test_rows"] + (metrics["train_rows"] if size == "full" else size)
            for key in _likenesses(record["settings"]):
                found.setdefault(key, {}).setdefault(rows, []).append(metrics["seconds"])
        return found


def _likenesses(settings: dict[str, Any]) -> list[str]:
    """Keys that runs of about the same time for each row have in common, the closest first."""
    kept = (("method.", "model.", "dataset.", "shots"), ("method.", "model."), ("method.target", "model.name"))
    return [digest([own, {key: settings[key] for key in settings if key.startswith(own)}]) for own in kept]
