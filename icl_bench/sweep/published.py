"""The runs of `experiment=few_shot_intents` beside the accuracies that others have published for its splits."""

from collections.abc import Sequence

import numpy as np

from icl_bench.terminal import show_table
from icl_bench.tracking.runs import NONE, Run

PRESET = "experiment=few_shot_intents"
SPLITS = {
    "banking77_5": (385, 3080),
    "banking77_10": (770, 3080),
    "clinc150_5": (750, 4500),
    "clinc150_10": (1500, 4500),
}
"""The training and the test rows of each."""
PUBLISHED = {
    "RoBERTa base, fine-tuned": ((74.04, 84.27, 87.99, 91.55), "masked words"),
    "CPFT (Zhang et al. 2021)": (
        (80.86, 87.20, 92.34, 94.18),
        "masked words, then unlabelled texts of intent datasets",
    ),
    "ICDA (Lin et al. 2023)": ((84.01, 89.79, 92.62, 94.84), "masked words; it also learns from texts by OPT-66B"),
}
PAIRS = "masked words, then a billion pairs of sentences"
PRETRAINING = {"mpnet": PAIRS, "minilm": PAIRS, NONE: "nothing"}


def show_published(runs: Sequence[Run]) -> None:
    if rows := comparison(runs):
        print("\nAccuracy in percent, with 5 and 10 labels a class. The encoders were pretrained on different data.")
        show_table(["method", *SPLITS, "unlabelled texts", "pretrained on"], rows)


def comparison(runs: Sequence[Run]) -> list[list[str]]:
    """Without a run on the published rows, there is none."""
    ours: dict[tuple[str, str, str], list[Run]] = {}
    for run in filter(_on_published_rows, runs):
        keys = (key for key in run.arguments if key.startswith("method.") and not key.startswith("method.unlabelled="))
        title = " ".join([run.params["method"], *keys])
        ours.setdefault((title, run.params["model"], run.params.get("method.unlabelled", "0")), []).append(run)
    rows = [[name, *(f"{own:.2f}" for own in scores), "", data] for name, (scores, data) in PUBLISHED.items()]
    for (title, model, _), group in sorted(ours.items()):
        scores = ([run.metrics["accuracy"] for run in group if run.params["dataset"] == split] for split in SPLITS)
        most = max(run.metrics.get("unlabelled_used", 0) for run in group)
        read = f"up to {most:,.0f} of its dataset's" if most else "none"
        cells = (f"{100 * np.mean(own):.2f}" if own else "" for own in scores)
        name = title if model == NONE else f"{title} on {model}"
        rows.append([name, *cells, read, PRETRAINING.get(model, "see its model card")])
    return rows if ours else []


def _on_published_rows(run: Run) -> bool:
    sizes = run.metrics.get("labels_used"), run.metrics.get("test_rows")
    return PRESET in run.arguments and run.params["split"] == "official" and SPLITS.get(run.params["dataset"]) == sizes
