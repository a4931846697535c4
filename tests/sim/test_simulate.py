import csv
import io
import pickle
import shutil
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from regrasp.core.errors import UsageError
from regrasp_jobs.cli.scenarios import scenario_named
from regrasp_sim.simulate import simulate

EPISODES = 3
FIRST_LOG = "pick-s0-e0000.mcap"


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pick")
    return folder, simulate("pick", folder, EPISODES, seed=0)


@pytest.fixture
def copy(simulated, tmp_path):
    return shutil.copytree(simulated[0], tmp_path / "copy")


@pytest.fixture(scope="module")
def topics(simulated):
    """The first log as the reference reader decodes it: (receive time, message) by topic."""
    content = io.BytesIO((simulated[0] / FIRST_LOG).read_bytes())
    reader = make_reader(content, validate_crcs=True, decoder_factories=[DecoderFactory()])
    decoded = {}
    for _, channel, record, message in reader.iter_decoded_messages():
        decoded.setdefault(channel.topic, []).append((record.log_time, message))
    return decoded


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def rows(folder):
    return list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))


def test_rosbags_reads_the_same_messages_as_the_reference_reader(simulated, topics):
    with AnyReader([simulated[0] / FIRST_LOG]) as reader:
        counts = {each.topic: each.msgcount for each in reader.connections}
        touch = [each for each in reader.connections if each.topic == "/tactile"]
        connection, _, raw = next(reader.messages(touch))
        left = reader.deserialize(raw, connection.msgtype).left
    assert counts == {topic: len(messages) for topic, messages in topics.items()}
    assert len(counts) == 11
    assert left.tolist() == list(topics["/tactile"][0][1].left)


def test_messages_arrive_a_few_milliseconds_after_their_stamps(topics):
    late_ns = [
        time_ns - message.header.stamp.sec * 10**9 - message.header.stamp.nanosec
        for time_ns, message in topics["/wrench"]
    ]
    assert 1e6 <= min(late_ns) < max(late_ns) < 10e6


def test_the_pads_appear_where_tf_and_the_calibration_project_them(topics):
    mount = topics["/tf_static"][0][1].transforms[1].transform
    turn, shift = mount.rotation, mount.translation
    to_camera = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).inv()
    matrix = np.reshape(topics["/camera/camera_info"][0][1].k, (3, 3))
    image = topics["/camera/image_raw"][0][1]
    pixels = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3)
    opening_m = topics["/joint_states"][0][1].position[4]
    for side in (-1, 1):
        pad = np.array([0, side * (opening_m + 0.004), 0])
        u, v, w = matrix @ to_camera.apply(pad - [shift.x, shift.y, shift.z])
        assert pixels[round(v / w), round(u / w)].max() < 40
    assert (pixels.max(axis=2) < 40).mean() < 0.1


def test_phases_cover_the_log_on_its_own_clock(simulated, topics):
    phases = [r for r in rows(simulated[0]) if (r["log"], r["kind"]) == (FIRST_LOG, "phase")]
    times_ns = [time_ns for messages in topics.values() for time_ns, _ in messages]
    assert Decimal(phases[0]["start"]) * 10**9 == min(times_ns)
    assert 0 <= max(times_ns) - Decimal(phases[-1]["end"]) * 10**9 < 20e6


def test_the_summary_counts_what_the_labels_say(simulated):
    folder, summary = simulated
    kinds = [row["kind"] for row in rows(folder)]
    assert summary.logs == len(list(folder.glob("*.mcap"))) == kinds.count("outcome") == EPISODES
    causes = [row["value"] for row in rows(folder) if row["kind"] == "failure"]
    assert len(causes) == EPISODES
    assert sum(summary.failures.values()) == EPISODES - causes.count("none") > 0
    assert summary.recoveries_worked + summary.recoveries_failed == kinds.count("recovery")


def test_the_same_arguments_give_the_same_bytes_through_a_pickling_map(simulated, tmp_path):
    def spread(function, items):
        function = pickle.loads(pickle.dumps(function))
        return [pickle.loads(pickle.dumps(function(item))) for item in items]

    simulate("pick", tmp_path, 1, seed=0)
    simulate("pick", tmp_path, EPISODES, seed=0, spread=spread)
    assert contents(tmp_path) == contents(simulated[0])


def test_another_seed_adds_logs_and_rows(copy):
    before = contents(copy)
    simulate("pick", copy, 1, seed=1)
    after = contents(copy)
    for growing in ("labels.csv", ".truth.jsonl"):
        assert after.pop(growing).startswith(before.pop(growing))
    assert after.pop("pick-s1-e0000.mcap") not in before.values()
    assert after == before
    assert rows(copy)[-1]["log"] == "pick-s1-e0000.mcap"


def test_edited_labels_are_kept(copy):
    edited = (copy / "labels.csv").read_text().replace("outcome,success", "outcome,failure")
    (copy / "labels.csv").write_text(edited)
    simulate("pick", copy, 1, seed=0)
    assert (copy / "labels.csv").read_text() == edited


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("monday.mcap", "real", "not a simulated log"),
        (FIRST_LOG, "changed", "exists with other content"),
        ("labels.csv", "log,start,end,kind,value\nreal.bag,,,group,a\n", "not a table of simul"),
        ("labels.csv", "log;start;end;kind;value\n", "not a table of simulated"),
    ],
)
def test_other_files_are_refused_and_left_alone(copy, name, content, cause):
    (copy / name).write_text(content)
    before = contents(copy)
    with pytest.raises(UsageError, match=cause):
        simulate("pick", copy, 1, seed=0)
    assert contents(copy) == before


def test_a_file_in_place_of_the_folder_is_explained(copy):
    with pytest.raises(UsageError, match="cannot store logs there"):
        simulate("pick", copy / FIRST_LOG, 1, seed=0)


@pytest.mark.parametrize(
    ("scenario", "episodes", "seed", "message"),
    [
        ("pik", 1, 0, "choose from: pick"),
        ("pick", 0, 0, "1 to 10,000"),
        ("pick", 10_001, 0, "1 to 10,000"),
        ("pick", 1, -1, "as a seed"),
    ],
)
def test_a_wrong_request_writes_nothing(tmp_path, scenario, episodes, seed, message):
    with pytest.raises(UsageError, match=message):
        simulate(scenario, tmp_path / "out", episodes, seed)
    assert not (tmp_path / "out").exists()


def test_a_fault_that_never_becomes_a_failure_is_named(tmp_path):
    arm = Path(__file__).with_name("swinging_arm.py")
    shutil.copy(arm.with_suffix(".xml"), tmp_path)
    (gentle := tmp_path / arm.name).write_text(arm.read_text().replace("(400, 600)", "(1, 2)"))
    for home, file, harmless in ("a", gentle, ["push"]), ("b", arm, []):
        with scenario_named(tmp_path / home, str(file)) as name:
            assert simulate(name, tmp_path / home / "logs", 3, seed=0).harmless == harmless
