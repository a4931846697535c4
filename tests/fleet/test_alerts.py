from dataclasses import replace

import numpy as np
import pyarrow.csv
import pytest
from deltalake import DeltaTable

from benchmarks.fleet import alerts_of
from benchmarks.fleet_robot import HEALTHY, Condition, cycle_log
from regrasp.core.records import Episode
from regrasp.profile.flow import FleetSettings
from regrasp_fleet.compare import compare
from regrasp_fleet.cycles import Cycle
from regrasp_fleet.trajectories import warp
from tests.shell import answer

pytestmark = pytest.mark.slow


def test_new_programs_and_payloads_raise_nothing():
    later = [Condition(program=1)] * 15 + [Condition(program=1, payload=1.6)] * 15
    assert alerts_of([HEALTHY] * 30 + later, seed=1) == []


@pytest.mark.parametrize(
    ("kind", "fault", "value"),
    [
        ("late_step", Condition(delay_s=0.3), pytest.approx(0.3, abs=0.07)),
        ("path_deviation", Condition(deviation=6), pytest.approx(6, rel=0.4)),
        ("overheat", Condition(heat=6), pytest.approx(6, abs=1)),
        ("vibration", Condition(shaking=0.2), pytest.approx(21, abs=6)),
    ],
)
def test_a_planted_fault_is_found_in_its_own_cycle(kind, fault, value):
    [alert] = alerts_of([HEALTHY] * 25 + [fault] + [HEALTHY] * 4, seed=1)
    assert (alert.kind, alert.log, alert.value) == (kind, "cycle-0025.csv", value)


@pytest.mark.parametrize("name", ["backlash", "friction", "lag", "jitter"])
def test_wear_is_measured_and_reported_before_its_limit(name):
    sizes = getattr(HEALTHY, name) * np.append(np.ones(20), np.linspace(1, 1.6, 15))
    [alert] = [
        x for x in alerts_of([replace(HEALTHY, **{name: x}) for x in sizes], 1) if x.kind == "wear"
    ]
    assert (alert.channel, alert.value) == (
        "table:joint0_position",
        pytest.approx(sizes[-1], rel=0.15),
    )
    assert name in alert.message
    assert "will reach the limit" in alert.message


def test_a_growing_limp_names_the_leg():
    [alert] = alerts_of([Condition(asymmetry=min(0.1, n / 150)) for n in range(20)], seed=1)
    assert (alert.kind, alert.value) == ("limp", pytest.approx(0.1, abs=0.03))
    assert "right leg" in alert.message


@pytest.mark.parametrize("share_worked", [0, 0.5, 1])
def test_a_break_in_the_record_raises_no_alert_of_heat_and_hides_none(share_worked):
    random, degrees, cycles = np.random.default_rng(0), 22.0, []
    for minute in range(420):
        is_recorded = not 60 <= minute < 360
        load = random.uniform(0.8, 1.2) * (1 if is_recorded else share_worked)
        degrees += (22 + 20 * load - degrees) * (1 - np.exp(-1 / 27))
        span = minute * 60 * 10**9, (minute + 1) * 60 * 10**9
        episode = Episode(str(minute), "", "", *span, "", "train")
        measures = {("temperature", "j"): degrees + 8 * (minute == 370), ("heating", "j"): load}
        cycles += [Cycle(episode, "arm", "", True, None, measures)] * is_recorded
    [alert] = compare(cycles, FleetSettings()).alerts
    assert (alert.episode_id, alert.value) == ("370", pytest.approx(8, abs=1))


def test_warping_finds_the_steps_that_were_repeated():
    motion = np.arange(20.0)[:, None]
    steps, distance = warp(motion, np.insert(motion, 8, [[8.0]] * 4, axis=0))
    assert (steps[7], steps[8], steps[9], distance) == (7, 10, 13, 0)


def test_the_command_writes_alerts_a_table_and_a_page_and_makes_no_release(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    (logs := tmp_path / "line").mkdir()
    rows = ["log,kind,value"]
    for number in range(24):
        log = cycle_log(number, Condition(delay_s=0.5) if number == 21 else HEALTHY)
        table = (
            log.streams["table"].drop_columns("stamp_ns").rename_columns({"log_time_ns": "time_ns"})
        )
        pyarrow.csv.write_csv(table, logs / log.name)
        rows.append(f"{log.name},robot,{'<b>odd' if number % 2 else 'even'}")
    (logs / "labels.csv").write_text("\n".join(rows))
    answer("run", logs, "--until", "release")
    found = answer("fleet", "line")
    [late] = [each for each in found["alerts"] if each["kind"] == "late_step"]
    assert (late["robot"], late["log"], late["value"]) == (
        "<b>odd",
        "cycle-0021.csv",
        pytest.approx(0.5, abs=0.07),
    )
    assert DeltaTable(tmp_path / "home/profiles/line/lake/alerts").file_uris()
    page = (tmp_path / found["page"]).read_text()
    assert page.index("&lt;b&gt;odd") < page.index(">even<")
    assert f'href="#{late["episode_id"]}"' in page
    assert answer("run", logs, "--until", "release")["release"] == "line@1"
