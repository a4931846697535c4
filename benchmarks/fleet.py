"""Fleet alerts on planted faults, and on real cycles.

python -m benchmarks.fleet [FOLDER] [--seed S]

FOLDER holds kitting/ and cobotops/. The planted faults are in a made-up robot.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.fleet_robot import HEALTHY, Condition, cycle_log, cycle_of
from benchmarks.real_sets import cobotops, kitting
from regrasp.core.records import LOG_TIME, Log
from regrasp.ingest.reader import read
from regrasp.profile.flow import FleetSettings
from regrasp_fleet.compare import compare
from regrasp_fleet.cycles import Alert, Cycle

DELAY_S = 0.3


def alerts_of(conditions: list[Condition], seed: int) -> list[Alert]:
    cycles = [cycle_of(cycle_log(number, each, seed)) for number, each in enumerate(conditions)]
    return compare(cycles, FleetSettings()).alerts


def planted(seed: int) -> None:
    changes = [Condition(program=1), Condition(program=1, payload=1.5)]
    false = [
        alerts_of([HEALTHY] * 140 + [each for each in changes for _ in range(30)], seed + n)
        for n in range(3)
    ]
    print(
        "600 healthy cycles, with new programs and payloads:",
        Counter(x.kind for each in false for x in each),
    )
    faults = {
        "late_step": Condition(delay_s=DELAY_S),
        "path_deviation": Condition(deviation=3),
        "overheat": Condition(heat=5),
        "vibration": Condition(shaking=0.05),
    }
    for kind, fault in faults.items():
        found = [
            x for x in alerts_of([HEALTHY] * 40 + [fault, HEALTHY] * 60, seed) if x.kind == kind
        ]
        right = [x for x in found if int(x.log[6:10]) in range(40, 160, 2)]
        print(f"{kind}: {len({x.log for x in right})} of 60 found, {len(found) - len(right)} false")
        if kind == "late_step":
            print(f"  within 50 ms: {np.mean([abs(x.value - DELAY_S) < 0.05 for x in right]):.0%}")
    for name in ("backlash", "friction", "lag", "jitter"):
        sizes = getattr(HEALTHY, name) * np.append(np.ones(30), np.linspace(1, 1.6, 30))
        worn = [
            each
            for each in alerts_of([replace(HEALTHY, **{name: x}) for x in sizes], seed)
            if each.kind == "wear"
        ]
        print(
            f"{name} {sizes[-1]:.3g}, to fail in 19 cycles:",
            *(f"{x.channel} {x.message}" for x in worn),
        )
    limping = [
        Condition(asymmetry=each) for each in np.append(np.zeros(20), np.linspace(0, 0.1, 20))
    ]
    print("limp of 10%:", *(each.message for each in alerts_of(limping, seed)))


def delayed(log: Log, at_ns: int) -> Log:
    """All that comes after a moment comes later."""
    streams = {}
    for name, table in log.streams.items():
        time_ns = log.times(name) + round(DELAY_S * 1e9) * (log.times(name) > at_ns)
        streams[name] = table.set_column(0, LOG_TIME, pa.array(time_ns))
    return replace(log, streams=streams)


def real(folder: Path, seed: int) -> None:
    random = np.random.default_rng(seed)
    for name, load in (("cobotops", cobotops), ("kitting", kitting)):
        data = load(folder)
        logs = {each: read(folder / name / each) for each in {x.episode.log for x in data.examples}}
        cycles: list[Cycle] = []
        for example in sorted(data.examples, key=lambda each: each.episode.start_ns):
            is_good = all(x.kind != "failure" or x.value == "none" for x in example.labels)
            span = example.episode.start_ns, example.episode.end_ns
            cycles.append(cycle_of(logs[example.episode.log], span, is_good))
        alerts = compare(cycles, FleetSettings()).alerts
        good = [number for number, each in enumerate(cycles) if each.is_good]
        print(f"{name}: {len(good)} good cycles of {len(cycles)}:", Counter(x.kind for x in alerts))
        print(
            *(f"  {x.channel}: {x.message}" for x in {x.kind: x for x in alerts}.values()), sep="\n"
        )
        found = []
        for number in random.choice(good, 10, replace=False):
            episode = cycles[number].episode
            log = delayed(logs[episode.log], random.integers(episode.start_ns, episode.end_ns))
            late = replace(
                cycle_of(log, (episode.start_ns, episode.end_ns + round(DELAY_S * 1e9))),
                episode=episode,
            )
            after = compare([*cycles[:number], late, *cycles[number + 1 :]], FleetSettings()).alerts
            was, now = (
                any((x.kind, x.episode_id) == ("late_step", episode.episode_id) for x in each)
                for each in (alerts, after)
            )
            found.append(now and not was)
        print(f"  a planted delay of {DELAY_S} s: {sum(found)} of {len(found)} found")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.folder:
        real(arguments.folder, arguments.seed)
    else:
        planted(arguments.seed)


if __name__ == "__main__":
    main()
