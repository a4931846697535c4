"""Ports for servers that take a while to start."""

import socket
from contextlib import ExitStack, suppress

# Linux hands out those from 32768 to any process, and the stack has those around 21400 and 31400.
UNCLAIMED = range(24_000, 30_000, 10)
_untried = iter(UNCLAIMED)


def free_ports(count=1):
    """The first of `count` free ports in a row, none of which this process was given before."""
    for first in _untried:
        with suppress(OSError), ExitStack() as held:
            for port in range(first, first + count):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
    raise OSError(f"No port is free in {UNCLAIMED}.")
