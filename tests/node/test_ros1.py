"""The rospy transport in a process of its own, against ROS 1's own master and tools."""

import signal
import socket
import subprocess
from subprocess import PIPE

import pytest
from rosbags.rosbag1 import Reader, Writer
from rosbags.typesys import Stores, get_typestore

from tests.node import loopback
from tests.node.loopback import python_for, ros_master, running
from tests.node.relayed import relay

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not loopback.has_ros1(), reason="needs Debian's ROS 1"),
]
STORE = get_typestore(Stores.ROS1_NOETIC)
VECTOR = "geometry_msgs/msg/Vector3"


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    settings = loopback.environment(tmp_path_factory.mktemp("ros1"))
    with ros_master(settings):
        yield settings


@pytest.fixture(scope="module")
def node(settings):
    with relay("ros1", ["/force", "joint_states", "/early", "no topic"], settings) as started:
        yield started
        assert started.end() == 0


def ros(settings, *command):
    done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


def play(settings, bag, *options):
    ros(settings, "rosbag", "play", "-q", "--wait-for-subscribers", "--queue=99999", bag, *options)


def test_a_bag_that_is_played_twice_is_heard_whole_and_in_order(node, settings, tmp_path):
    payloads = [
        bytes(STORE.serialize_ros1(STORE.types[VECTOR](x, 0, 0), VECTOR)) for x in range(300)
    ]
    with Writer(tmp_path / "force.bag") as bag:
        connection = bag.add_connection("/force", VECTOR, typestore=STORE)
        for step, payload in enumerate(payloads):
            bag.write(connection, 10**18 + step * 10**6, payload)
    for _ in range(2):
        play(settings, tmp_path / "force.bag")
    assert node.payloads("/force", 600) == payloads * 2
    assert node.heard("/force")[0]["type"] == "geometry_msgs/Vector3"


def test_a_real_bag_comes_with_its_own_definition(node, settings, public_data):
    path = public_data / "logs/ros1/pr2_joint_states.bag"
    with Reader(path) as bag:
        [connection] = bag.connections
        payloads = [bytes(payload) for *_, payload in bag.messages([connection])]
    play(settings, path, "--rate=20")
    assert node.payloads("joint_states", len(payloads)) == payloads
    assert node.heard("joint_states")[0]["schema"] == connection.msgdef.data


def test_typed_subscribers_accept_what_the_node_publishes(node, settings):
    kind, report = "diagnostic_msgs/DiagnosticArray", "{status: [{level: 2, message: slip}]}"
    with running(["rostopic", "pub", "-r", "10", "/report", kind, report], settings):
        assert "slip" in ros(settings, "rostopic", "echo", "-n1", "/reported/status[0]/message")


def test_a_trigger_is_answered(node, settings):
    assert "success: True" in ros(settings, "rosservice", "call", "/ping")


def test_a_second_node_hears_what_is_latched_and_ends_when_ros_kills_it(node, settings):
    with running(["rostopic", "pub", "/early", "std_msgs/String", "ok"], settings, stdout=PIPE):
        node.heard("/early")
        with relay("ros1", ["/early"], settings) as second:
            assert second.payloads("/early") == [b"\2\0\0\0ok"]
            names = ros(settings, "rosnode", "list").split()
            [name] = [name for name in names if name.startswith(f"/regrasp_{second.process.pid}_")]
            ros(settings, "rosnode", "kill", name)
            assert second.process.wait(30) == -signal.SIGINT
    assert node.lost() == 0


def refusal(settings, before=""):
    code = f"from regrasp_node.transports import ros1\n{before}\nros1.RospyTransport()"
    command = [*python_for("ros1"), "-c", code]
    done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=60)
    return done.stderr.splitlines()[-1]


def test_a_missing_master_is_named(tmp_path):
    settings = loopback.environment(tmp_path)
    assert f'No ROS master answers at "{settings["ROS_MASTER_URI"]}"' in refusal(settings)


def test_a_master_that_never_answers_is_not_waited_for(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = {"ROS_MASTER_URI": f"http://127.0.0.1:{mute.getsockname()[1]}"}
        said = refusal(loopback.environment(tmp_path) | address, "ros1.MASTER_PATIENCE_S = 0.2")
    assert "timed out. Start roscore" in said


def test_a_missing_rospy_is_named_with_its_package(tmp_path):
    settings = loopback.environment(tmp_path) | {"PYTHONPATH": ""}
    assert "apt install python3-rospy" in refusal(settings, "ros1.SYSTEM_PACKAGES = '/nowhere'")
