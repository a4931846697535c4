"""The DDS transport in a process of its own, against typed endpoints and ROS 2 itself."""

import json
import os
import signal
import sqlite3
import sys
import time
from dataclasses import asdict
from functools import partial
from subprocess import PIPE

import pytest
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic
from mcap.reader import make_reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from regrasp.core.errors import UsageError
from regrasp_node.transports.dds_bytes import BytesTopic, BytesWriter, delete
from regrasp_node.transports.dds_network import cyclone_settings, domain_number
from regrasp_node.transports.ros2_services import DEFINITIONS
from regrasp_node.transports.ros2_types import dds_type, topic_of, type_hash
from tests.jobs.tracing import ADDRESS, ISOLATED, skip_without_tracer
from tests.node import loopback
from tests.node.loopback import python_for, running, until
from tests.node.relayed import relay
from tests.node.typed_dds import (
    KEPT,
    RELIABLE,
    Grip,
    Request,
    Response,
    String,
    Vector,
    joined,
    matched,
    writer_of,
)

LATCHED = Qos(RELIABLE, Policy.Durability.TransientLocal)
NAMES = ["/force", "bare", "/changing", "/mixed", "/early", "/verdict", "/flood", "/bag", "/own"]


@pytest.fixture(scope="module")
def participant():
    with joined() as own:
        yield own


@pytest.fixture(scope="module")
def early(participant):
    writer = DataWriter(participant, Topic(participant, "rt/early", String), LATCHED)
    writer.write(String("<robot/>"))
    return writer


@pytest.fixture(scope="module")
def node(early, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ros2")
    (messages := folder / "share/cell_msgs/msg").mkdir(parents=True)
    (messages / "Grip.msg").write_text(
        "# At the pads.\ngeometry_msgs/Vector3 force\nfloat32[] pads"
    )
    settings = loopback.environment(folder) | {"AMENT_PREFIX_PATH": f"/nowhere:{folder}"}
    with relay("ros2", NAMES, settings) as started:
        yield started
        assert started.end() == 0


def decoded(line):
    """A message as rosbags reads it by the definition that came with it."""
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(line["schema"], line["type"]))
    return store.deserialize_cdr(bytes.fromhex(line["payload"]), line["type"])


def test_a_later_publisher_is_heard_with_its_type_and_never_held_up(node, participant):
    writer = writer_of(participant, "rt/force", Vector)
    for step in range(200):
        writer.write(Vector(step, 0, -9.5))
    heard = node.heard("/force", 200)
    assert [Vector.deserialize(each).x for each in node.payloads("/force")] == list(range(200))
    assert decoded(heard[-1]).z == -9.5
    [reader] = map(writer.get_matched_subscription_data, writer.get_matched_subscriptions())
    assert reader.qos[Policy.Reliability] == Policy.Reliability.BestEffort


def test_a_name_without_a_slash_is_the_global_topic(node, participant):
    writer = writer_of(participant, "rt/bare", Vector, Qos(Policy.Reliability.BestEffort))
    writer.write(Vector(1, 2, 3))
    assert decoded(node.heard("bare")[0]).y == 2


def test_a_publisher_may_restart_and_change_its_type(node, participant):
    def is_heard(writer, message):
        """A best-effort reader misses what comes before it has discovered the writer."""
        writer.write(message)
        heard = [line for line in list(node.lines) if line.get("name") == "/changing"]
        return heard and asdict(message).items() <= vars(decoded(heard[-1])).items()

    for message in Vector(1, 0, 0), Vector(2, 0, 0), String("three"):
        writer = writer_of(participant, "rt/changing", type(message))
        assert until(partial(is_heard, writer, message))
        delete(writer), delete(writer.topic)


def test_what_was_latched_before_the_node_started_is_heard(node):
    assert decoded(node.heard("/early")[0]).data == "<robot/>"


def test_latched_and_volatile_publishers_of_a_topic_are_each_heard_once(node, participant):
    topic = Topic(participant, "rt/mixed", Vector)
    volatile = matched(DataWriter(participant, topic, KEPT))
    latched = DataWriter(participant, topic, LATCHED)
    until(lambda: len(latched.get_matched_subscriptions()) == 2)
    for count, writer in enumerate([latched, volatile, latched, volatile], 1):
        writer.write(Vector(count, 0, 0))
        heard = node.heard("/mixed", count)
    assert [decoded(line).x for line in heard] == [1, 2, 3, 4]


def test_a_statement_is_read_reliably(node, participant):
    writer = writer_of(participant, "rt/verdict", String)
    [reader] = map(writer.get_matched_subscription_data, writer.get_matched_subscriptions())
    assert reader.qos[Policy.Reliability] != Policy.Reliability.BestEffort


def test_a_users_own_type_comes_with_its_installed_definition(node, participant):
    writer = writer_of(participant, "rt/own", Grip)
    writer.write(Grip(Vector(0, 0, 4), [0.5, 1.5]))
    grip = decoded(node.heard("/own")[0])
    assert (grip.force.z, list(grip.pads)) == (4, [0.5, 1.5])


def test_a_typed_subscriber_reads_what_the_node_publishes(node, participant):
    reader = DataReader(participant, Topic(participant, "rt/said", String), KEPT)
    until(reader.get_matched_publications)
    writer = writer_of(participant, "rt/say", String)
    writer.write(String("héllo"))
    assert until(reader.take)[0].data == "héllo"


def test_a_frozen_subscriber_never_holds_the_node_up(node, participant, tmp_path):
    writer = writer_of(participant, "rt/say", String, Qos(Policy.Reliability.BestEffort))
    with relay("ros2", ["/said"], loopback.environment(tmp_path)) as subscriber:
        until(lambda: writer.write(String("anybody?")) or "/said" in str(subscriber.lines))
        subscriber.process.send_signal(signal.SIGSTOP)
        for count in range(60):
            writer.write(report := String(f"{count:<20000}"))
            assert until(lambda sent=report: String.deserialize(node.payloads("/say")[-1]) == sent)
        # If it were killed, its own service would haunt the later tests for as long as its lease.
        subscriber.process.send_signal(signal.SIGCONT)
        assert subscriber.end() == 0


def test_a_call_is_answered_with_its_own_id_even_if_its_reader_comes_late(node, participant):
    client = Qos(RELIABLE, Policy.Userdata(b"clientid= 1.10.ab;"))
    requests = writer_of(participant, "rq/pingRequest", Request, client)
    requests.write(Request(2**63 + 5, 7, 0))
    until(lambda: {"called": "/ping"} in node.lines)
    time.sleep(0.2)
    replies = DataReader(participant, Topic(participant, "rr/pingReply", Response), client)
    assert until(replies.take) == [Response(2**63 + 5, 7, True, "pöng")]
    [server_in] = map(requests.get_matched_subscription_data, requests.get_matched_subscriptions())
    [server_out] = map(replies.get_matched_publication_data, replies.get_matched_publications())
    ids = {end.qos[Policy.Userdata].data.split(b";")[0] for end in (server_in, server_out)}
    assert len(ids) == 1
    assert ids.pop().startswith(b"serviceid=")


def recorded_by_ros2(logs):
    """The first message of each type in two bags that ROS 2 wrote."""
    with (logs / "mcap/ros2_all_sensor_msgs.mcap").open("rb") as file:
        found = {kind.name: one.data for kind, _, one in make_reader(file).iter_messages()}
    [database] = (logs / "ros2_sqlite/velodyne_vlp32").glob("*.db3")
    query = "select type, data from messages join topics on topics.id = topic_id"
    return found | dict(sqlite3.connect(f"file:{database}?immutable=1", uri=True).execute(query))


def test_bytes_that_ros2_wrote_arrive_unchanged(node, participant, public_data):
    recorded = recorded_by_ros2(public_data / "logs")
    assert len(recorded) > 10
    for count, (kind, payload) in enumerate(recorded.items(), 1):
        writer = matched(BytesWriter(BytesTopic(participant, "rt/bag", dds_type(kind)), KEPT))
        writer.write_bytes(payload)
        line = node.heard("/bag", count)[-1]
        assert line["type"] == kind
        assert line["payload"] == (payload + bytes(-len(payload) % 4)).hex()
        delete(writer), delete(writer.topic)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts what a socket drops")
def test_what_overflows_while_the_node_is_frozen_is_counted(node, participant):
    topic = BytesTopic(participant, "rt/flood", dds_type("std_msgs/msg/Empty"))
    writer = matched(BytesWriter(topic, Qos(Policy.Reliability.BestEffort)))
    assert node.lost() == 0
    node.process.send_signal(signal.SIGSTOP)
    os.waitpid(node.process.pid, os.WUNTRACED)
    for _ in range(sent := 10_000):
        writer.write_bytes(b"\0\1\0\0" + bytes(8000))
    node.process.send_signal(signal.SIGCONT)
    lost = node.lost()
    assert lost > 0
    # Discovery's own datagrams are dropped too.
    until(lambda: len(node.heard("/flood")) + lost >= sent)
    assert len(node.heard("/flood")) + lost < sent + 50


@pytest.mark.slow
@pytest.mark.skipif(not loopback.has_ros2(), reason="needs rclpy: make ros2-install")
@pytest.mark.parametrize("transport", ["ros2", "rclpy"])
def test_a_node_of_ros2_itself_talks_with_the_transport(transport, tmp_path):
    settings = loopback.environment(tmp_path) | {"ROS_DISTRO": "kilted"}
    settings["ROS_DOMAIN_ID"] = str(loopback.free_domain())
    command = [*python_for("rclpy"), "tests/node/ros2_peer.py", transport]
    with running(command, settings, stdout=PIPE, text=True) as peer:
        assert peer.stdout.readline() == "latched\n"
        names = ["/wrench", "/camera", "/robot_description", "no topic"]
        with relay(transport, names, settings) as node:
            seen = json.loads(peer.stdout.readline())
            assert decoded(node.heard("/wrench")[0]).wrench.force.z == -9.5
            assert decoded(node.heard("/camera")[0]).data.tobytes() == bytes(range(256)) * 3600
            assert decoded(node.heard("/robot_description")[0]).data == "<robot/>"
            until(lambda: {"called": "/ping"} in node.lines)
            assert node.end() == 0
    assert (seen["said"], seen["reported"]) == ("héllo", "fine")
    assert seen.get("answer") == {"rclpy": [True, "pöng"], "ros2": None}[transport]
    assert seen["node"] == f"regrasp_{node.process.pid}"
    assert seen["subscribes"]["/wrench"] == ["geometry_msgs/msg/WrenchStamped"]
    assert seen["serves"]["/ping"] == ["std_srvs/srv/Trigger"]
    ours, theirs = seen["hashes"]
    assert ours == theirs


@pytest.mark.skipif(not loopback.has_ros2(), reason="needs rclpy: make ros2-install")
def test_the_hashes_of_a_trigger_are_those_of_ros2():
    described = json.loads((loopback.ROS2 / "share/std_srvs/srv/Trigger.json").read_text())
    hashes = {each["type_name"]: each["hash_string"] for each in described["type_hashes"]}
    for name, definition in DEFINITIONS.items():
        assert type_hash(name, definition) == hashes[name]


@pytest.mark.slow
@pytest.mark.parametrize(
    "limit", [{"ROS_LOCALHOST_ONLY": "1"}, {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}]
)
def test_a_node_that_is_kept_to_localhost_calls_nobody_else(limit, tmp_path):
    skip_without_tracer()
    settings = loopback.environment(tmp_path) | {"CYCLONEDDS_URI": ""} | limit
    # Cyclone would prefer this interface. It leads nowhere.
    cable = "ip link add v0 type veth peer name v1 && ip addr add 10.9.9.1/24 dev v0"
    network = ["sh", "-c", f'{cable} && ip link set v0 up && ip link set v1 up && exec "$@"', "-"]
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-o", tmp_path / "calls", "-s", "0"]
    calls = ["-e", "trace=connect,sendto,sendmsg,setsockopt"]
    with relay("ros2", [], settings, before=[*ISOLATED, *network, *strace, *calls]) as node:
        assert node.end() == 0
    addresses = {four for four, _ in ADDRESS.findall((tmp_path / "calls").read_text())}
    # It tries whether loopback carries multicast, which that interface keeps to itself.
    assert addresses - {"239.255.0.1"} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("ROS_DOMAIN_ID", "233"),
        ("ROS_DOMAIN_ID", "cell"),
        ("ROS_AUTOMATIC_DISCOVERY_RANGE", "OFF"),
        ("ROS_STATIC_PEERS", '"/><Peer'),
        ("ROS_SECURITY_ENABLE", "true"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_named(variable, value):
    with pytest.raises(UsageError, match=variable):
        domain_number({variable: value}), cyclone_settings({variable: value})


@pytest.mark.parametrize(
    ("release", "has_variance"), [("humble", False), ("jazzy", True), ("rolling", True)]
)
def test_a_type_that_releases_differ_on_follows_ros_distro(release, has_variance, monkeypatch):
    monkeypatch.setenv("AMENT_PREFIX_PATH", "")
    monkeypatch.setenv("ROS_DISTRO", "")
    assert topic_of("/sonar", "sensor_msgs/msg/Range").schema == b""
    monkeypatch.setenv("ROS_DISTRO", release)
    assert (b"variance" in topic_of("/sonar", "sensor_msgs/msg/Range").schema) == has_variance
