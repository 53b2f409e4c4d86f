"""The checks that run where the launcher puts a model's runs."""

import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import psutil

from icl_bench import __version__
from icl_bench.devices import SPREADING, cores, visible_gpus
from icl_bench.doctor.findings import Findings, Skipped
from icl_bench.doctor.shared_folder import SharedFolder
from icl_bench.engine.model_cache import ModelCache
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.served_model import ServedModel
from icl_bench.engine.models.types import Model
from icl_bench.errors import BenchError, cause_of
from icl_bench.sweep.execution import slurm
from icl_bench.sweep.execution.offline import local_models, require_on_node
from icl_bench.sweep.planning.bill import Rate, matrix_rate
from icl_bench.sweep.planning.spec import Corpora, RunSpec, code_digest
from icl_bench.terminal import count

LIBRARIES = ("torch", "transformers", "numpy", "scikit-learn", "mlflow", "hydra-core", "submitit")


def software() -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return f"icl-bench {__version__} ({code_digest()[:8]}), Python {platform.python_version()}, {libraries}"


@dataclass
class Report:
    host: str = field(default_factory=platform.node)
    findings: Findings = field(default_factory=Findings)
    rate: Rate | None = None


@dataclass(frozen=True)
class Errand:
    """What the runs of one model need of a node."""

    datasets: list[RunSpec]  # a run for each
    files: list[LocalModel]  # the model, if it is local, and its methods' helper models
    folder: SharedFolder
    software: str = field(default_factory=software)

    @classmethod
    def of(cls, specs: Sequence[RunSpec], folder: SharedFolder) -> "Errand":
        local = list(dict.fromkeys(model for spec in specs for model in local_models(spec)))
        return cls(list({spec.data: spec for spec in specs}.values()), local, folder)

    @property
    def spec(self) -> RunSpec:
        return self.datasets[0]

    def run(self) -> Report:
        report, model = Report(), self.spec.model
        findings = report.findings
        findings.check("software", self._same_software)
        findings.check("shared folder", self.folder.reply)
        findings.check("data", self._data)
        at_hand = {each: findings.check("model files", partial(_files, each)) for each in self.files}
        if model and not isinstance(model, LocalModel):
            findings.check("server", partial(_server, model, self.folder.path))
        if "SLURM_JOB_ID" in os.environ and self.files and self.files[0].device != "cpu":
            findings.check("own GPUs", own_gpus)
        if self.files and findings.check("device", self._device):
            from icl_bench.doctor.scoring_paths import check_model
            from icl_bench.doctor.training_paths import check_training

            device = self._one_device()
            rate = matrix_rate(gpu=device.startswith("cuda"))
            if (step_seconds := check_training(findings, device)) and rate.gpu:
                rate = replace(rate, step_seconds=step_seconds)
            if isinstance(model, LocalModel) and at_hand[model]:
                rate = replace(rate, model_flops=check_model(findings, model))
            report.rate = rate
        return report

    def _same_software(self) -> str:
        if (own := software()) != self.software:
            raise BenchError(f"{own}: not the submitting machine's. Check what `hydra.launcher.setup` activates.")
        return "the same"

    def _data(self) -> str:
        for spec in self.datasets:
            try:
                spec.task(Corpora())
            except (BenchError, OSError) as error:
                raise BenchError(
                    f"{platform.node()} can't read {spec.names['dataset']} as the submitting machine does. Keep the "
                    f"data on a file system that the nodes share. It says: {cause_of(error)}"
                ) from error
        return f"the same rows of {', '.join(spec.names['dataset'] for spec in self.datasets)}"

    def _one_device(self) -> str:
        from icl_bench.engine.models.loading import one_device

        model = self.files[0]
        return one_device(replace(model, device="auto") if model.device in SPREADING else model)

    def _device(self) -> str:
        import torch

        device = torch.device(self._one_device())
        torch.ones(1, device=device).item()
        found = [
            f"{torch.cpu.get_capabilities()['cpu_name']}, {count(torch.get_num_threads(), 'thread')} on "
            f"{count(cores(), 'core')}, {psutil.virtual_memory().total / 1e9:,.0f} GB"
        ]
        if device.type == "cuda":
            for number in range(torch.cuda.device_count()):
                free, total = torch.cuda.mem_get_info(number)
                found.append(f"{torch.cuda.get_device_name(number)}, {free / 1e9:.0f} of {total / 1e9:.0f} GB free")
            found.append(f"CUDA {torch.version.cuda}")
        shown = ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID", "SLURM_JOB_PARTITION")
        found += [f"{name}={os.environ[name]}" for name in shown if name in os.environ]
        return f"{device}: {'; '.join(found)}"


def own_gpus() -> str:
    given = os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS")
    allotted, seen = len(given.split(",")) if given else 0, len(visible_gpus())
    found = f"The task sees {count(seen, 'GPU')}, and SLURM gave it {allotted}"
    if seen > allotted and slurm.has_gpus():
        raise BenchError(
            f"{found}, so it may take another job's. Ask for one with hydra.launcher.gpus_per_node, and do not set "
            "CUDA_VISIBLE_DEVICES."
        )
    return found


def _files(model: LocalModel) -> str:
    if folder := require_on_node(model):
        return f"{model.name} is in {folder}"
    return f"{model.name} is not here yet, and the hub answers"


def _server(model: Model, scratch: Path) -> str:
    if not isinstance(model, ServedModel):
        raise Skipped("a request to a chat endpoint may cost money")
    models = ModelCache(scratch)
    try:
        answers = models.backend(model).generate(["The film was"], 1, "raw")
    finally:
        models.stop_servers()
    return f"{model.name} answered a request for one token in {answers.seconds[0]:.2f} s"
