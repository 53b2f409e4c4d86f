"""The contenders of `advise`, as sweeps that suit the file and the hardware."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import PurePath
from typing import Any, Literal

import numpy as np

from icl_bench.advice.data_check import LONG, lengths
from icl_bench.classifiers.recall import check_recall
from icl_bench.data.amended_file import AmendedFile
from icl_bench.data.answers import answer_of
from icl_bench.data.corpus import Corpus
from icl_bench.data.file_dataset import FileDataset
from icl_bench.data.sampling import SplitName, split_rows
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.size import mean_tokens
from icl_bench.errors import InputError, require_at_least
from icl_bench.methods.tuning.short_tuning import FEWEST_TUNED, suits_tuning, surplus
from icl_bench.sweep.planning.components import target_of
from icl_bench.sweep.planning.overrides import Each, as_overrides

Settings = dict[str, Any]
"""Values by config key."""
FULL: Settings = {"train_size": "full"}
FEWEST_ROWS, FEWEST_TO_TEACH, SHOTS, SMALLEST_SIZE, SIZE_RATIO = 30, 100, 4, 16, 4
ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
PROMPTED = "google/flan-t5-base"
LETTERS_PER_TOKEN = 3.4
"""The English encoder cuts English words into pieces of about 4 letters, and other languages' into 3 or fewer."""
SAMPLE_CHARACTERS = {False: 40_000, True: 400_000}
"""Of text on which a prompt is first tested, without and with a GPU."""
QUESTION = 40
"""The characters that a label's question adds to a prompt."""
MANY_CLASSES = 30
"""With more, listing and scoring every class makes a prompt slow, and so does a weight for every word of each."""
STORED, JOINED = "your large model", "your large model joined with your labels"
TAUGHT, TAUGHT_ROWS = "a classifier taught by your large model and your labels", 5000
TITLES = {
    "minilm": "MiniLM",
    "minilm_multilingual": "multilingual MiniLM",
    "roberta": "RoBERTa",
    "flan_t5_base": "Flan-T5 base",
    "smollm2": "SmolLM2",
    "gpt2_large": "GPT-2 large",
}


@dataclass(frozen=True)
class Choices:
    """The user's options."""

    seeds: int = 5
    model: str | None = None
    tuned_model: str | None = None
    api_model: str | None = None
    base_url: str | None = None
    overrides: tuple[str, ...] = ()
    minutes: float = 3.0
    classes: tuple[str, ...] = ()
    batch: int = 50
    methods: tuple[str, ...] = ()  # further contenders: each a config's name, and any overrides
    config_dir: str | None = None
    ship: Literal["best", "cheaper"] = "best"
    server: str = "openai"  # the config of `api_model`
    point_value: float | None = None  # what a point of macro-F1 is worth, in the unit of the prices
    tolerance: float = 1.0  # the points of accuracy that a cascade may lose
    find: str | int | bool | None = None  # a class
    recall: float | None = None  # the share of its rows to find
    sample: str | tuple[str, ...] = ()  # labelled sheets from `predict`, the last of which alone is tested

    @property
    def samples(self) -> tuple[str, ...]:
        return (self.sample,) if isinstance(self.sample, str) else self.sample

    def __post_init__(self) -> None:
        require_at_least(self, "", seeds=1, minutes=0, batch=1, point_value=1e-9)
        check_recall(self.find, self.recall)
        if not 0 < self.tolerance < 50:
            raise InputError(f"--tolerance is in points of accuracy, above 0 and below 50, and not {self.tolerance:g}.")
        if (self.base_url or self.server != "openai") and not self.api_model:
            raise InputError("--base-url and --server need --api-model.")


@dataclass(frozen=True)
class Contender:
    title: str
    side: Literal["baseline", "trained", "combined", "prompt"]
    arguments: tuple[str, ...]  # of `icl-bench run`
    stage: int = 3  # 0 runs whatever the budget; later stages run in turn, each from its cheapest
    asked: bool = False  # whether it is for a model that the user named
    default: bool = False  # the best of these is shipped unless another is better by more than chance
    after: str | None = None  # the title of a contender that this tests on more rows, if that one is not dropped
    instead_of: str | None = None  # the title of a contender that this stands in for, if that one fails
    needs: str | None = None  # the title of a contender whose answers this uses again
    keeps: bool = False  # whether its first run saves its weights, so that `predict` can take that run's id
    otherwise: tuple[str, ...] = ()  # for a user's method: the arguments to try if it can't use an encoder
    cause: str = ""  # why it is left out


def design_contenders(
    dataset: FileDataset, corpus: Corpus, choices: Choices, gpu: bool, files: Settings
) -> list[Contender]:
    """`files` stand in for the dataset's own values of their keys."""
    if len(corpus.texts) < FEWEST_ROWS:
        raise InputError(
            f"{len(corpus.texts)} labelled rows are too few to compare methods: label {FEWEST_ROWS} or more. "
            "From rows that have no label, advise proposes those to begin with."
        )
    split: SplitName = "official" if corpus.has_test else "folds"
    parts = [split_rows(corpus, split, seed) for seed in range(choices.seeds)]
    rows, tested = min(len(part.train) for part in parts), max(len(part.test) for part in parts)
    sizes = {"train_size": Each([*learning_sizes(rows, len(corpus.classes)), "full"])}
    glossary = sum(len(entry["description"]) for entry in dataset.descriptions or ())  # which a row's prompts hold
    length = float(np.minimum(lengths(corpus), LONG).mean())
    length = glossary + (len(corpus.classes) * (length + QUESTION) if corpus.several else length)
    sample = max(20, round(SAMPLE_CHARACTERS[gpu] / length / choices.seeds))
    sampled, dev_size = {"test_size": sample} if sample < 0.7 * tested else {}, min(rows // 2, 256 if gpu else 32)
    english = bool(choices.tuned_model) or reads_as_english([" ".join(text) for text in corpus.texts])
    prompted = [*_combined(dataset, corpus, choices, sizes, english, gpu)]
    prompted += _prompts(dataset, choices, sampled, dev_size, gpu, corpus.several)
    if dataset.answer_columns and not choices.model:  # the user's own large model takes the place of our small ones
        prompted = []
    if many := len(corpus.classes) > MANY_CLASSES:
        cause = why_no_prompt(len(corpus.classes), choices) or ""
        prompted = [replace(one, stage=max(one.stage, 4), asked=False, cause=cause) for one in prompted]
    tunes = suits_tuning(corpus) and rows * (1 - surplus(corpus.labels) / len(corpus.labels)) >= FEWEST_TUNED
    found = [
        _contender("the most frequent class", "baseline", "majority", FULL, stage=0),
        _contender("word counts (TF-IDF)", "trained", "tfidf", sizes, stage=3 if many else 0),
        *_trained(choices, sizes, english, gpu, tunes),
        *(_answered(corpus, choices, sizes) if dataset.answer_columns else ()),
        *prompted,
        *_served(dataset, corpus, choices, sampled),
        *_own(choices, english, dev_size),
    ]
    opening = common_arguments(dataset, choices, files | {"split": split, "seed": Each(range(choices.seeds))})

    def whole(own: tuple[str, ...]) -> tuple[str, ...]:
        return own and (*opening, *own, *choices.overrides)

    return [replace(one, arguments=whole(one.arguments), otherwise=whole(one.otherwise)) for one in found]


def common_arguments(dataset: FileDataset, choices: Choices, keys: Settings) -> tuple[str, ...]:
    """Those that open each of `advise`'s sweeps."""
    folder = [f"--config-dir={choices.config_dir}"] if choices.config_dir else []
    common = {"dataset": "file", "data_dir": "", **_dataset(dataset), "overflow": "truncate"}
    return ("-m", *folder, *as_overrides(common | keys))


def endpoint_keys(choices: Choices) -> Settings:
    address = {"model.base_url": choices.base_url} if choices.base_url else {}
    return {"model": choices.server, "model.name": choices.api_model} | address


def small_model(corpus: Corpus, choices: Choices) -> str:
    """The encoder that learns from a large model's answers."""
    return choices.tuned_model or (ENGLISH if reads_as_english(list(map(" ".join, corpus.texts))) else MULTILINGUAL)


def why_no_prompt(classes: int, choices: Choices) -> str | None:
    if classes <= MANY_CLASSES or choices.model:
        return None
    return (
        f"With {classes:,} classes, a prompt must list and score them all for every text, which is too slow for the "
        "default models. Name one with --model or --api-model to test it anyway."
    )


def learning_sizes(rows: int, classes: int) -> list[int]:
    """Below `rows`: from two labels a class or, if that is less, from a quarter of `rows`, as a forecast needs."""
    first = max(2, min(max(SMALLEST_SIZE, 2 * classes), rows // SIZE_RATIO))
    return [size for size in (first * SIZE_RATIO**step for step in range(12)) if 2 * size <= rows]


def reads_as_english(texts: list[str]) -> bool:
    """Judged on words, without links, mentions and tags."""
    sample = re.sub(r"(https?://|[@#])\S+", " ", " ".join(text[:LONG] for text in texts[:: 1 + len(texts) // 300]))
    if not (words := re.findall(r"[^\W\d_]+", sample)):
        return True
    letters = "".join(words)
    if sum(letter > "\u024f" for letter in letters) > 0.2 * len(letters):  # beyond the Latin script
        return False
    with suppress(OSError):  # planning its contender names the cause
        return len(letters) / mean_tokens(LocalModel(ENGLISH).resolve(), [" ".join(words)]) >= LETTERS_PER_TOKEN
    return True


def _contender(title: str, side: Any, method: str, keys: Settings, **options: Any) -> Contender:
    return Contender(title, side, tuple(as_overrides({"method": method} | keys)), **options)


def _trained(choices: Choices, sizes: Settings, english: bool, gpu: bool, tunes: bool) -> Iterator[Contender]:
    own, small = choices.tuned_model, "minilm" if english else "minilm_multilingual"
    name, model = _model(small, own)
    title, frozen = f"a classifier on {name} embeddings", sizes | {"method.tuning_tokens": 0}
    yield _contender(title, "trained", "strong_probe", model | frozen, stage=0, asked=bool(own), default=True)
    if english and not own:
        yield _contender("a classifier on MPNet embeddings", "trained", "strong_probe", {"model": "mpnet"} | frozen)
    if tunes:
        yield _contender(f"a classifier on tuned {name}", "trained", "strong_probe", model | FULL)
    steps = {} if gpu else {"method.max_steps": 60, "method.lr": 1e-4}
    yield _contender(f"SetFit on {name}", "trained", "setfit", model | steps | FULL)
    name, model = _model("roberta" if gpu and english else small, own)
    keys = model | FULL | {"method.validation_share": 0} | ({} if gpu else {"method.lr": 1e-4, "method.epochs": 3})
    title = f"fine-tuning {name}"
    yield _contender(title, "trained", "finetune", keys, stage=2 if own else 3, asked=bool(own), keeps=True)
    yield _contender(f"LoRA on {name}", "trained", "lora", model | FULL)


def _answered(corpus: Corpus, choices: Choices, sizes: Settings) -> Iterator[Contender]:
    small = {"student_model": small_model(corpus, choices)}
    keys: Settings = {f"method.{key}": value for key, value in small.items()}
    yield _contender(STORED, "prompt", "stored_answers", {}, stage=0)
    yield _contender(JOINED, "combined", "answer_probe", keys | sizes, stage=0, default=True)
    if sum(bool(answer_of(text).reply) for text, _ in corpus.unlabelled) >= FEWEST_TO_TEACH:
        keys |= FULL | {"method.teacher": {"name": "answer_probe"} | small, "method.pool_size": TAUGHT_ROWS}
        yield _contender(TAUGHT, "combined", "distill", keys, stage=1)


def _combined(
    dataset: FileDataset, corpus: Corpus, choices: Choices, sizes: Settings, english: bool, gpu: bool
) -> Iterator[Contender]:
    name, model = _model("flan_t5_base", choices.model)
    model, own = model | {"prompt": first_wording(dataset)}, choices.tuned_model or (None if english else MULTILINGUAL)
    keys = model | sizes | {"dev_size": 64} | ({"method.embedder": own} if own else {})
    title = f"{name}'s prompt and your labels together"
    if corpus.several:  # which takes a prompt for each label of each row
        keys = model | sizes | {"method.student_model": own or ENGLISH, "method.teacher": "prompting"}
        yield _contender(title, "combined", "answer_probe", keys)
    else:
        yield _contender(title, "combined", "prompt_probe", keys, stage=1, default=True)
    if len(corpus.unlabelled) >= FEWEST_TO_TEACH:
        keys = model | FULL | {"method.student_model": own or ENGLISH, "method.pool_size": 5000 if gpu else 500}
        keys |= {"method.teacher": "prompting"}
        yield _contender(f"a classifier taught by {name} on your unlabelled rows", "combined", "distill", keys)


def _prompts(
    dataset: FileDataset, choices: Choices, sampled: Settings, dev_size: int, gpu: bool, several: bool
) -> Iterator[Contender]:
    """Each is tested on a sample of the rows, and on all of them if time is left."""
    name, model = _model("flan_t5_base", choices.model)
    plain, dev = model | {"prompt": first_wording(dataset)}, {"dev_size": dev_size}
    ordering, ordered = _model("gpt2_large" if gpu else "smollm2", choices.model)
    pdo = {"scoring": "pmi", "shots": SHOTS, "method.orderings": 24 if gpu else 6, "method.top": 1}
    title = f"prompting {name}"
    found = [
        _contender(title, "prompt", "prompting", plain | {"scoring": "direct"}, stage=1, asked=bool(choices.model)),
        _contender(f"{title}, calibrated", "prompt", "prompting", plain | {"scoring": "batch"}, stage=2),
        _contender(f"five prompts together on {name}", "prompt", "prompt_ensemble", model | dev),
        _contender(f"the best prompt found for {name}", "prompt", "best_prompt", model | {"train_size": 2 * dev_size}),
        _contender(f"{SHOTS} examples in a chosen order on {ordering}", "prompt", "pdo_up", ordered | pdo | dev),
    ]
    if not choices.model:
        found.append(_contender("entailment with BART", "prompt", "nli", {"model": "bart_large_mnli"}))
    for one in found[:2] if several else found:
        yield replace(one, arguments=(*one.arguments, *as_overrides(sampled)))
        if sampled:
            yield replace(one, stage=4, asked=False, after=one.title)


def _served(dataset: FileDataset, corpus: Corpus, choices: Choices, sampled: Settings) -> Iterator[Contender]:
    """On the sample alone, as each row may cost money. The two scoring rules share their requests."""
    if not choices.api_model:
        return
    keys = endpoint_keys(choices) | sampled
    scored = keys | {"prompt": first_wording(dataset)}
    scored |= {"model.logprobs": True} if choices.server == "openai" else {}
    title = f"prompting {choices.api_model} through its API"
    yield _contender(title, "prompt", "prompting", scored | {"scoring": "direct"}, stage=1, asked=True)
    yield _contender(f"{title}, calibrated", "prompt", "prompting", scored | {"scoring": "batch"}, stage=2, needs=title)
    keys["scoring"] = "generate"
    yield _contender(f"{title}, by its answers", "prompt", "prompting", keys, stage=2, asked=True, instead_of=title)


def _own(choices: Choices, english: bool, dev_size: int) -> Iterator[Contender]:
    """The methods that the user named. Planning finds each one's side, and which of the two models it can use."""
    encoder = _model("minilm" if english else "minilm_multilingual", choices.tuned_model)[1]
    for title in choices.methods:
        method, *overrides = shlex.split(title) or [""]
        first, second = (
            (*as_overrides({"method": method, "dev_size": dev_size} | model | FULL), *overrides)
            for model in (encoder, _model("flan_t5_base", choices.model)[1])
        )
        yield Contender(title, "trained", first, 1, True, otherwise=second)


def first_wording(dataset: FileDataset) -> str:
    return "question" if dataset.instruction is None else "instruction"


def _model(config: str, name: str | None) -> tuple[str, Settings]:
    named = {"model.name": name, "model.chat": "auto"} if name else {}
    return PurePath(name).name if name else TITLES.get(config, config), {"model": config} | named


def _dataset(dataset: FileDataset) -> Settings:
    values = ((key, getattr(dataset, key.name)) for key in fields(dataset))
    own = {key.name: value for key, value in values if value not in (None, "", {}, key.default)}
    known = {"_target_", *(key.name for key in fields(FileDataset))}
    own |= {"_target_": target_of(dataset)} if isinstance(dataset, AmendedFile) else {}
    return {f"{'+' * (key not in known)}dataset.{key}": value for key, value in own.items()}
