"""From plain config data to typed, frozen dataclasses, and back."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields, is_dataclass
from difflib import get_close_matches
from functools import cache
from inspect import isclass, signature
from pkgutil import resolve_name
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from icl_bench.errors import InputError
from icl_bench.methods.base import Method
from icl_bench.methods.identity import Component, part_types

T = TypeVar("T")
REMOVED = {"run", "predict", "evaluate", "export", "for_export", "for_model", "for_dataset", "resolve", "check_model"}
REMOVED |= {"helpers", "ignored", "shares", "saves", "holds_out", "uses_chat", "uses_model", "wordings_asked"}
REMOVED |= {"kinds", "split", "derived", "parts", "settle"}


def unknown_key(prefix: str, key: str, keys: Iterable[str]) -> InputError:
    keys = sorted(name for name in keys if not name.startswith("_"))
    guess = "".join(f" Did you mean {prefix}{close}?" for close in get_close_matches(key, keys, n=1))
    return InputError(f"There is no key {prefix}{key}.{guess} The keys here are: {', '.join(keys)}.")


def typed(cls: type[T], values: Mapping[str, Any], prefix: str = "", also: Iterable[str] = ()) -> T:
    """Check `values` against the fields of `cls`. `also` names further keys for the error about an unknown one."""
    keys = [field.name for field in fields(cls)]  # type: ignore[arg-type]
    if strays := [key for key in values if key not in keys]:
        raise unknown_key(prefix, str(strays[0]), [*keys, *also])
    try:
        return _adapter(cls).validate_python([values])[0]  # type: ignore[arg-type]
    except ValidationError as invalid:
        raise _explained(invalid, values, prefix) from None


def component(group: str, config: Any, base: Any) -> Any:
    """The dataclass that `_target_` names, which must be a `base`."""
    if not isinstance(config, dict) or "_target_" not in config:
        raise InputError(f"The {group} config has no _target_. Begin it with the `defaults` of a bundled one.")
    values = dict(config)
    try:
        cls = resolve_name(target := values.pop("_target_"))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{group}._target_ {target} can't be imported: {error}. Is it on PYTHONPATH?") from error
    if not (isinstance(cls, type) and is_dataclass(cls) and issubclass(cls, base)):
        kind = base.group if isclass(base) and issubclass(base, Component) else group
        raise InputError(f"{group}._target_ {target} is not a dataclass that extends one of icl-bench's {kind}s.")
    if issubclass(cls, Method):
        _refuse_old_contract(cls, target)
    if issubclass(cls, Component):
        for old in cls.renamed_keys.keys() & values:
            values[cls.renamed_keys[old]] = values.pop(old)
    for key, part in part_types(cls).items():
        if isinstance(values.get(key), dict):
            values[key] = component(f"{group}.{key}", values[key], part)
    return typed(cls, values, f"{group}.")


def _refuse_old_contract(cls: type[Method], target: str) -> None:
    """Nothing calls these any more, so the results would silently be those of the class that it extends."""
    strays = sorted(REMOVED.intersection(dir(cls)) - {key.name for key in fields(cls)})
    if len(signature(cls.work).parameters) > 2:
        strays.append("work(task, model)")
    if strays:
        raise InputError(
            f"{target} has `{strays[0]}`, which icl-bench no longer uses. CHANGELOG.md says what takes its place."
        )


def target_of(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"


def config_of(value: Any) -> dict[str, Any]:
    parts = {key: config_of(getattr(value, key)) for key in part_types(value)}
    return {"_target_": target_of(value)} | asdict(value) | parts


@cache
def _adapter(cls: Any) -> TypeAdapter[Any]:
    """Of a list, as pydantic takes no config for a bare dataclass."""
    return TypeAdapter(list[cls], config=ConfigDict(coerce_numbers_to_str=True, extra="forbid", allow_inf_nan=False))


def _explained(invalid: ValidationError, values: Mapping[str, Any], prefix: str) -> InputError:
    wanted: dict[str, list[str]] = {}
    for error in invalid.errors():
        if isinstance(own := error.get("ctx", {}).get("error"), InputError):
            return own
        key = str(error["loc"][1])
        if isinstance(error["input"], bool) and error["type"] == "string_type":
            return InputError(
                f"{prefix}{key} holds the boolean {str(error['input']).lower()} where a word belongs. YAML reads a "
                'bare Yes, No, On, Off, True or False so: put quotes around it, as in "Yes".'
            )
        wanted.setdefault(key, []).append(error["msg"].removeprefix("Input should be ").split(", unable")[0])
    return InputError(
        " ".join(
            f"{prefix}{key} is {values[key]!r}; expected {' or '.join(dict.fromkeys(kinds))}."
            if key in values
            else f"{prefix}{key} is missing."
            for key, kinds in wanted.items()
        )
    )
