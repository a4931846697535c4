"""Held-out scores against hours of training data, in simulation, through the command line.

python -m benchmarks.learning_curve WORK [--episodes N] [--gpus SHARE]

A two-link arm follows random paths. In every other episode something leans on it for a second,
with a torque smaller than its own dynamics call for. The temporal network and the other
families each learn from N episodes and from ten times as many, and are scored on the same 192.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.real_failures import command
from regrasp.models.plugins import families_named

RATE_HZ, SECONDS, HELD_OUT, GROUPS = 25, 20, 192, 12
MASSES_KG, LENGTHS_M, GRAVITY = (2.0, 1.0), (0.5, 0.4), 9.81
NOISE_NM, CONTACT_NM = 0.03, (0.8, 2.0)


def torques(angle, speed, acceleration):
    """The inverse dynamics of two point masses on massless links, with viscous friction."""
    (m1, m2), (l1, l2) = MASSES_KG, LENGTHS_M
    coupling, swing = m2 * l1 * l2 * np.cos(angle[1]), m2 * l1 * l2 * np.sin(angle[1])
    outer = m2 * l2**2 * acceleration.sum(0) + coupling * acceleration[0] + swing * speed[0] ** 2
    outer += m2 * GRAVITY * l2 * np.cos(angle.sum(0))
    inner = outer + (m1 + m2) * l1 * (l1 * acceleration[0] + GRAVITY * np.cos(angle[0]))
    inner += coupling * acceleration.sum(0) - swing * speed.sum(0) ** 2
    return np.array([inner, outer]) + 0.2 * speed


def episode(number):
    """Its table, and the onset of its contact if it has one."""
    random, time_s = np.random.default_rng(number), np.arange(RATE_HZ * SECONDS) / RATE_HZ
    omega, phase = random.uniform(0.5, 2.5, (2, 3, 1)), random.uniform(0, 2 * np.pi, (2, 3, 1))
    waves = 0.4 * np.exp(1j * (omega * time_s + phase))
    angle, speed, acceleration = ((waves * (1j * omega) ** n).imag.sum(1) for n in range(3))
    torque = torques(angle, speed, acceleration) + random.normal(0, NOISE_NM, angle.shape)
    onset_s = round(random.uniform(3, SECONDS - 3), 2) if number // GROUPS % 2 else None
    if onset_s:
        lean = np.sin(np.pi * np.clip(time_s - onset_s, 0, 1)) ** 2
        torque[1] += random.choice([-1, 1]) * random.uniform(*CONTACT_NM) * lean
    columns = {"position": angle, "velocity": speed, "effort": torque}
    table = {f"{name}.{joint}": rows[joint] for name, rows in columns.items() for joint in (0, 1)}
    return pd.DataFrame({"time": time_s, **table}), onset_s


def write_logs(folder, episodes):
    folder.mkdir(parents=True, exist_ok=True)
    rows = ["log,start,end,kind,value"]
    for number in range(HELD_OUT + episodes):
        (table, onset_s), log = episode(number), f"{number:05}.csv"
        table.to_csv(folder / log, index=False, float_format="%.4f")
        split = "test" if number < HELD_OUT else "train"
        rows += [f"{log},,,split,{split}", f"{log},,,group,{split}-{number % GROUPS}"]
        rows += [
            f"{log},{onset_s},{onset_s + 1:.2f},failure,contact"
            if onset_s
            else f"{log},,,failure,none"
        ]
    (folder / "labels.csv").write_text("\n".join(rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--episodes", type=int, default=96)
    parser.add_argument("--gpus", type=float, default=0)
    arguments = parser.parse_args()
    os.environ["REGRASP_HOME"], folder = str(arguments.work / "home"), arguments.work / "arm"
    others = [name for name in families_named(()) if name != "temporal"]
    for episodes in (arguments.episodes, 10 * arguments.episodes):
        write_logs(folder, episodes)
        for name, families in {"temporal": ["temporal"], "the others": others}.items():
            settings = f"[model]\nfamilies = {families}\ngpus = {arguments.gpus}"
            (folder / "regrasp.toml").write_text(f"align.rate_hz = {RATE_HZ}\n{settings}")
            model = command("run", folder)["model"]
            scores = command("evaluate", model)
            figures = [
                f"{who} {field} {scores['against_labels'][who]['overall'][field]['value']:.3f}"
                for who in ("model", "forest")
                for field in ("whole_auroc", "step_auroc", "caught", "false_alarm_share")
            ]
            print(f"{scores['card']['hours']:.2f} h, {name}:", *figures, flush=True)


if __name__ == "__main__":
    main()
