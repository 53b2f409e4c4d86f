"""Who may connect to `icl-bench ui`."""

import asyncio
import os

import pytest
from uvicorn import Config
from uvicorn.server import ServerState

from icl_bench.tracking import private_ui


async def application(scope, receive, send):
    await send({"type": "http.response.start", "status": 204})
    await send({"type": "http.response.body"})


async def first_line():
    config, loop = Config(application, log_config=None), asyncio.get_running_loop()
    async with await loop.create_server(
        lambda: private_ui.OwnUserOnly(config, ServerState(), {}), "127.0.0.1"
    ) as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writer.write(b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        try:
            return await reader.readline()
        except ConnectionResetError:
            return b""
        finally:
            writer.close()


@pytest.mark.skipif(not private_ui.SOCKETS.exists(), reason="needs Linux")
def test_the_ui_answers_its_own_user_and_no_other(monkeypatch):
    found, owner = [], private_ui.owner
    monkeypatch.setattr(private_ui, "owner", lambda *ends: found.append(owner(*ends)) or found[-1])
    assert b"204" in asyncio.run(first_line()) and found == [os.getuid()]
    monkeypatch.setattr(private_ui, "owner", lambda *ends: os.getuid() + 1)
    assert asyncio.run(first_line()) == b""
