"""A small generated work cell: CSV logs over several days, with jams and drops in labels.csv."""

import numpy as np

FIRST_DAY_S = 1_767_261_600
DAY_S = 86_400
RATE_HZ = 20
SECONDS = 8
DAYS = 6
CAUSES = (None, "jam", None, "drop")


def run_name(index):
    return f"run-{index:03}.csv"


def start_s(index):
    return FIRST_DAY_S + index % DAYS * DAY_S + index * 60


def cause_of(index):
    return CAUSES[index // DAYS % len(CAUSES)]


def write_run(folder, index):
    """Write one log, and return its rows of labels.csv."""
    random = np.random.default_rng(index)
    time_s = np.arange(SECONDS * RATE_HZ) / RATE_HZ
    onset_s = round(random.uniform(3, 6), 2)
    force_n = 5 + np.sin(time_s) + random.normal(0, 0.1, len(time_s))
    grip = 20 + random.normal(0, 0.3, len(time_s))
    speed = 0.2 * np.cos(time_s / 2) + random.normal(0, 0.005, len(time_s))
    cause = cause_of(index)
    rising = np.clip((time_s - onset_s + 0.25) * 5, 0, 1)
    force_n += 25 * rising * (cause == "jam")
    grip -= 18 * rising * (cause == "drop")
    name, start = run_name(index), start_s(index)
    lines = [
        f"{start + row[0]:.2f},{row[1]:.4f},{row[2]:.4f},{row[3]:.5f}"
        for row in zip(time_s, force_n, grip, speed, strict=True)
    ]
    (folder / name).write_text("\n".join(["time,force_z,tactile_left,speed", *lines, ""]))
    rows = [
        f"{name},,,group,day-{index % DAYS}",
        f"{name},,,outcome,{'failure' if cause else 'success'}",
    ]
    return rows + ([f"{name},{start + onset_s:.2f},,failure,{cause}"] if cause else [])


def write_cell(folder, runs):
    folder.mkdir(parents=True, exist_ok=True)
    rows = [row for index in range(runs) for row in write_run(folder, index)]
    (folder / "labels.csv").write_text("\n".join(["log,start,end,kind,value", *rows, ""]))
    return folder


def add_labels(folder, *rows):
    with (folder / "labels.csv").open("a") as file:
        file.write("".join(f"{row}\n" for row in rows))
