"""How often each reference policy succeeds after each cause, and what a log costs.

python -m benchmarks.simulation [SCENARIO_OR_FILE ...] [--attempts N]
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from regrasp.evaluation.closed_loop import SCENARIOS
from regrasp_jobs.cli.scenarios import scenario_named
from regrasp_sim.branching import under_references
from regrasp_sim.demonstrator import record
from regrasp_sim.seeding import Case, CasePool

SEED = 7
TIMED_LOGS = 4


def measure(name: str, attempts: int) -> None:
    started = time.process_time()
    tried = [under_references(Case(name, SEED, at, CasePool.EVALUATION)) for at in range(attempts)]
    compared_s = (time.process_time() - started) / attempts
    causes = np.array([by_policy["none"].cause for by_policy in tried])
    success = np.array([[own.success for own in by_policy.values()] for by_policy in tried])
    unsafe = np.array([[bool(own.violations) for own in by_policy.values()] for by_policy in tried])
    print(f"\n| {name} |", " | ".join(tried[0]), "|")
    for cause in (*sorted(set(causes)), "all"):
        shares = success[(causes == cause) | (cause == "all")].mean(axis=0)
        print(f"| {cause} |", " | ".join(f"{share:.0%}" for share in shares), "|")
    print("| unsafe |", " | ".join(f"{share:.0%}" for share in unsafe.mean(axis=0)), "|")

    started = time.process_time()
    size = sum(len(record(Case(name, SEED, index)).recording.mcap) for index in range(TIMED_LOGS))
    cpu_s = time.process_time() - started
    print(f"The references take {compared_s:.2f} CPU s for an attempt.", end=" ")
    print(f"A log takes {cpu_s / TIMED_LOGS:.2f} CPU s and {size / TIMED_LOGS / 1e6:.2f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS.extensions()))
    parser.add_argument("--attempts", type=int, default=60)
    arguments = parser.parse_args()
    for typed in arguments.scenarios:
        with TemporaryDirectory() as home, scenario_named(Path(home), typed) as name:
            measure(name, arguments.attempts)


if __name__ == "__main__":
    main()
