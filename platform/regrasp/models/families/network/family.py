"""Fit the network, and calibrate its four detectors to one scale."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from regrasp.core.arrays import Float32Array
from regrasp.models.calibration import tail_of
from regrasp.models.cameras import is_of_media, least_change_scale
from regrasp.models.families.network.features import LARGEST_INPUT, NetworkTiming, summarise
from regrasp.models.families.network.known_failures import fit_known_failures
from regrasp.models.families.network.module import DETECTORS, LEARNED, Network, NetworkShape
from regrasp.models.families.network.policy import ActionChunkPolicy, add_recovery_policy
from regrasp.models.families.network.training import ROWS_AT_ONCE, train
from regrasp.models.family import Family, FittedFamily, InputSteps, ScorerOutput, TrainingSet
from regrasp.models.segments import USUAL, LabelInterpretation
from regrasp.models.selection import ModelSelector
from regrasp.models.training_data import TrainingSample, starts_recoveries

MOST_ROWS, MOST_VALUES = 40_000, 48_000_000
SUPERVISED_WEIGHTS = (0.6, 0.2, 0.15, 0.05)
NOVELTY_WEIGHTS = (1e-30, 0.5, 0.25, 0.25)
MUTINGS = (0.0, 2.0, 8.0)


@dataclass(frozen=True)
class NetworkScorer:
    network: Network
    is_supervised: bool
    features: int = 0

    @property
    def memory(self) -> int:
        return self.network.shape.timing.memory

    def read(self, view: InputSteps) -> ScorerOutput:
        network = self.network
        output = network(*view.values, view.delay)

        def drivers(at: int) -> Tensor:
            return network.drivers(output.inputs[at], output.surprise[at], output.evidence[at])

        logit = output.logit if self.is_supervised else None
        causes = output.causes if network.shape.causes else None
        return ScorerOutput(output.score, drivers, logit, causes, output.inputs, output.unknown)

    def only(self, member: int) -> "NetworkScorer":
        return replace(self, network=self.network.member(member))

    def state(self) -> dict[str, Any]:
        described = {"shape": asdict(self.network.shape), "is_supervised": self.is_supervised}
        return described | self.network.state_dict()

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "NetworkScorer":
        shape = state["shape"] | {"timing": NetworkTiming(**state["shape"]["timing"])}
        network = Network(NetworkShape(**shape))
        network.load_state_dict({key: state[key] for key in state if torch.is_tensor(state[key])})
        return cls(network, state["is_supervised"])


def policy_of(scorer: object) -> ActionChunkPolicy | None:
    """The recovery policy of a scorer that has one."""
    return scorer.network.mover if isinstance(scorer, NetworkScorer) else None


def fit(data: TrainingSet, interpretation: LabelInterpretation) -> FittedFamily:
    survey, seed = data.survey, data.settings.seed
    typical_steps = float(np.median([entry.steps for entry in survey.entries]))
    timing = NetworkTiming.suited_to(typical_steps, survey.rate_hz)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = Network(NetworkShape(data.inputs, len(survey.causes), survey.folds, timing))
    rows = min(MOST_ROWS, MOST_VALUES // (data.inputs * timing.features))

    def features(values: Tensor) -> Tensor:
        return summarise(values[0], values[1], values[2], timing)

    sample = data.draw(features, timing.context, rows, "network").under(interpretation)
    changes, scales = _changes_after(data, sample, interpretation, timing), network.scales
    scales.fit(sample, changes)
    sources = [survey.channels[place] for place in survey.inputs.sources]
    scales.change = scales.change.maximum(torch.tensor([*map(least_change_scale, sources)]))
    raw_blocks = torch.split(sample.features, ROWS_AT_ONCE)
    blocks = [scales.standardise(rows).half() for rows in raw_blocks]
    sample = replace(sample, features=torch.cat(blocks))

    largest = torch.stack([scales.compress(rows.float()).abs().amax((0, 2)) for rows in blocks])
    # A camera has no envelope, so that blinding it does not make every failure an unknown one.
    is_camera = torch.tensor([is_of_media(name) for name in sources])
    scales.envelope = largest.amax(0).masked_fill(is_camera, LARGEST_INPUT)
    train(network, sample, changes / scales.change[:, None], sources, data)
    tables = _calibrate(network, data, interpretation)
    if survey.causes and starts_recoveries(data.sequences):
        _add_known_failures(network, data, sources)
    if data.settings.commands:
        add_recovery_policy(network, data)
    width = None if survey.is_supervised else 1
    scorer = NetworkScorer(network, survey.is_supervised)
    return FittedFamily(scorer, [table[:, :width] for table in tables])


def _add_known_failures(network: Network, data: TrainingSet, sources: list[str]) -> None:
    """A wrong cause would start a wrong recovery. Cameras are not compared, as light changes."""
    timing, is_compared = network.shape.timing, [not is_of_media(name) for name in sources]

    def inputs_of(values: Tensor) -> Tensor:
        return network.inputs_of(*values)

    known = fit_known_failures(
        data.sequences, inputs_of, timing.context, is_compared, timing.features
    )
    if known:
        network.known_failures = known
        network.shape = replace(network.shape, known_steps=len(known.steps))


def _changes_after(
    data: TrainingSet, sample: TrainingSample, labels: LabelInterpretation, timing: NetworkTiming
) -> Tensor:
    """Rows x inputs x horizons: the change after each row; NaN unless both ends are usual."""
    found = []
    for number in np.unique(sample.sequences):
        sequence, own = data.sequences[number], np.flatnonzero(sample.sequences == number)
        levels = sequence.values[0, sequence.lead :]
        usual = torch.full((len(levels) + timing.horizons[-1], levels.shape[1]), torch.nan)
        for segment in sequence.segments:
            if labels.kind_of(segment) in USUAL:
                usual[segment.steps] = levels[segment.steps]
        steps = np.concatenate([sample.segments[place].steps for place in own])
        ahead = [usual[steps + horizon] - usual[steps] for horizon in timing.horizons]
        found.append(torch.stack(ahead, -1))
    changes = torch.cat(found)
    return changes.where(changes.isfinite(), torch.nan)


@torch.no_grad()
def _calibrate(
    network: Network, data: TrainingSet, interpretation: LabelInterpretation
) -> list[Float32Array]:
    """Scale the detectors by their out-of-fold peaks, and mute the novelty detectors if that helps.

    Returns each sequence's score, logit and causes out of fold.
    """
    members = [network.member(fold) for fold in range(network.shape.members)]
    tables = []
    for sequence in data.sequences:

        def read(values: Tensor, member: Network = members[sequence.entry.fold]) -> Tensor:
            outputs = member.read(values[0], values[1], values[2])
            return torch.cat([outputs.detectors[0], outputs.causes[0].softmax(-1)], dim=1)

        tables.append(torch.cat([*sequence.computed(read, network.shape.timing.memory)]))
    selector = ModelSelector(data, replace(interpretation, open_steps_fail=False))
    count = len(DETECTORS)
    detectors = selector.cases.joined([table[:, :count].numpy() for table in tables])
    peaks = selector.usual.peaks(detectors)
    network.centre, network.spread = (torch.tensor(row).float() for row in tail_of(peaks))
    is_supervised = data.survey.is_supervised
    weights = SUPERVISED_WEIGHTS if is_supervised else NOVELTY_WEIGHTS
    network.log_weight = torch.tensor(weights).log()
    is_novelty = torch.arange(count) != LEARNED

    def score(detectors: Tensor) -> Tensor:
        return network.evidence(detectors).logsumexp(-1)

    def merit(muting: float) -> float:
        network.muting = muting * is_novelty
        return selector.metrics(score(torch.from_numpy(detectors)).numpy()).merit

    if is_supervised and selector.can_compare:
        network.muting = max(MUTINGS, key=merit) * is_novelty
    return [
        torch.column_stack([score(table[:, :count]), table[:, LEARNED], table[:, count:]]).numpy()
        for table in tables
    ]


NETWORK = Family(fit, NetworkScorer.restore, rank=0, needs_labels=False)
