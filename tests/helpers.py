"""Plain functions that several test modules use."""

import csv
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from icl_bench.tracking.records import Records
from icl_bench.tracking.store import Store

TESTS = Path(__file__).parent
GPT2, SMOLLM2, FLAN = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"
ICL_BENCH = [sys.executable, "-m", "icl_bench"]


def lacking(what):
    """CI must have everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def pretrained(name):
    from icl_bench.engine.models.local_model import LocalModel

    try:
        LocalModel(name).resolve()
    except OSError:
        lacking(f"the model {name}")
    return name


def records(folder, details=False):
    found = Records(Path(folder))
    return [found.read(run_id, details) for run_id in sorted(found.statuses())]


def tracked(folder):
    """MLflow's own runs, with no sync and no merging of doubles."""
    with (store := Store(Path(folder))).opened():
        return list(store.search(store.experiments()))


def assert_each_once(folder, seeds):
    found = sorted((int(run.data.params["seed"]), run.info.status) for run in tracked(folder))
    assert found == [(seed, "FINISHED") for seed in seeds]


def write_rows(path, rows, **options):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **options).writerows(rows)
    return path


def arbitrary_labels(folder):
    """The overrides for a file in which texts about animals are `red`, and those about tools `blue`."""
    things = {"red": "cat dog horse rabbit goat sheep", "blue": "hammer drill wrench saw chisel spade"}
    frames = ["I saw the {} today", "Where is my {}?", "That {} is old", "We bought a {}", "The {} was in the shed"]
    frames += ["Nobody wants this {}", "Look at her {}", "A {} for sale"]
    rows = [(frame.format(thing), label) for label in things for thing in things[label].split() for frame in frames]
    return ["dataset=file", f"dataset.path={write_rows(folder / 'things.csv', [('text', 'label'), *rows])}"]


def topics(rows, seed=0):
    """Texts about any of three kinds of things, with a list of those as the label and as a stored answer."""
    kinds = {"animal": "cat dog horse goat", "food": "soup bread cheese rice", "tool": "hammer drill wrench saw"}
    random, found = np.random.default_rng(seed), []
    for row in range(rows):
        labels = [name for name in kinds if random.random() < 0.4]
        things = [random.choice(kinds[name].split()) for name in labels] or ["sky"]
        filler = "".join(random.choice(list("abcdefghijklmnop"), 14))
        found.append({"text": f"{filler} {' and '.join(things)} {row}", "label": labels, "said": json.dumps(labels)})
    return pd.DataFrame(found)


def answered_file(folder, frame):
    """The overrides for a new file of `frame`, whose column `said` has the stored answers."""
    frame.to_csv(path := folder / f"{len(list(folder.glob('*.csv')))}.csv", index=False)
    return f"dataset=file dataset.path={path} dataset.answer=said"


def data_for(method, folder):
    """The overrides without which a method can't be planned."""
    if method != "stored_answers":
        return ""
    rows = [(f"Text {'ab'[row % 2] * row}", "xy"[row % 2], "xy"[row % 3 % 2]) for row in range(30)]
    path = write_rows(folder / "answered.csv", [("text", "label", "said"), *rows])
    return f"dataset=file dataset.path={path} dataset.answer=said"


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def answers(url):
    try:
        with urllib.request.urlopen(url, timeout=5) as reply:
            return reply.read() or True
    except OSError:
        return False


@contextmanager
def serving(command, port, **options):
    """A server on loopback, from when it is healthy."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as server:
        try:
            wait_for(lambda: server.poll() is not None or answers(f"http://127.0.0.1:{port}/health"), 240)
            assert server.poll() is None
            yield f"http://127.0.0.1:{port}"
        finally:
            family = psutil.Process(server.pid).children(recursive=True) if server.poll() is None else []
            for process in [server, *family]:
                process.kill()
            wait_for(lambda: not any(alive(child.pid) for child in family))


def mlflow_server(folder, port):
    options = [f"--backend-store-uri=sqlite:///{folder}/mlflow.db", f"--artifacts-destination={folder}/served"]
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1", *options]
    return serving(command, port, env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
