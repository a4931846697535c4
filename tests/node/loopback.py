"""ROS 1 and ROS 2 that keep to loopback, for tests and benchmarks."""

import os
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from shutil import which

from tests.ports import free_ports

ROOT = Path(__file__).parents[2]
ROS2 = Path(os.environ.get("REGRASP_ROS2", ROOT / ".stack/ros2"))
"""The environment that `make ros2-install` makes, with rclpy and Fast DDS."""
# The ports of these domains lie below those that the other tests take.
DOMAINS = range(1, 51)
CYCLONE = """<CycloneDDS><Domain>
<General>
  <Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>
  <AllowMulticast>false</AllowMulticast>
</General>
<Discovery>
  <ParticipantIndex>auto</ParticipantIndex><Peers><Peer address="127.0.0.1"/></Peers>
</Discovery>
</Domain></CycloneDDS>"""
FAST_DDS = """<profiles xmlns="http://www.eprosima.com">
<transport_descriptors><transport_descriptor>
  <transport_id>loopback</transport_id><type>UDPv4</type>
  <receiveBufferSize>4194304</receiveBufferSize>
  <maxInitialPeersRange>10</maxInitialPeersRange>
  <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
</transport_descriptor></transport_descriptors>
<participant profile_name="loopback" is_default_profile="true"><rtps>
  <userTransports><transport_id>loopback</transport_id></userTransports>
  <useBuiltinTransports>false</useBuiltinTransports>
  <builtin>
    <metatrafficUnicastLocatorList><locator><udpv4/></locator></metatrafficUnicastLocatorList>
    <initialPeersList>
      <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
    </initialPeersList>
  </builtin>
</rtps></participant>
</profiles>"""
PATIENCE_S = 60


_claims = []


def free_domain():
    """One that no other process has been given. The TCP twin of its first port marks it."""
    for domain in DOMAINS:
        with suppress(OSError):
            _claims.append(socket.create_server(("127.0.0.1", 7400 + 250 * domain)))
            return domain
    raise OSError(f"No domain is free in {DOMAINS}.")


own_domain = cache(free_domain)


def has_ros1():
    return all(map(which, ["rosmaster", "rosbag", "rostopic", "rosservice", "rosnode"]))


def has_ros2():
    return (ROS2 / "share/rclpy").is_dir()


def environment(folder):
    """This process's environment, with ROS's settings replaced by ones for loopback."""
    (folder / "fastdds.xml").write_text(FAST_DDS)
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("ROS_", "AMENT_", "RMW_", "FASTRTPS_"))
    }
    return kept | {
        "CYCLONEDDS_URI": CYCLONE,
        "FASTDDS_DEFAULT_PROFILES_FILE": str(folder / "fastdds.xml"),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "ROS_DOMAIN_ID": str(own_domain()),
        "ROS_HOME": str(folder / "ros"),
        "ROS_IP": "127.0.0.1",
        "ROS_MASTER_URI": f"http://127.0.0.1:{free_ports()}",
    }


def python_for(transport):
    """The start of a command that runs Python with regrasp and that transport's modules."""
    if transport != "rclpy":
        return [sys.executable]
    places = os.pathsep.join(map(str, [ROOT, ROOT / "platform", sysconfig.get_path("purelib")]))
    return ["env", f"PYTHONPATH={places}", f"AMENT_PREFIX_PATH={ROS2}", str(ROS2 / "bin/python")]


@contextmanager
def running(command, settings, **options):
    with subprocess.Popen(list(map(str, command)), env=settings, cwd=ROOT, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def ros_master(settings):
    port = int(settings["ROS_MASTER_URI"].rpartition(":")[2])

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with running(["rosmaster", "--core", "-p", port], settings, stdout=subprocess.DEVNULL):
        until(answers)
        yield


def until(condition, patience_s=PATIENCE_S):
    """The condition's first true value."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} did not come true within {patience_s} s")
        time.sleep(0.01)
    return value
