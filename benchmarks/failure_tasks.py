"""Public recordings of real failures, written out as a user would bring them.

Each task is a folder with logs, a `labels.csv` and a profile that only says how to read them.
Nothing under `[model]` is set.
"""

import csv
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from regrasp.profile.labels import RuleKind

FOLDS = 4
STOP_MARGIN_S = 0.05
SKAB_TRAINING_ROWS = 400

Row = tuple[str, object, object, str, object]
"""Of labels.csv: log, start, end, kind and value."""


@dataclass(frozen=True)
class Task:
    """The rows of its labels.csv, among them a `group` for each log or span."""

    folder: Path
    rows: list[Row]
    is_taught: bool = True
    """Otherwise only the test split has labels."""

    def hold_out(self, fold: int) -> None:
        """Write labels.csv with every fourth of the sorted groups as the test split."""
        groups = [row for row in self.rows if row[3] == "group"]
        held_out = sorted({row[4] for row in groups})[fold::FOLDS]
        splits = [(*row[:3], "split", "test" if row[4] in held_out else "train") for row in groups]
        tested = {row[0] for row in splits if row[4] == "test"}
        rows = [row for row in self.rows if self.is_taught or row[0] in tested or row[3] == "group"]
        with (self.folder / "labels.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("log", "start", "end", "kind", "value"), *rows, *splits])


def kitting(data: Path, folder: Path, is_taught: bool = True) -> Task:
    """Grouped by day. Its authors marked every failure of each run whose phases they marked."""
    shutil.copytree(data / "kitting", folder, copy_function=shutil.copyfile)
    with (folder / "labels.csv").open() as file:
        rows = list(map(tuple, csv.reader(file)))[1:]
    watched, failed = ({row[0] for row in rows if row[3] == kind} for kind in ("phase", "failure"))
    clean = [(log, "", "", "failure", "none") for log in sorted(watched - failed)]
    return Task(folder, rows + clean, is_taught)


def cobotops(flag: str, data: Path, folder: Path) -> Task:
    """One recording in eight blocks of cycles. The other flag is no input, and no failure."""
    name = "dataset_02052023.csv"
    folder.mkdir(parents=True)
    shutil.copyfile(data / "cobotops" / name, folder / name)
    (folder / "regrasp.toml").write_text(
        'episodes = { by = "column", column = "cycle" }\n'
        f'labels.failures = {{ {flag} = "{flag.lower()}" }}\n'
        f"rules.use = {[rule for rule in get_args(RuleKind) if rule != 'failure']}\n"
    )
    table = pd.read_csv(folder / name, sep=";", usecols=["Timestamp", "cycle "]).dropna()
    times = table["Timestamp"].str.strip('"')
    cycles = times.groupby((table["cycle "].diff() != 0).cumsum()).agg(["first", "last"]).to_numpy()
    blocks = enumerate(np.array_split(cycles, 2 * FOLDS))
    return Task(folder, [(name, part[0, 0], part[-1, 1], "group", _block(n)) for n, part in blocks])


def apple_picks(data: Path, folder: Path) -> Task:
    """In eight blocks of picks. Their clocks restart, so their numbers give the order."""
    folder.mkdir(parents=True)
    (folder / "regrasp.toml").write_text('logs.pattern = "{log}_pick_{stream}.csv"\n')
    outcomes = {}
    for path in (data / "apple-picks").glob("*/real_apple_pick_*_pick_*.csv"):
        shutil.copyfile(path, folder / path.name)
        outcomes[int(re.findall(r"\d+", path.name)[0])] = path.parent.name
    rows: list[Row] = []
    for block, numbers in enumerate(np.array_split(sorted(outcomes), 2 * FOLDS)):
        for number in numbers:
            log = f"real_apple_pick_{number}"
            rows += [
                (log, "", "", "group", _block(block)),
                (log, "", "", "outcome", outcomes[number]),
            ]
    return Task(folder, rows)


def screwdriving(data: Path, folder: Path, is_taught: bool = True) -> Task:
    """A log for each run, grouped by workpiece.

    The station stops a bad run, which would give the answer away. Each therefore ends 50 ms before
    its stop, and each good run is cut where a bad one, drawn at random, was.
    """
    folder.mkdir(parents=True)
    runs = pd.read_csv(data / "screwdriving/runs.csv", index_col="run")
    curves = (
        pd.read_parquet(data / "screwdriving/curves.parquet").drop(columns="step").groupby("run")
    )
    ends_s = curves["time_s"].max() - STOP_MARGIN_S
    bad_ends_s, random = ends_s[runs["result"] == "NOK"].to_numpy(), np.random.default_rng(0)
    rows: list[Row] = []
    for run, curve in curves:
        workpiece, result = runs.loc[run, ["workpiece", "result"]]
        end_s = ends_s[run] if result == "NOK" else min(random.choice(bad_ends_s), ends_s[run])
        log = f"{run}.csv"
        curve[curve["time_s"] <= end_s].drop(columns="run").to_csv(folder / log, index=False)
        rows += [
            (log, "", "", "group", f"workpiece-{workpiece:02}"),
            (log, "", "", "outcome", result),
        ]
    return Task(folder, rows, is_taught)


def skab(data: Path, folder: Path) -> Task:
    """Each run is a group, and its lasting fault is labelled from its start to its end."""
    folder.mkdir(parents=True)
    rows: list[Row] = []
    for log, table in skab_runs(data).items():
        table.drop(columns="anomaly").to_csv(folder / log, index=False)
        faulty = table["datetime"][table["anomaly"] == 1]
        rows += [
            (log, "", "", "group", log),
            (log, faulty.iloc[0], faulty.iloc[-1], "failure", "fault"),
        ]
    return Task(folder, rows)


def skab_runs(data: Path) -> dict[str, pd.DataFrame]:
    """The 34 runs that have a fault, by a name for their log."""
    return {
        f"{path.parent.name}-{path.name}": pd.read_csv(path, sep=";").drop(columns="changepoint")
        for path in sorted((data / "skab").glob("*/[0-9]*.csv"))
    }


TASKS: dict[str, Callable[[Path, Path], Task]] = {
    "kitting": kitting,
    "kitting-unlabelled": partial(kitting, is_taught=False),
    "apple-picks": apple_picks,
    "screwdriving": screwdriving,
    "screwdriving-unlabelled": partial(screwdriving, is_taught=False),
    "skab": skab,
    "protective-stops": partial(cobotops, "Robot_ProtectiveStop"),
    "lost-grips": partial(cobotops, "grip_lost"),
}


def _block(number: int) -> str:
    """Named so that a fold holds two neighbouring blocks: a quarter of the time."""
    return f"half-{number % 2}-of-quarter-{number // 2}"
