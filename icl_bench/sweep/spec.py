"""A run, with everything settled: nothing that is edited later changes it."""

import hashlib
from dataclasses import asdict, dataclass, field, fields
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from icl_bench.data.corpus import Corpus
from icl_bench.data.dataset import Dataset, Places
from icl_bench.data.templates import Template
from icl_bench.engine.backend import Model, Workbench
from icl_bench.engine.local_model import LocalModel
from icl_bench.errors import InputError
from icl_bench.files import digest
from icl_bench.methods.base import Context, Method
from icl_bench.methods.task import Setup, Task
from icl_bench.sweep.components import component, config_of, target_of, typed
from icl_bench.terminal import say
from icl_bench.tracking.records import Record, plain

ID_VERSION = 1
"""Raise it when a correction changes results, so that they are computed again."""
SETUP_KEYS = tuple(key.name for key in fields(Setup))


@cache
def code_digest() -> str:
    """Of the source that results depend on."""
    package = Path(__file__).parents[1]
    paths = sorted(path for part in ("data", "engine", "methods") for path in (package / part).glob("*.py"))
    return digest([hashlib.sha256(path.read_bytes()).hexdigest() for path in paths])


class Corpora:
    """Reads each dataset once."""

    def __init__(self) -> None:
        self._read: dict[str, Corpus] = {}

    def get(self, dataset: Dataset, data_dir: Path | None, output_dir: Path, aloud: bool = False) -> Corpus:
        """`aloud` tells what was dropped or merged, if the dataset is read now."""
        if (key := repr((dataset, data_dir))) not in self._read:
            self._read[key] = dataset.load(Places(data_dir, output_dir / "data"))
            for note in self._read[key].notes if aloud else ():
                say(f"{dataset.title()}: {note}")
        return self._read[key]


@dataclass(frozen=True, kw_only=True, eq=False)
class RunSpec:
    names: dict[str, str]  # of the model, the dataset and the method, for people
    model: Model | None
    dataset: Dataset
    method: Method
    setup: Setup
    template: Template
    data: str  # the corpus's digest
    data_dir: Path | None
    output_dir: Path
    arguments: tuple[str, ...] = ()  # of an `icl-bench run` that gives this run
    resources: dict[str, Any] = field(default_factory=dict)
    code: str = field(default_factory=code_digest)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that can change the result, and nothing else. Unset keys are left out, so a new one changes no id."""
        values = vars(self.setup) | {"dataset.digest": self.data, "method.target": target_of(self.method)}
        values |= {f"method.{key}": value for key, value in self.method.identity(self.setup).items()}
        if self.model:
            values |= {f"model.{key}": value for key, value in self.model.identity().items()}
        if isinstance(self.model, LocalModel):
            values["model.context"] = self.model.context
            values["model.chat"] = (self.model.chat and self.setup.prompt == "instruction") or None
        if self.setup.prompt:
            values["prompt.instruction"] = self.template.instruction or None
            values |= {"prompt.template": self.template.pieces, "prompt.words": self.template.words}
        return {key: value for key, value in values.items() if value is not None}

    @cached_property
    def id(self) -> str:
        return digest([ID_VERSION, self.settings])

    @property
    def weights(self) -> Path:
        return self.output_dir / "weights" / f"{self.id}.safetensors"

    def config(self) -> dict[str, Any]:
        groups = {name: (part := getattr(self, name)) and config_of(part) for name in ("model", "dataset", "method")}
        return plain(groups | asdict(self.setup) | {"data_dir": self.data_dir and str(self.data_dir)})

    @classmethod
    def of(cls, record: Record, output_dir: Path) -> "RunSpec":
        """The spec of a finished run."""
        config = record["config"]
        dataset = component("dataset", config["dataset"], Dataset)
        return cls(
            names=record["names"],
            model=config["model"] and component("model", config["model"], Model),
            dataset=dataset,
            method=component("method", config["method"], Method),
            setup=typed(Setup, {key: config[key] for key in SETUP_KEYS if key in config}),
            template=dataset.wording(config["prompt"] or "minimal", tuple(record["details"]["classes"])),
            data=record["settings"]["dataset.digest"],
            data_dir=config["data_dir"] and Path(config["data_dir"]),
            output_dir=output_dir,
        )

    def task(self, corpora: Corpora) -> Task:
        corpus = corpora.get(self.dataset, self.data_dir, self.output_dir)
        if corpus.digest != self.data:
            raise InputError(
                f"The data of {self.names['dataset']} has changed since this run was planned. "
                "Repeat the command to run on it as it is now."
            )
        return Task(corpus, self.template, self.setup)

    def context(self, bench: Workbench) -> Context:
        return Context(bench=bench, model=self.model, template=self.template, setup=self.setup, weights=self.weights)
