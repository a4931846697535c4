import numpy as np
import pytest

import regrasp
from tests.cell import RATE_HZ, SECONDS, run_name, start_s
from tests.shell import answer

pytestmark = pytest.mark.slow


@pytest.fixture
def data(cell):
    return regrasp.dataset("cell@1")


def episode_of(data, index):
    return next(each for each in data.episodes.to_pylist() if each["log"] == run_name(index))


@pytest.mark.parametrize("clock", ["received", "corrected"])
def test_signals_hold_the_values_of_the_raw_file(cell, data, clock):
    episode = episode_of(data, 7)
    rows = data.signals(episode["split"], clock).to_pandas()
    held = rows[rows["episode_id"] == episode["episode_id"]]["table:force_z"]
    raw = np.loadtxt(cell / run_name(7), delimiter=",", skiprows=1)
    assert held.to_numpy() == pytest.approx(raw[:, 1], rel=1e-6)


def test_the_splits_share_out_the_groups(data):
    sizes = [len(data.signals(split)) for split in ("train", "validation", "test")]
    assert sum(sizes) == 12 * SECONDS * RATE_HZ
    pairs = {(each["group"], each["split"]) for each in data.episodes.to_pylist()}
    assert sorted(group for group, _ in pairs) == [f"day-{day}" for day in range(6)]


def test_imported_labels_overrule_the_rules(data):
    outcomes = [row for row in data.labels.to_pylist() if row["kind"] == "outcome"]
    assert [(row["value"], row["source"]) for row in outcomes] == [
        *[("success", "import")] * 6,
        *[("failure", "import")] * 6,
    ]


def test_an_episode_opens_at_its_native_rate(data):
    table = data.log(episode_of(data, 3)["episode_id"]).streams["table"]
    assert table["log_time_ns"][1].as_py() == start_s(3) * 10**9 + 50_000_000


def test_windows_stay_within_episodes(data):
    episodes = data.episodes["split"].to_pylist().count("train")
    windows = data.windows(seconds=1.0, split="train")
    assert len(windows) == episodes * (SECONDS * RATE_HZ - RATE_HZ + 1)


@pytest.mark.parametrize(("pin", "choices"), [("cell@9", "cell@1"), ("cel@1", "cell")])
def test_an_unknown_pin_lists_what_exists(cell, pin, choices):
    with pytest.raises(regrasp.RegraspError, match=f"It has: {choices}"):
        regrasp.dataset(pin)


def test_a_release_from_a_newer_version_is_refused(cell):
    manifest = cell.parent / "home/profiles/cell/releases/1.json"
    manifest.write_text(manifest.read_text().replace('"format": 2', '"format": 99', 1))
    assert "newer regrasp" in answer("dataset", "show", "cell@1", status=2)["error"]


def test_show_agrees_with_the_python_interface(data):
    shown = answer("dataset", "show", "cell")
    assert (shown["release"], shown["digest"]) == ("cell@1", data.digest)
    assert sum(shown["splits"].values()) == len(data.episodes)
