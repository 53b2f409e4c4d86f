"""A classifier's folder. docs/own-data.md lists its files."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2
import numpy as np
import yaml

from icl_bench import __version__
from icl_bench.data.cleaning import Cleaning
from icl_bench.data.corpus import Corpus
from icl_bench.errors import InputError
from icl_bench.files import write_atomically
from icl_bench.methods.task import Task, ValidationTask
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.tracking.migrations import with_moved_targets
from icl_bench.tracking.records import plain

MANIFEST, WEIGHTS, ROWS = "classifier.json", "weights.safetensors", "rows.json"
FORMAT = 3
"""The newest that can be read. A folder is written in the oldest that holds it: 2 brought OWN_LIBRARY, 3 `cleaning`."""
OWN_LIBRARY, ENCODER = "icl-bench", "sentence-transformers"
MLMODEL = {"flavors": {"python_function": {"loader_module": "icl_bench.classifiers.pyfunc"}}}


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} has no readable {MANIFEST}. Name a folder that advise wrote.") from error
    if manifest["format"] > FORMAT:
        raise InputError(f"{folder} has format {manifest['format']}, from a newer icl-bench. Upgrade to read it.")
    if "run" in manifest:
        manifest["run"]["config"] = with_moved_targets(manifest["run"]["config"])
    return manifest


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """An empty folder, which replaces `folder` only once it is whole."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        yield draft
        write_mlmodel(draft)
        shutil.rmtree(folder, ignore_errors=True)
        draft.replace(folder)


def write_mlmodel(folder: Path) -> None:
    """The file that makes it an MLflow model."""
    write_atomically(folder / "MLmodel", yaml.safe_dump(MLMODEL))


def describe(folder: Path, entries: dict[str, Any]) -> None:
    """Write classifier.json and the model card. The entry `usage` goes only into the card."""
    version = 3 if entries.get("cleaning") else 2 if entries["library"] == OWN_LIBRARY else 1
    manifest = {"format": version, "written_by": f"icl-bench {__version__}"}
    manifest |= {key: value for key, value in entries.items() if key != "usage"}
    (folder / MANIFEST).write_text(json.dumps(plain(manifest), ensure_ascii=False), encoding="utf-8")
    card = jinja2.Template(Path(__file__).with_name("model_card.md").read_text(), trim_blocks=True, autoescape=True)
    text = card.render(manifest | entries, holds_rows=(folder / ROWS).exists())
    (folder / "README.md").write_text(text + "\n", encoding="utf-8")


def base_model_of(model: Any) -> dict[str, Any] | None:
    return model and {"name": model.name, "revision": getattr(model, "revision", None)}


def write_rows(folder: Path, task: Task) -> None:
    """For a method whose `predict` reads its data again."""
    corpus = {key.name: getattr(task.corpus, key.name) for key in fields(Corpus)}
    corpus["cleaning"] = task.corpus.cleaning and asdict(task.corpus.cleaning)
    rows = plain({"corpus": corpus, "labelled": task.in_labelling_order, "test": task.test})
    (folder / ROWS).write_text(json.dumps(rows), encoding="utf-8")


def read_rows(folder: Path, spec: RunSpec) -> Task:
    if not (folder / ROWS).exists():
        raise InputError(f"The method reads its training rows, and {folder} has no {ROWS}.")
    rows = json.loads((folder / ROWS).read_bytes())
    own = rows["corpus"]
    own |= {"texts": list(map(tuple, own["texts"])), "classes": tuple(own["classes"])}
    own |= {"labels": np.array(own["labels"]), "parts": np.array(own["parts"])}
    own["unlabelled"] = [(tuple(text), group) for text, group in own["unlabelled"]]
    own["cleaning"] = Cleaning(**own["cleaning"]) if own.get("cleaning") else None
    labelled, test = (np.array(rows[key], dtype=np.int64) for key in ("labelled", "test"))
    return ValidationTask(Corpus(**own), spec.template, spec.setup, labelled, test)
