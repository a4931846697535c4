"""Shuffled frames per CPU second from `windows()`, beside LeRobot's own loader on the same data.

python -m benchmarks.frames LEROBOT_FOLDER [--repeats 1] [--backend torchcodec] [--exported]

Both give uint8 frames at full size and 16 actions, and take turns. LeRobot reads the source's own
video files, or with --exported those of regrasp's export. `make lerobot-install` installs it.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

import regrasp
from benchmarks.loader_timing import ACTIONS, Case, frames_per_cpu_second

STEPS_BACK = {
    "the newest": [0],
    "2 in a row": [1, 0],
    "4 over 0.9 s": [27, 18, 9, 0],
    "16 in a row": list(range(15, -1, -1)),
}
FRAMES_PER_BATCH = 32
PROFILE = '[privacy]\nno_people = ["*"]\n[embed]\nbackbone = "none"\n'
LISTINGS = ("episodes.jsonl", "episodes_stats.jsonl")
NOISE = 0.05
SECONDS_PER_HOUR = 3600


def run(*words: str | Path) -> None:
    command = [Path(sys.executable).with_name("regrasp"), *words]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def copy_logs(source: Path, logs: Path, repeats: int) -> None:
    if (source / "meta" / LISTINGS[-1]).exists():
        repeated(source, logs, repeats)
    else:
        shutil.copytree(source, logs, copy_function=shutil.copyfile)
    (logs / "regrasp.toml").write_text(PROFILE)


def repeated(source: Path, out: Path, repeats: int) -> None:
    """A version 2.1 folder's episodes so many times over, numbered from 0 as LeRobot needs."""
    info = json.loads((source / "meta/info.json").read_text())
    cameras = [key for key, feature in info["features"].items() if feature["dtype"] == "video"]
    numbers = sorted(int(path.stem.rpartition("_")[2]) for path in source.glob("data/*/*.parquet"))
    listed = {name: listing(source / "meta" / name) for name in LISTINGS}

    def path(root: Path, kind: str, number: int, camera: str = "") -> Path:
        place = {"episode_chunk": number // info["chunks_size"], "episode_index": number}
        return root / info[kind].format(**place, video_key=camera)

    (out / "meta").mkdir(parents=True)
    frames = 0
    for new, old in enumerate(numbers * repeats):
        rows = renumbered(pq.read_table(path(source, "data_path", old)), new, frames)
        frames += len(rows)
        path(out, "data_path", new).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(rows, path(out, "data_path", new))
        for camera in cameras:
            video = path(out, "video_path", new, camera)
            video.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path(source, "video_path", old, camera), video)
        for name, entries in listed.items():
            with (out / "meta" / name).open("a") as file:
                print(json.dumps(entries[old] | {"episode_index": new}), file=file)
    episodes = len(numbers) * repeats
    info |= {"total_episodes": episodes, "total_frames": frames}
    info |= {"total_videos": episodes * len(cameras), "splits": {"train": f"0:{episodes}"}}
    (out / "meta/info.json").write_text(json.dumps(info))
    shutil.copyfile(source / "meta/tasks.jsonl", out / "meta/tasks.jsonl")


def listing(path: Path) -> dict[int, dict]:
    entries = map(json.loads, path.read_text().splitlines())
    return {entry["episode_index"]: entry for entry in entries}


def renumbered(rows: pa.Table, episode: int, first_index: int) -> pa.Table:
    """With noise on its vectors, or regrasp would set a repeated episode aside as a copy."""
    columns = {
        "episode_index": np.full(len(rows), episode),
        "index": first_index + np.arange(len(rows)),
    }
    for name in ("observation.state", "action"):
        values = np.array(rows[name].to_pylist())
        columns[name] = np.random.default_rng(episode).normal(values, NOISE).tolist()
    for name, values in columns.items():
        column = pa.array(values, rows[name].type)
        rows = rows.set_column(rows.column_names.index(name), name, column)
    return rows


@contextmanager
def lerobot(root: Path, backend: str) -> Iterator[Callable[[Case], float]]:
    python = Path(os.environ.get("REGRASP_LEROBOT", ".stack/lerobot"), "bin/python")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(root.parent / "hub"), "PYTHONPATH": ""}
    log = root.parent / "lerobot.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [python, "-m", "benchmarks.lerobot_peer", root, backend],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=os.environ | offline,
        ) as peer,
    ):

        def rate(case: Case) -> float:
            print(json.dumps(asdict(case)), file=peer.stdin, flush=True)
            return float(peer.stdout.readline() or sys.exit(log.read_text()))

        yield rate


def compare(
    data: regrasp.Dataset,
    split: str | None,
    peer: Callable[[Case], float],
    arguments: argparse.Namespace,
) -> float:
    """Prints each case. Returns the CPU seconds that the first saves on a frame."""
    step_s = np.diff(data.signals()["time_ns"][:2].to_numpy())[0] / 1e9
    savings = []
    for workers, (name, steps_back) in product(arguments.workers, STEPS_BACK.items()):
        windows = data.windows(
            (steps_back[0] + 1) * step_s,
            split,
            frames=True,
            frame_steps=[-1 - step for step in steps_back],
            actions=ACTIONS,
        )
        batch_size = max(FRAMES_PER_BATCH // len(steps_back), 4)
        batches = arguments.frames // (batch_size * len(steps_back))
        case = Case(steps_back, batch_size, batches, workers)
        rounds = [
            [frames_per_cpu_second(windows, case, lambda batch: batch.frames.values()), peer(case)]
            for _ in range(arguments.rounds)
        ]
        ours, theirs = np.median(rounds, axis=0)
        savings.append(1 / theirs - 1 / ours)
        rates = f"regrasp {ours:6,.0f}   LeRobot {theirs:5,.0f}   {ours / theirs:.1f}x"
        print(f"{workers} workers, {name:14} {rates}", flush=True)
    return savings[0]


def build_cache(data: regrasp.Dataset, split: str | None, home: Path) -> float:
    """Prints its cost and its fidelity. Returns its CPU seconds for a frame."""
    started = time.process_time()
    windows = data.windows(1e-6, split, frames=True, actions=ACTIONS)
    spent, frames = time.process_time() - started, len(windows) * len(windows.cameras)
    (episode_id, first_ns), (_, second_ns) = windows.locate(0), windows.locate(1)
    hours = frames * (second_ns - first_ns) / 1e9 / SECONDS_PER_HOUR
    size = sum(path.stat().st_size for path in home.glob("profiles/*/cache/frames/*"))
    cached = windows.batch(range(FRAMES_PER_BATCH)).frames[windows.cameras[0]][:, 0]
    pairs = zip(cached, data.frames(episode_id, windows.cameras[0]), strict=False)
    differences = (ours.permute(1, 2, 0).float().numpy() - stored.data for ours, stored in pairs)
    error = np.mean([np.square(difference).mean() for difference in differences])
    print(
        f"{frames:,} frames of {tuple(cached.shape[1:])}, {hours * 60:.1f} minutes. The cache took "
        f"{spent:.1f} CPU s and {size / 1e6:.0f} MB, which is {spent / hours / 60:.1f} minutes and "
        f"{size / hours / 1e9:.1f} GB an hour, at a PSNR of {10 * np.log10(255**2 / error):.1f} dB."
    )
    return spent / frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--repeats", type=int, default=1, help="of a version 2.1 folder")
    parser.add_argument("--backend", default="torchcodec", choices=["torchcodec", "pyav"])
    parser.add_argument("--exported", action="store_true")
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 2])
    parser.add_argument("--frames", type=int, default=1280, help="of a camera, in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for the release, to use it again")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)

    with TemporaryDirectory() as scratch:
        root = arguments.keep or Path(scratch)
        logs, home, export = (root / name for name in ("logs", "home", "export"))
        if not home.exists():
            copy_logs(arguments.source, logs, arguments.repeats)
            run("run", logs, "--until", "release", "--home", home)
        if arguments.exported and not export.exists():
            run("dataset", "export", "logs@1", export, "--format", "lerobot", "--home", home)
        shutil.rmtree(home / "profiles/logs/cache", ignore_errors=True)
        data, split = regrasp.dataset("logs@1", home), "train" if arguments.exported else None
        cost_s = build_cache(data, split, home)
        print("Frames per CPU second:")
        with lerobot(export if arguments.exported else logs, arguments.backend) as peer:
            saving_s = compare(data, split, peer, arguments)
        print(f"In the first case the cache pays for itself in {cost_s / saving_s:.1f} epochs.")


if __name__ == "__main__":
    main()
