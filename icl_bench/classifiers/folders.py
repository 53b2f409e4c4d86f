"""A classifier's folder. docs/own-data.md lists its files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import yaml

from icl_bench import __version__
from icl_bench.classifiers.nearness import CENTRES
from icl_bench.data.cleaning import Cleaning
from icl_bench.data.corpus import Corpus
from icl_bench.data.file_rows import RowReader
from icl_bench.data.formats.base import ReadOptions
from icl_bench.errors import InputError
from icl_bench.files import drafting, write_atomically
from icl_bench.methods.fitted import PICKLE, Fitted
from icl_bench.methods.task import Context, Task
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.tracking.migrations import with_moved_targets
from icl_bench.tracking.records import plain

MANIFEST, ROWS = "classifier.json", "rows.json"
FORMAT = 4
"""2 brought OWN_LIBRARY, and 3 `cleaning`. Up to 3, a folder could hold ROWS in place of what was fitted to them."""
OWN_LIBRARY, ENCODER = "icl-bench", "sentence-transformers"
STANDALONE = ("skops", ENCODER)
"""The libraries whose folders load with neither the method's class nor its run."""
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


def write_mlmodel(folder: Path) -> None:
    """The file that makes it an MLflow model."""
    write_atomically(folder / "MLmodel", yaml.safe_dump(MLMODEL))


def save_fitted(
    fitted: Fitted,
    about: dict[str, Any],
    folder: Path,
    offsets: np.ndarray | None = None,
    centres: np.ndarray | None = None,
) -> None:
    """The one way in which a classifier is saved. `about` has `run_entries`, a `method` and a `temperature`.

    `offsets` are added to each class's logit, before the temperature. `centres` go with the entry `nearness`.
    """
    unshifted = offsets is not None and not fitted.shift(offsets)
    with drafting(folder) as draft:
        entries = {"format": FORMAT, "written_by": f"icl-bench {__version__}"} | about
        entries["run"] = about["run"] | {"details": {"classes": about["classes"], "state": fitted.state}}
        entries |= {"several": True} if fitted.several else {}
        entries |= fitted.save(draft, about["temperature"])
        if unshifted:
            entries["offsets"] = offsets
            if entries["library"] != OWN_LIBRARY:  # whose code would not add them
                entries |= Fitted.save(fitted, draft, about["temperature"]) | {"library": OWN_LIBRARY, "usage": None}
        if centres is not None:
            np.save(draft / CENTRES, centres.astype(np.float32))
        if entries["library"] in STANDALONE:
            del entries["run"]
        manifest = plain({key: value for key, value in entries.items() if key != "usage"})
        (draft / MANIFEST).write_text(json.dumps(manifest, ensure_ascii=False), encoding="utf-8")
        card = jinja2.Template(Path(__file__).with_name("model_card.md").read_text(), trim_blocks=True, autoescape=True)
        text = card.render(entries | manifest, pickled=any(draft.glob(f"*{PICKLE}")))
        (draft / "README.md").write_text(text + "\n", encoding="utf-8")
        write_mlmodel(draft)


def run_entries(spec: RunSpec, classes: Sequence[str]) -> dict[str, Any]:
    """Those of classifier.json that follow from a run."""
    model = spec.model
    return {
        "library": OWN_LIBRARY,
        "classes": list(classes),
        "none": spec.dataset.none_class(classes),
        "columns": spec.dataset.columns,
        "answer_columns": spec.dataset.answer_columns if spec.traits.reads_answers else (),
        "only_answers": spec.traits.reads_answers and spec.method.role == "general",
        "header": spec.dataset.header if isinstance(spec.dataset, ReadOptions) else None,
        "composes": isinstance(spec.dataset, RowReader) and not spec.dataset.verbatim,
        "cleans": spec.setup.whole_texts and getattr(spec.dataset, "clean", None) is not False,
        "pairs": False,
        "base_model": model and {"name": model.name, "revision": getattr(model, "revision", None)},
        "run": {"id": spec.id, "names": spec.names, "settings": spec.settings, "config": spec.config()},
    }


def read_rows(folder: Path, context: Context) -> Task:
    rows = json.loads((folder / ROWS).read_bytes())
    own = rows["corpus"]
    own |= {"texts": list(map(tuple, own["texts"])), "classes": tuple(own["classes"])}
    own |= {"labels": np.array(own["labels"]), "parts": np.array(own["parts"])}
    own["unlabelled"] = [(tuple(text), group) for text, group in own["unlabelled"]]
    own["cleaning"] = Cleaning(**own["cleaning"]) if own.get("cleaning") else None
    labelled, test = (np.array(rows[key], dtype=np.int64) for key in ("labelled", "test"))
    return Task(Corpus(**own), context).with_rows(labelled, test)
