"""A run, with every default resolved: nothing that is edited later changes it."""

from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from icl_bench.data.corpus import Corpus
from icl_bench.data.dataset import DataFolders, Dataset
from icl_bench.data.file_rows import RowReader
from icl_bench.data.templates import Template
from icl_bench.engine.model_cache import ModelCache
from icl_bench.engine.models.local_model import LABEL_VERSION, LocalModel
from icl_bench.engine.models.served_model import ServedModel
from icl_bench.engine.models.types import Model
from icl_bench.errors import InputError
from icl_bench.files import digest, file_hash
from icl_bench.methods.asked_wordings import scores_nested_labels
from icl_bench.methods.base import Method, Traits
from icl_bench.methods.identity import declared_name
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.tuning.uncleaned import as_helps
from icl_bench.ordered_classes import class_values
from icl_bench.sweep.planning.components import component, config_of, typed
from icl_bench.terminal import say
from icl_bench.tracking.record_types import Record
from icl_bench.tracking.records import Records, plain

ID_VERSION = 1
"""Raise it when a correction changes every method's results. A method or a model can raise its own `id_version`."""
SETUP_KEYS = tuple(key.name for key in fields(Setup))


@cache
def code_digest() -> str:
    """Of the source that results depend on."""
    package = Path(__file__).parents[2]
    paths = sorted(path for part in ("data", "engine", "methods") for path in (package / part).rglob("*.py"))
    return digest([file_hash(path) for path in paths])


def setup_of(record: Record) -> Setup:
    """A run from before the keys `whole_texts` and `whole_replies` read only the start of each."""
    older = {"whole_texts": False, "whole_replies": False}
    return typed(Setup, older | {key: record["config"][key] for key in record["config"].keys() & SETUP_KEYS})


def dataset_of(record: Record) -> Dataset:
    """A file is read as it was for that run."""
    dataset = component("dataset", config := record["config"]["dataset"], Dataset)
    older = isinstance(dataset, RowReader) and "reader_version" not in config
    return replace(dataset, reader_version=1) if older else dataset


def _template_of(record: Record) -> Template | None:
    """The very prompt that a run had, which its weights and its bias belong to, however its config is read today."""
    settings = record["settings"]
    if "prompt.template" not in settings:
        return None
    pieces, words = tuple(settings["prompt.template"]), tuple(settings["prompt.words"])
    system, questions = settings.get("prompt.system", ""), tuple(settings.get("prompt.questions", ()))
    return Template(settings.get("prompt.instruction", ""), pieces, words, system, questions)


def _scores_version(model: Model) -> int:
    """Under version 1, a chat endpoint's label in capitals was missed, and one that was not listed could win."""
    return model.protocol.version if isinstance(model, ServedModel) else 1 if isinstance(model, LocalModel) else 2


class Corpora:
    """Reads each dataset once."""

    def __init__(self) -> None:
        self._read: dict[str, Corpus] = {}

    def get(self, dataset: Dataset, data_dir: Path | None, output_dir: Path, aloud: bool = False) -> Corpus:
        """`aloud` tells what was dropped or merged, if the dataset is read now."""
        if (key := repr((dataset, data_dir))) not in self._read:
            self._read[key] = dataset.load(DataFolders(data_dir, output_dir / "data"))
            for note in [self._read[key].account(), *self._read[key].notes] if aloud else ():
                say(f"{dataset.title()}: {note}")
        class_values(self._read[key].classes, dataset.order or ())  # which refuses a wrong order
        return self._read[key]


def require_same_data(corpus: Corpus, data: str, name: str) -> None:
    if corpus.digest != data and data not in corpus.former_digests():
        raise InputError(
            f"The data of {name} has changed since this run was planned. Repeat the command to run on it as it is now."
        )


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
    billions: float | None = None  # of parameters, for the bill of a model whose config can't be had
    sweep: str = ""  # the same for all runs of one command
    plugin: str | None = None  # the digest of a plugin's source, where that is part of the id
    planned_source: str | None = None  # that digest in any case, which a worker must find too
    reads_more: bool = False  # whether `whole_texts` changes what its models read of this data
    code: str = field(default_factory=code_digest)

    @cached_property
    def traits(self) -> Traits:
        return self.method.traits(self.context())

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that can change the result, and nothing else. Unset keys are left out, so a new one changes no id."""
        method, old_names = self.method, {new: old for old, new in self.method.renamed_keys.items()}
        values = vars(self.setup) | {"dataset.digest": self.data, "method.target": declared_name(type(method))}
        values |= {f"method.{old_names.get(key, key)}": value for key, value in method.identity(self.setup).items()}
        values["method.source"], values["whole_replies"] = (
            self.plugin,
            None,
        )  # which is among the method's, if it counts
        values |= {f"seeds.{source}": seed for source, seed in vars(values.pop("seeds")).items()}
        versions = {"id_version": ID_VERSION, "method.id_version": method.id_version}
        if getattr(self.dataset, "group", None) and self.traits.holds_out:
            versions["validation.id_version"] = 2  # version 1 held out rows, and not groups
        if any(map(scores_nested_labels, self.traits.asked)):
            versions["scoring.id_version"] = 2  # under version 1, a label that begins with another could never win
        if self.setup.split == "official" and values.pop("duplicates"):  # whose test rows it leaves as they are
            versions["split.id_version"] = 2  # version 1 dropped repeats, and validated on near-duplicates
        if values.pop("whole_texts") and self.reads_more:
            versions["texts.id_version"] = 2  # version 1 read a text's start, and nothing that its tokenizer lacks
        values |= {key: version for key, version in versions.items() if version > 1}
        values["dataset.order"] = self.dataset.order or None
        if self.model:
            own = self.model.identity() | self.model.prompt_identity(self.traits.chat)
            if self.setup.scoring == "generate":  # where the model writes that prefix itself
                own.pop("reply_prefix", None)
            if (
                self.setup.scoring == "generate" and method.role != "specialised"
            ):  # which neither scores nor learns them
                own.pop(LABEL_VERSION, None)
            if self.setup.scoring != "generate" or not self.setup.whole_replies:
                own.pop("structured", None)
            if self.setup.scoring != "generate" and (version := _scores_version(self.model)) > 1:
                values["scores.id_version"] = version
            if self.setup.overflow == "error":  # where a smaller context can only fail the run
                own.pop("server_context", None)
            values |= {f"model.{key}": value for key, value in own.items()}
        if self.setup.prompt:
            values["prompt.questions"] = self.template.questions or None
            values["prompt.system"] = self.template.system or None
            values["prompt.instruction"] = self.template.instruction or None
            values |= {"prompt.template": self.template.pieces, "prompt.words": self.template.label_words}
        return {key: value for key, value in values.items() if value is not None}

    @cached_property
    def id(self) -> str:
        return digest([ID_VERSION, self.settings])

    @property
    def weights(self) -> Path:
        return Records(self.output_dir).weights(self.id)

    def config(self) -> dict[str, Any]:
        groups = {name: (part := getattr(self, name)) and config_of(part) for name in ("model", "dataset", "method")}
        return plain(groups | asdict(self.setup) | {"data_dir": self.data_dir and str(self.data_dir)})

    @classmethod
    def of(cls, record: Record, output_dir: Path) -> "RunSpec":
        """The spec of a finished run."""
        config, dataset = record["config"], dataset_of(record)
        return cls(
            names=record["names"],
            model=config["model"] and component("model", config["model"], Model),
            dataset=dataset,
            method=component("method", config["method"], Method),
            setup=setup_of(record),
            template=_template_of(record) or dataset.wording("minimal", tuple(record["details"]["classes"])),
            data=record["settings"]["dataset.digest"],
            data_dir=config["data_dir"] and Path(config["data_dir"]),
            output_dir=output_dir,
            reads_more="texts.id_version" in record["settings"],
        )

    def task(self, corpora: Corpora, models: ModelCache | None = None) -> Task:
        """Without `models` it is only for planning, and its texts are the cleaned ones in any case."""
        corpus = corpora.get(self.dataset, self.data_dir, self.output_dir)
        require_same_data(corpus, self.data, self.names["dataset"])
        task = Task(corpus, self.context(models))
        return as_helps(self.method, task) if models else task

    def context(self, models: ModelCache | None = None) -> Context:
        models = models or ModelCache(self.output_dir)
        models.device = self.model.device if isinstance(self.model, LocalModel) else "auto"
        return Context(
            template=self.template, setup=self.setup, model=self.model, model_cache=models, columns=self.dataset.columns
        )
