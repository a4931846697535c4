"""A LeRobot source comes back as it was, and any other log in the robot's order."""

import json
from dataclasses import replace

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import regrasp
from regrasp.releases.export.extension import export_release
from regrasp.releases.export.publication import Publication
from regrasp.storage.home import Home
from regrasp.storage.release import open_release
from tests.engine.driving import released
from tests.ingest.containers.writing import CAMERA, FPS, save_table, v2_table, v2_video, write_hdf5
from tests.ingest.filming import film, number_of
from tests.releases.arm_logs import JOINTS, write_arm
from tests.shell import answer

pytestmark = pytest.mark.slow

STATE, ROWS = "observation.state", 45
SPLITS = {2: "train", 9: "test", 10: "train", 11: "validation", 12: "train"}
"""By the number of the episode. The source is a partial download."""
UNFILMED, JITTERY, SHORT_OF_A_FRAME = 5, 11, 12
TASKS = {0: "valid", 3: "Pick up the Coke can", 4: "Give the Pepsi to Jane Doe", 7: "Not in use"}
NAMES = ["wrist", "joint10", "joint9"]
FEATURES = {
    "action": {"dtype": "float32", "shape": [3], "names": [NAMES]},
    STATE: {"dtype": "float64", "shape": [3], "names": {"motors": NAMES}},
    CAMERA: {"dtype": "video", "shape": [3, 32, 96], "names": None},
    "observation.pads": {"dtype": "float16", "shape": [2, 2], "names": None},
    "observation.ticks": {"dtype": "uint64", "shape": [1], "names": None},
    "next.success": {"dtype": "bool", "shape": [1], "names": None},
    "phase": {"dtype": "string", "shape": [1], "names": None},
    "annotation.human.validity": {"dtype": "int64", "shape": [1], "names": None},
    "timestamp": {"dtype": "float32", "shape": [1], "names": None},
}
UNCHANGED = [*FEATURES.keys() - {CAMERA, "timestamp"}, "extra"]


def rows_of(episode, names=NAMES):
    random, steps = np.random.default_rng(episode), np.arange(ROWS)
    order = [NAMES.index(name) for name in names]
    return {
        "action": list(random.uniform(-1, 1, (ROWS, 3)).astype(np.float32)[:, order]),
        STATE: list(random.uniform(-1, 1, (ROWS, 3))[:, order]),
        "observation.pads": (random.integers(0, 64, (ROWS, 2, 2)) / 8).tolist(),
        "observation.ticks": 2**63 + steps.astype(np.uint64),
        "next.success": [None, *(steps[1:] == ROWS - 1)],
        "phase": ["reach"] * 10 + ["lift"] * (ROWS - 10),
        "annotation.human.validity": [0] * ROWS,
        "extra": random.integers(-9, 9, ROWS, np.int16),
        "reward": pa.array([None if episode == JITTERY else 1.0] * ROWS, pa.float32()),
        "operator": ["Sunny Brown"] * ROWS,
        "remark": ["my back hurts again"] * ROWS,
        "timestamp": ((steps + (episode == JITTERY) * 0.2 * (steps % 2)) / FPS).astype(np.float32),
        "episode_index": [episode] * ROWS,
        "task_index": np.where(steps < 20, 4, 3),
    }


def write_source(folder, splits, names=NAMES):
    named = {key: FEATURES[key] | {"names": names} for key in ("action", STATE) if names != NAMES}
    info = {"codebase_version": "v2.1", "fps": FPS, "robot_type": "koch"}
    (folder / "meta").mkdir(parents=True)
    (folder / "meta/info.json").write_text(json.dumps(info | {"features": FEATURES | named}))
    write_tasks(folder, TASKS)
    for episode in splits:
        save_table(v2_table(folder, episode), pa.table(rows_of(episode, names)))
        if episode != UNFILMED:
            frames = range(ROWS - (episode == SHORT_OF_A_FRAME))
            film(v2_video(folder, episode), frames, preset="ultrafast")
    labels = [f"episode_{episode:06},,,split,{split}" for episode, split in splits.items()]
    labels.append(f"episode_{min(splits):06},,,outcome,failure")
    (folder / "labels.csv").write_text("\n".join(["log,start,end,kind,value", *labels, ""]))
    (folder / "regrasp.toml").write_text(f'[privacy]\nno_people = ["{CAMERA}"]\n')
    return folder


def write_tasks(folder, tasks):
    lines = (json.dumps({"task_index": number, "task": task}) for number, task in tasks.items())
    (folder / "meta/tasks.jsonl").write_text("\n".join(lines))


class Workplace:
    def __init__(self, root):
        self.root, self.home = root, root / "home"

    def command(self, *arguments):
        return answer(*arguments, "--home", self.home)

    def release(self, logs):
        return released(logs, self.home)

    def export(self, pin, name, *options, layout="lerobot"):
        out = self.root / name
        done = self.command("dataset", "export", pin, out, "--format", layout, *options)
        return out, " ".join(done["warnings"])


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    work = Workplace(tmp_path_factory.mktemp("exports"))
    work.release(write_source(work.root / "cubes", SPLITS | {UNFILMED: "train"}))
    work.release(write_arm(work.root / "arm"))
    return work


@pytest.fixture(scope="module")
def exported(work):
    return work.export("cubes@1", "out")


def info_of(folder):
    return json.loads((folder / "meta/info.json").read_text())


def steps_of(folder, episode=None):
    only = None if episode is None else [("episode_index", "=", episode)]
    return pq.read_table(folder / "data", filters=only).to_pydict()


def listing_of(folder):
    return pq.read_table(folder / "meta/episodes").to_pydict()


def frames_of(folder, episode):
    with av.open(folder / f"videos/{CAMERA}/chunk-000/file-{episode:03}.mp4") as video:
        return [number_of(frame.to_ndarray(format="rgb24")) for frame in video.decode(video=0)]


def test_a_source_comes_back_with_its_features_and_their_very_values(exported):
    out, _ = exported
    info, steps, recorded = info_of(out), steps_of(out, 1), pa.table(rows_of(10)).to_pydict()
    assert (info["fps"], info["robot_type"]) == (FPS, "koch")
    assert list(info["features"])[: len(FEATURES)] == list(FEATURES)
    for name, feature in FEATURES.items():
        assert feature.items() <= info["features"][name].items()
    assert info["features"]["extra"] == {"dtype": "int16", "shape": [1], "names": None}
    for name in [*UNCHANGED, "timestamp"]:
        assert steps[name] == recorded[name], name
    assert frames_of(out, 1) == list(range(ROWS))


def test_each_split_is_a_dataset_in_the_sources_order_with_a_map_back(exported):
    out, notes = exported
    mapped = pq.read_table(out / "meta/regrasp/episode_map.parquet").to_pydict()
    columns = ("folder", "episode_index", "source_episode_index")
    assert list(zip(*map(mapped.get, columns), strict=True)) == [
        *((".", 0, 2), (".", 1, 10), (".", 2, 12)),
        *(("validation", 0, 11), ("test", 0, 9)),
    ]
    assert steps_of(out / "test")[STATE] == np.array(rows_of(9)[STATE]).tolist()
    assert "1 in validation/ and 1 in test/" in notes
    assert "quarantined: 1 episode" in notes
    trained = np.concatenate([rows_of(episode)[STATE] for episode in (2, 10, 12)])
    stats = json.loads((out / "meta/stats.json").read_text())[STATE]
    assert (stats["mean"], stats["count"]) == (pytest.approx(trained.mean(0)), [3 * ROWS])
    assert listing_of(out)[f"stats/{STATE}/std"][1] == pytest.approx(trained[ROWS:-ROWS].std(0))


def test_held_out_episodes_join_the_others_when_asked_but_not_the_statistics(work, exported):
    out, notes = work.export("cubes@1", "whole", "--with-held-out")
    listing = listing_of(out)
    assert dict(zip(listing["source_episode_index"], listing["split"], strict=True)) == SPLITS
    assert listing["source_episode_index"] == sorted(SPLITS)
    stats = [json.loads((folder / "meta/stats.json").read_text()) for folder in (out, exported[0])]
    assert stats[0][STATE] == stats[1][STATE]
    assert "held-out episodes with the training ones" in notes


def test_tasks_come_back_step_by_step_without_people_and_the_export_says_so(work, exported):
    out, notes = exported
    tasks, steps = pq.read_table(out / "meta/tasks.parquet")["task"].to_pylist(), steps_of(out, 0)
    assert tasks[:2] == ["valid", "Pick up the Coke can"]
    assert tasks[2].startswith("Give the Pepsi to withheld-")
    assert steps["task_index"] == [2] * 20 + [1] * (ROWS - 20)
    assert f'1 task ("{tasks[2]}"), operator, remark' in notes
    files = [*out.rglob("*.parquet"), *work.home.glob("profiles/cubes/lake/layouts/*.parquet")]
    stored = repr([pq.ParquetFile(file).read().to_pylist() for file in files]) + notes
    assert [word for word in ("Jane", "Doe", "Sunny", "Brown", "hurts") if word in stored] == []


def test_what_is_unknown_is_empty_or_flagged_and_never_false(exported):
    out, notes = exported
    features, steps = info_of(out)["features"], steps_of(out)
    assert steps["outcome"][::ROWS] == ["failure", "", ""]
    assert "regrasp.phase" in features, "the source has a phase of its own"
    assert "regrasp.next.success" not in features
    assert steps["missing.top"] == [False] * (3 * ROWS - 1) + [True]
    assert frames_of(out, 2)[-3:] == [ROWS - 3, ROWS - 2, ROWS - 2]
    assert f"frames of {CAMERA} are not in the release" in notes


def test_a_feature_that_is_null_throughout_an_episode_is_left_out_by_name(exported):
    out, notes = exported
    assert "reward" not in info_of(out)["features"]
    assert "in some episodes or in all: reward." in notes


def test_timestamps_by_which_lerobot_would_miss_the_frames_are_counted_anew(exported):
    out, notes = exported
    steps = steps_of(out / "validation")
    assert steps["timestamp"] == pytest.approx(np.arange(ROWS) / FPS)
    assert np.array(steps["time_ns"]) / 1e9 == pytest.approx(rows_of(JITTERY)["timestamp"])
    assert "In 1 episode the source's `timestamp`" in notes


def test_a_merged_and_trimmed_release_has_each_joint_and_frame_in_its_place(work):
    work.release(write_source(work.root / "more", {0: "train"}, NAMES[::-1]))
    work.command("dataset", "create", "both", "cubes@1", "more@1", "--trim-start", "0.49")
    out, _ = work.export("both@1", "both")
    listing, steps = listing_of(out), steps_of(out, 3)
    assert listing["source_dataset"] == [*["cubes"] * 3, "more"]
    assert (listing["source_first_row"][3], steps["timestamp"][0]) == (15, 0)
    assert steps["action"] == np.array(rows_of(0)["action"])[15:].tolist()
    assert frames_of(out, 3) == list(range(15, ROWS))


def test_a_release_without_layouts_keeps_the_joints_and_says_what_it_lacks(work, tmp_path):
    release = replace(open_release(Home.at(work.home), "cubes@1"))
    for files in release.files.values():
        files[:] = [file for file in files if file.table != "layouts"]
    notes = export_release(release, tmp_path / "out", "lerobot", "received", Publication())
    info, steps = info_of(tmp_path / "out"), steps_of(tmp_path / "out", 0)
    assert (info["fps"], info["robot_type"], info["features"][STATE]["names"]) == (FPS, None, NAMES)
    assert steps["action"] == np.array(rows_of(2)["action"]).tolist()
    assert frames_of(tmp_path / "out", 0) == list(range(ROWS))
    assert "They lack their tasks" in " ".join(notes)


def test_a_reworded_task_reaches_the_next_release_and_changes_no_id(work):
    write_tasks(work.root / "cubes", TASKS | {3: "Pick up the Allen key"})
    pins = "cubes@1", work.release(work.root / "cubes")
    before, after = (regrasp.dataset(pin, work.home) for pin in pins)
    assert before.episodes == after.episodes
    assert "the Allen key" in after.table("layouts")["tasks"][0].as_py()


def test_regrasp_reads_its_own_export_with_every_split(exported):
    logs = {source.name: regrasp.read(source) for source in regrasp.find_logs(exported[0])}
    assert len(logs) == len(SPLITS)
    wrist = logs["test/episode_000000"].streams["action"]["wrist"]
    assert wrist.to_pylist() == [row[0] for row in rows_of(9)["action"]]


def test_a_bag_has_its_joints_first_in_the_robots_order_and_nothing_of_its_camera(work):
    out, notes = work.export("arm@1", "arm-out")
    info, listing = info_of(out), listing_of(out)
    state, action = (info["features"][key]["names"] for key in (STATE, "action"))
    assert state[: len(JOINTS)] == [f"/joint_states:position.{joint}" for joint in JOINTS]
    assert {name.partition(":")[0] for name in state} == {"/joint_states", "/ft"}
    assert action == [f"/joint_command:position.{joint}" for joint in JOINTS]
    assert "another order than the state" in notes
    assert (listing["tasks"], info["robot_type"]) == ([["Stack the cubes"], ["unknown"]], None)
    assert sum(steps_of(out)["next.success"]) == 2


def test_parquet_has_the_joints_in_the_robots_order_too(work):
    out, _ = work.export("arm@1", "arm-parquet", layout="parquet")
    expected = [f"/joint_states:position.{joint}" for joint in JOINTS]
    columns = pq.read_table(out / "signals").column_names
    channels = pq.read_table(out / "statistics.parquet")["channel"].to_pylist()
    assert [name for name in columns if name in expected] == expected == channels[-len(JOINTS) :]


def test_hdf5_keeps_its_columns_in_place_and_gives_its_instruction(work):
    angles = np.random.default_rng(0).uniform(-1, 1, (ROWS, 12)).astype(np.float32)
    arrays = {"action": angles + 1, "observations/effort": angles * 9, "observations/qpos": angles}
    arrays["language_instruction"] = [b"Open the Ziploc bag for Maria"] * ROWS
    write_hdf5(work.root / "aloha/episode_0.hdf5", arrays)
    out, _ = work.export(work.release(work.root / "aloha"), "aloha-out")
    steps = steps_of(out)
    assert steps["action"][0] == (angles + 1)[0].tolist()
    assert steps[STATE][0][:12] == angles[0].tolist()
    assert listing_of(out)["tasks"][0][0].startswith("Open the Ziploc bag for withheld-")


def test_the_export_of_a_lerobot_source_is_read_again_with_its_labels_and_splits(work):
    out, _ = work.export("cubes@1", "cubes-again")
    first, again = (regrasp.dataset(pin, work.home) for pin in ("cubes@1", work.release(out)))
    question = """
        SELECT "group", e.split, kind, value, source, l.start_ns, l.end_ns
        FROM labels l JOIN episodes e USING (episode_id) WHERE kind != 'group' ORDER BY ALL
    """
    assert again.query(question) == first.query(question)
