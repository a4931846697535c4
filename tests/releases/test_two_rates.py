"""A merge of releases on different grids, and what it covers."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import regrasp
from tests.cell import SECONDS
from tests.shell import answer

pytestmark = pytest.mark.slow

FORCE, LOG = "table:force_z", "run-042.csv"


@pytest.fixture
def merged(history):
    """`twin@1` at 4 Hz, merged with two runs of `cell@1` at 20 Hz."""
    assert answer("dataset", "create", "slow", "twin@1", "--rate-hz", 4)["rate_hz"] == 4
    return answer(
        "dataset", "create", "both", "slow@1", "cell@1", "--where", "log=run-04*,run-008,run-009"
    )


def test_a_slower_grid_holds_what_had_arrived_with_its_extremes(history, merged):
    raw = np.loadtxt(history.root / "twin" / LOG, delimiter=",", skiprows=1)[:, 1]
    steps = regrasp.dataset("slow@1").signals(episode=LOG)
    of_steps = np.split(raw, range(1, len(raw), 5))
    assert steps[FORCE].to_pylist() == [own[-1] for own in of_steps]
    assert steps[f"{FORCE}:max"].to_pylist() == [own.max() for own in of_steps]
    assert steps[f"{FORCE}:min"].to_pylist() == [own.min() for own in of_steps]
    assert regrasp.dataset("slow@1").digest != regrasp.dataset("twin@1").digest
    assert (
        "greater" in answer("dataset", "create", "x", "twin@1", "--rate-hz", 0, status=2)["error"]
    )


def test_a_merge_takes_the_fastest_rate_and_every_reader_has_it(history, merged, tmp_path):
    data, columns = regrasp.dataset("both@1"), ["time_ns", FORCE, f"{FORCE}:age_s"]
    assert (merged["rate_hz"], merged["episodes"]) == (20, 5)
    as_run = regrasp.dataset("twin@1").signals(episode=LOG)
    assert data.signals(episode=LOG).select(columns) == as_run.select(columns)
    assert len(data.signals(clock="corrected")) == len(data.signals()) == 5 * 20 * SECONDS

    answer("dataset", "create", "coarse", "both@1", "--rate-hz", 10)
    answer("gc")
    coarse, steps = regrasp.dataset("coarse@1"), 5 * (10 * SECONDS + 1)
    assert coarse.windows(seconds=1)[0].signals.shape[0] == 10
    asked = coarse.query(f"SELECT sum(len(time_ns)) AS n FROM signals WHERE channel = '{FORCE}'")
    answer("dataset", "export", "coarse@1", tmp_path / "out")
    exported = pq.read_table(tmp_path / "out/signals")
    assert len(coarse.signals()) == len(exported) == asked["n"][0].as_py() == steps
    assert answer("verify", "coarse@1")["ok"]


def test_an_erasure_reaches_the_signals_that_were_held_anew(history, merged):
    [log_id] = regrasp.dataset("slow@1").query(f"FROM episodes WHERE log = '{LOG}'")["log_id"]
    pattern = f"profiles/*/lake/signals/{log_id.as_py()[:24]}-*"
    assert len(list(history.home.glob(pattern))) == 2
    answer("erase", log_id.as_py(), "--reason", "asked")
    assert not list(history.home.glob(pattern))


def test_a_merge_counts_its_episodes_by_robot_and_by_a_teams_own_kind(merged):
    counts = {(row["kind"], row["value"]): row["episodes"] for row in merged["coverage"]["kinds"]}
    assert counts == {
        ("origin", "simulated"): 3,
        ("origin", None): 2,
        ("robot", "cell"): 2,
        ("robot", "twin"): 3,
    }
    assert answer("dataset", "show", "both@1")["coverage"] == merged["coverage"]
