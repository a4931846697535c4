"""The policy of the simulated logs: an expert that is often wrong at first, and at times late."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from regrasp.core.labels.kinds import WOULD_FAIL, WOULD_HARM, WOULD_WORK
from regrasp.core.records import Label
from regrasp_sim.branching import best_of, try_each_once
from regrasp_sim.policy import ReferencePolicy
from regrasp_sim.rollouts import Rollout
from regrasp_sim.runner import rollout
from regrasp_sim.scenarios import load_scenario
from regrasp_sim.seeding import Case

GUESSING = 0.5
"""The share of attempts in which it first takes any recovery, whatever the cause."""
IDLING = 0.08
"""The share in which it does nothing, so that logs also show a failure running its course."""
DELAY = (0.8, 1.6)
"""Its reaction time, as a multiple of the expert's."""


def record(case: Case) -> Rollout:
    """Record an attempt. The result depends on the case alone.

    Without a table of remedies it tries every recovery first, and the labels say how each went.
    """
    scenario, random = load_scenario(case.scenario), case.random("teacher")
    guess = scenario.recoveries[random.integers(len(scenario.recoveries))]
    is_idle, reaction_s = random.random() < IDLING, scenario.reaction_s * random.uniform(*DELAY)
    opening = (guess,) if random.random() < GUESSING else ()
    if is_idle:
        return rollout(case, ReferencePolicy(reaction_s), record=True)
    branches = {} if scenario.remedies else try_each_once(case, reaction_s)
    best = best_of(branches) if branches else None
    policy = ReferencePolicy(reaction_s, opening, scenario.remedies, best, repeats=False)
    attempt = rollout(case, policy, record=True)
    if not (branches and (log := attempt.recording)):
        return attempt
    chosen_ns = next(label.start_ns for label in log.labels if label.kind == "recovery")
    labels = (*log.labels, *_counterfactuals(branches, chosen_ns))
    return replace(attempt, recording=replace(log, labels=labels))


def _counterfactuals(branches: Mapping[str, Rollout], time_ns: int | None) -> Iterator[Label]:
    """Calling for help counts as working only where the robot could not have managed alone."""
    can_manage = any(branch.success for branch in branches.values())
    for recovery, branch in branches.items():
        works = branch.success if can_manage else branch.ended_well
        kind = WOULD_WORK if works else WOULD_HARM if branch.violations else WOULD_FAIL
        yield Label(kind, recovery, time_ns, time_ns)
