"""What methods and their parts give to a run's id. docs/extending.md tells an author how to keep it."""

from collections.abc import Iterator
from dataclasses import MISSING, asdict, dataclass, field, fields
from inspect import get_annotations, isclass
from typing import Any, ClassVar

from icl_bench.tracking.migrations import FORMAT_1_TARGETS

FORMAT_1_NAMES = {new: old for old, new in FORMAT_1_TARGETS.items()}
"""A method of 0.1.0 keeps the path that it had then as its name in ids."""


@dataclass(frozen=True, kw_only=True)
class Component:
    """A method or a part of one. A field that holds another is given by name, or as `{name: NAME, KEY: VALUE}`."""

    group: ClassVar[str] = "method"  # the folder of its configs
    sources: ClassVar[tuple[str, ...]] = ()  # the keys of `seeds` that it depends on

    id_name: ClassVar[str]
    """Stands for the class in run ids, wherever the class is moved."""
    id_keys: ClassVar[tuple[str, ...]] = ()
    """The class's keys that are always part of an id. Any other is part of it only away from its default."""
    renamed_keys: ClassVar[dict[str, str]] = {}
    """Each old key's new name. Old configs and records still open, and ids keep the old name."""

    @property
    def id_version(self) -> int:
        """Raise it when a correction changes results. A plugin that does not set it is known by its source."""
        return 1


@dataclass(frozen=True, kw_only=True)
class Part(Component):
    """A piece of a method that comes from a config of its own, such as a retriever."""

    def identity(self) -> dict[str, Any]:
        """Its name and the keys that can change a result, as keys of its method."""
        keys = {f"{self.group}.{key}": value for key, value in declared_values(self).items()}
        return {self.group: declared_name(type(self))} | keys


def part_types(cls: Any) -> dict[str, type[Component]]:
    """The keys that hold a part or another method, with what each must be."""
    return {key.name: key.type for key in fields(cls) if isclass(key.type) and issubclass(key.type, Component)}


def with_its_parts(component: Component) -> Iterator[Component]:
    yield component
    for key in part_types(component):
        yield from with_its_parts(getattr(component, key))


def derived(default: Any) -> Any:
    """A key that `bind` fills in from the model or the data. Another value for it is refused."""
    return field(default=default, metadata={"derived": True})


def neutral(default: Any) -> Any:
    """A key that can't change a result, and so is no part of an id."""
    return field(default=default, metadata={"neutral": True})


def marked_keys(component: Component, *marks: str) -> list[str]:
    return [key.name for key in fields(component) if key.metadata.keys() & marks]


def declared_name(cls: type) -> str:
    """The class's own `id_name`, which is not inherited. A class that declares none is known by its path."""
    return FORMAT_1_NAMES.get(path := f"{cls.__module__}.{cls.__qualname__}") or vars(cls).get("id_name", path)


def declared_values(method: Any) -> dict[str, Any]:
    """A method's keys, without the neutral ones, and those that were added later and sit at their default."""
    defaults, left_out = _later_defaults(type(method)), marked_keys(method, "neutral")
    return {
        key: "null" if value is None and key in defaults else value  # as an id leaves None out
        for key, value in asdict(method, dict_factory=_without_empty_questions).items()
        if (key not in defaults or value != defaults[key]) and key not in left_out
    }


def _without_empty_questions(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """A `Template` has `questions` only with several labels a row, and they are part of an id only then."""
    return {key: value for key, value in items if key != "questions" or value or "label_words" not in dict(items)}


def _later_defaults(cls: Any) -> dict[str, Any]:
    first_keys = set()
    for base in cls.__mro__:
        own = vars(base)
        first_keys |= set(own.get("id_keys", () if "id_name" in own else get_annotations(base)))
    return {
        key.name: key.default if key.default_factory is MISSING else key.default_factory()
        for key in fields(cls)
        if key.name not in first_keys
    }
