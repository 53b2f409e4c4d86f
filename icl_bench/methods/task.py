"""A run's settings, its model, and the rows that follow from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from icl_bench.data.corpus import Corpus, Text, numbered
from icl_bench.data.sampling import (
    Duplicates,
    Sampling,
    Split,
    SplitName,
    draw,
    families_of,
    published_split,
    split_rows,
    stream,
    stream_seed,
)
from icl_bench.data.templates import Example, Template
from icl_bench.data.wordings import Style
from icl_bench.engine.model_cache import ModelCache
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.types import Model
from icl_bench.errors import require_at_least

Scoring = Literal["auto", "direct", "pmi", "contextual", "batch", "channel", "generate"]
Overflow = Literal["error", "drop_shots", "truncate"]


SOURCE_OF = {"split": "split", "shots": "shots", "orderings": "order", "initialisation": "init", "batches": "batches"}
SOURCE_OF |= dict.fromkeys(("subset", "validation", "dev"), "labels")
"""For each use of randomness, its key of `seeds`."""


@dataclass(frozen=True, kw_only=True)
class Seeds:
    """One for each source of randomness. None is `seed`."""

    split: int | None = None
    labels: int | None = None
    shots: int | None = None
    order: int | None = None
    init: int | None = None
    batches: int | None = None


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The top-level config keys. Once a method has resolved their defaults, None marks one that it ignores."""

    seed: int = 0
    scoring: Scoring | None = None
    shots: int | None = None
    train_size: int | Literal["full"] | None = None
    dev_size: int | None = 256
    test_size: int | None = None
    split: SplitName | None = None
    duplicates: Duplicates | None = None  # None is exact
    sampling: Sampling | None = None
    prompt: Style | None = None
    overflow: Overflow | None = "error"
    whole_texts: bool = True
    whole_replies: bool = True
    seeds: Seeds = field(default_factory=Seeds)
    chat_turns: bool | None = None
    objective: Literal["test", "validation"] | None = None

    def __post_init__(self) -> None:
        require_at_least(self, "", shots=0, train_size=0, dev_size=1, test_size=1)

    def seed_of(self, purpose: str) -> int:
        """The one place where any use of randomness gets its seed."""
        own = getattr(self.seeds, SOURCE_OF.get(purpose, ""), None)
        return self.seed if own is None else own

    def seed_for(self, purpose: str) -> int:
        """For a generator: each purpose has a stream of its own."""
        return stream_seed(self.seed_of(purpose), purpose)


@dataclass(frozen=True, kw_only=True)
class Context:
    """All of a task but its rows, and so all that a fitted object may hold of it."""

    template: Template
    setup: Setup
    model: Model | None = None
    model_cache: ModelCache = field(default_factory=ModelCache)
    columns: Sequence[str] = ("text",)

    @property
    def local(self) -> LocalModel:
        """The model, of a method whose `needs` admit only one that runs here."""
        assert isinstance(self.model, LocalModel)
        return self.model

    @property
    def chat(self) -> bool:
        return self.model is not None and uses_chat(self.model, self.setup)


def uses_chat(model: Model, setup: Setup) -> bool:
    """The `minimal` wording is a text to continue, and every other is a request."""
    return bool(model.chat) and setup.prompt not in (None, "minimal")


@dataclass(frozen=True, eq=False)
class Task:
    """For one seed and split, every method gets the same test rows and the same labelled subset."""

    corpus: Corpus
    context: Context

    @property
    def setup(self) -> Setup:
        return self.context.setup

    @property
    def model(self) -> Model | None:
        return self.context.model

    @property
    def template(self) -> Template:
        return self.context.template

    @cached_property
    def split(self) -> Split:
        setup, near = self.setup, self.setup.duplicates == "near"
        if near and setup.split == "official" and setup.train_size == "full":
            return published_split(self.corpus, setup.seed_of("split"))
        return split_rows(self.corpus, setup.split or "pooled", setup.seed_of("split"), near)

    @property
    def families(self) -> np.ndarray:
        """[row]: a number for the rows that must be held out together."""
        return families_of(self.corpus, self.setup.duplicates == "near")

    @cached_property
    def test(self) -> np.ndarray:
        return self.split.test[: self.setup.test_size]

    @property
    def size(self) -> int:
        """The number of labelled rows."""
        return self.setup.train_size if isinstance(self.setup.train_size, int) else len(self.split.train)

    @cached_property
    def labelled(self) -> np.ndarray:
        """The rows whose labels a method may read. Those of a smaller `train_size` are among them."""
        return np.sort(self.in_labelling_order)

    @cached_property
    def in_labelling_order(self) -> np.ndarray:
        """`labelled`, with those of a smaller `train_size` first."""
        return self.draw(self.split.train, "subset", self.setup.sampling or "natural")[: self.size]

    def unlabelled(self, number: int) -> np.ndarray:
        """Training rows of which only the texts may be read."""
        return self.draw(self.split.train, "dev")[:number]

    def family_turns(self, rows: np.ndarray) -> np.ndarray:
        """[row]: its family's number, by first appearance."""
        return numbered(self.families[rows].tolist())

    def draw(self, rows: np.ndarray, purpose: str, sampling: Sampling = "natural") -> np.ndarray:
        return draw(rows, self.corpus.labels, sampling, self.random(purpose))

    def random(self, purpose: str) -> np.random.RandomState:
        return stream(self.setup.seed_of(purpose), purpose)

    def texts(self, rows: Iterable[int]) -> list[Text]:
        return [self.corpus.texts[row] for row in rows]

    def examples(self, rows: Iterable[int]) -> list[Example]:
        """With several labels a row, an example's label is a tuple of classes."""

        def label(own: np.ndarray) -> Any:
            return tuple(np.flatnonzero(own).tolist()) if own.ndim else int(own)

        return [(self.corpus.texts[row], label(self.corpus.labels[row])) for row in rows]

    def with_rows(self, labelled: np.ndarray, test: np.ndarray) -> "GivenRows":
        return GivenRows(self.corpus, self.context, labelled, test, self.split)

    def with_setup(self, **keys: Any) -> Self:
        return replace(self, context=replace(self.context, setup=replace(self.setup, **keys)))

    def labelled_rows(self) -> "LabelledRows":
        rows = self.in_labelling_order
        return LabelledRows(self.corpus.classes, rows.tolist(), self.examples(rows))


@dataclass(frozen=True, eq=False)
class GivenRows(Task):
    """A task whose rows are named, and not drawn: a validation fold, a teacher's pool, or all the labels there are."""

    in_labelling_order: np.ndarray = field()  # without `field()`, the inherited property would be its default
    test: np.ndarray = field()
    split: Split = field()

    @property
    def size(self) -> int:
        return len(self.in_labelling_order)


class LabelledRows(NamedTuple):
    """All that a saved model may keep of its data."""

    classes: Sequence[str]
    rows: Sequence[int]
    examples: Sequence[Example]

    def task(self, context: Context, queries: Sequence[Text] = ()) -> GivenRows:
        """They keep their numbers, and the rows between them are empty. `queries` are the test rows."""
        rows, end = np.array(self.rows, dtype=np.int64), max(self.rows, default=-1) + 1
        texts = [("",) * len(context.columns)] * end + list(queries)
        labels = np.full(len(texts), len(self.classes) - 1)
        if several := any(isinstance(label, Sequence) for _, label in self.examples):
            labels = np.zeros((len(texts), len(self.classes)), dtype=np.int64)
        for row, (text, label) in zip(self.rows, self.examples, strict=True):
            texts[row] = tuple(text)
            labels[row] = np.isin(range(len(self.classes)), label) if several else label
        corpus = Corpus(texts, labels, tuple(self.classes), np.full(len(texts), "train"), [""] * len(texts))
        return GivenRows(corpus, context, rows, test := np.arange(end, len(texts)), Split(rows, test))
