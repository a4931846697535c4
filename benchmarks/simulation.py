"""How often each reference policy succeeds after each cause, and what a log costs.

python -m benchmarks.simulation [SCENARIO ...] [--attempts N]
"""

import argparse
import time

import numpy as np

from regrasp_sim.policy import references
from regrasp_sim.runner import rollout
from regrasp_sim.scenarios import SCENARIOS, load_scenario
from regrasp_sim.seeding import Case, CasePool
from regrasp_sim.simulate import record

SEED = 7
TIMED_LOGS = 4


def measure(name: str, attempts: int) -> None:
    cases = [Case(name, SEED, index, CasePool.EVALUATION) for index in range(attempts)]
    policies = references(load_scenario(name))
    tried = {key: [rollout(case, policy) for case in cases] for key, policy in policies.items()}
    causes = np.array([each.cause for each in tried["none"]])
    success = np.array([[each.success for each in rollouts] for rollouts in tried.values()])
    print(f"\n| {name} |", " | ".join(tried), "|")
    for cause in (*sorted(set(causes)), "all"):
        shares = success[:, (causes == cause) | (cause == "all")].mean(axis=1)
        print(f"| {cause} |", " | ".join(f"{share:.0%}" for share in shares), "|")

    started = time.process_time()
    size = sum(len(record(Case(name, SEED, index)).recording.mcap) for index in range(TIMED_LOGS))
    cpu_s = time.process_time() - started
    print(f"A log takes {cpu_s / TIMED_LOGS:.2f} CPU s and {size / TIMED_LOGS / 1e6:.2f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--attempts", type=int, default=60)
    arguments = parser.parse_args()
    for name in arguments.scenarios:
        measure(name, arguments.attempts)


if __name__ == "__main__":
    main()
