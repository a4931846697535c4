"""The worker's end of a link: `python -m regrasp_node.live.worker MODULE:CLASS DESCRIPTOR`.

It answers each list of parcels with its reports and its problems, or with why it cannot go on.
"""

import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Protocol

from regrasp.core.errors import RegraspError
from regrasp_node.live.parcels import Parcel, Report


class Worker(Protocol):
    """It is made of a `Setup`."""

    grace_s: float
    """How long a problem must last to be told, since a robot's topics appear one by one."""
    problems: list[str]

    def take(self, parcels: list[Parcel]) -> Iterable[Report]: ...


def serve(name: str, connection: Connection) -> None:
    try:
        worker: Worker = resolve_name(name)(connection.recv())
        parcels: list[Parcel] = []
        since_s: dict[str, float] = {}
        while True:
            reports, now_s = list(worker.take(parcels)), time.monotonic()
            since_s = {problem: since_s.get(problem, now_s) for problem in worker.problems}
            lasting = [problem for problem in since_s if now_s - since_s[problem] >= worker.grace_s]
            connection.send((reports, lasting))
            parcels = connection.recv()
    except (RegraspError, ImportError) as error:
        connection.send(f"{str(error).removesuffix('.')}.")


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        serve(sys.argv[1], Connection(int(sys.argv[2])))
