"""What a record holds. docs/architecture.md describes the file."""

from typing import Any, Literal, NotRequired, TypedDict

Status = Literal["finished", "failed"]


class Candidate(TypedDict):
    examples: list[str]  # row ids, in the prompt's order
    criterion: float | None
    rank: int | None  # among those that were kept
    accuracy: float | None  # on the test rows, if it was kept


class Details(TypedDict, total=False):
    """Empty for a failed run. A row's id is its split and its line or row number in the source."""

    classes: list[str]
    test: list[str]  # row ids
    labels: list[Any]  # [test row]; with several labels a row, [test row, class] of 0 and 1
    families: list[int]  # where test rows are near-duplicates or have groups: equal for those that belong together
    predicted: list[list[Any]]  # [kept prompt], each like `labels`
    probs: list[list[list[float]]] | None  # [kept prompt, test row, class]
    replies: list[str]  # [test row], where the model wrote its answers; a long one lacks its middle
    candidates: list[Candidate]
    trials: list[dict[str, Any]]  # the settings that a search tried, best first
    examples: dict[str, list[str]]  # row ids by role
    prompt: str | None
    state: dict[str, Any]  # what the method's `predict` needs
    curves: dict[str, list[tuple[int, float]]]
    cleaning: dict[str, Any]  # the fields of the `Cleaning` that its texts went through


def has_several_labels(details: Details) -> bool:
    return isinstance(next(iter(details.get("labels", ())), None), list)


class Failure(TypedDict):
    cause: str
    traceback: str
    log: str | None


class Record(TypedDict):
    format: NotRequired[int]  # set when it is written
    id: str
    status: Status
    names: dict[str, str]  # of the model, the dataset and the method
    settings: dict[str, Any]  # all that the id hashes
    config: dict[str, Any]
    arguments: list[str]  # of an `icl-bench run` that gives this run
    about: dict[str, Any]  # study, role, and data for figures
    started: float
    ended: float
    environment: dict[str, Any]
    metrics: NotRequired[dict[str, float]]
    error: NotRequired[Failure]
    details: NotRequired[Details]  # only where it was asked for
