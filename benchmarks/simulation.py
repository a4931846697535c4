"""Tries every recovery on the same simulated failures, and measures what a log costs.

python -m benchmarks.simulation [EPISODES]
"""

import sys
import time
from collections import Counter

import numpy as np
from regrasp.sim.pick.attempt import Attempt
from regrasp.sim.pick.controller import RECOVERIES

from regrasp.sim.pick.conditions import draw_conditions
from regrasp.sim.pick.scenario import REACTION_S, REMEDIES, ScriptedSupervisor, record

SEED = 7
TIMED_LOGS = 8
CHOICES = (None, *RECOVERIES)


def main(episodes: str = "80") -> None:
    met, succeeded = Counter(), Counter()
    for index in range(int(episodes)):
        conditions = draw_conditions(SEED, index, np.random.default_rng([SEED, index]))
        for choice in CHOICES:
            supervisor = ScriptedSupervisor(dict.fromkeys(REMEDIES, choice), np.mean(REACTION_S))
            trace = Attempt(conditions, np.random.default_rng(index)).run(supervisor)
            cause = trace.failure.cause if trace.failure else "no failure"
            met[cause, choice] += 1
            succeeded[cause, choice] += trace.succeeded
            if trace.failure is None:
                break
    print("| cause |", " | ".join(choice or "none" for choice in CHOICES), "|")
    for cause in (*REMEDIES, "no failure"):
        cells = [f"{succeeded[cause, choice]}/{met[cause, choice]}" for choice in CHOICES]
        print(f"| {cause} |", " | ".join(cells), "|")

    started = time.process_time()
    size = sum(len(record(SEED, index).mcap) for index in range(TIMED_LOGS))
    cpu_s = time.process_time() - started
    print(f"A log takes {cpu_s / TIMED_LOGS:.2f} CPU s and {size / TIMED_LOGS / 1e6:.2f} MB.")


if __name__ == "__main__":
    main(*sys.argv[1:])
