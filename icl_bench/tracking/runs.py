"""A run as MLflow holds it, which is all that analysis sees."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from icl_bench.files import digest
from icl_bench.metrics import NOMINAL, Scale, one_class_share
from icl_bench.terminal import count
from icl_bench.tracking.record_types import Record

AXES = ("model", "dataset", "method", "scoring", "shots", "train_size", "seed")
SCORES = ("accuracy", "f1_macro", "ece", "mcc")
ORDERED_SCORES = ("mae", "kappa")
"""Only runs on ordered classes have them."""
FURTHER_SCORES = ("f1_micro", *ORDERED_SCORES)
"""Those that only some runs have. The first is for several labels a row."""
NONE = "none"
"""The value of an axis that a method ignores."""
TAG = "icl_bench."
NOTE = "mlflow.note.content"
"""The tag that MLflow shows as a run's or an experiment's description."""
TAGS_FORMAT = 1
LONGEST_PARAM, LONGEST_TAG = 500, 5000
Texts = dict[str, str]
NOTABLE_LEAK = 0.01
LEAKY = "That can flatter its score: see docs/configuration.md#near-duplicates"


class RowResults(NamedTuple):
    ids: np.ndarray  # [row]: a hash of the row's id, the same in every run
    labels: np.ndarray  # [row]; with several labels a row, this and `predicted` have a last axis for the class
    predicted: np.ndarray  # [kept prompt, row]; -1 is an answer that is no label
    scale: Scale = NOMINAL
    families: np.ndarray | None = None  # [row]: equal for near-duplicates and within a group, if there are any


SUSPECT = {
    "unknown_share": (
        0.5,
        "most texts are mostly unknown to the model's tokenizer, so it does not read them. Use a multilingual model.",
    ),
    "cut_off_share": (
        0.5,
        "most answers were cut off before any text came. Raise method.max_tokens, or lower the model's reasoning with "
        "model.extra.",
    ),
    "refused_share": (0.5, "the endpoint refused or filtered most prompts. Use another endpoint or model."),
    "endpoint_cut_share": (
        0,
        "the endpoint seems to cut long prompts to its context. Use fewer shots, or raise its context (Ollama's "
        "num_ctx).",
    ),
    "missing_label_share": (
        0,
        "some labels were not among the likeliest tokens that the server lists, so their probabilities are estimates, "
        "and they were never the answer. Use label words of one token, or a server that scores any token, as llama.cpp "
        "does.",
    ),
    "unparsed_share": (
        0.5,
        "most answers are no label word, so the score measures the answers' form. `icl-bench predictions` shows them. "
        "Try another wording, or scoring=auto.",
    ),
    "one_class_share": (0, "nearly all answers are one class. Try another wording, or scoring=batch."),
    "classes_missing": (
        0,
        "a class has no test row, so macro-F1 counts it as 0, or like the classes with one test row if there are any. "
        "Pass split=stratified, or raise test_size.",
    ),
}
"""By metric: the value above which a run is suspect, and why."""


@dataclass(frozen=True)
class Run:
    """`params` are the axes and all other settings that can change the result."""

    id: str
    status: str
    params: dict[str, str]
    metrics: dict[str, float] = field(default_factory=dict)
    about: dict[str, Any] = field(default_factory=dict)  # study, role, balanced, and data for figures
    arguments: list[str] = field(default_factory=list)  # of an `icl-bench run` that gives this run
    cause: str = ""
    ended: int = field(default=0, compare=False)  # in milliseconds
    rows: RowResults | None = field(default=None, compare=False, repr=False)  # only where they were asked for
    derived: dict[str, np.ndarray] = field(default_factory=dict, init=False, compare=False, repr=False)  # from `rows`

    @classmethod
    def of(cls, record: Record) -> "Run":
        values = dict.fromkeys(AXES, NONE) | record["settings"] | record["names"]
        metrics = {name: value for name, value in record.get("metrics", {}).items() if value is not None}
        params = {key: _param(value) for key, value in values.items()}
        cause = record["error"]["cause"][:LONGEST_TAG] if "error" in record else ""
        ended = int(1000 * record["ended"])
        return cls(record["id"], record["status"], params, metrics, record["about"], record["arguments"], cause, ended)

    @classmethod
    def from_stored(
        cls, status: str, ended: int | None, params: Texts, metrics: dict[str, float], tags: Texts
    ) -> "Run":
        return cls(
            tags[TAG + "run_id"],
            status.lower(),
            params,
            metrics,
            json.loads(tags.get(TAG + "about", "{}")),
            json.loads(tags.get(TAG + "arguments", "[]")),
            tags.get(TAG + "error", ""),
            ended or 0,
        )

    @property
    def seed(self) -> int:
        return int(self.params["seed"])

    @property
    def name(self) -> str:
        """As in `gpt2 pdo_up pmi shots=8 seed=0`."""
        words = [self.params[axis] for axis in ("model", "method", "scoring") if self.params[axis] != NONE]
        numbers = [axis for axis in ("shots", "train_size", "seed") if self.params[axis] not in (NONE, "full")]
        return " ".join(words + [f"{axis}={self.params[axis]}" for axis in numbers])

    @property
    def warnings(self) -> list[str]:
        """Why the score may not be what it seems, each with its remedy."""
        found = [text for name, (limit, text) in SUSPECT.items() if self.metrics.get(name, 0) > limit]
        explained = SUSPECT["unparsed_share"][1]  # by any cause before it
        return found[:1] + [text for text in found[1:] if text != explained]

    @property
    def unusable(self) -> str | None:
        """Why a prompt's score says nothing about prompting. A paper's preset counts every prompt."""
        preset = any(argument.startswith("experiment=") for argument in self.arguments)
        papers = preset and self.params["scoring"] == "generate" and "method.whole_replies" not in self.params
        if self.about.get("role") != "general" or self.params["model"] == NONE or papers:
            return None
        leaning = self.rows and one_class_share(self.rows.labels, self.rows.predicted[0])
        return why_unusable(self.metrics.get("unparsed_share", 0), leaning or self.metrics.get("one_class_share", 0))

    def tags(self) -> dict[str, str]:
        """What is too long for a tag stays in the record and the artifacts."""
        about = self.about
        if len(json.dumps(about)) > LONGEST_TAG:
            about = {key: value for key, value in about.items() if key not in ("criteria", "accuracies")}
        tags = {"run_id": self.id, "format": str(TAGS_FORMAT), "error": self.cause, "warning": " ".join(self.warnings)}
        tags |= {"about": json.dumps(about), "arguments": json.dumps(self.arguments)}
        return {TAG + key: value for key, value in tags.items() if 0 < len(value) <= LONGEST_TAG}


def why_unusable(unparsed: float, one_class: float) -> str | None:
    if unparsed > SUSPECT["unparsed_share"][0]:
        return f"{unparsed:.0%} of its answers are no label"
    return f"{one_class:.0%} of its answers are one class" if one_class else None


def warning_lines(runs: Iterable[Run]) -> list[str]:
    """About scores that may not be what they seem: one for each cause, model and dataset."""
    runs = list(runs)
    found = Counter((cause, run.params["model"], run.params["dataset"]) for run in runs for cause in run.warnings)
    return [
        f"Warning: in {count(number, 'run')} {'' if model == 'none' else f'of {model} '}on {dataset}, {cause}"
        for (cause, model, dataset), number in sorted(found.items())
    ] + _leak_lines(runs)


def _leak_lines(runs: list[Run]) -> list[str]:
    """For each dataset and split, of the run that leaks most."""
    leaking = sorted(
        (run.metrics.get("leaked_share", 0), run.params["dataset"], run.params.get("split", "")) for run in runs
    )
    worst = {(dataset, split): share for share, dataset, split in leaking if share >= NOTABLE_LEAK}
    return [
        f"On {dataset}, up to {share:.0%} of a run's test rows have a near-duplicate among the rows that it learned "
        f"from (leaked_share). {'The published split is used as it is' if split == 'official' else LEAKY}."
        for (dataset, split), share in sorted(worst.items())
    ]


def _param(value: Any) -> str:
    """Long values that differ still differ after the cut."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= LONGEST_PARAM else f"{text[: LONGEST_PARAM - 24]}... {digest(text)}"
