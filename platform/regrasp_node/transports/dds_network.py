"""A DDS participant where ROS 2's environment variables place it, and what its sockets drop."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from threading import Thread

from cyclonedds.core import DDSException, Entity, GuardCondition, ReadCondition, WaitSet
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.qos import Policy, Qos
from cyclonedds.util import duration

from regrasp.core.errors import OutageError, UsageError
from regrasp_node.transports.dds_bytes import ANY_STATE

LARGEST_DOMAIN = 232
# The system grants as much of the buffer as it allows. With these watermarks, a subscriber that
# has frozen cannot make a writer wait. A fixed index lets peers without multicast find the node.
# Cyclone would complain in the terminal of the type objects of Fast DDS, the vendor 1.15.
DEFAULTS = """
<Internal>
  <SocketReceiveBufferSize max="64MiB"/>
  <Watermarks>
    <WhcAdaptive>false</WhcAdaptive><WhcHighInit>64MiB</WhcHighInit><WhcHigh>64MiB</WhcHigh>
  </Watermarks>
</Internal>
<Discovery><ParticipantIndex>auto</ParticipantIndex></Discovery>
<Compatibility><IgnoreTypeInformation>1.15</IgnoreTypeInformation></Compatibility>"""
LOOPBACK = '<General><Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces></General>'
NO_MULTICAST = "<General><AllowMulticast>false</AllowMulticast></General>"
UDP_TABLES = (Path("/proc/net/udp"), Path("/proc/net/udp6"))
INODE_COLUMN, DROPS_COLUMN = 9, 12


def join_domain() -> tuple[Domain, DomainParticipant]:
    number, settings = domain_number(os.environ), cyclone_settings(os.environ)
    try:
        domain = Domain(number, settings)
        return domain, DomainParticipant(number, Qos(Policy.Userdata(b"enclave=/;")))
    except (DDSException, UnicodeEncodeError) as error:
        raise OutageError(
            f"Cyclone DDS could not join domain {number}, and may have said why above. Check "
            "CYCLONEDDS_URI, which must be ASCII and must not name the loopback interface if "
            "ROS_LOCALHOST_ONLY or ROS_AUTOMATIC_DISCOVERY_RANGE already chooses it."
        ) from error


def domain_number(environment: Mapping[str, str]) -> int:
    text = environment.get("ROS_DOMAIN_ID") or "0"
    if not text.isdecimal() or int(text) > LARGEST_DOMAIN:
        raise UsageError(f'ROS_DOMAIN_ID is "{text}". Give a number from 0 to {LARGEST_DOMAIN}.')
    return int(text)


def cyclone_settings(environment: Mapping[str, str]) -> str:
    """Cyclone's configuration. `CYCLONEDDS_URI` comes last, so that it overrides the rest."""
    if environment.get("ROS_SECURITY_ENABLE") == "true":
        raise UsageError(
            "ROS_SECURITY_ENABLE is true, and this transport can neither sign nor encrypt. "
            "Use --transport rclpy."
        )
    own = f"<CycloneDDS><Domain>{DEFAULTS}</Domain></CycloneDDS>"
    reach = f"<CycloneDDS><Domain>{_reach(environment)}</Domain></CycloneDDS>"
    return ",".join([own, reach, environment.get("CYCLONEDDS_URI", "")])


def _reach(environment: Mapping[str, str]) -> str:
    extent = environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE") or "SUBNET"
    peers = [peer for peer in environment.get("ROS_STATIC_PEERS", "").split(";") if peer]
    if environment.get("ROS_LOCALHOST_ONLY") == "1":
        extent, peers = "LOCALHOST", []
    if wrong := [peer for peer in peers if not re.fullmatch(r"[\w.:\[\]-]+", peer, re.ASCII)]:
        raise UsageError(f'ROS_STATIC_PEERS holds "{wrong[0]}". Give hosts, separated by ";".')
    match extent:
        case "SYSTEM_DEFAULT":
            return ""
        case "SUBNET":
            return _peers(peers)
        case "LOCALHOST":
            return (NO_MULTICAST if peers else LOOPBACK) + _peers(["127.0.0.1", *peers])
    raise UsageError(
        f'With ROS_AUTOMATIC_DISCOVERY_RANGE="{extent}" the node would find no publisher. '
        "Set it to SUBNET, LOCALHOST or SYSTEM_DEFAULT."
    )


def _peers(addresses: list[str]) -> str:
    peers = "".join(f'<Peer address="{address}"/>' for address in addresses)
    return f"<Discovery><Peers>{peers}</Peers></Discovery>" if peers else ""


def dropped_datagrams() -> int:
    """How many found a UDP socket of this process full. Only Linux tells, and DDS never does."""
    sockets = set()
    for descriptor in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):  # It was closed meanwhile.
            sockets.add(str(descriptor.readlink()))
    lines = [
        line
        for table in UDP_TABLES
        if table.exists()
        for line in table.read_text().split("\n")[1:-1]
    ]
    rows = map(str.split, lines)
    return sum(int(row[DROPS_COLUMN]) for row in rows if f"socket:[{row[INODE_COLUMN]}]" in sockets)


class Watcher:
    """A thread that calls `work` for as long as any of its readers holds a sample."""

    def __init__(self, participant: DomainParticipant, work: Callable[[], None]) -> None:
        self._waitset = WaitSet(participant)
        self._woken = GuardCondition(participant)
        self._waitset.attach(self._woken)
        self._is_stopped = False
        self._thread = Thread(target=self._run, args=(work,), name="dds", daemon=True)
        self._thread.start()

    def watch(self, reader: Entity) -> None:
        self._waitset.attach(ReadCondition(reader, ANY_STATE))

    def stop(self, patience_s: float) -> None:
        self._is_stopped = True
        self._woken.set(True)
        self._thread.join(patience_s)

    def _run(self, work: Callable[[], None]) -> None:
        forever = duration(infinite=True)
        while not self._is_stopped:
            if self._waitset.wait(forever) and not self._is_stopped:
                work()
