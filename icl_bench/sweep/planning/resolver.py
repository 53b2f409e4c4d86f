"""From a cell's config to a run spec. Every check that needs no model happens here, and nothing imports torch."""

import os
import re
import uuid
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path, PurePath
from typing import Any

from icl_bench.data.corpus import Corpus
from icl_bench.data.dataset import Dataset
from icl_bench.data.file_dataset import PATH_KEYS, SampleDataset
from icl_bench.data.templates import Template
from icl_bench.engine.models.served_model import ServedModel
from icl_bench.engine.models.types import Model
from icl_bench.errors import Incompatible, InputError
from icl_bench.methods.base import ROLES, Inputs, Method, require_needs
from icl_bench.methods.identity import marked_keys, with_its_parts
from icl_bench.methods.prompting.base import Prompted
from icl_bench.methods.task import Context, Seeds, Setup
from icl_bench.sweep.planning.components import component, typed
from icl_bench.sweep.planning.compose import Cell, with_parts
from icl_bench.sweep.planning.duplicates import changes_rows
from icl_bench.sweep.planning.overrides import GROUPS, key_of, literal
from icl_bench.sweep.planning.plugin_code import plugin_digest, source_in_ids
from icl_bench.sweep.planning.spec import Corpora, RunSpec
from icl_bench.sweep.planning.stored_replies import StoredReplies
from icl_bench.sweep.planning.whole_texts import reads_more
from icl_bench.terminal import say
from icl_bench.tracking.records import Records
from icl_bench.tracking.runs import NONE

OTHER_KEYS = (*GROUPS, "data_dir", "output_dir")


def absolute(path: object) -> Path:
    return Path(str(path)).expanduser().absolute()


class SpecResolver:
    """Remembers each model, dataset and method, and what was wrong with it, as a grid repeats them."""

    def __init__(self, output_dir: Path, corpora: Corpora) -> None:
        self.output_dir, self.corpora = output_dir, corpora
        self.unreachable: dict[Model, str] = {}  # models that were not found, and why
        self._memo = output_dir / "cache" / "folders"
        self._sweep = uuid.uuid4().hex
        self._known: dict[str, Any] = {}
        self._stored = StoredReplies(output_dir)

    def spec(self, cell: Cell) -> RunSpec:
        cell = self._with_former_student(cell)
        spec, given = self._spec(cell), cell.config
        if spec.setup.whole_replies and spec.setup.scoring in ("auto", "generate") and self._stored.curves:
            papers = (*cell.overrides, "whole_replies=false")
            former = self._spec(replace(cell, overrides=papers, config=given | {"whole_replies": False}))
            if self._stored.were_right(former.settings, spec.setup.scoring == "auto"):
                return former
        return spec

    def _with_former_student(self, cell: Cell) -> Cell:
        """A folder in which `distill` has run with its former default goes on with that, so its runs stay finished."""

        def has_run() -> bool:
            kept = (own for own in Records(self.output_dir).finished() if own["names"]["method"] == "distill")
            return any(
                own["settings"].get("method.student") == "linear_probe"
                and "method.student" not in map(key_of, own["arguments"])
                for own in kept
            )

        if cell.choices["method"] != "distill" or "method.student" in map(key_of, cell.overrides):
            return cell
        if (method := cell.config["method"]).get("student") != "strong_probe" or not self._once(["student"], has_run):
            return cell
        config = cell.config | {"method": method | {"student": "linear_probe"}}
        return replace(cell, overrides=(*cell.overrides, "method.student=linear_probe"), config=config)

    def _spec(self, cell: Cell) -> RunSpec:
        config = cell.config
        if self._once(["output", config["output_dir"]], lambda: absolute(config["output_dir"])) != self.output_dir:
            raise InputError("output_dir must be the same for all runs of a command.")
        setup = typed(Setup, {key: value for key, value in config.items() if key not in OTHER_KEYS}, also=OTHER_KEYS)
        answered = isinstance(config["dataset"], dict) and bool(config["dataset"].get("answer"))
        method = self._once(["method", config["method"], answered], lambda: _method(config["method"], answered))
        model, resources = (
            self._once(["model", config["model"]], lambda: self._model(config)) if method.needs else (None, {})
        )
        dataset, data_dir, corpus = self._once(
            ["data", config["dataset"], config["data_dir"]], lambda: self._data(config)
        )
        names = {"model": NONE, "dataset": dataset.title() or cell.choices["dataset"], "method": cell.choices["method"]}
        if corpus.several:
            _require_several_labels(method, names)
        method = self._once(
            [method, id(dataset), model], lambda: _bound(method, Inputs(model, dataset, corpus, self._memo))
        )
        setup = _with_objective(method.resolve_defaults(_with_split(setup, dataset, corpus, method)), method, names)
        if model:
            named = isinstance(model, ServedModel) or "model.name" in map(key_of, cell.overrides)
            names["model"] = PurePath(model.name).name if named else cell.choices["model"]
            require_needs(method, names["method"], model)
        style = setup.prompt or "minimal"
        asks = corpus.several and setup.prompt is not None
        template = self._once([id(dataset), style, asks], lambda: _template(dataset, style, corpus, asks))
        setup = _with_seeds(_with_turns(Context(template=template, setup=setup, model=model), method), method)
        data = self._once(["digest", id(corpus)], lambda: self._digest(corpus))
        source = [data, *map(type, with_its_parts(method))]
        spec = RunSpec(
            names=names,
            model=model,
            dataset=dataset,
            method=method,
            setup=setup,
            template=template,
            data=data,
            data_dir=data_dir,
            output_dir=self.output_dir,
            arguments=_arguments(cell, {"model": model, "dataset": dataset}, data_dir),
            resources=resources,
            billions=config["model"].get("billions") if model else None,
            sweep=self._sweep,
            planned_source=plugin_digest(method, versioned=False),
            plugin=self._once(source, lambda: source_in_ids(method, data, self.output_dir)),
        )
        if setup.duplicates and not (setup.duplicates == "near" and changes_rows(spec, corpus)):
            spec = replace(spec, setup=replace(setup, duplicates=None))
        return replace(spec, reads_more=True) if setup.whole_texts and reads_more(spec, corpus) else spec

    def _once(self, key: list[Any], make: Callable[[], Any]) -> Any:
        if (name := repr(key)) not in self._known:
            try:
                self._known[name] = make()
            except InputError as error:
                self._known[name] = error
        if isinstance(value := self._known[name], InputError):
            raise value.with_traceback(None)
        return value

    def _model(self, config: dict[str, Any]) -> tuple[Model, dict[str, Any]]:
        values = dict(config["model"])
        resources = values.pop("resources", None) or {}
        if not isinstance(billions := values.pop("billions", None) or 1, int | float) or billions < 0:
            raise InputError(f"model.billions must be a number of parameters, as 6.7, and not {billions!r}.")
        model = component("model", values, Model)
        try:
            model = model.resolve(self._memo)
        except OSError as error:
            self.unreachable[model] = str(error)
        if isinstance(model, ServedModel) and not model.command:
            resources = resources | {"gpus_per_node": 0}
        return model, resources

    def _data(self, config: dict[str, Any]) -> tuple[Dataset, Path | None, Corpus]:
        folder = os.environ.get("ICL_BENCH_DATA_DIR") if config["data_dir"] is None else config["data_dir"]
        data_dir = absolute(folder) if folder else None
        dataset = component("dataset", config["dataset"], Dataset).anchored()
        if isinstance(dataset, SampleDataset) and dataset.edition is None:
            dataset = replace(dataset, edition=self._edition(config["dataset"]["_target_"]))
        return dataset, data_dir, self.corpora.get(dataset, data_dir, self.output_dir, aloud=True)

    def _edition(self, target: str) -> int:
        """A folder keeps the edition that its commands have run on, so that their runs stay finished."""
        for record in Records(self.output_dir).finished():
            dataset, named = record["config"]["dataset"], "dataset.edition" in map(key_of, record["arguments"])
            if dataset.get("_target_") == target and not named:
                return dataset["edition"]
        return 2

    def _digest(self, corpus: Corpus) -> str:
        """A folder whose runs know this data by a former digest keeps it, so that they stay finished."""
        if former := corpus.former_digests():
            for record in Records(self.output_dir).finished():
                if (known := record["settings"]["dataset.digest"]) in former:
                    return known
        return corpus.digest


def _method(config: Any, answered: bool) -> Method:
    method = component("method", with_parts(config, answered), Method)
    if method.role not in ROLES:
        found = f"the role {method.role!r}" if method.role else "no `role`, which is its side in a report"
        raise InputError(f"{config['_target_']} has {found}. Choose one of: {', '.join(ROLES)}.")
    return method


def _require_several_labels(method: Method, names: dict[str, str]) -> None:
    parts = (part for part in with_its_parts(method) if isinstance(part, Method))
    if unable := next((part for part in parts if not part.several_labels), None):
        which = f"method={names['method']}" + f" with {type(unable).__name__}" * (unable is not method)
        raise Incompatible(
            f"{names['dataset']} has several labels a row, and {which} gives a text exactly one. Take a method that "
            "can give several, such as linear_probe, tfidf or setfit: docs/several-labels.md lists them."
        )


def _template(dataset: Dataset, style: str, corpus: Corpus, asks: bool) -> Template:
    template = dataset.wording(style, corpus.classes, asks)
    parts = (template.system, template.instruction, *template.pieces, *template.questions)
    if re.search(r"\\[nt]", "".join(map(str, parts))):
        say(
            f"Warning: the wording {style} holds \\n or \\t, which the model gets as a backslash and a letter. For a "
            "line break or a tab, use double quotes in a YAML file."
        )
    return template


def _bound(method: Method, inputs: Inputs) -> Method:
    filled = method.bind(inputs)
    for key in (key for key in fields(method) if key.name in marked_keys(method, "derived")):
        if (given := getattr(method, key.name)) not in (key.default, getattr(filled, key.name)):
            raise InputError(f"method.{key.name} follows from the model or the data, so {given!r} would be ignored.")
    return filled


def _with_objective(setup: Setup, method: Method, names: dict[str, str]) -> Setup:
    if setup.objective != "validation":
        return replace(setup, objective=None)
    if method.study == "ordering" or setup.train_size is None:
        raise Incompatible(
            f"objective=validation takes its rows out of train_size, and method={names['method']} can't give any. "
            "To hand a sweeper the test score, pass objective=test."
        )
    return setup


def _with_turns(context: Context, method: Method) -> Setup:
    """`chat_turns` counts only where there may be shots."""
    setup = context.setup
    if not (setup.chat_turns and context.model and setup.shots != 0 and isinstance(method, Prompted)):
        return replace(setup, chat_turns=None)
    if not method.traits(context).chat:
        raise Incompatible("chat_turns=true needs model.chat=true, and a wording other than minimal.")
    return setup


def _with_seeds(setup: Setup, method: Method) -> Setup:
    """A source's own seed counts only if the method has that source, and it differs from `seed`."""
    sources = {source for own in with_its_parts(method) for source in own.sources}
    own = {key: seed for key, seed in vars(setup.seeds).items() if key in sources and seed != setup.seed}
    return replace(setup, seeds=Seeds(**own))


def _with_split(setup: Setup, dataset: Dataset, corpus: Corpus, method: Method) -> Setup:
    if setup.split == "official" and not corpus.has_test:
        raise InputError(f"{dataset.title()} has no test rows of its own. Pass split=pooled.")
    split, sampling = dataset.preferences(corpus)
    split = setup.split or split or ("official" if corpus.has_test and method.study == "ordering" else "pooled")
    if setup.train_size is None and setup.shots is None and dataset.trains_on_all:
        setup = replace(setup, train_size="full")
    return replace(setup, split=split, sampling=setup.sampling or sampling)


def _arguments(cell: Cell, parts: dict[str, Any], data_dir: Path | None) -> tuple[str, ...]:
    """The cell's overrides, with paths that hold in any working directory."""
    arguments = [f"--config-dir={folder}" for folder in cell.config_dirs]
    paths = ("model.name", *(f"dataset.{key}" for key in PATH_KEYS))
    for override in cell.overrides:
        key = key_of(override)
        group, _, name = key.partition(".")
        if key in paths and (value := getattr(parts[group], name, None)):
            arguments.append(f"{key}={literal(value)}")
        elif key == "dataset.descriptions" and isinstance(path := cell.config["dataset"].get(name), str):
            arguments.append(f"{override.partition('=')[0]}={literal(absolute(path))}")
        elif key == "data_dir" and data_dir:
            arguments.append(f"{key}={literal(data_dir)}")
        elif key != "output_dir":
            arguments.append(override)
    return tuple(arguments)
