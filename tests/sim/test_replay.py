from regrasp_sim.insert.scenario import SCENARIO
from regrasp_sim.policy import ReferencePolicy
from regrasp_sim.replay import replay
from regrasp_sim.runner import rollout
from regrasp_sim.seeding import Case, CasePool


def test_a_replay_shows_the_attempt_that_was_scored_and_loses_no_peak():
    case = Case("insert", 0, 0, CasePool.EVALUATION)
    policy = ReferencePolicy(SCENARIO.reaction_s, remedies=SCENARIO.remedies)
    shown, scored = replay(case, policy), rollout(case, policy)
    assert shown.rollout == scored
    assert max(shown.forces_n) == scored.safety.force_n > shown.forces_n[0]
