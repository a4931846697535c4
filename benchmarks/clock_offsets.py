"""The error of corrected time after planting offsets and drift, and what is done to clean logs.

python -m benchmarks.clock_offsets [--logs 5] [--only offsets|drift|pick]
python -m benchmarks.clock_offsets --public FOLDER [--profile FILE]
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import regrasp
from regrasp.align.clocks import Clocks, correct_clocks
from regrasp.core.arrays import Float64Array
from regrasp.core.errors import UnreadableLogError
from regrasp.core.records import STAMP, Log
from regrasp.core.units import NS_PER_S
from regrasp.profile.align import AlignSettings
from regrasp.profile.load import load_profile
from regrasp.profile.schema import Profile
from regrasp_sim.simulate import simulate
from tests.align.arm import SENSORS, SERVO_LAG_S, arm_log
from tests.align.plant import delayed, error_ms, only

JOINTS = "/joint_states"
PAIRS = [
    ("/imu", JOINTS),
    ("/wrench", JOINTS),
    ("/tool_pose", JOINTS),
    ("/commands", JOINTS),
    ("/wrist_camera", JOINTS),
    ("/room_camera", JOINTS),
    ("/wrist_camera", "/room_camera"),
]
PICK_STREAMS = ("/imu", "/wrench", "/camera/image_raw")
ARM_PROFILE = Profile(align=AlignSettings(action_lag_s=SERVO_LAG_S))
MOST_OFFSET_S, MOST_DRIFT_PPM = 0.3, 200
SHORT_S, LONG_S = 20, 600
PLANTS = 6
"""For each log and stream. Every other one moves the arrivals too, so that only motion shows it."""


@dataclass(frozen=True)
class Trial:
    error: float
    confidence: float | None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--only", choices=["offsets", "drift", "pick"])
    parser.add_argument("--public", type=Path, help="list what is corrected in this folder instead")
    parser.add_argument("--profile", type=Path, help="for that folder")
    arguments = parser.parse_args()
    if arguments.public:
        profile = load_profile(arguments.profile) if arguments.profile else Profile()
        list_corrections(arguments.public, profile)
        return
    seeds = range(arguments.seed, arguments.seed + arguments.logs)
    for name, measure in {"offsets": offsets, "drift": drift, "pick": pick}.items():
        if arguments.only in (None, name):
            measure(seeds)


def offsets(seeds: range) -> None:
    logs = [arm_log(*SENSORS, seconds=SHORT_S, seed=seed) for seed in seeds]
    heading(f"offset, ms; an arm for {SHORT_S} s")
    for pair in PAIRS:
        trials = offset_trials([only(log, *pair) for log in logs], *pair, ARM_PROFILE)
        report(" against ".join(pair), list(trials))
    count_corrected("clean logs", logs, ARM_PROFILE)
    still = [arm_log(*SENSORS, seconds=SHORT_S, seed=seed, still=True) for seed in seeds]
    estimates = [each for log in still for each in correct_clocks(log, ARM_PROFILE).corrections]
    unobservable = sum(not each.observable for each in estimates)
    print(f"at rest: {unobservable} of {len(estimates)} estimates say not observable")


def drift(seeds: range) -> None:
    log = arm_log(*SENSORS, seconds=LONG_S, seed=seeds[0])
    random = np.random.default_rng(seeds[0])
    heading(f"drift, ppm; an arm for {LONG_S} s")
    for stream, reference in PAIRS:
        pair, trials = only(log, stream, reference), []
        for plant in range(PLANTS):
            late_s, ppm = random.uniform(-1, 1, 2) * (MOST_OFFSET_S, MOST_DRIFT_PPM)
            faulty = delayed(pair, stream, late_s, ppm, arrival_too=bool(plant % 2))
            clocks = correct_clocks(faulty, ARM_PROFILE)
            slopes = [error_line(clocks, log, each)[0] for each in (stream, reference)]
            trials.append(Trial(1000 * (slopes[0] - slopes[1]), confidence_of(clocks, stream)))
        report(f"{stream} against {reference}", trials)


def pick(seeds: range) -> None:
    with TemporaryDirectory() as folder:
        simulate("pick", Path(folder), len(seeds), seeds[0])
        logs = [regrasp.read(source) for source in regrasp.find_logs(folder)]
    heading("offset, ms; `regrasp simulate pick`")
    for stream in PICK_STREAMS:
        report(f"{stream} against {JOINTS}", list(offset_trials(logs, stream, JOINTS, Profile())))
    count_corrected("clean logs", logs, Profile())


def list_corrections(folder: Path, profile: Profile) -> None:
    """Each correction beside the range of the stream's delay, which shows whether it is due."""
    logs = []
    for source in regrasp.find_logs(folder, profile.logs):
        with suppress(UnreadableLogError):
            logs.append(profile.assign_roles(regrasp.read(source, profile.logs)))
    for log in logs:
        for each in correct_clocks(log, profile).corrections:
            if each.applied:
                delay_s = (log.times(each.stream) - log.times(each.stream, STAMP)) / NS_PER_S
                print(
                    f"{log.name} {each.stream}: {each.method}, late {each.late_s or 0:.3f} s, "
                    f"{each.drift_ppm:.0f} ppm; delay {delay_s.min():.3f} to {delay_s.max():.3f} s"
                )
    count_corrected("logs", logs, profile)


def offset_trials(
    logs: Sequence[Log], stream: str, reference: str, profile: Profile
) -> Iterator[Trial]:
    random = np.random.default_rng(0)
    for log in logs:
        for plant, late_s in enumerate(random.uniform(-MOST_OFFSET_S, MOST_OFFSET_S, PLANTS)):
            faulty = delayed(log, stream, late_s, arrival_too=bool(plant % 2))
            clocks = correct_clocks(faulty, profile)
            own, other = (np.median(error_ms(clocks, log, each)) for each in (stream, reference))
            yield Trial(own - other, confidence_of(clocks, stream))


def error_line(clocks: Clocks, true_log: Log, stream: str) -> Float64Array:
    time_s = (true_log.times(stream) - true_log.span_ns[0]) / NS_PER_S
    return np.polyfit(time_s, error_ms(clocks, true_log, stream), 1)


def confidence_of(clocks: Clocks, stream: str) -> float | None:
    involved = (each for each in clocks.corrections if stream in (each.stream, each.reference))
    return next((each.confidence for each in involved if each.confidence is not None), None)


def count_corrected(what: str, logs: Sequence[Log], profile: Profile) -> None:
    started = time.process_time()
    corrections = [correct_clocks(log, profile).corrections for log in logs]
    cost_ms = 1000 * (time.process_time() - started) / len(logs)
    moved = sum(any(each.applied and each.reference for each in log) for log in corrections)
    stamps = sum(any(each.applied and not each.reference for each in log) for log in corrections)
    print(
        f"{len(logs)} {what}: {moved} corrected by motion, {stamps} by their delays; "
        f"{cost_ms:.0f} ms of CPU a log"
    )


def heading(what: str) -> None:
    print(f"\n{what:44}{'median':>8}{'90%':>8}{'worst':>8}{'observed':>10}{'confidence':>12}")


def report(name: str, trials: Sequence[Trial]) -> None:
    """The errors are of all trials, also those in which the offset was not observable."""
    median, most, worst = np.quantile([abs(trial.error) for trial in trials], [0.5, 0.9, 1])
    confidences = [trial.confidence for trial in trials if trial.confidence is not None]
    observed = f"{len(confidences)}/{len(trials)}"
    confidence = f"{np.mean(confidences):.2f}" if confidences else "-"
    print(f"{name:44}{median:8.2f}{most:8.2f}{worst:8.2f}{observed:>10}{confidence:>12}")


if __name__ == "__main__":
    main()
