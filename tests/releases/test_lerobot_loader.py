"""LeRobot records a dataset, and then loads, splits and merges what regrasp exports."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.engine.driving import released
from tests.ingest.filming import number_of
from tests.releases.arm_logs import JOINTS, ROWS, angle_of, write_arm
from tests.shell import answer

PREFIX = Path(os.environ.get("REGRASP_LEROBOT", Path(__file__).parents[2] / ".stack/lerobot"))
IS_REQUIRED = "REGRASP_LEROBOT" in os.environ and shutil.which("micromamba")
COLOUR = ("observation.images.top", "observation.images.side")
RENUMBERED = ("episode_index", "index")
HELD_OUT = 1

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (PREFIX.exists() or IS_REQUIRED),
        reason="LeRobot is not installed. `make lerobot-install` does that, with micromamba.",
    ),
]


def lerobot(root, *commands):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(root / "hub"), "PYTHONPATH": ""}
    program = [PREFIX / "bin/python", Path(__file__).with_name("lerobot_peer.py"), *commands]
    subprocess.run(program, cwd=root, env=os.environ | offline, check=True)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("lerobot")
    lerobot(root, "record=source", "record_arrays=arrays")
    splits = (f"episode_{n:06},,,split,{'test' if n == HELD_OUT else 'train'}" for n in range(4))
    (root / "source/labels.csv").write_text("\n".join(["log,start,end,kind,value", *splits, ""]))
    (root / "source/regrasp.toml").write_text('[privacy]\nno_people = ["observation.images.*"]\n')
    home = root / "home"
    for logs in root / "source", root / "arrays", write_arm(root / "arm"):
        pin, out = released(logs, home), root / f"{logs.name}-out"
        answer("dataset", "export", pin, out, "--format", "lerobot", "--home", home)
    lerobot(
        root, "load=source", "load=arrays", "load=arrays-out", "edit=source-out", "edit=arm-out"
    )
    return root


def seen(root, name):
    return json.loads((root / f"{name}.json").read_text()), dict(np.load(root / f"{name}.npz"))


@pytest.mark.parametrize(("folder", "episodes"), [("", [0, 2, 3]), ("/test", [HELD_OUT])])
def test_the_loader_gives_the_source_again_and_the_test_split_only_when_asked(
    root, folder, episodes
):
    (source, recorded), (export, loaded) = seen(root, "source"), seen(root, f"source-out{folder}")
    assert (export["fps"], export["robot_type"]) == (10, "koch_follower")
    assert export["ahead"] == source["ahead"]
    assert list(export["features"])[: len(source["features"])] == list(source["features"])
    for key, feature in source["features"].items():
        assert export["features"][key] | {"info": None} == feature | {"info": None}
    rows = np.isin(recorded["episode_index"], episodes)
    for key in recorded.keys() - {*RENUMBERED, *COLOUR}:
        assert loaded[key].dtype == recorded[key].dtype
        assert np.array_equal(loaded[key], recorded[key][rows]), key
    for key in COLOUR:
        errors = np.abs(loaded[key] - recorded[key][rows]).mean(axis=(1, 2))
        assert errors.max() < 0.1, "a frame from the step before would be off by 0.3 in one column"


def test_arrays_of_several_sides_keep_their_shapes_and_get_lerobots_statistics(root):
    (source, recorded), (export, loaded) = seen(root, "arrays"), seen(root, "arrays-out")
    for key in "observation.pads", "observation.grid":
        assert export["features"][key] == source["features"][key]
        assert np.array_equal(loaded[key], recorded[key])
        for figure in "mean", "std", "min", "max", "count":
            assert export["stats"][key][figure] == pytest.approx(source["stats"][key][figure])


def test_the_loader_gives_a_bags_joints_in_the_robots_order_beside_their_frames(root):
    _, loaded = seen(root, "arm-out")
    angles = pytest.approx(list(map(angle_of, JOINTS)), abs=0.05)
    assert loaded["observation.state"][7, : len(JOINTS)] == angles
    assert loaded["action"][7] == angles
    pictures = np.moveaxis(loaded["observation.images.eye"], 1, -1) * 255
    assert list(map(number_of, pictures)) == [*range(ROWS)] * 2


@pytest.mark.parametrize("edited", ["", "/test", "-split/first", "-deleted", "-merged"])
@pytest.mark.parametrize("export", ["source-out", "arm-out"])
def test_lerobots_own_tools_keep_the_statistics_true_to_the_rows(root, export, edited):
    about, loaded = seen(root, export + edited)
    numeric = {key for key, feature in about["features"].items() if feature["dtype"] != "string"}
    assert about["stats"].keys() == numeric
    for key in numeric - {*RENUMBERED, "task_index", "time_ns"}:
        stats, values = about["stats"][key], loaded[key].astype(np.float64)
        assert stats["count"] == [len(values)]
        if "images" in key:
            mean, std = values.mean((0, 2, 3)), values.std((0, 2, 3))
            assert np.shape(stats["mean"]) == (values.shape[1], 1, 1)
            close = {"abs": 0.02, "rel": 0.005}
        else:
            values = values.reshape(-1, about["features"][key]["shape"][-1])
            mean, std, close = values.mean(0), values.std(0), {"abs": 1e-5, "rel": 1e-5}
        assert np.ravel(stats["mean"]) == pytest.approx(mean, **close), key
        varies = std > 0
        assert np.ravel(stats["std"])[varies] == pytest.approx(std[varies], **close), key
