import numpy as np
import pytest

from regrasp_sim import ur5e
from regrasp_sim.policy import ReferencePolicy
from regrasp_sim.runner import cause_of, rollout, rollout_until_decided
from regrasp_sim.seeding import Case, CasePool

pytestmark = pytest.mark.slow
SEED, REACTION_S = 11, ur5e.SCENARIO.reaction_s


def test_an_undisturbed_attempt_succeeds_whatever_the_global_generator_holds():
    attempts = []
    for seed in (1, 2):
        np.random.seed(seed)
        attempts.append(
            rollout(Case("ur5e", SEED, 0, undisturbed=True), ReferencePolicy(REACTION_S))
        )
    assert attempts[0].success
    assert attempts[0].cause is None
    assert attempts[0] == attempts[1]


def test_a_mild_jam_needs_a_firm_grip_and_a_harsh_one_the_hardest():
    cases = (Case("ur5e", SEED, index, CasePool.EVALUATION) for index in range(16))
    worked = {}
    for case in (case for case in cases if cause_of(case) == "jammed_gripper"):
        for recovery in ("regrasp_firmly", "regrasp_hardest"):
            attempt = rollout_until_decided(case, ReferencePolicy(REACTION_S, opening=(recovery,)))
            if attempt.success:
                worked.setdefault(attempt.tags["seizing"], []).append(recovery)
    assert [worked[jam] for jam in sorted(worked)] == [["regrasp_firmly"], ["regrasp_hardest"]]
