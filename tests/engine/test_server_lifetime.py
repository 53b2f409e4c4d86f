"""Which server a run belongs to, and servers that start, die and come back."""

import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack

import numpy as np
import pytest
from helpers import ICL_BENCH, alive, free_port, records, wait_for
from servers import EXACT, llama_command, llama_server, overrides, processes_with, small_smollm2, stand_in

from icl_bench.engine.model_cache import ModelCache
from icl_bench.engine.remote.connection import ServerProcess
from icl_bench.engine.scoring.cache import ReplyCache
from icl_bench.errors import InputError, ServiceError

SWEEP = "run -m dataset=short_reviews method=icl shots=2 prompt=minimal scoring=direct test_size=12 seed=0,1,2"


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    """A name of its own, by which these tests find their servers."""
    (path := tmp_path_factory.mktemp("own") / "own.gguf").hardlink_to(small_smollm2(tmp_path_factory)[1])
    return path


def servers(gguf):
    return [process for process in processes_with(gguf) if process.name() == "llama-server"]


def answered(out):
    return sum(shard.read_bytes().count(b"\n") for shard in out.glob("cache/served-*/*.shard"))


@pytest.fixture
def after_answers(out, monkeypatch):
    """Has `action` called in the middle of a sweep in this process, as its answers reach each of `counts`."""

    def watch(counts, action):
        put = ReplyCache.put

        def put_and_act(*args):
            put(*args)
            if answered(out) in counts:
                action()

        monkeypatch.setattr(ReplyCache, "put", put_and_act)

    return watch


def test_a_server_that_is_killed_twice_changes_no_result_and_nothing_is_asked_twice(
    cli, out, tmp_path, gguf, after_answers
):
    own, killed = ["model=llama_cpp", f"model.command='{llama_command(gguf, EXACT)}'"], []

    def kill():
        killed.extend(servers(gguf))
        killed[-1].kill()

    after_answers((4, 18), kill)
    assert cli(SWEEP, *own).err.count("Starting a server") == 3 and len({server.pid for server in killed}) == 2
    assert not processes_with(gguf)
    cli(SWEEP, *own, folder=tmp_path / "calm")
    assert answered(out) == answered(tmp_path / "calm") == 36
    for ours, calm in zip(records(out, True), records(tmp_path / "calm", True), strict=True):
        assert (ours["id"], ours["details"]["predicted"]) == (calm["id"], calm["details"]["predicted"])
        assert np.abs(np.array(ours["details"]["probs"]) - calm["details"]["probs"]).max() < 1e-5
    assert "Starting" not in cli(SWEEP, *own).err


@pytest.mark.parametrize("launcher", ["basic", "local"])
def test_kill_9_of_the_sweep_leaves_no_server(out, gguf, launcher):
    own = ["model=llama_cpp", f"model.command='{llama_command(gguf)}'", f"hydra/launcher={launcher}"]
    own += ["test_size=48", "seed=range(40)"]  # so that it is still going when it is killed
    with subprocess.Popen([*ICL_BENCH, *SWEEP.split(), *own, f"output_dir={out}"]) as sweep:
        wait_for(lambda: answered(out))
        assert servers(gguf) and sweep.poll() is None
        sweep.kill()
    wait_for(lambda: not processes_with(gguf), 20)


def test_a_server_that_ignores_sigterm_is_killed_with_its_children(tmp_path):
    script = f"trap '' TERM; sleep 60 & echo $$ $! >{tmp_path}/pids; wait"
    server = ServerProcess(f'sh -c "{script}"', tmp_path)
    pids = wait_for(lambda: (tmp_path / "pids").exists() and (tmp_path / "pids").read_text().split())
    server._process.stdin.close()  # as our death does
    wait_for(lambda: not any(alive(int(pid)) for pid in pids), 20)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("no-such-server {port}", "no-such-server: not found"),
        (f'{sys.executable} -c "import time; time.sleep(60)" {{port}}', "was not ready in model.startup_timeout=1"),
    ],
)
def test_a_server_that_does_not_start_fails_all_runs_after_one_try(cli, command, cause):
    said = cli(SWEEP, "model=llama_cpp", f"model.command='{command}'", "model.startup_timeout=1", status=1).err
    assert cause in said and "3 runs failed" in said and said.count("Starting a server") == 1


def test_a_sweep_waits_for_a_server_that_someone_else_restarts(cli, out, gguf, after_answers):
    port, stack = free_port(), ExitStack()
    starting = threading.Timer(0.5, lambda: stack.enter_context(llama_server(gguf, port=port)))

    def restart():
        stack.close()
        starting.start()

    with stack:
        url = stack.enter_context(llama_server(gguf, port=port))
        after_answers((3,), restart)
        assert "Waiting up to" in cli(f"{SWEEP} seed=0 {overrides('llama_cpp', url)}").err
        starting.join()
    assert answered(out) == 12


@pytest.mark.parametrize("kind", ["llama_cpp", "vllm", "sglang", "ollama"])
def test_the_id_holds_what_is_served_and_not_the_address(plan, kind):
    def planned(server, more=""):
        return plan(f"{overrides(kind, server.url)} method=prompting {more}").pending[0]

    with stand_in() as first, stand_in() as second:
        original, moved = planned(first), planned(second)
        assert original.id == moved.id != planned(first, "model.revision=retrained").id
        assert str(first.url.rpartition(":")[2]) not in str(original.settings)
        second.context = 1024
        assert planned(second).id == original.id
        cut = {planned(server, "overflow=truncate").id for server in (first, second)}
        assert len(cut) == (1 if kind == "ollama" else 2)  # whose context is ours to set
        second.weights = "other/weights"
        assert planned(second).settings["model.name"] != original.settings["model.name"]
        assert not [path for path, body in first.requests if body and path != "/tokenize"]  # planning sends no prompt


def test_other_weights_after_planning_or_after_an_outage_are_refused(plan, out):
    port = free_port()
    with stand_in(port=port) as server:
        backend = ModelCache(out).backend(plan(f"{overrides('vllm', server.url)} method=prompting").pending[0].model)
        backend.generate(["One"], 1, "text")
        server.weights = "other/weights"
        with pytest.raises(ServiceError, match="has changed: its path was"):
            backend.generate(["Two"], 1, "text")
    with ExitStack() as stack:  # a request that meets the outage
        threading.Timer(0.5, lambda: setattr(stack.enter_context(stand_in(port=port)), "weights", "third")).start()
        with pytest.raises(ServiceError, match="and is third"):
            backend.server.complete([1], 1)
    assert answered(out) == 1


def test_a_commands_id_holds_its_files_content_and_not_their_place(plan, out, tmp_path):
    def planned(path, flags=""):
        command = f"model.command='/opt/llama-server -m {path} --port {{port}} --log-file={tmp_path}/log.txt {flags}'"
        return plan("model=llama_cpp method=prompting", command).pending[0]

    (path := tmp_path / "a.gguf").write_text("weights")
    original = planned(path)
    (tmp_path / "log.txt").touch()
    assert planned(shutil.copy(path, tmp_path / "b.gguf")).id == original.id != planned(path, "-ctk q4_0").id
    path.write_text("retrained")
    assert planned(path).id != original.id and original.names["model"] == "a"
    with pytest.raises(ServiceError, match="has changed since this run was planned"):
        ModelCache(out).backend(original.model).generate(["One"], 1, "text")


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("model.name=a", "Pass either model.base_url"),
        ("model.command='serve --port 8'", "must hold {port}"),
        ("model.command='serve --port {port} --api-key hunter2'", "no key or token"),
        ("model.base_url=http://me:hunter2@127.0.0.1", "no password"),
    ],
)
def test_bad_settings_are_refused_before_any_request(plan, override, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        plan("model=llama_cpp", override)
    assert "hunter2" not in str(refusal.value)


def test_a_key_reaches_the_server_and_no_file(cli, out, monkeypatch):
    monkeypatch.setenv("SERVER_PASS", "hunter2-hunter2")
    with stand_in() as server:
        line = f"run {overrides('vllm', server.url)} dataset=short_reviews method=prompting prompt=minimal test_size=2"
        cli(line, "scoring=direct", "model.api_key_env=SERVER_PASS")
        assert server.authorization == "Bearer hunter2-hunter2"
        assert "Pass one of these as model.name: smol" in cli(line, "model.name=other", status=1).err
    assert not [path for path in out.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
