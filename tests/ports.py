"""Ports for servers that take a while to start."""

import os
import socket
from contextlib import ExitStack, suppress

# Linux hands out those from 32768 to any process, and the stack has those around 21400 and 31400.
UNCLAIMED = range(24_000, 30_000, 10)
# Each of xdist's processes has ports of its own.
_process = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_untried = iter(UNCLAIMED[_process :: int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))])


def free_ports(count=1):
    """The first of `count` free ports in a row, none of which this process was given before."""
    for first in _untried:
        with suppress(OSError), ExitStack() as held:
            for port in range(first, first + count):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
    raise OSError(f"No port is free in {UNCLAIMED}.")
