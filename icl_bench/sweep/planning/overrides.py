"""Reading and writing Hydra's override syntax."""

import math
import re
import shlex
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import OverrideParseException

from icl_bench.errors import InputError

GROUPS = ("model", "dataset", "method")
WORDING = re.compile(r"dataset\.(template|instruction|system|styles\b.*)")
KEYWORDS = ("null", "true", "false", "inf", "nan")


class Each(tuple[Any, ...]):
    """The values of a swept key."""


@cache
def parsed(override: str) -> Override:
    return OverridesParser.create().parse_overrides([override])[0]


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def literal(value: Any) -> str:
    """An override's value that stays this text, or list of texts, whatever quotes, commas or `${` it holds."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(literal, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        escaped = {re.sub(r"([\\()\[\]{}:=, ])", r"\\\1", key): item for key, item in value.items()}
        return "{" + ",".join(f"{key}:{literal(item)}" for key, item in escaped.items()) + "}"
    text = str(value)
    if re.fullmatch(r"[A-Za-z_/][\w/.-]*", text, re.ASCII) and text.lower() not in KEYWORDS:
        return text
    return QuotedString(re.sub(r"(\\*)\$\{", r"\1\1\\${", text), Quote.single).with_quotes()


def as_overrides(settings: Mapping[str, Any]) -> list[str]:
    """In the form that a record keeps, so that `icl-bench run` can repeat any run."""

    def written(value: Any) -> str:
        if isinstance(value, Each):
            return ",".join(map(written, value))
        return repr(value) if type(value) in (int, float) else literal(value)

    return [f"{key}={written(value)}" for key, value in settings.items()]


def quoted_if_needed(override: str, multirun: bool) -> str:
    """Hydra's grammar has no place for a bare `é`, `(` or `{`, and the shell has taken the user's quotes off."""
    key, _, value = override.partition("=")
    try:
        parsed(override)
    except OverrideParseException as error:
        quoted = f"{key}={literal(value)}"
        if not re.fullmatch(r"[+~]*[\w./@]+", key, re.ASCII) or not value:
            raise InputError(f"{override!r} is not an override, which has the form KEY=VALUE.") from None
        if re.match(r"""[\['"]|\{[^{}]*:|\w+\(.*\)$""", value) or (multirun and "," in value):
            shown = shlex.quote(quoted) if re.search(r'["$`!\\]', quoted) else f'"{quoted}"'
            raise InputError(
                f"{override} can't be read ({str(error).splitlines()[0].split(':')[0]}). Put quotes around each text "
                f"in it, and hide them from the shell. As one text, it is {shown}."
            ) from None
        return quoted
    return override


def with_line_breaks(override: str) -> str:
    """Shells leave a typed `\\n` as it is, and in a wording it means a line break."""
    return re.sub(r"(?<!\\)\\n", "\n", override) if WORDING.fullmatch(key_of(override)) else override


def grid_size(overrides: Sequence[Override]) -> int:
    """The number of cells, without listing them."""

    def size(override: Override) -> int:
        values: Any = override.value()
        if override.is_range_sweep():
            return max(0, math.ceil((values.stop - values.start) / values.step)) if values.step else 0
        return len(values.list) if override.is_choice_sweep() and hasattr(values, "list") else 1

    return math.prod({override.get_key_element(): size(override) for override in overrides}.values())


def deferred(override: str, overrides: Sequence[str]) -> str:
    """A key of a swept group, as a sweep of one value.

    Hydra tries plain overrides on the group's default choice before it sweeps, which would refuse `method.lr=1e-4`
    beside `method=finetune,instruction_tune`.
    """
    key, _, value = override.partition("=")
    group, dot, _ = key.partition(".")
    choices = [parsed(other) for other in overrides if key_of(other) == group]
    swept = choices[-1].is_sweep_override() if choices else "experiment" in map(key_of, overrides)
    if group in GROUPS and dot and swept and not parsed(override).is_sweep_override():
        return f"{key}=choice({value})"
    return override
