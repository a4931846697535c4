"""The `regrasp-robot` process on each middleware, and in its light install."""

import json
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from importlib.metadata import distribution

import pytest
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic
from packaging.requirements import Requirement

import regrasp
from benchmarks.node_replay import WRENCH, WRENCH_FIELDS, play, received_span_ns, wrench
from benchmarks.node_rig import ALARM, DIAGNOSTICS, network, rig
from regrasp.core.records import LOG_TIME
from tests.models.examples import IDENTITY, S, log_of
from tests.node import loopback
from tests.node.loopback import ROOT, python_for, running, until
from tests.node.relayed import relay
from tests.node.robot import read_clip
from tests.node.typed_dds import KEPT, Request, Response, joined, writer_of

LIGHT, FULL = (
    tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    for folder in (ROOT / "robot", ROOT)
)
CHANNELS = ["/wrench:force.z", "/wrench:force.x", "/tactile:left", "/command:position.z"]
REMAP = [f"--remap=/ft:{field}={own}" for field, own in zip(WRENCH_FIELDS, CHANNELS, strict=False)]
JAM = log_of(100, "jam", onset_s=2.5)
PLAYED_S = 4
needs_ros1 = pytest.mark.skipif(not loopback.has_ros1(), reason="needs Debian's ROS 1")


def test_the_light_install_asks_for_the_versions_that_the_full_one_does():
    assert set(LIGHT["dependencies"]) < {
        *FULL["dependencies"],
        *FULL["optional-dependencies"]["ros2"],
    }
    assert (LIGHT["version"], LIGHT["requires-python"]) == (
        FULL["version"],
        FULL["requires-python"],
    )


def brought_by(requirements):
    for wanted in map(Requirement, requirements):
        if not wanted.marker or wanted.marker.evaluate({"extra": ""}):
            yield (installed := distribution(wanted.name))
            yield from brought_by(installed.requires or [])


@pytest.fixture(scope="module")
def light_program(tmp_path_factory):
    """The command of robot/'s wheel, in a Python that sees only what that wheel asks for."""
    site = tmp_path_factory.mktemp("light")
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-compile",
        "--target",
        site,
    ]
    subprocess.run([*install, ROOT / "robot"], check=True, capture_output=True)
    for installed in brought_by(LIGHT["dependencies"]):
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(installed.locate_file(top))
    assert not any((site / heavy).exists() for heavy in ("dagster", "ray", "torch", "mlflow"))
    return ["env", f"PYTHONPATH={site}", sys.executable, "-S", site / "bin/regrasp-robot"]


def jam_as_wrenches():
    columns = [JAM.streams[name.partition(":")[0]][name.partition(":")[2]] for name in CHANNELS]
    times_ns = JAM.streams["/wrench"][LOG_TIME].to_pylist()
    rows = zip(times_ns, *(column.to_pylist() for column in columns), strict=True)
    return [
        ("/ft", WRENCH, S + at_ns, wrench(at_ns, [*values, 0, 0]))
        for at_ns, *values in rows
        if at_ns < PLAYED_S * S
    ]


@contextmanager
def caller(node):
    """What calls one of the node's Triggers, and returns whether it succeeded."""

    def over_ros1(name):
        command = ["rosservice", "call", f"/regrasp/{name}"]
        return "success: True" in subprocess.check_output(command, env=node.settings, text=True)

    def over_dds(name):
        replies = DataReader(own, Topic(own, f"rr/regrasp/{name}Reply", Response), KEPT)
        until(replies.get_matched_publications)
        requests = writer_of(own, f"rq/regrasp/{name}Request", Request)
        requests.write(Request(1, 1, 0))
        return until(replies.take)[0].success

    with joined() as own:
        yield over_ros1 if node.transport == "ros1" else over_dds


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["ros2", pytest.param("ros1", marks=needs_ros1)])
def test_played_live_the_light_install_gives_the_alarms_of_predict_and_takes_calls(
    transport, light_program, model, exported, tmp_path
):
    folder, messages = shutil.copytree(exported, tmp_path / "exported"), jam_as_wrenches()
    arguments = [folder, *REMAP, "--quiet-share=1", "--after=600"]
    with rig(transport, arguments, tmp_path, program=light_program) as node, caller(node) as call:
        assert not call("confirm")
        play(node, messages, tmp_path)
        health = node.settled_health()
        assert (health["messages"], health["lost"]) == (str(3 * len(messages)), "0")
        assert call("missed")
        manifest = json.loads((folder / "manifest.json").read_text())
        (folder / "manifest.json").write_text(json.dumps(manifest | {"model": "arm/2"}))
        assert call("reload")
        until(lambda: node.health()["model"] == "arm/2")
        assert call("rollback")
        until(lambda: node.health()["model"] == IDENTITY.model)
        node.stop()
        heard = [(alarm.stamp_ns, alarm.message) for alarm in node.statuses(ALARM)]
    clips = sorted(node.clips.glob("*.mcap"))
    clip = max(clips, key=lambda path: path.stat().st_size)
    _, last_ns = received_span_ns(clip)
    again = [(alarm.time_ns, alarm.cause) for alarm in model.predict(regrasp.read(clip)).alarms]
    assert [one for one in heard if one[0] < last_ns] == [one for one in again if one[0] < last_ns]
    assert heard[0][1] == model.predict(JAM).alarms[0].cause == "jam"
    assert "verdict" in {event.event for path in clips for event in read_clip(path)[0]}


@pytest.mark.slow
@pytest.mark.skipif(not loopback.has_ros2(), reason="needs rclpy: make ros2-install")
def test_the_example_runs_a_model_within_an_rclpy_node(exported, tmp_path):
    command = [*python_for("rclpy"), ROOT / "examples/rclpy_node.py", exported]
    with (
        network("rclpy", tmp_path) as settings,
        relay("ros2", [DIAGNOSTICS], settings) as listener,
        running(["env", "-C", tmp_path, *command], settings) as example,
    ):
        assert b"Blind: nothing has come of /wrench" in listener.payloads(DIAGNOSTICS)[0]
        example.send_signal(signal.SIGINT)
        assert example.wait(loopback.PATIENCE_S) == 0
