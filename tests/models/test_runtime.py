import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import regrasp_runtime
from regrasp.core.errors import UsageError
from regrasp.core.records import LOG_TIME
from regrasp.models.export import write_export
from regrasp_runtime.image_figures import cells_of
from regrasp_runtime.responder import CALL_FOR_HELP, Responder
from regrasp_runtime.runtime import Runtime
from tests.models.examples import IDENTITY, S, log_of, messages_of

pytestmark = pytest.mark.slow

ON_THE_ROBOT = """
import json, sys
for name in ("regrasp", "torch", "pyarrow", "pandas", "pydantic", "scipy", "onnx"):
    sys.modules[name] = None
from regrasp_runtime import Runtime
runtime = Runtime.load(".")
alarms = [alarm for message in json.load(sys.stdin) for alarm in runtime.receive(*message)]
print(json.dumps([[each.time_ns, each.cause] for each in alarms + runtime.finish()]))
"""


@pytest.fixture(scope="module")
def exported(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    write_export(model, folder, IDENTITY)
    return folder


def with_silence(log):
    """A minute passes in the middle, and the tactile sensor sends NaN now and then."""
    streams = {}
    for name, table in log.streams.items():
        times = log.times(name)
        streams[name] = table.set_column(0, LOG_TIME, pa.array(times + 60 * S * (times > 3 * S)))
    touch = np.where(np.arange(600) % 9, streams["/tactile"]["left"], np.nan)
    streams["/tactile"] = streams["/tactile"].set_column(2, "left", pa.array(touch))
    return replace(log, streams=streams)


@pytest.mark.parametrize(
    "log", [log_of(100, "jam"), log_of(101, "rattle"), with_silence(log_of(102, "drop"))]
)
def test_message_by_message_gives_the_alarms_of_predict(model, exported, log):
    runtime, expected = Runtime.load(exported), model.predict(log).alarms
    alarms = [alarm for message in messages_of(log) for alarm in runtime.receive(*message)]
    alarms += runtime.finish()
    assert expected
    assert [vars(each) for each in alarms] == [
        vars(each) | {"score": pytest.approx(each.score, abs=1e-4)} for each in expected
    ]


def fed(runtime, log, rename=lambda stream, values: (stream, values)):
    alarms = []
    for stream, time_ns, values in messages_of(log):
        stream, values = rename(stream, values)
        alarms += runtime.receive(stream, time_ns, values)
    return [(alarm.time_ns, alarm.cause) for alarm in alarms + runtime.finish()]


def another_topic(stream, values):
    return stream.replace("/wrench", "/ft"), values


def other_fields(stream, values):
    return stream, {name.replace("force.", "f"): value for name, value in values.items()}


def upper_case(stream, values):
    return stream.upper(), {name.upper(): value for name, value in values.items()}


@pytest.mark.parametrize(
    ("rename", "remap"),
    [
        (another_topic, {"/ft": "/wrench"}),
        (other_fields, {"/wrench:fx": "/wrench:force.x", "/wrench:fz": "/wrench:force.z"}),
    ],
)
def test_other_names_blind_it_unless_they_are_remapped(model, exported, rename, remap):
    log, plain, remapped = log_of(100, "jam"), Runtime.load(exported), Runtime.load(exported, remap)
    fed(plain, log, rename)
    expected = [(alarm.time_ns, alarm.cause) for alarm in model.predict(log).alarms]
    assert (fed(remapped, log, rename), remapped.blind, plain.blind) == (expected, [], ["/wrench"])


def test_as_in_predict_letter_case_does_not_count(exported):
    log, runtime = log_of(100, "jam"), Runtime.load(exported)
    assert fed(runtime, log, upper_case) == fed(Runtime.load(exported), log) != []
    assert runtime.blind == []


def test_it_is_blind_before_the_first_message_in_a_silence_and_to_nan(exported):
    runtime, streams = Runtime.load(exported), ["/command", "/tactile", "/wrench"]
    assert runtime.blind == streams
    fed(runtime, log_of(104, None))
    assert runtime.blind == []
    runtime.advance(13 * S)
    assert runtime.blind == streams
    runtime.receive("/wrench", 13 * S + 1, {"force.x": 0.0, "force.z": 5.0})
    runtime.receive("/tactile", 13 * S + 1, {"left": np.nan})
    assert runtime.blind == ["/command", "/tactile"]


def test_a_folder_says_which_model_it_is_and_one_from_before_manifests_still_runs(
    exported, tmp_path
):
    assert Runtime.load(exported).identity == IDENTITY
    old = shutil.copytree(exported, tmp_path / "old")
    settings = json.loads((old / "model.json").read_bytes())
    del settings["longest_gaps_ns"], settings["context_s"]
    (old / "model.json").write_text(json.dumps(settings))
    with pytest.raises(ValueError, match=r"model\.json: does not have the hash"):
        Runtime.load(old)
    (old / "manifest.json").unlink()
    runtime, log = Runtime.load(old), log_of(100, "jam")
    assert (fed(runtime, log), runtime.blind) == (fed(Runtime.load(exported), log), [])


def test_the_exported_folder_needs_only_numpy_and_onnx_runtime(model, exported):
    log = log_of(100, "jam")
    command, messages = [sys.executable, "-c", ON_THE_ROBOT], json.dumps(messages_of(log))
    printed = subprocess.check_output(command, input=messages, cwd=exported, text=True)
    assert json.loads(printed) == [[each.time_ns, each.cause] for each in model.predict(log).alarms]


def test_the_exported_runtime_is_the_installed_package_byte_for_byte(exported):
    def sources(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.py")}

    assert sources(exported / "regrasp_runtime") == sources(Path(regrasp_runtime.__path__[0]))


def test_a_folder_of_other_files_is_left_alone(model, tmp_path):
    (tmp_path / "model.json").write_text("mine")
    with pytest.raises(UsageError, match="holds other files"):
        write_export(model, tmp_path, IDENTITY)
    assert (tmp_path / "model.json").read_text() == "mine"


def test_the_learned_motion_backs_off_as_the_recordings_did(exported):
    runtime = Runtime.load(exported)
    for message in messages_of(log_of(100, "jam")):
        runtime.receive(*message)
        if response := runtime.respond(None, with_motion=True):
            break
    assert (response.recovery, runtime.commands) == ("back_off", ("/command:position.z",))
    assert response.motion[:, 0] == pytest.approx(np.linspace(0, 0.1, 20), abs=0.02)


def responses(steps, merits=((0.9, 0.4, 0.0), (0.0, 0.0, 0.8))):
    """Steps: `!` the first cause, `?` something unknown, `r` recovering, `.` quiet."""
    responder = Responder(("a", "b", "c"), np.float32(merits), deliberation_steps=2, rate_hz=2)
    said = []
    for step in steps:
        responder.watch(step != ".", step in "!r", np.float32([1, 0]))
        said.append(responder.respond(is_recovering=step == "r"))
    return [each for each in said if each]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("!.!.!.", []),
        ("!!rrrr......", ["a"]),
        ("!!rr!!!!rr....", ["a", "b"]),
        ("!!rr!!!!rr!!!!", ["a", "b", CALL_FOR_HELP]),
        ("!!rr" + "." * 21 + "!!", ["a", "a"]),
        ("????.", []),
        ("?????", [CALL_FOR_HELP]),
    ],
)
def test_it_watches_a_recovery_then_tries_another_or_asks_for_help(steps, expected):
    assert responses(steps) == expected


@pytest.mark.parametrize(
    ("beliefs", "merits", "step", "choice"),
    [
        ([1] * 9, [[0.9, 0], [0, 0.9]], 1, "a"),
        ([0.6, 0.6, 0.4, 0] + [0] * 5, [[0.9, 0], [0, 0.9]], 3, "b"),
        ([0.55] * 9, [[0.9, 0], [0, 0.9]], 4, "a"),
        ([0.55] * 9, [[0.9, 0], [0.9, 0]], 1, "a"),
    ],
    ids=["sure", "doubt is cleared", "doubt stays", "doubt does not matter"],
)
def test_it_waits_a_little_while_likely_causes_call_for_other_recoveries(
    beliefs, merits, step, choice
):
    responder = Responder(("a", "b"), np.float32(merits), deliberation_steps=2, rate_hz=50)
    said = []
    for belief in beliefs:
        responder.watch(True, True, np.float32([belief, 1 - belief]))
        said.append(responder.respond(is_recovering=False))
    assert said[: step + 1] == [None] * step + [choice]


def test_cells_are_means_and_a_blinded_camera_gives_none():
    depth_mm = np.full((48, 64), 2000, np.uint16)
    depth_mm[36:, :16], depth_mm[:12, 48:] = 500, 0
    assert cells_of(depth_mm, is_depth=True)[[0, 3, 12]].tolist() == [0.5, 0, 2]
    assert np.isnan(cells_of(np.zeros((48, 64, 3), np.uint8), is_depth=False)).all()
