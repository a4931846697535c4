import json

import av
import numpy as np
import pyarrow.parquet as pq
import pytest

import regrasp
from tests.audit.history import STEPS, flip_byte
from tests.ingest.filming import number_of
from tests.shell import answer

pytestmark = pytest.mark.slow

CAMERA = "observation.images.video"


@pytest.fixture
def export(history, tmp_path):
    """Exports two filmed jams, and three runs of a robot that has a command and no camera."""
    chosen = "log=run-008,run-009,run-04*"
    answer("dataset", "create", "few", "cell@1", "twin@1", "--where", chosen)

    def to(layout, *options):
        answer("dataset", "export", "few@1", tmp_path / layout, "--format", layout, *options)
        return tmp_path / layout

    return to


def test_parquet_holds_the_rows_of_the_pin(export):
    out, data = export("parquet", "--clock", "received"), regrasp.dataset("few@1")
    for split in set(data.episodes["split"].to_pylist()):
        [file] = out.glob(f"signals/{split}-*.parquet")
        in_its_order = data.signals(split).select(pq.read_schema(file).names)
        assert in_its_order.num_columns == data.signals(split).num_columns
        assert pq.read_table(file).to_pandas().equals(in_its_order.to_pandas())
    assert pq.read_table(out / "labels.parquet") == data.labels
    assert pq.read_table(out / "episodes.parquet") == data.episodes


def test_an_unknown_format_is_refused_with_the_choices_and_writes_nothing(history, tmp_path):
    refusal = answer("dataset", "export", "cell@1", tmp_path / "out", "--format", "Coko", status=2)
    assert "choose from: coco, lerobot, parquet" in refusal["error"]
    assert not (tmp_path / "out").exists()


def test_lerobot_holds_each_step_with_its_frame_and_its_labels(history, export):
    out = export("lerobot", "--with-held-out")
    info = json.loads((out / "meta/info.json").read_text())
    assert (info["total_frames"], info["fps"]) == (5 * STEPS, 20)
    assert info["features"]["action"]["names"] == ["table:gripper.command"]
    assert min(json.loads((out / "meta/stats.json").read_text())["observation.state"]["std"]) > 0
    assert len(regrasp.find_logs(out)) == 5

    [label] = [
        each
        for each in regrasp.dataset("few@1").labels.to_pylist()
        if (each["log"], each["kind"]) == ("run-009.csv", "failure")
    ]
    ids = pq.read_table(out / "meta/episodes")["episode_id"].to_pylist()
    index = ids.index(label["episode_id"])
    rows = pq.read_table(out / "data", filters=[("episode_index", "=", index)]).to_pandas()
    force = info["features"]["observation.state"]["names"].index("table:force_z")
    raw = np.loadtxt(history.cell / "run-009.csv", delimiter=",", skiprows=1)
    assert np.stack(rows["observation.state"])[:, force] == pytest.approx(raw[:, 1], rel=1e-6)
    [marked_ns] = rows[rows["failure"] == "jam"]["time_ns"]
    assert 0 <= marked_ns - label["start_ns"] < 50_000_000
    with av.open(out / f"videos/{CAMERA}/chunk-000/file-{index:03}.mp4") as video:
        numbers = [number_of(each.to_ndarray(format="rgb24")) for each in video.decode(video=0)]
    assert numbers == list(range(STEPS))


@pytest.mark.parametrize(("layout", "steps"), [("parquet", "train"), ("lerobot", "frames")])
def test_mlcroissant_accepts_the_metadata_and_loads_the_records(export, layout, steps):
    import mlcroissant

    stated = "--license", "CC-BY-4.0", "--creator", "Acme", "--url", "https://example.org/few"
    out, data = export(layout, *stated), regrasp.dataset("few@1")
    described = mlcroissant.Dataset(out / "croissant.json")
    assert (described.metadata.creators[0].name, described.metadata.url) == stated[3::2]
    assert not described.metadata.issues.errors
    assert not described.metadata.issues.warnings
    episodes = [each["episodes/start_ns"] for each in described.records("episodes")]
    assert episodes == data.episodes["start_ns"].to_pylist()
    expected = data.signals("train")["time_ns"].to_pylist()
    times = [each[f"{steps}/time_ns"] for each in described.records(steps)]
    assert sorted(times) == sorted(expected)


def test_an_export_overwrites_nothing_and_one_that_fails_leaves_nothing(history, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    assert "already holds" in answer("dataset", "export", "twin@1", tmp_path, status=2)["error"]
    inside = answer("dataset", "export", "twin@1", history.home / "out", status=2)
    assert "inside the home" in inside["error"]
    for file in (history.home / "profiles/twin/lake/signals").glob("*.parquet"):
        flip_byte(file, -1)
    assert "signals" in answer("dataset", "export", "twin@1", tmp_path / "out", status=1)["error"]
    assert [each.name for each in tmp_path.iterdir()] == ["mine.txt"]
