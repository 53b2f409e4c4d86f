"""What the checks have decided, as files in a folder: that of a file's blocks, or FAST in a saved model's."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from icl_bench.files import write_atomically

FAST, GRAPH, STUDENT = "fast", "int8.onnx", "student.safetensors"


class Choice(NamedTuple):
    precision: str
    account: str = ""  # for the user
    margin: float = 0.0  # a text whose two best logits are no further apart is computed again


class Outcome(NamedTuple):
    """Whether a student answers."""

    account: str  # for the user
    moved: Sequence[float] = ()  # [class], if one does: the most by which the class's share of the rows differs
    saved: bool = False  # whether it is the one in the model's folder
    tolerance: float | None = None  # that `advise` was given


Kept = TypeVar("Kept", Choice, Outcome)
FILES = {Choice: "precision.json", Outcome: "student.json"}


def read_kept(kind: type[Kept], folder: Path) -> Kept | None:
    return kind(**json.loads(path.read_bytes())) if (path := folder / FILES[kind]).exists() else None


def keep(decided: Choice | Outcome, folder: Path) -> None:
    write_atomically(folder / FILES[type(decided)], json.dumps(decided._asdict()))
