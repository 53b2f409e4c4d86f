"""Work that libraries repeat for every command, and that a process with hundreds of commands need do only once.

The results are the libraries' own. Commands that tests start as processes take none of these shortcuts.
"""

import pickle
import re
from dataclasses import replace
from functools import cache, wraps
from pathlib import Path

import omegaconf.base
from hydra._internal import config_loader_impl
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.defaults_list import Overrides
from hydra._internal.hydra import Hydra
from hydra.core.config_store import ConfigStore
from hydra.types import RunMode

ROOT = Path(__file__).resolve().parents[1]


def fixed_sources(repo):
    """Where Hydra looks for configs. None if that is a folder outside the project, which a test may write to."""
    sources = tuple((source.scheme(), source.provider, source.path) for source in repo.get_sources())
    fixed = all(scheme != "file" or _is_ours(path) for scheme, _, path in sources)
    return sources if fixed else None


@cache
def _is_ours(folder):
    return Path(folder).is_absolute() and Path(folder).resolve().is_relative_to(ROOT)


def remembered(function, key_of):
    """`key_of` takes the same arguments, and gives the repository and a key. Each caller gets a copy of its own."""
    results = {}

    @wraps(function)
    def call(*args, **options):
        repo, key = key_of(*args, **options)
        if not (sources := fixed_sources(repo)):
            return function(*args, **options)
        if (sources, key) not in results:
            results[sources, key] = pickle.dumps(function(*args, **options))
        return pickle.loads(results[sources, key])

    return call


def shorten_hydra(patch):
    """Files are read once, and merged once for each choice of groups. Overrides of values apply every time."""
    get_mode, merge = Hydra.get_mode, ConfigLoaderImpl._compose_config_from_defaults_list
    choose = remembered(
        config_loader_impl.create_defaults_list,
        lambda repo, name, groups, **options: (repo, repr((name, [group.input_line for group in groups], options))),
    )

    def defaults_list(repo, config_name, overrides_list, **options):
        values = Overrides(repo, overrides_list).config_overrides
        groups = [override for override in overrides_list if override not in values]
        return replace(choose(repo, config_name, groups, **options), config_overrides=values)

    def known_mode(self, config_name, overrides, *more, **options):
        if any(re.search("hydra|experiment", override) for override in overrides):
            return get_mode(self, config_name, overrides, *more, **options)
        return RunMode.MULTIRUN

    read = remembered(ConfigRepository.load_config, lambda repo, config_path: (repo, config_path))
    merged = remembered(merge, lambda _, defaults, repo: (repo, repr(defaults)))
    patch.setattr(ConfigRepository, "load_config", read)
    patch.setattr(config_loader_impl, "create_defaults_list", defaults_list)
    patch.setattr(ConfigLoaderImpl, "_compose_config_from_defaults_list", merged)
    patch.setattr(Hydra, "get_mode", known_mode)  # for which it would compose a whole config
    patch.setattr(ConfigStore, "__deepcopy__", lambda self, _: self, raising=False)  # a composition only reads it
    patch.setattr(omegaconf.base, "parse", cache(omegaconf.base.parse))


def shorten_mlflow(patch):
    """It loads all its migrations to name the last, twice for each store that it opens."""
    from mlflow.store.db import utils

    patch.setattr(utils, "_get_latest_schema_revision", cache(utils._get_latest_schema_revision))
