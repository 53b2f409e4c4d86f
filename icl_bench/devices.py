"""The processors at hand, and a pool of processes for them. It does not import torch."""

import gc
import multiprocessing
import os
import platform
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import Executor, ProcessPoolExecutor
from itertools import takewhile

from icl_bench.errors import BenchError

SPREADING = ("auto", "balanced", "balanced_low_0", "sequential")
"""Values of `model.device` that name one of accelerate's ways to spread a model, and no device."""


def visible_gpus() -> list[str]:
    """Entries for CUDA_VISIBLE_DEVICES: the inherited ones, or else every GPU's UUID."""
    if (inherited := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        entries = (entry.strip() for entry in inherited.split(","))
        return list(takewhile(lambda entry: entry not in ("", "-1", "NoDevFiles"), entries))
    return installed_gpus()


def installed_gpus() -> list[str]:
    """UUIDs. A GPU that is split into MIG instances counts as those."""
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True)
    cards = re.split(r"^(?=GPU \d)", listing.stdout if listing.returncode == 0 else "", flags=re.MULTILINE)
    return [
        uuid for card in cards for uuid in re.findall(r"UUID: (MIG-[^)]+)", card) or re.findall(r"UUID: ([^)]+)", card)
    ]


def has_apple_gpu() -> bool:
    """An empty CUDA_VISIBLE_DEVICES hides it too, as that is how a process is kept to the CPU."""
    return (sys.platform, platform.machine()) == ("darwin", "arm64") and os.environ.get("CUDA_VISIBLE_DEVICES") != ""


def require_posix() -> None:
    """Workers, servers and the privacy of outputs rest on POSIX's pipes, process groups and permissions."""
    if platform.system() == "Windows":
        raise BenchError(
            "icl-bench does not run on Windows itself. Use WSL: run `wsl --install` in PowerShell, and install "
            "icl-bench in the Linux that it opens."
        )


def process_pool(processes: int) -> Executor:
    """A fork has nothing to import, but is safe only on Linux and with one thread."""
    if sys.platform == "linux" and threading.active_count() == 1:
        return ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), initializer=gc.freeze)
    from joblib.externals import loky

    return loky.ProcessPoolExecutor(processes)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
