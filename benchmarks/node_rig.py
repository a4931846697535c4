"""The real `regrasp-robot` process on loopback, with a subscriber to what it publishes."""

import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from regrasp.ingest.bags.messages import Topic
from tests.node import loopback
from tests.node.loopback import python_for, ros_master, running, until
from tests.node.relayed import Relay, relay

ALARM, DIAGNOSTICS = "/regrasp/alarm", "/diagnostics"
STATUSES = "diagnostic_msgs/msg/DiagnosticArray"
S = 10**9


def installed_transports() -> list[str]:
    return ["ros2", *["ros1"] * loopback.has_ros1(), *["rclpy"] * loopback.has_ros2()]


@cache
def store_of(transport: str) -> Typestore:
    return get_typestore(Stores.ROS1_NOETIC if transport == "ros1" else Stores.ROS2_JAZZY)


def topic_for(transport: str, name: str, kind: str) -> Topic:
    version, encoding = (1, "ros1") if transport == "ros1" else (2, "cdr")
    text = store_of(transport).generate_msgdef(kind, ros_version=version)[0]
    return Topic(name, kind, encoding, f"ros{version}msg", text.encode())


@dataclass(frozen=True)
class Status:
    """An alarm or a diagnosis, as a subscriber got it."""

    stamp_ns: int
    arrival_ns: int
    message: str
    values: dict[str, str]


@dataclass(frozen=True)
class Rig:
    transport: str
    settings: dict[str, str]
    node: subprocess.Popen[bytes]
    listener: Relay
    clips: Path

    def statuses(self, name: str, first_line: int = 0) -> list[Status]:
        assert self.node.poll() in (None, 0), "the node has crashed"
        lines = self.listener.lines[first_line:]
        return [self._status(line) for line in lines if line.get("name") == name]

    def health(self) -> dict[str, str]:
        """The values of the next diagnosis."""
        known = len(self.listener.lines)
        return until(lambda: self.statuses(DIAGNOSTICS, known))[-1].values

    def settled_health(self) -> dict[str, str]:
        """Those of the first diagnosis that counts no new message."""
        before = self.health()
        while (after := self.health())["messages"] != before["messages"]:
            before = after
        return after

    def stop(self) -> None:
        self.node.send_signal(signal.SIGINT)
        assert self.node.wait(loopback.PATIENCE_S) == 0

    def _status(self, line: dict[str, Any]) -> Status:
        store = store_of(self.transport)
        read = store.deserialize_ros1 if self.transport == "ros1" else store.deserialize_cdr
        array: Any = read(bytes.fromhex(line["payload"]), STATUSES)
        stamp, [status] = array.header.stamp, array.status
        values = {pair.key: pair.value for pair in status.values}
        return Status(stamp.sec * S + stamp.nanosec, line["at_ns"], status.message, values)


@contextmanager
def network(transport: str, folder: Path, domain: int | None = None) -> Iterator[dict[str, str]]:
    """The environment of a graph of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    settings = loopback.environment(folder) | {
        "ROS_DOMAIN_ID": str(domain or loopback.own_domain())
    }
    with ExitStack() as stack:
        if transport == "ros1":
            stack.enter_context(ros_master(settings))
        yield settings


@contextmanager
def rig(
    transport: str,
    arguments: Sequence[object],
    folder: Path,
    domain: int | None = None,
    program: Sequence[object] = (),
) -> Iterator[Rig]:
    """A node that has published its first diagnosis. What it prints is in `folder/node.txt`."""
    program = program or [*python_for(transport), "-m", "regrasp_node"]
    command = [*program, *arguments, "--transport", transport, "--record", folder / "clips"]
    with (
        network(transport, folder, domain) as settings,
        (folder / "node.txt").open("w") as printed,
        running(command, settings, stdin=subprocess.DEVNULL, stdout=printed) as node,
        relay("ros1" if transport == "ros1" else "ros2", [ALARM, DIAGNOSTICS], settings) as heard,
    ):
        started = Rig(transport, settings, node, heard, folder / "clips")
        started.health()
        yield started
