"""An impact that reaches the recorder 0.3 s late stands at its label, on either clock."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import regrasp
from tests.ingest.bags.writing import START_NS, Sent, header, mcap_bytes, saved
from tests.shell import answer

pytestmark = pytest.mark.slow

STEP_NS, LATE_NS = 10_000_000, 300_000_000
ROWS, IMPACT, STOP, FLASH = 400, 200, 300, 120
FORCE = "/wrench:wrench.force.x"
IMPACT_NS, STOP_NS, FLASH_NS = (START_NS + row * STEP_NS for row in (IMPACT, STOP, FLASH))


def messages(row, noise):
    """The wrench and the camera are late, and the state is not."""
    at_ns = START_NS + row * STEP_NS
    wrench = {"header": header(at_ns), "wrench": {"force": {"x": 40 * (row >= IMPACT) + noise}}}
    yield Sent("/wrench", "geometry_msgs/msg/WrenchStamped", wrench, at_ns + LATE_NS)
    yield Sent("/state", "std_msgs/msg/String", {"data": "move" if row < STOP else "stop"}, at_ns)
    if row % 10 == 0:
        pixels = np.full((32, 32, 3), 200 if row >= FLASH else 20, np.uint8).tobytes()
        image = {"height": 32, "width": 32, "step": 96, "encoding": "rgb8", "data": pixels}
        yield Sent(
            "/eye", "sensor_msgs/msg/Image", image | {"header": header(at_ns)}, at_ns + LATE_NS
        )


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    root = tmp_path_factory.mktemp("late")
    noise = np.random.default_rng(0).normal(0, 0.1, ROWS)
    sent = [each for row in range(ROWS) for each in messages(row, noise[row])]
    saved(root / "cell/run.mcap", mcap_bytes(sorted(sent, key=lambda each: each.time_ns)))
    (root / "cell/labels.csv").write_text(
        "log,start,end,kind,value\n"
        f"run,{IMPACT_NS + LATE_NS},,failure,collision\nrun,{FLASH_NS + LATE_NS},,recovery,retry\n"
    )
    (root / "cell/regrasp.toml").write_text(
        '[align]\nrate_hz = 100\n[labels]\ncolumns = { phase = "/state" }\n'
        '[privacy]\nno_people = ["/eye"]\n'
    )
    answer("run", root / "cell", "--home", root / "home", "--until", "release")
    return root / "home"


def starts_of(labels):
    return {
        row["value"]: row["start_ns"] for row in labels.to_pylist() if row["source"] == "import"
    }


def impact_in(signals):
    return signals["time_ns"][int((signals[FORCE].to_numpy() > 20).argmax())].as_py()


@pytest.mark.parametrize(("clock", "late_ns"), [("received", LATE_NS), ("corrected", 0)])
def test_a_dataset_gives_signals_frames_and_labels_on_one_clock(home, clock, late_ns):
    data = regrasp.dataset("cell@1", home=home)
    starts_ns = starts_of(data.labels_on(clock))
    assert (starts_ns["collision"], starts_ns["stop"]) == (IMPACT_NS + late_ns, STOP_NS)
    assert 0 <= impact_in(data.signals(clock=clock)) - starts_ns["collision"] < STEP_NS
    frames = data.frames(data.episodes["episode_id"][0].as_py(), "/eye", clock)
    flash_ns = next(frame.log_time_ns for frame in frames if frame.data.mean() > 100)
    assert flash_ns == starts_ns["retry"] == FLASH_NS + late_ns


@pytest.mark.parametrize("options", [(), ("--clock", "corrected")], ids=["default", "corrected"])
def test_an_export_has_the_impact_at_its_label(home, tmp_path, options):
    for layout in ("parquet", "lerobot"):
        out = tmp_path / layout
        answer("dataset", "export", "cell@1", out, "--format", layout, "--home", home, *options)
    label_ns = starts_of(pq.read_table(tmp_path / "parquet/labels.parquet"))["collision"]
    assert 0 <= impact_in(pq.read_table(tmp_path / "parquet/signals")) - label_ns < STEP_NS

    steps = pq.read_table(tmp_path / "lerobot/data").to_pandas()
    features = json.loads((tmp_path / "lerobot/meta/info.json").read_text())["features"]
    place = features["observation.state"]["names"].index(FORCE)
    force = np.stack(steps["observation.state"])[:, place]
    [marked] = np.flatnonzero(steps["failure"] == "collision")
    assert force[marked - 1] < 20 < force[marked]
