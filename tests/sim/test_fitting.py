import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from mcap.reader import make_reader

from regrasp.core.errors import ProfileError, RegraspError, UsageError
from regrasp.core.records import LOG_TIME, STAMP
from regrasp.profile.load import load_profile, parse_profile
from regrasp.profile.schema import Profile
from regrasp.profile.simulation_fit import SimulationFit
from regrasp.report.pairing import Pairing
from regrasp_jobs.cli.scenarios import scenario_named
from regrasp_sim import closed_loop
from regrasp_sim.fitting.like import RealLogs, fit_scenario
from regrasp_sim.fitting.trial import Trial
from regrasp_sim.simulate import LogFolder, simulate
from tests.shell import answer

FILE, ARM = Path(__file__).with_name("swinging_arm.py"), "swinging_arm"
JOINTS, TRACKER = "/joint_states", "/base/position"
HEAD = {"format": 1, "scenario": ARM, "release": "real@1", "digest": "0" * 64}
TRUTH = SimulationFit(
    **HEAD,
    streams={
        JOINTS: {"delay_s": 0.02, "jitter_s": 0.001, "noise": {"effort.elbow": 0.3}},
        TRACKER: {"delay_s": 0.0005, "rate_hz": 50, "noise": {"point.x": 0.01, "point.y": 1e-4}},
    },
    joints={"shoulder": {"dry": 3, "viscous": 1}, "elbow": {"dry": 1, "viscous": 0.5}},
)


@pytest.fixture(scope="module", autouse=True)
def arm(tmp_path_factory):
    with scenario_named(tmp_path_factory.mktemp("home"), str(FILE)):
        yield


@pytest.fixture(scope="module")
def trials(arm):
    return [Trial.run(ARM, seed, 9, map, TRUTH) for seed in (1, 2)]


@pytest.fixture(scope="module")
def real(trials):
    seen, held_out = (trial.recordings for trial in trials)
    return RealLogs(HEAD["digest"], Profile(), replace(seen, name="real@1"), held_out, 9)


@pytest.fixture(scope="module")
def report(real):
    return fit_scenario(ARM, real, Pairing(), attempts=9)


def changed(real, change, **others):
    """The same logs, with a function of each stream's name and table."""
    logs = [
        replace(log, streams={name: change(name, table) for name, table in log.streams.items()})
        for log in list(real.seen.logs())[:4]
    ]
    return replace(real, seen=replace(real.seen, logs=partial(iter, logs)), held_out=None, **others)


def with_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


def reasons(report):
    return {(note.parameter, note.of): note.text for note in report.not_fitted}


@pytest.mark.slow
def test_known_noise_delay_and_rate_are_recovered(report):
    for name, truth in TRUTH.streams.items():
        found = report.fit.streams[name]
        assert found.delay_s == pytest.approx(truth.delay_s, rel=0.15)
        assert found.jitter_s == pytest.approx(truth.jitter_s or 0.0003, rel=0.15)
        assert found.rate_hz == (truth.rate_hz and pytest.approx(truth.rate_hz, rel=0.02))
        for channel, noise in truth.noise.items():
            assert found.noise[channel] == pytest.approx(noise, rel=0.2)


@pytest.mark.slow
def test_known_friction_is_recovered(report, trials):
    wear = np.mean([attempt.tags["wear"] for attempt in trials[0].attempts])
    for name, truth in TRUTH.joints.items():
        found = report.fit.joints[name]
        known = wear * np.array([truth.dry, truth.viscous])
        assert found.dry + found.viscous == pytest.approx(known.sum(), rel=0.05)
        # MuJoCo's dry friction is soft, so a part of it reads as viscous.
        assert [found.dry, found.viscous] == pytest.approx(known, rel=0.25)
    assert report.successes_after == report.attempts


@pytest.mark.slow
def test_the_gaps_close_on_logs_that_the_fit_did_not_see(report):
    gaps = {(change.channel, change.measure): change for change in report.gaps}
    for channel, measure in (
        (f"{TRACKER}:point.x", "noise"),
        (f"{JOINTS}:effort.elbow", "latency"),
        (f"{JOINTS}:effort.elbow", "jitter"),
        (f"{JOINTS}:effort.shoulder", "friction"),
    ):
        assert gaps[channel, measure].before > 2.5
        assert gaps[channel, measure].after < 1.25


def test_what_the_logs_cannot_show_is_left_alone_with_its_reason(real):
    def spoil(stream, table):
        table = with_column(table, STAMP, table[LOG_TIME].to_numpy() - (stream == TRACKER) * 10**10)
        if stream != JOINTS:
            return table
        return with_column(table, "velocity.shoulder", np.abs(table["velocity.shoulder"]))

    profile = Profile(streams={JOINTS: {"units": {"effort.elbow": "A"}}})
    found = fit_scenario(ARM, changed(real, spoil, profile=profile), Pairing(), attempts=2)
    why = reasons(found)
    assert "no stamps" in why["delay", JOINTS]
    assert "clock is another" in why["delay", TRACKER]
    assert "only one way" in why["friction", "shoulder"]
    assert "in A;" in why["friction", "elbow"]
    assert "in A;" in why["noise", f"{JOINTS}:effort.elbow"]
    assert not found.fit.joints
    assert found.fit.streams[JOINTS].delay_s is found.fit.streams[TRACKER].delay_s is None


def test_friction_that_would_stop_the_robot_is_reported_and_left_out(real):
    pairing = Pairing(scales={f"{JOINTS}:effort.*": 30})
    found = fit_scenario(ARM, changed(real, lambda _, table: table), pairing, attempts=2)
    assert "does its task in 0 of 2" in reasons(found)["friction", "shoulder"]
    assert (found.fit.joints, found.successes_after) == ({}, 2)


def test_a_release_that_shows_nothing_gives_no_fit(real):
    unstamped = changed(real, lambda _, table: with_column(table, STAMP, table[LOG_TIME]))
    only_commands = replace(unstamped.seen, channels=["/action:data.0"])
    with pytest.raises(RegraspError, match=r"(?s)Nothing of swinging_arm .* no stamps"):
        fit_scenario(ARM, replace(unstamped, seen=only_commands), Pairing(), attempts=1)


@pytest.fixture
def folder(tmp_path):
    simulate(ARM, tmp_path / "fitted", 1, seed=0, fit=TRUTH)
    return tmp_path / "fitted"


def test_more_logs_in_the_folder_have_its_fit(folder):
    simulate(ARM, folder, 1, seed=1)
    assert load_profile(folder / "regrasp.toml").safety.fit == TRUTH
    with (folder / f"{ARM}-s1-e0000.mcap").open("rb") as file:
        messages = [message for _, _, message in make_reader(file).iter_messages([JOINTS])]
    assert 18e6 < min(message.log_time - message.publish_time for message in messages) < 22e6


def test_fitted_and_unfitted_logs_never_share_a_folder(folder, tmp_path):
    simulate(ARM, tmp_path / "plain", 1, seed=0)
    other = TRUTH.model_copy(update={"joints": {}})
    for path, fit in (tmp_path / "plain", TRUTH), (folder, None), (folder, other):
        with pytest.raises(UsageError, match="stay apart"):
            LogFolder(path, ARM, fit)
    shutil.copy(folder / "regrasp.toml", tmp_path / "plain")
    (folder / "regrasp.toml").unlink()
    for path in tmp_path / "plain", folder:
        with pytest.raises(UsageError, match="its logs were made with"):
            simulate(ARM, path, 1, seed=1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("delay_s = 0.02", "delay_s = 5", "delay_s"),
        ("dry = 3.0", "dry = -3.0", "dry"),
        ('"point.x" = 0.01', '"point.x" = nan', "point.x"),
        ("format = 1", "format = 2", "format"),
        ("joints.elbow", "joints.knee", 'no joint "knee". It has: .*elbow'),
        ('"point.x"', '"point.w"', 'called "point.w"'),
        ("/base/position", "/tracker", 'no stream "/tracker"'),
    ],
)
def test_a_fit_that_arrives_damaged_is_refused(folder, tmp_path, old, new, message):
    text = (folder / "regrasp.toml").read_text()
    (tmp_path / "new").mkdir()
    (tmp_path / "new/regrasp.toml").write_text(text.replace(old, new))
    with pytest.raises(UsageError, match=message):
        simulate(ARM, tmp_path / "new", 1, seed=0)
    assert not list((tmp_path / "new").glob("*.mcap"))


def test_settings_without_a_fit_say_nothing_of_one():
    assert "fit" not in Profile().safety.model_dump()
    with pytest.raises(ProfileError, match="digest"):
        parse_profile('[safety.fit]\nformat = 1\nscenario = "a"\nrelease = "b"', "regrasp.toml")


def test_a_model_is_screened_with_the_fit_of_its_own_scenario_alone(monkeypatch):
    monkeypatch.setattr(closed_loop, "run_model", lambda model, cases, options: cases)
    model = SimpleNamespace(profile=Profile(safety={"fit": TRUTH}))
    assert [closed_loop.screen(name, model, 1, 0)[0].fit for name in (ARM, "pick")] == [TRUTH, None]


@pytest.mark.slow
def test_the_command_fits_to_all_but_the_test_episodes(tmp_path):
    (logs := tmp_path / "real").mkdir()
    rows = ["log,start,end,kind,value"]
    for index, (split, noise_mm) in enumerate([("train", 8), ("test", 16), ("test", 16)]):
        x_mm = np.random.default_rng(index).normal(0, noise_mm, 600)
        table = np.column_stack([np.arange(600) / 100, x_mm])
        np.savetxt(logs / f"{index}.csv", table, "%.4f", ",", header="time,x_mm", comments="")
        rows += [f"{index}.csv,,,split,{split}", f"{index}.csv,,,group,{index}"]
    (logs / "labels.csv").write_text("\n".join(rows))
    home = "--home", tmp_path / "home"
    pin = answer("run", logs, "--until", "release", *home)["release"]
    command = "simulate", FILE, tmp_path / "out", "--episodes", 1, "--like", pin, *home
    pairing = f"--match={TRACKER}:point.*=table:*_mm", "--scale=table:*_mm=0.001"
    found = answer(*command, *pairing)
    assert found["fit"]["streams"][TRACKER]["noise"] == {"point.x": pytest.approx(0.008, rel=0.25)}
    [gap] = [gap for gap in found["gaps"] if gap["measure"] == "noise"]
    assert (found["held_out_episodes"], gap["after"]) == (2, pytest.approx(2, rel=0.15))
    stored = load_profile(tmp_path / "out/regrasp.toml").safety.fit
    assert stored.digest == answer("dataset", "show", pin, *home)["digest"]
