"""Hydra builds only classes that it has found in a module like this one, so a class here stands for each executor."""

from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.plugins import plugin
from hydra_plugins.icl_bench_launchers._options import LocalConf, SlurmConf


class Local(plugin.Plugin):
    def __new__(cls, **options: Any) -> Any:
        from hydra_plugins.icl_bench_launchers._local import LocalExecutor

        return LocalExecutor(LocalConf(**options))


class Slurm(plugin.Plugin):
    def __new__(cls, **options: Any) -> Any:
        from hydra_plugins.icl_bench_launchers._slurm import SlurmExecutor

        return SlurmExecutor(SlurmConf(**options))


ConfigStore.instance().store(group="hydra/launcher", name="local", node=LocalConf, provider="icl-bench")
ConfigStore.instance().store(group="hydra/launcher", name="slurm", node=SlurmConf, provider="icl-bench")
