"""Keeps MLflow's UI from a machine's other users, who can all reach its loopback port. uvicorn imports this."""

import asyncio
import os
import socket
import sys
from pathlib import Path

from uvicorn.protocols.http.h11_impl import H11Protocol

SOCKETS = Path("/proc/net/tcp")
"""Linux lists each socket's owner there, and for IPv6 in tcp6."""


class OwnUserOnly(H11Protocol):
    """An SSH tunnel connects as the user who opened it. Root, as whom containers forward ports, can read the store."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if owner(transport.get_extra_info("peername"), transport.get_extra_info("sockname")) not in (os.getuid(), 0):
            transport.abort()


def owner(client: tuple[str, int], server: tuple[str, int]) -> int | None:
    """The user at the client's end. None if it has closed that, whereupon Linux no longer tells."""
    local, remote = (
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}" for host, port in (client, server)
    )
    for table in filter(Path.exists, (SOCKETS, SOCKETS.with_name("tcp6"))):
        for fields in map(str.split, table.read_text().splitlines()):
            if fields[1].endswith(local) and fields[2].endswith(remote):
                return int(fields[7]) if fields[9] != "0" else None
    return None
