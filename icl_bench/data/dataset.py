"""What all datasets have: text columns, a label column, and the wording of their prompts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from icl_bench.data.corpus import Corpus
from icl_bench.data.descriptions import by_class, read_descriptions
from icl_bench.data.sampling import Sampling, SplitName
from icl_bench.data.spelling import label_key, normalise_text, some
from icl_bench.data.templates import Template
from icl_bench.data.wordings import (
    BUILT_IN,
    PAPERS,
    Style,
    Wording,
    Words,
    build_questions,
    build_template,
    natural_order,
)
from icl_bench.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class DataFolders:
    """`data_dir` stands in for the hub, and `downloads` keeps what was fetched from it."""

    data_dir: Path | None
    downloads: Path


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """`styles` are its wordings by name.

    `instruction`, `template` and `words` replace those of the wordings `minimal` and `instruction`. Any other wording
    takes `words` where it has none of its own.
    """

    text: str | tuple[str, ...]
    label: str | tuple[str, ...]  # several columns hold a yes or no for each label
    name: str | None = None
    instruction: str | None = None
    template: str | None = None
    words: Words | None = None
    descriptions: Any = None  # anything that `read_descriptions` takes, which is replaced by what it gives
    system: str | None = None
    label_name: str | None = None  # what the label tells of a text, as "sentiment"
    order: tuple[str, ...] | None = None  # the classes from lowest to highest, where their names do not tell
    hypotheses: Words | None = None  # for `nli`, by class
    styles: dict[Style, Wording] = field(default_factory=dict)
    balanced: bool | None = None  # for the report's averages; by default, judged from the class counts
    epochs: int | None = None  # of `finetune`, where the method leaves them open

    sorts_classes: ClassVar[bool] = True  # False where the config states their order

    def __post_init__(self) -> None:
        """The content stands in for a path, so that records and saved models need no other file."""
        if self.descriptions is not None:
            object.__setattr__(self, "descriptions", read_descriptions(self.descriptions))

    @property
    def described_classes(self) -> tuple[str, ...]:
        return tuple(entry["label"] for entry in self.descriptions or ())

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.text,) if isinstance(self.text, str) else self.text

    @property
    def label_columns(self) -> tuple[str, ...]:
        return (self.label,) if isinstance(self.label, str) else self.label

    @property
    def answer_columns(self) -> tuple[str, ...]:
        """That of a large model's stored answers, and then that of their confidences, as far as it has them."""
        return ()

    @property
    def trains_on_all(self) -> bool:
        """Whether `train_size` is `full` by default, and not the number of shots."""
        return False

    def none_class(self, classes: Sequence[str]) -> str | None:
        """The label of rows that are of no class, as `classes` spell it if they have it."""
        return None

    def title(self) -> str | None:
        """The name in tables, where it is not the config's."""
        return self.name

    def own_files(self) -> list[Path]:
        """The user's files that it reads. Nothing that comes of them may be more readable than they are."""
        return []

    def anchored(self) -> Self:
        """The same dataset, with paths that hold in any working directory."""
        return self

    def preferences(self, corpus: Corpus) -> tuple[SplitName | None, Sampling | None]:
        """The split and the sampling to use in place of a method's defaults."""
        return None, None

    def load(self, places: DataFolders) -> Corpus:
        raise NotImplementedError

    def wording_names(self) -> tuple[Style, ...]:
        """The built-in wordings, and then the dataset's own."""
        return tuple(dict.fromkeys([*BUILT_IN, *self.styles]))

    def wording(self, style: Style, classes: tuple[str, ...], several: bool = False) -> Template:
        if style not in (names := self.wording_names()):
            raise InputError(
                f"There is no wording {style!r}. Choose one of: {', '.join(names)}; or add dataset.styles."
            )
        own = self.styles.get(style, Wording())
        if style in PAPERS:
            instruction = own.instruction if self.instruction is None else self.instruction
            own = replace(
                own, instruction=instruction, template=self.template or own.template, words=self.words or own.words
            )
        own = replace(own, words=own.words or self.words, system=own.system or self.system)
        described = by_class(self.descriptions, classes)
        plain = ["none of these" if name == self.none_class(classes) else name for name in classes]
        spoken = [entry["name"] or name for entry, name in zip(described, plain, strict=True)]
        words = self.words_of(own.words or {}, classes, "dataset.words", spoken)
        sentences = {word: entry["description"] for word, entry in zip(words, described, strict=True)}
        build = build_questions if several else build_template
        return build(style, own, self.columns, self.label_name or "category", sentences)

    def class_order(self, classes: Sequence[str]) -> list[int]:
        """The classes' numbers, in the order in which a list in a config means them: 2 comes before 10."""
        if self.sorts_classes and list(classes) == sorted(classes, key=normalise_text):
            return natural_order(classes)
        return list(range(len(classes)))

    def in_class_order(self, values: Sequence[T], classes: Sequence[str]) -> tuple[T, ...]:
        """A config's list, with each class's value at that class's number. One of the wrong length is left as it is."""
        if len(values) != len(classes):
            return tuple(values)
        placed = dict(zip(self.class_order(classes), values, strict=True))
        return tuple(placed[number] for number in range(len(classes)))

    def words_of(
        self, given: Words, classes: tuple[str, ...], key: str, names: Sequence[str] | None = None
    ) -> tuple[str, ...]:
        """A word for each class: from the list or the map under the config key `key`, or else its name."""
        if isinstance(given, dict):
            by_name = {label_key(name): word for name, word in given.items()}
            keys = set(map(label_key, classes))
            if strays := [name for name in given if label_key(name) not in keys]:
                raise InputError(f"{key} names {strays[0]!r}, but the classes are: {some(classes, 20)}.")
            pairs = zip(classes, names or classes, strict=True)
            given = tuple(given.get(label, by_name.get(label_key(label), name)) for label, name in pairs)
        else:
            given = self.in_class_order(given, classes)
        if len(given) != len(classes):
            raise InputError(f"{key} has {len(given)} words for {len(classes)} classes: {some(classes, 20)}.")
        if len({normalise_text(word) for word in given} - {""}) < len(given):
            raise InputError(f"{key} must differ and not be blank, but they are: {list(given)}.")
        return tuple(word.strip() for word in given)

    def class_texts(self, classes: tuple[str, ...]) -> tuple[str, ...]:
        """For each class "name: sentence", or as much of that as is given. Empty without descriptions."""
        parts = ((entry["name"], entry["description"]) for entry in by_class(self.descriptions, classes))
        return texts if any(texts := tuple(": ".join(filter(None, own)) for own in parts)) else ()
