"""Fit the network, and put its four detectors on one scale."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from regrasp.align.channels import stream_of
from regrasp.core.arrays import Float32Array
from regrasp.models.cases import Cases
from regrasp.models.families.network.features import Timing, summarise
from regrasp.models.families.network.fitting import ROWS_AT_ONCE, train
from regrasp.models.families.network.imitation import add_motion
from regrasp.models.families.network.module import (
    DETECTORS,
    LARGEST_INPUT,
    LEARNED,
    Network,
    NetworkShape,
)
from regrasp.models.families.network.scaling import fit_scales
from regrasp.models.family import Family, Fitted, InputSteps, ScorerOutput, TrainingSet, from_tables
from regrasp.models.sampling import TrainingSample, draw_sample
from regrasp.models.segments import USUAL, LabelReading
from regrasp.models.selection import Judge
from regrasp.models.sight import is_of_media
from regrasp.models.threshold import tail_of, usual_cases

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

        def drivers(step: int) -> Tensor:
            return network.drivers(
                output.inputs[step], output.surprise[step], output.evidence[step]
            )

        logit = output.logit if self.is_supervised else None
        causes = output.causes if network.shape.causes else None
        return ScorerOutput(output.score, drivers, logit, causes, output.inputs)

    def only(self, member: int) -> "NetworkScorer":
        return replace(self, network=self.network.member(member))

    def state(self) -> dict[str, Any]:
        described = {"shape": asdict(self.network.shape), "is_supervised": self.is_supervised}
        return described | self.network.state_dict()

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "NetworkScorer":
        shape = state["shape"] | {"timing": Timing(**state["shape"]["timing"])}
        network = Network(NetworkShape(**shape))
        network.load_state_dict({key: value for key, value in state.items() if isinstance(value, Tensor)})
        return cls(network, state["is_supervised"])


def fit(data: TrainingSet, reading: LabelReading) -> Fitted:
    survey, seed = data.survey, data.settings.seed
    timing = Timing.suited_to(float(np.median([entry.steps for entry in survey.entries])), survey.rate_hz)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = Network(NetworkShape(data.inputs, len(survey.causes), survey.folds, timing))
    rows = min(MOST_ROWS, MOST_VALUES // (data.inputs * timing.features))
    sample = draw_sample(
        data.stretches,
        survey.causes,
        lambda values: summarise(values[0], values[1], values[2], timing),
        timing.context,
        rows,
        data.random("network"),
    ).under(reading)
    changes, scales = _changes_after(data, sample, reading, timing), network.scales
    fit_scales(scales, sample, changes)
    blocks = [
        scales.standardise(rows).half() for rows in torch.split(sample.features, ROWS_AT_ONCE)
    ]
    sample = replace(sample, features=torch.cat(blocks))

    sources = [survey.channels[place] for place in survey.inputs.sources]
    largest = torch.stack([scales.compress(rows.float()).abs().amax((0, 2)) for rows in blocks])
    # A camera has no envelope, so that blinding it does not make every failure an unknown one.
    is_camera = torch.tensor([is_of_media(name) for name in sources])
    scales.envelope = largest.amax(0).masked_fill(is_camera, LARGEST_INPUT)
    streams = np.unique([*map(stream_of, sources)], return_inverse=True)[1]
    train(network, sample, changes / scales.change[:, None], streams, data)
    tables = _calibrate(network, data, reading)
    if data.settings.commands:
        add_motion(network, data)
    width = None if survey.is_supervised else 1
    scorer = NetworkScorer(network, survey.is_supervised)
    return Fitted(scorer, from_tables([table[:, :width] for table in tables]))


def _changes_after(
    data: TrainingSet, sample: TrainingSample, reading: LabelReading, timing: Timing
) -> Tensor:
    """Rows x inputs x horizons: the change after each row; NaN unless both ends are usual."""
    found = []
    for number in np.unique(sample.stretches):
        stretch, own = data.stretches[number], np.flatnonzero(sample.stretches == number)
        levels = stretch.values[0, stretch.lead :]
        usual = torch.full((len(levels) + timing.horizons[-1], levels.shape[1]), torch.nan)
        for segment in stretch.segments:
            if reading.part_of(segment) in USUAL:
                usual[segment.steps] = levels[segment.steps]
        steps = np.concatenate([sample.segments[place].steps for place in own])
        found.append(torch.stack([usual[steps + n] - usual[steps] for n in timing.horizons], -1))
    changes = torch.cat(found)
    return changes.where(changes.isfinite(), torch.nan)


@torch.no_grad()
def _calibrate(network: Network, data: TrainingSet, reading: LabelReading) -> list[Float32Array]:
    """Scale the detectors by their peaks out of fold, and mute those of novelty as far as helps.

    Returns each stretch's score, logit and causes out of fold.
    """
    members = [network.member(fold) for fold in range(network.shape.members)]
    tables = []
    for stretch in data.stretches:

        def read(values: Tensor, member: Network = members[stretch.entry.fold]) -> Tensor:
            readings = member.read(values[0], values[1], values[2])
            return torch.cat([readings.detectors[0], readings.causes[0].softmax(-1)], dim=1)

        tables.append(torch.cat([*stretch.computed(read, network.shape.timing.memory)]))
    cases = Cases(data.stretches, replace(reading, is_wide=False))
    judge, count = Judge(cases, data.settings.false_alarm_rate), len(DETECTORS)
    detectors = cases.joined([table[:, :count].numpy() for table in tables])
    peaks = usual_cases(cases, judge.rate)[1].peaks(detectors)
    network.centre, network.spread = (torch.tensor(values, dtype=torch.float32) for values in tail_of(peaks))
    is_supervised = data.survey.is_supervised
    network.log_weight = torch.tensor(
        SUPERVISED_WEIGHTS if is_supervised else NOVELTY_WEIGHTS
    ).log()
    is_novelty = torch.arange(count) != LEARNED

    def merit(muting: float) -> float:
        network.muting = muting * is_novelty
        return judge.figures(
            network.evidence(torch.from_numpy(detectors)).logsumexp(-1).numpy()
        ).merit

    if is_supervised and judge.can_compare:
        network.muting = max(MUTINGS, key=merit) * is_novelty
    scores = (network.evidence(table[:, :count]).logsumexp(-1) for table in tables)
    return [
        torch.column_stack([score, table[:, LEARNED], table[:, count:]]).numpy()
        for score, table in zip(scores, tables, strict=True)
    ]


NETWORK = Family(fit, NetworkScorer.restore, rank=0, needs_labels=False)
