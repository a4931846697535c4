import numpy as np
import pytest

import regrasp
from regrasp_sim.policy import Decision, ReferencePolicy
from regrasp_sim.runner import rollout
from regrasp_sim.scenarios import load_scenario
from regrasp_sim.seeding import Case, CasePool

SCENARIOS = ("pick", "insert", "navigate", "balance")


class Listener:
    def __init__(self):
        self.newest = {}

    def receive(self, message):
        self.newest[message.stream] = message

    def decide(self, time_ns, recovering):
        return None


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_cause_is_met_and_only_its_remedy_is_worth_having(name):
    scenario = load_scenario(name)
    cases = [Case(name, 1, index, CasePool.PRACTICE) for index in range(len(scenario.causes))]
    left, helped = (
        [rollout(case, ReferencePolicy(scenario.reaction_s, remedies=table)) for case in cases]
        for table in ({}, scenario.remedies)
    )
    assert {each.cause for each in left} == set(scenario.causes)
    assert sum(each.success for each in left) <= 1
    assert sum(each.ended_well for each in helped) >= len(cases) - 1


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_policy_hears_what_the_log_holds(name, tmp_path):
    listener = Listener()
    (tmp_path / "run.mcap").write_bytes(rollout(Case(name, 1, 0), listener, True).recording.mcap)
    log = regrasp.read(tmp_path / "run.mcap")
    assert not log.warnings
    assert set(listener.newest) == set(log.streams)
    for stream, message in listener.newest.items():
        if log.roles[stream] != "calibration":
            row = log.streams[stream].to_pylist()[
                log.times(stream).searchsorted(message.log_time_ns)
            ]
            stored = np.float32([row[channel] for channel in message.channels])
            np.testing.assert_array_equal(stored, message.values)


def test_a_recovery_that_the_robot_lacks_is_refused():
    listener = Listener()
    listener.decide = lambda *_: Decision("fly")
    with pytest.raises(regrasp.RegraspError, match="spiral_search"):
        rollout(Case("insert", 1, 0), listener)
