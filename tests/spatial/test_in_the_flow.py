import csv
import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from rerun.chunk import RrdReader

import regrasp
from benchmarks.live_node import entries_beside_labels
from tests.shell import answer

pytestmark = pytest.mark.slow

ZONE = """
[spatial]
end_effector = "hnad"
zones.shelf = { centre = [0.35, 0, 0], size = [0.1, 1, 1] }
"""
BOX = {"name": "Priya Raman", "centre": [0.35, 0, 0.05], "size": [0.1, 0.1, 0.1]}


def draw_box(logs):
    first = "pick-s0-e0000.mcap"
    with (logs / "labels.csv").open("a", newline="") as labels:
        span_ns = regrasp.read(logs / first).span_ns
        csv.writer(labels).writerow([first, *span_ns, "box_3d", json.dumps(BOX)])


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    root = tmp_path_factory.mktemp("space")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REGRASP_HOME", str(root / "home"))
        answer("simulate", "pick", root / "pick", "--episodes", 3)
        with (root / "pick/regrasp.toml").open("a") as profile:
            profile.write(ZONE)
        draw_box(root / "pick")
        answer("run", root / "pick", "--until", "release")
        yield root / "pick"


def test_a_release_holds_the_geometry_and_can_be_filtered_by_it(logs):
    data = regrasp.dataset("pick@1")
    derived = data.derived(data.episodes["episode_id"][0].as_py())
    assert set(derived) == {"balance", "boxes", "keypoints", "objects", "skeleton"}
    assert answer("dataset", "create", "entered", "pick@1", "--where", "zone=shelf")["episodes"]


def test_a_node_raises_its_alerts_where_the_flow_labels_a_violation(logs):
    compared = list(entries_beside_labels("pick@1", logs))
    assert any(due_ns for due_ns, _ in compared)
    for due_ns, alerts_ns in compared:
        assert np.subtract(alerts_ns, due_ns) == pytest.approx([0] * len(due_ns), abs=80e6)
        assert len(alerts_ns) == len(due_ns)


def test_a_frame_that_the_log_lacks_is_named(logs):
    messages = regrasp.dataset("pick@1").findings["message"].to_pylist()
    assert any('no frame "hnad"' in each and "tool" in each for each in messages)


@pytest.fixture(scope="module")
def exported(logs):
    out = logs.with_name("coco")
    answer("dataset", "export", "pick@1", out, "--format", "coco", "--license", "CC-BY-4.0")
    return out


@pytest.mark.parametrize("kind", ["keypoints", "bbox"])
def test_cocos_own_evaluation_gives_the_truth_a_full_score(exported, kind):
    truth = COCO(exported / "annotations/train.json")
    fields = "image_id", "category_id", kind
    found = [{"score": 1} | {name: own[name] for name in fields} for own in truth.anns.values()]
    scoring = COCOeval(truth, truth.loadRes(found), kind)
    [robot] = truth.loadCats(truth.getCatIds(catNms=["robot"]))
    scoring.params.kpt_oks_sigmas = np.full(len(robot["keypoints"]), 0.05)
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)


def test_croissant_lists_every_file_of_the_coco_export(exported):
    import mlcroissant

    metadata = mlcroissant.Dataset(exported / "croissant.json").metadata
    assert not [*metadata.issues.errors, *metadata.issues.warnings]
    assert regrasp.dataset("pick@1").digest in metadata.url
    assert not metadata.creators
    parts = json.loads((exported / "croissant.json").read_text())["distribution"]
    patterns = [part.get("includes") or part["contentUrl"] for part in parts]
    listed = {path for pattern in [*patterns, "croissant.json"] for path in exported.glob(pattern)}
    assert listed == {path for path in exported.rglob("*") if path.is_file()}


def test_cocos_own_reader_opens_the_export(exported):
    coco = COCO(exported / "annotations/train.json")
    assert all((exported / each["file_name"]).exists() for each in coco.imgs.values())
    [robot] = coco.loadCats(coco.getCatIds(catNms=["robot"]))
    posed = coco.loadAnns(coco.getAnnIds(catIds=[robot["id"]]))
    assert {len(each["keypoints"]) for each in posed} == {3 * len(robot["keypoints"])}
    assert coco.getAnnIds(catIds=coco.getCatIds(catNms=["object"]))
    [drawn] = {category["name"] for category in coco.cats.values()} - {"robot", "object"}
    assert drawn.startswith("withheld-")
    assert not [path for path in exported.rglob("*.json") if "priya" in path.read_text().lower()]


def test_an_episode_is_saved_for_rerun_with_all_its_parts(logs, tmp_path):
    answer("view", "pick-s0-e0001.mcap", "--out", path := tmp_path / "episode.rrd")
    entities = {str(chunk.entity_path) for chunk in RrdReader(path).stream()}
    wanted = [
        "/cameras/camera.image_raw",
        "/cameras/camera.image_raw/boxes",
        "/world/skeleton",
        "/world/objects",
    ]
    assert {*wanted, "/labels/outcome", "/signals/wrench/wrench.force.z"} <= entities
    assert "pick-s0-e0001.mcap" in answer("view", "pick-s0-e0009.mcap", status=2)["error"]
