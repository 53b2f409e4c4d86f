"""A record's scores from its stored predictions, for runs that are older than some of the metrics."""

from collections.abc import Mapping

import numpy as np

from icl_bench.metrics import Scale, label_scores
from icl_bench.ordered_classes import class_values
from icl_bench.tracking.record_types import Record, has_several_labels


def lacks_scores(metrics: Mapping[str, float]) -> bool:
    """Whether these are of a run that 0.2.0 or an earlier release finished."""
    return "f1_macro" in metrics and "mcc" not in metrics


def untested_classes(metrics: Mapping[str, float], split: object, test_size: object, absent: int) -> int:
    """0.2.0 also counted the classes that a published test set itself lacks. 0.1.0 has only `absent` to go by."""
    return 0 if split == "official" and not test_size else int(metrics.get("classes_missing", absent))


def scale_of(record: Record) -> Scale:
    settings, classes = record["settings"], record["details"]["classes"]
    if has_several_labels(record["details"]):
        return Scale((), int(record["metrics"]["classes_missing"]))
    values, absent = (
        class_values(classes, settings.get("dataset.order", ())),
        len(classes) - len({*record["details"]["labels"]}),
    )
    return Scale(values, untested_classes(record["metrics"], settings.get("split"), settings.get("test_size"), absent))


def rescored(labels: np.ndarray, predicted: np.ndarray, scale: Scale) -> dict[str, float]:
    """The means over `predicted`, [kept prompt, row]."""
    each = [label_scores(labels, own, scale) for own in predicted]
    means = {name: float(np.mean([own[name] for own in each])) for name in each[0]}
    return means | {"classes_missing": scale.untested or 0}


def current_metrics(record: Record) -> dict[str, float]:
    """Of a finished record with its details."""
    if not lacks_scores(metrics := record["metrics"]):
        return metrics
    details = record["details"]
    return metrics | rescored(np.array(details["labels"]), np.array(details["predicted"]), scale_of(record))
