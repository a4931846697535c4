"""Find what works in an attempt, by trying each recovery from the same state.

A controller's state is any Python objects, which cannot all be copied. So each branch plays the
attempt again up to the moment of choice, and the saved states of the physics must then be equal.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from regrasp.core.errors import UsageError
from regrasp_sim.policy import GIVE_UP, RETRY, ReferencePolicy
from regrasp_sim.rollouts import Rollout
from regrasp_sim.runner import rollout_until_decided
from regrasp_sim.scenarios import load_scenario
from regrasp_sim.seeding import Case

NONE, EXPERT = "none", "expert"


def try_each_once(case: Case, reaction_s: float) -> dict[str, Rollout]:
    """The attempt after one try of each recovery. Empty if it never comes to a choice."""
    branches = {}
    for recovery in load_scenario(case.scenario).recoveries:
        branch = rollout_until_decided(case, ReferencePolicy(reaction_s, opening=(recovery,)))
        if not branch.recoveries:
            return {}
        branches[recovery] = branch
    _require_one_state(branches.values())
    return branches


def merit(attempt: Rollout) -> tuple[bool, bool, bool, float]:
    """Attempts are ranked by success, then by ending well with help, by safety and by speed."""
    return attempt.success, attempt.ended_well, not attempt.violations, -attempt.duration_s


def best_of(branches: Mapping[str, Rollout]) -> str:
    return max(branches, key=lambda recovery: merit(branches[recovery]))


def remedies_for(case: Case) -> Mapping[str, str]:
    """The scenario's table, or else the best recovery for this attempt's own failure."""
    scenario = load_scenario(case.scenario)
    if scenario.remedies or not (branches := try_each_once(case, scenario.reaction_s)):
        return scenario.remedies
    best = best_of(branches)
    return {str(branches[best].cause): best}


def under_references(case: Case) -> dict[str, Rollout]:
    """The attempt under `none`, `retry`, each recovery as the only answer, and `expert`."""
    scenario = load_scenario(case.scenario)
    reaction_s = scenario.reaction_s
    tried = {NONE: rollout_until_decided(case, ReferencePolicy(reaction_s))}
    for name in (RETRY, *scenario.recoveries):
        tried[name] = rollout_until_decided(case, ReferencePolicy(reaction_s, otherwise=name))
    _require_one_state(tried.values())
    if scenario.remedies:
        return tried | {EXPERT: by_the_table(case)}
    best = max(tried.values(), key=merit)
    for policy in _further_plans(tried, scenario.recoveries, reaction_s):
        if best.success:
            break
        best = max(best, rollout_until_decided(case, policy), key=merit)
    return tried | {EXPERT: best}


def by_the_table(case: Case) -> Rollout:
    """The attempt under each cause's remedy, which is repeated if that does better."""
    scenario = load_scenario(case.scenario)
    repeating = ReferencePolicy(scenario.reaction_s, remedies=scenario.remedies)
    attempt = rollout_until_decided(case, repeating)
    if attempt.ended_well or len(attempt.recoveries) < 2:
        return attempt
    return max(attempt, rollout_until_decided(case, replace(repeating, repeats=False)), key=merit)


def _further_plans(
    fixed: Mapping[str, Rollout], recoveries: Collection[str], reaction_s: float
) -> Iterator[ReferencePolicy]:
    """Each recovery that left time for another, followed by each other, by none or by giving up."""
    for first in recoveries:
        if len(fixed[first].recoveries) > 1:
            for second in (None, *(other for other in recoveries if other != first), GIVE_UP):
                yield ReferencePolicy(reaction_s, opening=(first,), otherwise=second)
    yield ReferencePolicy(reaction_s, otherwise=GIVE_UP)


def _require_one_state(branches: Collection[Rollout]) -> None:
    if len({branch.branch_state for branch in branches} - {None}) > 1:
        name = next(iter(branches)).case.scenario
        raise UsageError(
            f"The scenario {name} went differently when one attempt was played again, so its "
            "recoveries cannot be compared. Draw all that is random from `sim.random` or "
            "`sim.draw`, and keep no state from one attempt to the next."
        )
