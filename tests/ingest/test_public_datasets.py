"""Public containers and tables give what the reference readers returned."""

import json
from collections import Counter

import pytest

from regrasp.core.roles import Role
from regrasp.ingest.reader import find_logs, read


@pytest.fixture(scope="module")
def logs(public_data):
    return public_data / "logs"


@pytest.fixture(scope="module")
def manifest(logs):
    return {
        each["path"]: each for each in json.loads((logs / "manifest.json").read_text())["entries"]
    }


def ends(log, stream, channel=None):
    values = log.streams[stream][channel or log.channels(stream)[0]].drop_null().to_pylist()
    return values[0], values[-1]


def test_the_whole_folder_holds_the_logs_of_the_manifest_and_no_other(logs, manifest):
    expected = Counter()
    for entry in manifest.values():
        expected[entry["format"]] += entry["expected"].get("episode_count", 1)
    assert Counter(source.format for source in find_logs(logs)) == expected


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("v20_groot_picknplace", marks=pytest.mark.slow),
        pytest.param("v21_unitree_g1", marks=pytest.mark.slow),
        "v30_tiny_complete",
    ],
)
def test_lerobot_episodes_have_the_recorded_rows_times_and_frames(logs, manifest, name):
    folder, expected = logs / "lerobot" / name, manifest[f"lerobot/{name}"]["expected"]
    sources = find_logs(folder)
    assert [source.part for source in sources] == list(expected["episodes"])
    for source in sources:
        log, episode = read(source), expected["episodes"][source.part]
        assert {len(table) for table in log.streams.values()} == {episode["frames"]}
        assert log.span_ns == tuple(
            round(episode[f"{at}_timestamp"] * 1e9) for at in ("first", "last")
        )
        assert ends(log, "observation.state") == (episode["state0_first"], episode["state0_last"])
        (camera,) = [log.streams[name] for name, role in log.roles.items() if role is Role.RGB]
        video = expected["videos"][source.files[1].relative_to(folder).as_posix()]
        sizes = {(row["width"], row["height"]) for row in camera.to_pylist()}
        assert (len(camera), sizes) == (video["frames"], {(video["width"], video["height"])})
        assert min(camera["brightness"].to_pylist()) > 0


def test_the_hdf5_demo_has_the_recorded_arrays(logs, manifest):
    path = "hdf5/robosuite_wipe_panda.hdf5"
    log, expected = read(logs / path), manifest[path]["expected"]
    found = {
        name: [[len(table), len(log.channels(name))], log.types[name]]
        for name, table in log.streams.items()
    }
    assert found == expected["datasets_of_first_episode"]
    probe = expected["episodes"]["demo_1"]["probe"]
    assert ends(log, probe["dataset"]) == (probe["first"], probe["last"])


def test_rlds_episodes_have_the_recorded_features_and_values(logs, manifest):
    expected = manifest["rlds/bridge_dataset"]["expected"]
    for source, episode in zip(find_logs(logs / "rlds"), expected["episodes"], strict=True):
        log = read(source)
        assert set(log.streams) == {name.removeprefix("steps/") for name in expected["features"]}
        assert ends(log, "observation/state") == (episode["state0_first"], episode["state0_last"])
        widths = log.streams["observation/image_0"]["width"].to_pylist()
        assert widths == [expected["image_0"][1]] * episode["frames"]


@pytest.mark.parametrize("name", ["rostopic_joint_states", "plotjuggler_turtle", "ur_rtde"])
def test_tables_have_the_recorded_rows_times_and_values(logs, manifest, name):
    log, expected = read(logs / f"csv/{name}.csv"), manifest[f"csv/{name}.csv"]["expected"]
    ((stream, table),) = log.streams.items()
    assert len(table) == expected["rows"]
    assert log.span_ns == (expected["first_ns"], expected["last_ns"])
    probe = expected["probe"]
    # The manifest names a joint by its place, and a table by its name.
    channel = next(
        each for each in log.channels(stream) if each == probe["field"] or "position." in each
    )
    assert ends(log, stream, channel) == (probe["first"], probe["last"])
    assert len(table[channel].drop_null()) == probe["non_empty"]
