"""The API path, against a mock and against a real server, both on loopback."""

import json
import shutil
import sys
import threading
import time
from contextlib import suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import SMOLLM2, free_port, pretrained, records, serving, write_rows

import icl_bench
from icl_bench.data.file_dataset import SAMPLE
from icl_bench.engine.models import server_command
from icl_bench.engine.models.api_model import ApiModel
from icl_bench.engine.remote import chat_backend, replies
from icl_bench.errors import InputError

KEY = "sk-dummy-0123456789"


class Mock(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        with server.lock:
            server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            status, content = server.script(len(server.bodies))
            server.active += 1
            server.peak = max(server.peak, server.active)
        time.sleep(1 if content == "slow" else 0.02)
        with server.lock:
            server.active -= 1
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}
        usage = {"prompt_tokens": 30, "completion_tokens": 1, "total_tokens": 31}
        body = {"model": "mock-1", "choices": [choice], "usage": usage}
        headers = {"Retry-After": "0"}
        if isinstance(content, dict):  # fields of the choice, of the usage or of the error, and headers
            choice |= {
                "finish_reason": content.get("finish", "stop"),
                "message": {"content": content.get("content"), "refusal": content.get("refusal")},
            }
            usage |= content.get("usage", {})
            body, headers = body if status == 200 else {"error": content["error"]}, content.get("headers", headers)
        elif status != 200:
            body = {"error": {"code": content, "message": f"{content}: {self.headers['Authorization']}"}}
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Mock) as server:
        server.bodies, server.lock, server.active, server.peak = [], threading.Lock(), 0, 0
        server.script = lambda number: (200, "Yes")
        url = f"http://127.0.0.1:{server.server_port}/v1"
        server.line = f"run model=openai model.name=mock model.base_url={url} method=prompting test_size=12"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def test_rate_limits_and_time_outs_are_retried_within_the_concurrency(cli, out, mock):
    mock.script = lambda number: {1: (429, "rate_limit"), 2: (429, "rate_limit"), 14: (200, "slow")}.get(
        number, (200, "Yes")
    )
    cli(mock.line, "model.concurrency=3", "model.timeout=0.7")
    [record] = records(out, details=True)
    assert record["details"]["predicted"] == [[1] * 12] and record["metrics"]["tokens"] == 12 * 31
    assert len(mock.bodies) >= 15 and 1 < mock.peak <= 3 and mock.bodies[0]["max_tokens"] == 3 + 12


def test_an_exhausted_quota_fails_the_run_which_resumes_and_leaks_no_key(cli, out, mock):
    mock.script = lambda number: (200, "No") if number <= 5 else (429, "insufficient_quota")
    result = cli(mock.line, "model.concurrency=1", status=1)
    assert len(mock.bodies) == 6 and "insufficient_quota" in result.err and KEY not in result.err
    assert not [path for path in out.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    assert [row["status"] for row in cli("export").rows] == ["failed"]
    mock.script = lambda number: (200, "No")
    cli(mock.line)
    assert len(mock.bodies) == 6 + 7
    assert [(row["status"], row["error"]) for row in cli("export").rows] == [("finished", "")]


def test_a_lasting_time_out_is_a_failure_and_not_a_wrong_answer(cli, out, mock):
    mock.script = lambda number: (200, "slow")
    assert "timed out" in cli(mock.line, "model.timeout=0.1", "model.retries=1", status=1).err
    assert "metrics" not in records(out)[0]


def test_answers_that_are_no_label_stop_a_run_early_and_in_the_papers_way_are_wrong(cli, out, mock):
    mock.script = lambda number: (200, [None, "", "Not sure"][number % 3])
    assert "name no label" in cli(mock.line, "-m", "seed=0,1", status=1).err and len(mock.bodies) == 1 + 8
    shutil.rmtree(out / "failures")
    cli(mock.line, "whole_replies=false")
    assert mock.bodies[-1]["max_tokens"] == 4 and "response_format" not in mock.bodies[-1]
    assert [records(out)[0]["metrics"][name] for name in ("accuracy", "unparsed_share")] == [0, 1]


@pytest.mark.parametrize(
    "outcome", [(200, ""), (422, "unexpected_field"), (500, {"error": {"message": "Bad 'response_format' type"}})]
)
def test_a_server_that_cannot_follow_a_schema_is_asked_without_one(cli, out, mock, outcome):
    mock.script = lambda number: outcome if "response_format" in mock.bodies[-1] else (200, "Yes")
    cli(mock.line)
    assert len(mock.bodies) == 1 + 12 and records(out)[0]["environment"]["limits"] == {"structured": False}


def test_the_request_cap_holds(cli, mock):
    assert "max_requests=5" in cli(mock.line, "model.max_requests=5", status=1).err
    assert len(mock.bodies) == 5


def test_an_unknown_model_costs_one_request(cli, mock):
    mock.script = lambda number: (404, "model_not_found")
    assert "3 runs failed" in cli(mock.line, "-m", "seed=0,1,2", status=1).err
    assert len(mock.bodies) == 1


@pytest.mark.parametrize("override", ["scoring=pmi", "method=pdo_up", "model.base_url=http://me:hunter2@127.0.0.1/v1"])
def test_what_an_endpoint_cannot_serve_is_refused_at_planning(cli, out, mock, override):
    result = cli(mock.line, override, status=1)
    assert (
        result.err.splitlines()[-1].startswith("Error: ")
        and "hunter2" not in result.err
        and not mock.bodies
        and not records(out)
    )


def test_a_real_server_gives_the_answers_of_the_same_model_run_here(cli, out):
    port = free_port()
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", pretrained(SMOLLM2), "--dtype=float32"]
    with serving([*command, "--host=127.0.0.1", f"--port={port}"], port) as url:
        cli(
            f"run model=openai model.name={SMOLLM2} model.base_url={url}/v1 model.concurrency=1 "
            f"method=icl shots=2 test_size=4 method.max_tokens=4"
        )
    cli("run model=smollm2 method=icl shots=2 test_size=4 whole_replies=false")
    served, local = (
        sorted(json.loads(line)[1][0] for line in shard.read_text().splitlines())
        for shard in out.glob("cache/replies-*/*")
    )
    assert len(served) == 4 and all(served) and served == local
    assert all(record["metrics"]["tokens"] > 400 for record in records(out))


@pytest.mark.parametrize(("temperature", "shared"), [(0, True), (0.7, False), ("null", False)])
def test_seeds_share_replies_only_where_nothing_is_sampled(cli, out, mock, tmp_path, temperature, shared):
    line = f"{mock.line} -m seed=0,1 model.temperature={temperature} dataset=file dataset.path={SAMPLE}"
    cli(line, f"dataset.test_path={write_rows(tmp_path / 'test.csv', [('text', 'label'), ('Fine.', 'positive')])}")
    assert len(mock.bodies) == (1 if shared else 2)
    assert {record["settings"].get("model.id_version") for record in records(out)} == {None if shared else 2}


def test_a_reasoning_model_that_the_users_limit_cuts_off_fails_early(cli, out, mock):
    mock.script, line = lambda number: (200, {"content": "", "finish": "length"}), f"{mock.line} method.max_tokens=50"
    assert "Raise method.max_tokens" in cli(line, "-m", "seed=0,1", status=1).err and len(mock.bodies) == 8
    mock.script = lambda number: (200, "Yes" if number in (9, 10, 11) else {"content": "", "finish": "length"})
    said = cli(line, "model.extra={reasoning_effort:low}").err
    assert "most answers were cut off" in said and "no label word" not in said
    assert mock.bodies[-1]["reasoning_effort"] == "low" and icl_bench.results(out).cut_off_share.max() == 0.75


def test_an_error_in_a_reply_is_retried_and_content_may_be_a_list_of_parts(cli, out, mock):
    parts = [{"type": "thinking", "thinking": "No"}, {"type": "text", "text": "Ye"}, {"type": "text", "text": "s"}]
    mock.script = lambda number: (200, {"content": "", "finish": "error"} if number == 1 else {"content": parts})
    cli(mock.line)
    cli(mock.line, "test_size=11")
    assert len(mock.bodies) == 13 and set(icl_bench.results(out).unparsed_share) == {0}


@pytest.mark.parametrize(
    "refusal",
    [
        (400, {"error": {"code": "content_filter", "message": "The response was filtered"}}),
        (403, {"error": {"code": 403, "message": "This model requires moderation. Your input was flagged"}}),
        (200, {"refusal": "I can't help with that."}),
        (200, {"finish": "content_filter"}),
    ],
)
def test_a_refused_prompt_is_one_wrong_answer_and_many_stop_the_run(cli, out, mock, refusal):
    mock.script = lambda number: refusal if number == 1 else (200, "Yes")
    assert "Warning" not in cli(mock.line).err and records(out)[0]["metrics"]["refused_share"] == 1 / 12
    mock.script = lambda number: refusal
    assert "were refused or filtered" in cli(mock.line, "prompt=question", status=1).err


@pytest.mark.parametrize(
    ("message", "advice", "requests"),
    [
        ("'max_tokens' is too large: 4. This model's maximum context length is 32 tokens", "Use fewer shots", 2),
        ("Unsupported parameter: 'max_tokens' is not supported with this model.", "is not supported", 2),
        ("Unrecognized request argument supplied: verbosity", "verbosity", 1),
    ],
)
def test_a_bad_request_gets_its_own_remedy_and_is_fatal_only_for_a_parameter(cli, mock, message, advice, requests):
    mock.script = lambda number: (400, {"error": {"message": message}})
    assert advice in cli(mock.line, "-m", "seed=0,1", status=1).err and len(mock.bodies) == requests


def test_retries_wait_as_asked_or_outlast_a_minute(cli, mock, monkeypatch):
    waits, soon = [], formatdate(time.time() + 100, usegmt=True)
    monkeypatch.setattr(chat_backend, "pause", lambda *args: waits.append(replies.pause(*args)) or 0)
    headers = {1: {"retry-after-ms": "1500", "Retry-After": "9"}, 2: {"Retry-After": soon}} | {
        number: {} for number in range(4, 9)
    }
    mock.script = lambda number: (429, {"error": {}, "headers": headers[number]}) if number in headers else (200, "No")
    cli(mock.line, "model.concurrency=1")
    assert waits[0] == 1.5 and 40 < waits[1] <= 100 and len(waits) == 7 and sum(waits[2:]) > 60


def test_prompts_that_the_endpoint_cuts_fail_the_run_and_are_asked_again(cli, mock):
    mock.script = lambda number: (200, {"content": "No", "usage": {"prompt_tokens": min(2048, 2040 + number)}})
    assert "cuts long prompts to 2,048 tokens" in cli(mock.line, status=1).err
    mock.script = lambda number: (200, "No")
    cli(mock.line)
    assert len(mock.bodies) > 12


def test_openais_key_goes_to_no_other_host_unasked_and_no_secret_is_recorded(monkeypatch):
    """No request is sent."""

    def variable(url, **keys):
        return ApiModel("m", url, **keys).resolve().key_variable

    assert variable(None) == variable("http://localhost:8000/v1") == "OPENAI_API_KEY"
    other = "https://llm.example/v1"
    assert variable(other) is None and variable(other, api_key_env="MINE") == "MINE"
    monkeypatch.setenv("OPENAI_BASE_URL", f"{other}/")
    assert variable(None) == "OPENAI_API_KEY"
    with pytest.raises(InputError, match="may not hold api_key"):
        ApiModel("m", extra={"api_key": KEY})
    with pytest.raises(InputError, match="may hold no key"):
        server_command.check("env HUGGING_FACE_HUB_TOKEN=abc vllm serve m --port {port}")


def test_a_sweeps_cap_holds_over_all_its_workers(cli, mock):
    line = f"{mock.line} -m seed=range(4) hydra/launcher=local hydra.launcher.workers=2 method=icl"
    assert "max_sweep_requests=15" in cli(line, "model.max_sweep_requests=15", status=1).err
    assert 13 <= len(mock.bodies) <= 15
