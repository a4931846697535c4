"""Logs of three attempts each. The first is so short that `min_s = 3` drops it."""

import numpy as np

import regrasp
from tests.cell import DAY_S, FIRST_DAY_S, RATE_HZ
from tests.shell import answer

LOGS = ("early.csv", "late.csv")
STARTS_S, SECONDS = (0, 2, 8), 14
BY_CYCLE = 'by = "column"\ncolumn = "cycle"'


def write_shifts(folder):
    folder.mkdir(parents=True)
    for day, name in enumerate(LOGS):
        time_s = np.arange(SECONDS * RATE_HZ) / RATE_HZ
        noise = np.random.default_rng(day).normal(0, 0.1, (len(time_s), 2))
        lines = [
            f"{FIRST_DAY_S + day * DAY_S + at:.2f},{np.searchsorted(STARTS_S, at, 'right')},"
            f"{5 + np.sin(at + day) + force:.4f},{np.cos(at) + speed:.4f}"
            for at, (force, speed) in zip(time_s, noise, strict=True)
        ]
        (folder / name).write_text("\n".join(["time,cycle,force_z,speed", *lines, ""]))
    return folder


def release(logs, home, episodes=BY_CYCLE):
    """Run with these settings under [episodes], and give the answer."""
    if not (profile := home / "profiles" / logs.name / "regrasp.toml").exists():
        profile = logs.parent / "first.toml"
        profile.write_text(f"[episodes]\n{episodes}\n")
        return answer("run", logs, "--profile", profile, "--until", "release", "--home", home)
    profile.write_text(f'[logs]\nsource = "{logs}"\n[episodes]\n{episodes}\n')
    return answer("run", logs, "--until", "release", "--home", home)


def reviewed(pin, *kinds):
    """What reviews say in a release: the day, the seconds into the log, and the word."""
    return sorted(
        (*_day_and_second(row["start_ns"]), row["value"])
        for row in regrasp.dataset(pin).labels.to_pylist()
        if row["source"] == "review" and row["kind"] in (kinds or ("failure",))
    )


def _day_and_second(time_ns):
    day, within_ns = divmod(time_ns - FIRST_DAY_S * 10**9, DAY_S * 10**9)
    return day, within_ns / 10**9
