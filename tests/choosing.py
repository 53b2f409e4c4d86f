"""Which tests `--quick` runs, and in which order all run. A new test needs no mark."""

import _posixsubprocess
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

SLOW_PROGRAMS = re.compile(r"python|icl-bench|slurm|sinfo|llama|latex|chromium")
FIRST = ("launchers/", "device/", "test_tutorials", "advice/", "engine/test_served", "tracking/", "predict/")
"""Their files take longest. One of them at the end would leave a core idle."""
FILE_SECONDS = 2
"""Of processor time, after which `--quick` goes on to the next file."""


def slow_files_first(items):
    def place(item):
        return next((at for at, start in enumerate(FIRST) if item.nodeid.startswith(f"tests/{start}")), len(FIRST))

    return sorted(items, key=place)


def first_cases(items):
    """One for each test function. The launchers' tests start processes from threads, where no skip is seen."""
    firsts = {}
    for item in (item for item in items if not item.nodeid.startswith("tests/launchers/")):
        firsts.setdefault((item.path, item.originalname), item)
    return list(firsts.values())


class Allowance:
    """A plugin that skips the rest of a file that has had its time."""

    def __init__(self):
        self.spent = Counter()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        if self.spent[item.path] > FILE_SECONDS:
            pytest.skip("its file has had its time")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        start = time.process_time()
        try:
            return (yield)
        finally:
            self.spent[item.path] += time.process_time() - start


def skip_what_is_slow(patch):
    """A test is skipped as it starts Python, SLURM, a server, LaTeX or a browser, or loads pretrained weights."""
    from transformers import PreTrainedModel

    start, load = subprocess.Popen.__init__, PreTrainedModel.from_pretrained.__func__

    def start_if_quick(self, args, *more, **options):
        if SLOW_PROGRAMS.search(str(args)):
            pytest.skip("starts a program")
        start(self, args, *more, **options)

    def load_if_tiny(cls, name, *more, **options):
        if not Path(name).is_dir():
            pytest.skip("loads pretrained weights")
        return load(cls, name, *more, **options)

    patch.setattr(subprocess.Popen, "__init__", start_if_quick)
    patch.setattr(_posixsubprocess, "fork_exec", lambda *_: pytest.skip("starts a program"))  # as pools of processes do
    patch.setattr(PreTrainedModel, "from_pretrained", classmethod(load_if_tiny))
