"""The config of every cell of a grid, with a few compositions by Hydra in place of one a cell."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from functools import cache
from pkgutil import resolve_name
from typing import Any

from hydra import compose
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, MissingMandatoryValue, OmegaConfBaseException

from icl_bench.errors import InputError
from icl_bench.methods.identity import part_types
from icl_bench.sweep.planning.components import unknown_key
from icl_bench.sweep.planning.overrides import GROUPS, key_of, parsed
from icl_bench.sweep.planning.spec import SETUP_KEYS

Overrides = tuple[str, ...]


@dataclass(frozen=True)
class Cell:
    overrides: Overrides
    config: dict[str, Any]  # resolved, and without `hydra`
    choices: dict[str, str]  # by config group
    config_dirs: tuple[str, ...] = ()
    interpolates: bool = False

    @classmethod
    def of(cls, config: DictConfig, hydra: DictConfig) -> "Cell":
        own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        try:
            values: Any = OmegaConf.to_container(own, resolve=True, throw_on_missing=True)
        except OmegaConfBaseException as error:
            raise explained(error) from None
        folders = tuple(source.path for source in hydra.runtime.config_sources if source.provider == "command-line")
        interpolates = "${" in str(OmegaConf.to_container(own))
        overrides: Any = OmegaConf.to_container(hydra.overrides.task)  # as typed, with any ${...} unresolved
        return cls(tuple(overrides), values, dict(hydra.runtime.choices), folders, interpolates)


def explained(error: HydraException | OmegaConfBaseException) -> InputError:
    """Hydra's and OmegaConf's complaints as one message."""
    cause: BaseException = error
    while isinstance(cause.__cause__, HydraException | OmegaConfBaseException | InputError):
        cause = cause.__cause__
    if isinstance(cause, InputError):
        return cause
    if isinstance(cause, MissingMandatoryValue):
        return InputError(f"{cause.full_key} has no value. Pass {cause.full_key}=VALUE.")
    if isinstance(cause, ConfigAttributeError | ConfigKeyError) and cause.parent_node is not None:
        return unknown_key(str(cause.full_key).removesuffix(str(cause.key)), str(cause.key), cause.parent_node)
    texts = (str(part).partition("Config search path:")[0].strip() for part in (error, cause))
    return InputError("\n".join(filter(None, dict.fromkeys(texts))))


def with_parts(config: Any, answered: bool) -> Any:
    """A method's config, in which each part that it names, as in `student: setfit`, is that part's own config.

    A part that is null is the one that its field names for data with stored answers, or for `plain` data.
    """
    try:
        keys = part_types(cls := resolve_name(config["_target_"]))
    except (ImportError, AttributeError, ValueError, KeyError, TypeError):  # `component` names the cause
        return config
    parts, defaults = {}, {key.name: key.metadata.get("answered" if answered else "plain") for key in fields(cls)}
    for key in (key for key in keys if key in config):
        given = config[key] or defaults[key]
        own = dict(given) if isinstance(given, dict) else {"name": given}
        if "_target_" not in own:
            own = _named(keys[key].group, key, own.pop("name", None)) | own
        parts[key] = with_parts(own, answered)
    return config | parts


def _named(group: str, key: str, name: Any) -> Any:
    if not name:
        raise InputError(f"method.{key} takes a name, or {{name:NAME,KEY:VALUE}}.")
    try:
        return OmegaConf.to_container(compose(f"{group}/{name}")[group], resolve=True)
    except HydraException as error:
        known = (own for own in GlobalHydra.instance().config_loader().get_group_options(group) if own[0] != "_")
        raise InputError(
            f"method.{key} is {name!r}, and there is no such {group}. There are: {', '.join(known)}."
        ) from error


class Composer:
    def __init__(self, loader: ConfigLoader, master: DictConfig) -> None:
        self._loader, self._master = loader, master
        self.whole = cache(self._compose)

    def _compose(self, overrides: Overrides) -> Cell:
        config = self._loader.load_sweep_config(self._master, list(overrides))
        if config.hydra.runtime.choices["hydra/launcher"] != self._master.hydra.runtime.choices["hydra/launcher"]:
            raise InputError("A swept config chooses a launcher, which Hydra ignores. Pass hydra/launcher= yourself.")
        return Cell.of(config, config.hydra)

    def cells(self, grid: Sequence[Sequence[str]], optional: Collection[str] = ()) -> list[Cell]:
        """Each top-level key is composed once for each of its values, unless one of them reaches into another."""
        rows = self._pruned([_by_root(overrides) for overrides in grid], optional)
        base = self.whole(_joined(rows[0]))
        variants: dict[tuple[str, Overrides], tuple[Any, str | None]] = {}
        for root, part in dict.fromkeys(item for row in rows for item in row.items()):
            if root in SETUP_KEYS and len(part) == 1 and part[0].startswith(f"{root}=") and "$" not in part[0]:
                variants[root, part] = parsed(part[0]).value(), None
                continue
            cell = self.whole(_joined(rows[0] | {root: part}))
            if cell.interpolates or _apart(cell, root) != _apart(base, root):
                break
            variants[root, part] = cell.config.get(root), cell.choices.get(root)
        else:
            if not base.interpolates and all(row.keys() == rows[0].keys() for row in rows):
                return [_assembled(base, row, variants) for row in rows]
        return [self.whole(_joined(row)) for row in rows]

    def _pruned(self, rows: list[dict[str, Overrides]], optional: Collection[str]) -> list[dict[str, Overrides]]:
        """A key goes to those choices of its group that have it. One of them must, unless the key is `optional`."""
        for group in GROUPS:
            parts = {row[group] for row in rows if group in row}
            chosen = {part: tuple(item for item in part if key_of(item) == group) for part in parts}
            if (len(set(chosen.values())) < 2 and not optional) or all(
                part == choice for part, choice in chosen.items()
            ):
                continue
            others = [item for item in _joined(rows[0]) if key_of(item) == "experiment"]
            keys = {choice: self._keys(group, (*others, *choice)) for choice in set(chosen.values())}
            kept = {}
            for part, choice in chosen.items():
                foreign = set(optional).union(*keys.values()) - keys[choice]
                kept[part] = tuple(item for item in part if ".".join(item.split("=")[0].split(".")[:2]) not in foreign)
            rows = [row | {group: kept[row[group]]} if group in row else row for row in rows]
        return rows

    def _keys(self, group: str, overrides: Overrides) -> set[str]:
        return {f"{group}.{key}" for key in self._loader.load_sweep_config(self._master, list(overrides))[group]}


def _by_root(overrides: Sequence[str]) -> dict[str, Overrides]:
    parts: dict[str, Overrides] = {}
    for override in overrides:
        root = key_of(override).partition(".")[0]
        parts[root] = (*parts.get(root, ()), override)
    return parts


def _joined(row: dict[str, Overrides]) -> Overrides:
    return tuple(override for part in row.values() for override in part)


def _apart(cell: Cell, root: str) -> list[dict[str, Any]]:
    return [{key: value for key, value in part.items() if key != root} for part in (cell.config, cell.choices)]


def _assembled(base: Cell, row: dict[str, Overrides], variants: dict[tuple[str, Overrides], Any]) -> Cell:
    found = {root: variants[root, part] for root, part in row.items()}
    config = base.config | {root: value for root, (value, _) in found.items() if root in base.config}
    choices = base.choices | {root: choice for root, (_, choice) in found.items() if choice}
    return Cell(_joined(row), config, choices, base.config_dirs)
