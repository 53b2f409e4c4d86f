"""What the checks have decided, as files in a folder: that of a file's blocks, or FAST in a saved model's."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from icl_bench.files import write_atomically

FAST, GRAPH, STUDENT = "fast", "int8.onnx", "student.safetensors"


class Choice(NamedTuple):
    precision: str
    account: str = ""  # for the user
    margin: float = 0.0  # a text whose two best logits are no further apart is computed again


class Outcome(NamedTuple):
    """Whether a student answers."""

    account: str  # for the user
    proof: dict[str, Any] | None = None  # the fields of a Proof, if one does

    @property
    def moved(self) -> Sequence[float]:
        return self.proof["moved"] if self.proof else ()


Kept = TypeVar("Kept", Choice, Outcome)
FILES = {Choice: "precision.json", Outcome: "student.json"}


def read_kept(kind: type[Kept], folder: Path) -> Kept | None:
    return kind(**json.loads(path.read_bytes())) if (path := folder / FILES[kind]).exists() else None


def keep(decided: Choice | Outcome, folder: Path) -> None:
    write_atomically(folder / FILES[type(decided)], json.dumps(decided._asdict()))
