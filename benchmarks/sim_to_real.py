"""Fit scenarios to real recordings through the command line, and measure the gaps on unseen ones.

python -m benchmarks.sim_to_real FOLDER [PAIR ...] [--episodes N] [--data DATA]

For each pair it releases the real logs with a quarter held out, and simulated logs with and without
`--like`. `dataset compare --held-out` then gives both gaps. FOLDER keeps the logs and the home.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import regrasp
from benchmarks.failure_tasks import FOLDS, Task, apple_picks, cobotops
from regrasp.core.units import NS_PER_S
from regrasp_jobs.cli.fit_report import gap_rows
from regrasp_sim.fitting.like import Change

HUSKY_EPISODES = 16
UR_JOINTS = ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
NM_PER_AMPERE = (11.0, 11.0, 11.0, 8.5, 8.5, 8.5)
"""The UR3's own do not come with its logs. These are another UR arm's: its target moment over
its target current in logs/csv/ur_rtde.csv, whose last joint is taken to be like its neighbours."""


@dataclass(frozen=True)
class Pair:
    scenario: str
    real: Callable[[Path, Path], Task]
    """Writes the real logs, from the folder of all public data into a new one."""
    options: tuple[str, ...]


def husky(data: Path, folder: Path) -> Task:
    """One drive of 395 s, in equal episodes, each a group of its own."""
    folder.mkdir(parents=True)
    bag = shutil.copyfile(data / "logs/ros1/husky_imu_gps_odom.bag", folder / "husky.bag")
    (folder / "regrasp.toml").write_text('episodes.by = "labels"\n')
    edges_s = np.linspace(*np.array(regrasp.read(bag).span_ns) / NS_PER_S, HUSKY_EPISODES + 1)
    rows = []
    for number in range(HUSKY_EPISODES):
        span = bag.name, f"{edges_s[number] + 0.01:.2f}", f"{edges_s[number + 1] - 0.01:.2f}"
        rows += [(*span, "episode", number), (*span, "group", f"stretch-{number:02}")]
    return Task(folder, rows)


def of_failures(write: Callable[[Path, Path], Task], data: Path, folder: Path) -> Task:
    return write(data / "failures", folder)


def ur3_options() -> tuple[str, ...]:
    options = []
    for number, (joint, factor) in enumerate(zip(UR_JOINTS, NM_PER_AMPERE, strict=True)):
        for ours, theirs in ("effort", "Current"), ("velocity", "Speed"):
            channel = f"/joint_states:{ours}.ur5e/{joint}_joint"
            options.append(f"--match={channel}=table:{theirs}_J{number}")
        options.append(f"--scale=table:Current_J{number}={factor}")
    return tuple(options)


PAIRS = {
    "apple-picks": Pair(
        "ur5e",
        partial(of_failures, apple_picks),
        (
            "--match=/wrench:wrench.force.*=wrench:force_*",
            "--match=/wrench:wrench.torque.*=wrench:torque_*",
        ),
    ),
    "husky": Pair("navigate", husky, ("--match=/imu=/imu/data",)),
    "cobotops": Pair("ur5e", partial(of_failures, partial(cobotops, "grip_lost")), ur3_options()),
}


def command(*arguments: object) -> dict:
    words = [Path(sys.executable).with_name("regrasp"), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)


def released(logs: Path, write: Callable[[], object]) -> str:
    """The pin of the logs, which are written unless an earlier call has released them."""
    known = (own["release"] for own in command("dataset", "list")["releases"])
    if pin := next((pin for pin in known if pin.startswith(f"{logs.name}@")), None):
        return pin
    write()
    return command("run", logs, "--until", "release")["release"]


def gaps_of(simulated: str, real: str, pair: Pair) -> dict[tuple[str, str], float]:
    found = command("dataset", "compare", simulated, real, "--held-out", *pair.options)
    by_joint = {(gap["channel"], "friction"): gap["factor"] for gap in found["joints"]}
    return by_joint | {
        (gap["channel"], measure): factor
        for gap in found["channels"]
        for measure, factor in gap["gaps"].items()
    }


def measure(name: str, folder: Path, data: Path, episodes: int) -> None:
    pair, real_logs = PAIRS[name], folder / name
    real = released(real_logs, lambda: pair.real(data, real_logs).hold_out(FOLDS - 1))
    plain, fitted = folder / pair.scenario, folder / f"{pair.scenario}-like-{name}"
    simulate = partial(command, "simulate", pair.scenario, "--episodes", episodes)
    before = gaps_of(released(plain, partial(simulate, plain)), real, pair)
    report = simulate(fitted, "--like", real, *pair.options)
    after = gaps_of(released(fitted, lambda: None), real, pair)

    print(f"\n## {pair.scenario} like {name}, on {report['held_out_episodes']} test episodes\n")
    print(json.dumps({part: report["fit"][part] for part in ("streams", "joints")}), end="\n\n")
    for note in (*report["caveats"], *report["not_fitted"]):
        print("- {parameter} of {of}: {text}".format_map(note))
    print("\n| stream | measure | channels | before | after | shrank | grew |")
    changes = [Change(*key, before.get(key), after.get(key)) for key in sorted(before | after)]
    for row in gap_rows(changes):
        print("|", " | ".join(map(str, row)), "|")
    for change in changes:
        if change.measure in ("noise", "friction") and (change.before or change.after):
            factors = (f"{own:.2f}x" if own else "unclear" for own in (change.before, change.after))
            print(f"- {change.measure} of {change.channel}:", " to ".join(factors))
    done = "{successes_before} of {attempts} before, and {successes_after} after".format_map(report)
    print(f"\nTasks done without a fault: {done}.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pairs", nargs="*", default=list(PAIRS), help=", ".join(PAIRS))
    parser.add_argument("--episodes", type=int, default=18)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    arguments = parser.parse_args()
    os.environ["REGRASP_HOME"] = str(arguments.folder / "home")
    for name in arguments.pairs:
        measure(name, arguments.folder, arguments.data, arguments.episodes)


if __name__ == "__main__":
    main()
