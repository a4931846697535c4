"""The recovery policy, on made-up trials of a robot with many channels of noise."""

import numpy as np
import pytest
import torch

from regrasp.models.families.network.motion_data import (
    EARLINESS,
    Demonstration,
    ending_inputs,
    forward_selection,
    path_inputs,
)
from regrasp.models.families.network.policy import ActionChunkPolicy, train_policy
from regrasp.models.recovery import RecoveryTrial

CHANNELS, TRIALS, STEPS = 60, 30, 20
COMMAND, GAP, CONTACT = 0, 7, 9


def demonstration(recovery, levels, commands, worked=True):
    trial = RecoveryTrial("jam", recovery, worked, False, None, True, 0, 1)
    levels, commands = torch.tensor(levels).float(), torch.tensor(commands).float()[:, None]
    starts = [0] * len(EARLINESS)
    return Demonstration(trial, levels[starts], commands[starts], levels, commands)


def shifts(random):
    """Each closes the gap that one channel showed at its start."""
    for _ in range(TRIALS):
        levels = random.normal(size=(STEPS, CHANNELS))
        path = levels[0, GAP] * np.linspace(0, 0.01, STEPS)
        yield demonstration("shift", levels, random.normal() + path)


def searches(random):
    """Each goes on until shortly after it loses contact."""
    for steps in random.integers(15, 60, TRIALS):
        levels = random.normal(size=(steps, CHANNELS))
        levels[-5:, CONTACT] -= 8
        yield demonstration("search", levels, random.normal() + 0.001 * np.arange(steps))


def test_forward_selection_finds_the_inputs_that_made_the_target():
    inputs = np.random.default_rng(0).normal(size=(40, 100))
    target = 3 * inputs[:, [17]] - inputs[:, [62]]
    assert forward_selection(inputs, target, least_gain=0.2, most=5) == [17, 62]
    assert forward_selection(inputs, np.ones((40, 1)), least_gain=0.2, most=5) == []


def test_only_a_recovery_that_ends_on_an_event_reads_the_present():
    random = np.random.default_rng(0)
    assert ending_inputs([*searches(random)]) == [CONTACT]
    assert ending_inputs([*shifts(random)]) == []


def test_a_command_that_goes_to_a_fixed_place_reads_where_it_is():
    random = np.random.default_rng(0)
    noise = random.normal(size=(TRIALS, STEPS, CHANNELS))
    demos = [demonstration("home", own, np.linspace(random.normal(), 1, STEPS)) for own in noise]
    assert COMMAND in path_inputs(demos, [COMMAND])
    assert COMMAND not in path_inputs([*shifts(random)], [COMMAND])


@pytest.mark.slow
@torch.random.fork_rng(devices=[])
def test_motions_follow_the_state_and_not_the_noise_of_other_channels():
    random = np.random.default_rng(0)
    torch.manual_seed(0)
    policy = ActionChunkPolicy(CHANNELS, features=1, recoveries=2, commands=1)
    train_policy(
        policy, [*shifts(random), *searches(random)], ["search", "shift"], [COMMAND], "awr"
    )

    @torch.no_grad()
    def plan(recovery, elapsed, channel, level):
        levels = torch.randn(CHANNELS, 1)
        levels[channel] = level
        return policy.plan(levels, levels, *map(torch.tensor, (recovery, elapsed, [5.0])))

    for gap in (-1.0, 0.5):
        chunk, steps_left = plan(1, 0.0, GAP, gap)
        assert float(chunk[-1]) == pytest.approx(5 + 0.01 * gap, abs=0.001)
        assert float(steps_left) == pytest.approx(STEPS, abs=2)
    assert plan(0, 20.0, CONTACT, -8.0)[1] < 6 < plan(0, 20.0, CONTACT, 0.0)[1]
