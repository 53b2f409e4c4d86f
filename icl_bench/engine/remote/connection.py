"""JSON requests to a server that may be starting, may die, and may come back."""

import json
import os
import shlex
import signal
import socket
import subprocess
import tempfile
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import urllib3

from icl_bench.engine.models.served_model import ServedModel
from icl_bench.engine.models.server_command import PORT
from icl_bench.engine.remote.sending import tries
from icl_bench.errors import ServiceError
from icl_bench.interruption import checkpoint
from icl_bench.redact import redact
from icl_bench.terminal import say

AWAY = (429, 502, 503, 504, 529)
"""From a server that is loading or full, or from a proxy that has lost it."""
GRACE = 5
"""Seconds from SIGTERM to SIGKILL."""
WATCHED = f"""exec 3<&0 </dev/null
(trap '' TERM; read line <&3; kill -TERM 0; sleep {GRACE}; kill -KILL 0) &
exec "$@" 3<&-"""
"""The shell becomes the server, and leaves a child that reads a pipe from us. However we end, even by SIGKILL, the
pipe closes, and that child ends the whole process group."""


class Rejected(ServiceError):
    """The server answered a request with an error."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Connection:
    """Starts `spec.command` at the first request. `on_return` runs after each outage, before any request goes on."""

    def __init__(self, spec: ServedModel, health: str, logs: Path | None = None) -> None:
        self.on_return: Callable[[], None] = lambda: None
        self.abandoned = threading.Event()  # tells other threads to stop waiting for the server
        self._spec, self._health, self._logs = spec, health, logs
        self._key = os.environ.get(spec.api_key_env or "", "")
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        self._pool = urllib3.PoolManager(maxsize=256, headers=headers, retries=False)
        self._process: ServerProcess | None = None
        self._lock = threading.RLock()
        self._outages = 0
        self._given_up: str | None = None  # so that a sweep waits once, and not for each of its runs

    @property
    def url(self) -> str:
        return self._process.url if self._process else str(self._spec.base_url)

    def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """GET, or POST with a body."""
        cause, outages = "", 0
        for attempt in tries(self._spec.retries, lambda attempt: min(0.25 * 2**attempt, 30), self.abandoned):
            with self._lock:
                if attempt and outages == self._outages:  # or another thread has seen to it
                    self._recover(cause)
                if self._spec.command and self._process is None:
                    self._start()
                outages = self._outages
            try:
                reply = self._send(path, body, self._spec.timeout)
                if reply.status not in AWAY:
                    self._given_up = None
                    return self._read(path, reply)
                cause = f"HTTP {reply.status}"
            except urllib3.exceptions.HTTPError as error:
                cause = "it timed out" if isinstance(error, urllib3.exceptions.ReadTimeoutError) else "no connection"
        evidence = f" {self._process.last_words()}" if self._process else ""
        raise ServiceError(f"The server at {self.url} did not answer {path}: {cause}.{evidence}")

    def close(self) -> None:
        if self._process:
            self._process.stop()
        self._process = None
        self._pool.clear()

    def _send(self, path: str, body: dict[str, Any] | None, timeout: float) -> Any:
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        return self._pool.request(method, self.url + path, body=data, timeout=timeout, redirect=False)

    def _read(self, path: str, reply: Any) -> Any:
        text = reply.data.decode(errors="replace")
        try:
            if reply.status == 200:
                return json.loads(text)
        except ValueError:
            text = "It is not JSON."
        advice = " Name the variable that holds its key in model.api_key_env." if reply.status in (401, 403) else ""
        message = f"The server at {self.url} answered {path} with HTTP {reply.status}: {redact(text, self._key)[:500]}"
        raise Rejected(message + advice, reply.status)

    def _is_ready(self) -> bool:
        try:
            return self._send(self._health, None, 30).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def _start(self) -> None:
        if self._given_up:
            raise ServiceError(self._given_up)
        self._process = process = ServerProcess(str(self._spec.command), self._logs)
        say(f"Starting a server for {self._spec.name} at {self.url}. Its log: {process.log}")
        try:
            if not self._wait(lambda: process.alive):
                cause = f"was not ready in model.startup_timeout={self._spec.startup_timeout:g} seconds"
                self._given_up = (
                    f"The server {cause if process.alive else 'ended at its start'}. {process.last_words()}"
                )
                raise ServiceError(self._given_up)
        except BaseException:
            self.close()
            raise

    def _recover(self, cause: str) -> None:
        if self._is_ready():
            pass
        elif self._spec.command:
            say(f"The server for {self._spec.name} has stopped answering.")
            self.close()
            self._start()
        else:
            if self._spec.startup_timeout and not self._given_up:
                say(f"Waiting up to {self._spec.startup_timeout:g} seconds for the server at {self.url}.")
            if self._given_up or not self._wait(lambda: True):
                self._given_up = f"The server at {self.url} does not answer: {cause}. Start it, and repeat the command."
                raise ServiceError(self._given_up)
        self._outages += 1
        self.on_return()

    def _wait(self, hopeful: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + self._spec.startup_timeout
        while not self._is_ready():
            checkpoint()
            if self.abandoned.wait(0.2):
                raise ServiceError("The wait for the server was interrupted.")
            if not hopeful() or time.monotonic() > deadline:
                return False
        return True


class ServerProcess:
    """A server that this process starts, and that can't outlive it."""

    def __init__(self, command: str, logs: Path | None = None) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.log = (logs or Path(tempfile.gettempdir())) / f"server-{uuid.uuid4().hex[:8]}.log"
        self.log.parent.mkdir(parents=True, exist_ok=True)
        words = [word.replace(PORT, str(port)) for word in shlex.split(command)]
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                ["sh", "-c", WATCHED, "sh", *words],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.stop = weakref.finalize(self, _stop, self._process)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def last_words(self) -> str:
        lines = self.log.read_bytes()[-1500:].decode(errors="replace").strip().splitlines()[-5:]
        return redact("\n".join([f"Its log, {self.log}, ends:", *lines]))


def _stop(process: "subprocess.Popen[bytes]") -> None:
    assert process.stdin
    process.stdin.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE)
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
