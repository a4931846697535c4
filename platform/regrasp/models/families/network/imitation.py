"""Train the recovery policy, by behaviour cloning or advantage-weighted regression (AWR)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from regrasp.core.arrays import Float64Array
from regrasp.models.families.network.features import LEVEL
from regrasp.models.families.network.module import Network
from regrasp.models.families.network.policy import CHUNK_STEPS, ActionChunkPolicy
from regrasp.models.family import TrainingSet
from regrasp.models.recovery import RecoveryTrial
from regrasp.models.sequences import TrainingSequence
from regrasp.profile.model import MotionMethod

STEPS, BATCH = 1200, 96
LEARNING_RATE, WEIGHT_DECAY = 4e-3, 0.05
INPUT_NOISE = 0.3
TEMPERATURE = 0.5
"""Of advantage-weighted regression, in units of reward: 1 for success, -1 for a safety breach."""
LONGEST_STEPS = 1000


@dataclass(frozen=True)
class Demonstration:
    """One trial: the inputs at its start, and each step's levels and offsets of the commands."""

    trial: RecoveryTrial
    start: Tensor
    levels: Tensor
    offsets: Tensor


def add_recovery_policy(network: Network, data: TrainingSet) -> None:
    """Give the network a policy for the commands, if any recovery is known to have worked."""
    settings, survey = data.settings, data.survey
    kept = [survey.channels[place] for place in survey.inputs.kept]
    demonstrations = _demonstrations(network, data.sequences, [*map(kept.index, settings.commands)])
    if not any(
        demonstration.trial.worked and not demonstration.trial.unsafe
        for demonstration in demonstrations
    ):
        return
    recoveries = sorted({trial.recovery for trial in survey.trials})
    sizes = len(recoveries), len(settings.commands)
    network.shape = shape = replace(network.shape, recoveries=sizes[0], commands=sizes[1])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network.mover = ActionChunkPolicy(shape.channels, shape.timing.features, *sizes)
    _train_policy(network.mover, demonstrations, recoveries, settings.motion, settings.seed)


@torch.no_grad()
def _demonstrations(
    network: Network, sequences: Sequence[TrainingSequence], columns: list[int]
) -> list[Demonstration]:
    """The trials of known outcome whose commands were recorded throughout."""
    found = []
    for sequence in sequences:
        for trial in sequence.entry.trials:
            span = sequence.lead + sequence.time_ns.searchsorted([trial.start_ns, trial.end_ns])
            # The step before the start is the last that a robot had seen when it chose.
            first, stop = max(int(span[0]) - 1, 0), int(span[1])
            asked = sequence.values[0, first:stop, columns]
            if trial.worked is None or not 1 < len(asked) <= LONGEST_STEPS or asked.isnan().any():
                continue
            lead = min(first, network.shape.timing.context)
            inputs = network.inputs_of(*sequence.values[:, first - lead : stop])[lead:]
            levels = inputs[..., LEVEL].clone()
            found.append(Demonstration(trial, inputs[0].clone(), levels, asked - asked[0]))
    return found


def _train_policy(
    policy: ActionChunkPolicy,
    demonstrations: Sequence[Demonstration],
    recoveries: Sequence[str],
    method: MotionMethod,
    seed: int,
) -> None:
    """Regress chunks of commands on the state, drawing trials by their weight under the method."""
    random, noise = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    lengths = np.array([len(demonstration.offsets) for demonstration in demonstrations])
    firsts = np.cumsum(lengths) - lengths
    starts = torch.stack([demonstration.start for demonstration in demonstrations])
    levels = torch.cat([demonstration.levels for demonstration in demonstrations])
    offsets = torch.cat([demonstration.offsets for demonstration in demonstrations])
    numbers = torch.tensor(
        [recoveries.index(demonstration.trial.recovery) for demonstration in demonstrations]
    )
    policy.reach = offsets.abs().mean(0).clamp(min=torch.finfo(torch.float32).eps)
    policy.longest = torch.tensor(float(lengths.max()))
    odds = _weights([demonstration.trial for demonstration in demonstrations], method) * np.sqrt(
        lengths
    )

    optimiser = torch.optim.AdamW(policy.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    for step in range(STEPS):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / STEPS)
        drawn = random.choice(len(demonstrations), BATCH, p=odds / odds.sum())
        elapsed = random.integers(lengths[drawn])
        ahead = np.minimum(elapsed[:, None] + np.arange(CHUNK_STEPS) + 1, lengths[drawn, None] - 1)
        now = levels[torch.tensor(firsts[drawn] + elapsed)]
        now = now + INPUT_NOISE * torch.randn(now.shape, generator=noise)
        trials = torch.tensor(drawn)
        chunk, duration = policy(
            starts[trials], now, numbers[trials], torch.tensor(elapsed).float()
        )
        wanted = offsets[torch.tensor(firsts[drawn, None] + ahead)] / policy.reach
        mistimed = duration - torch.tensor(lengths[drawn]) / policy.longest
        optimiser.zero_grad()
        torch.autograd.backward((chunk - wanted).abs().mean() + mistimed.abs().mean())
        optimiser.step()


def _weights(trials: Sequence[RecoveryTrial], method: MotionMethod) -> Float64Array:
    """Imitation copies what worked. AWR weighs every trial by exp(advantage / temperature).

    A trial's advantage is its reward less the mean reward of all trials after the same cause.
    """
    rewards = np.array([float(bool(trial.worked)) - trial.unsafe for trial in trials])
    if method == "imitation":
        return np.asarray(rewards > 0, np.float64)
    after: defaultdict[str, list[float]] = defaultdict(list)
    for trial, reward in zip(trials, rewards.tolist(), strict=True):
        after[trial.cause].append(reward)
    advantages = rewards - [np.mean(after[trial.cause]) for trial in trials]
    return np.asarray(np.exp(advantages / TEMPERATURE))
