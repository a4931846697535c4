"""A quadruped's gait, ground and centre of mass, as labelled from its logs, against the truth.

python -m benchmarks.legged_labels [--attempts N] [--seed S]

The attempts answer their failure with each recovery in turn, so that every gait is seen.
"""

import argparse
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import mujoco
import numpy as np

from regrasp.core.records import STAMP, Log
from regrasp.ingest.reader import read
from regrasp.profile.schema import Profile
from regrasp_sim.legged import scenario
from regrasp_sim.legged.gait import LEGS
from regrasp_sim.policy import ReferencePolicy
from regrasp_sim.runner import RolloutRunner
from regrasp_sim.seeding import Case
from regrasp_spatial.labelling import label_space
from regrasp_spatial.results import SpatialResults
from regrasp_spatial.scene import Scene

GROUNDS = ("slippery", "soft")
FEET = [leg.replace("back", "rear") for leg in LEGS]


@dataclass(frozen=True)
class Walk:
    """A log, and for each of its steps what the simulator knew."""

    log: Log
    condition: str
    fault_ns: int
    centres_m: np.ndarray
    is_down: np.ndarray
    toes_m: np.ndarray


def walk(case: Case) -> Walk:
    recoveries = scenario.SCENARIO.recoveries
    opening = (recoveries[case.index % len(recoveries)],)
    attempt = RolloutRunner(case, ReferencePolicy(scenario.SCENARIO.reaction_s, opening), True)
    model, data = attempt.world.model, attempt.world.data
    now, toes, steps = mujoco.MjData(model), [model.geom(f"toe_{leg}").id for leg in LEGS], []
    while attempt.step():
        now.qpos = data.qpos
        mujoco.mj_kinematics(model, now)
        mujoco.mj_comPos(model, now)
        is_down = np.isin(toes, data.contact.geom)
        steps.append((now.body("torso").subtree_com.copy(), is_down, now.geom_xpos[toes]))
    rollout = attempt.result()
    with TemporaryDirectory() as folder:
        Path(folder, "log.mcap").write_bytes(rollout.recording.mcap)
        log = replace(read(Path(folder, "log.mcap")), frames=None)
    fault_ns = log.span_ns[0] + round(1e9 * rollout.tags.get("after_s", 0))
    truth = map(np.array, zip(*steps, strict=True))
    return Walk(log, attempt.world.labels["condition"], fault_ns, *truth)


def labelled(log: Log) -> SpatialResults:
    profile = Profile.model_validate({"align": {"rate_hz": 50}})
    stamps = {stream: log.times(stream, STAMP) for stream in log.streams}
    return label_space(Scene(log, profile.spatial, times=stamps), profile, lambda _: (), (), {})


def figures(seen: Walk, results: SpatialResults) -> Iterator[tuple[str, float]]:
    arrivals_ns, stamps_ns = (seen.log.times("/tf", *clock) for clock in ((), (STAMP,)))
    phases = [label for label in results.labels if label.kind == "gait_phase"]
    starts_ns = np.array([label.start_ns for label in phases])
    step_ns = stamps_ns[1] - stamps_ns[0]
    for time_ns, is_down in zip(arrivals_ns, seen.is_down, strict=True):
        said = phases[max(starts_ns.searchsorted(time_ns + step_ns // 2) - 1, 0)].value
        is_right = [foot in said or said == "full_support" for foot in FEET] == is_down
        yield "share of steps with the gait phase right", is_right.all()
        yield "share of steps with a foot's contact right", is_right.mean()

    balance = results.tables["balance"].to_pylist()[:-1]
    since_ns = np.array([row["log_time_ns"] for row in balance]) - stamps_ns[0]
    true_m = [np.interp(since_ns, stamps_ns - stamps_ns[0], axis) for axis in seen.centres_m.T]
    of = "with a load that the URDF lacks" if seen.condition == "heavy_load" else "as in the URDF"
    for row, centre_m in zip(balance, np.transpose(true_m), strict=True):
        yield f"centre of mass {of}, mm", 1e3 * math.dist([row[axis] for axis in "xyz"], centre_m)
    for row in results.tables["support"].to_pylist()[::7]:
        toes_m = seen.toes_m[np.abs(stamps_ns - row["log_time_ns"]).argmin(), :, :2]
        apart_m = np.linalg.norm(toes_m - (row["x"], row["y"]), axis=1).min()
        yield "corner of the support from the nearest toe, mm", 1e3 * apart_m

    for label in results.labels:
        if label.kind == "slope_deg":
            yield "slope, degrees", abs(float(label.value) - math.degrees(scenario.SLOPE))
    own = (label for label in results.labels if f"{label.value}_ground" == seen.condition)
    if first_ns := min((label.start_ns for label in own), default=None):
        yield (
            f"first label after the start of {seen.condition}, s",
            (first_ns - seen.fault_ns) / 1e9,
        )


def grounds(results: SpatialResults) -> set[str]:
    return {label.value for label in results.labels if label.kind == "ground"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=72)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    gathered, found = defaultdict(list), defaultdict(Counter)
    for index in range(arguments.attempts):
        seen = walk(Case("legged", arguments.seed, index))
        results = labelled(seen.log)
        found[seen.condition].update(["attempts", *grounds(results)])
        for figure, value in figures(seen, results):
            gathered[figure].append(float(value))
    columns = ("attempts", "sloped", *GROUNDS)
    print("| condition |", " | ".join(columns), "|")
    for condition, counts in sorted(found.items()):
        print(f"| {condition} |", " | ".join(str(counts[column]) for column in columns), "|")
    print("\n| figure | cases | mean | median | 95th percentile |")
    for figure, values in gathered.items():
        spread = ["", ""] if "share" in figure else np.percentile(values, [50, 95]).round(3)
        print(f"| {figure} | {len(values)} | {np.mean(values):.3g} | {spread[0]} | {spread[1]} |")


if __name__ == "__main__":
    main()
