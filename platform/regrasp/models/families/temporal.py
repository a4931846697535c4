"""The family `temporal`: a causal convolutional network, for a release of any size."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from regrasp.models.causal import Delay, known_or_zero, shares, shift
from regrasp.models.distributed_training import FEATURES_PER_INPUT, StepScales, train_on_release
from regrasp.models.family import Family, FittedFamily, InputSteps, ScorerOutput, TrainingSet
from regrasp.models.segments import LabelInterpretation

MEMBERS = 3
"""Each leaves out every third fold."""
UNITS, MOST_OCTAVES = 32, 8


class CausalConvolutions(nn.Module):
    """Residual blocks, each of which reads the present and a step twice as far back as the last."""

    def __init__(self, features: int, outputs: int, octaves: int) -> None:
        super().__init__()
        self.first = nn.Linear(features, UNITS)
        self.gates = nn.ModuleList(nn.Linear(2 * UNITS, UNITS) for _ in range(octaves))
        self.mixers = nn.ModuleList(nn.Linear(UNITS, UNITS) for _ in range(octaves))
        self.last = nn.Linear(UNITS, outputs)

    def forward(self, features: Tensor, delay: Delay = shift) -> Tensor:
        """Steps x ... x outputs, from steps x ... x features."""
        hidden = self.first(features)
        for octave, (gate, mixer) in enumerate(zip(self.gates, self.mixers, strict=True)):
            both = torch.cat([hidden, known_or_zero(delay(hidden, 1 << octave))], dim=-1)
            hidden = hidden + mixer(nn.functional.silu(gate(both)))
        logits: Tensor = self.last(nn.functional.silu(hidden))
        return logits


class TemporalEnsemble(nn.Module):
    def __init__(self, members: int, features: int, outputs: int, octaves: int) -> None:
        super().__init__()
        self.sizes = [members, features, outputs, octaves]
        self.networks = nn.ModuleList(
            CausalConvolutions(features, outputs, octaves) for _ in range(members)
        )

    def forward(self, features: Tensor) -> Tensor:
        """Members x crops x steps x outputs, from crops x steps x features."""
        by_step = features.transpose(0, 1)
        return torch.stack([network(by_step).transpose(0, 1) for network in self.networks])


@dataclass(frozen=True)
class TemporalScorer:
    members: TemporalEnsemble
    scales: StepScales
    chosen: tuple[int, ...] = tuple(range(MEMBERS))
    features: int = 0

    @property
    def memory(self) -> int:
        return 1 << self.members.sizes[-1]

    def read(self, view: InputSteps) -> ScorerOutput:
        features = self.scales.features(view.values, view.delay)
        networks: list[Any] = [self.members.networks[member] for member in self.chosen]
        logits = torch.stack([network(features, view.delay) for network in networks])
        logit = logits[..., 0].mean(0)
        causes = logits[..., 1:].softmax(-1).mean(0) if self.members.sizes[2] > 1 else None

        def drivers(step: int) -> Tensor:
            """The inputs that are unusual now, each by how much the network listens to it."""
            weights = torch.stack([network.first.weight.norm(dim=0) for network in networks]).sum(0)
            return shares((features[step].abs() * weights).view(FEATURES_PER_INPUT, -1).sum(0))

        return ScorerOutput(logit, drivers, logit, causes)

    def only(self, member: int) -> "TemporalScorer":
        return replace(self, chosen=(member % MEMBERS,))

    def state(self) -> dict[str, Any]:
        return {"sizes": self.members.sizes, **vars(self.scales), **self.members.state_dict()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "TemporalScorer":
        members = TemporalEnsemble(*state["sizes"])
        members.load_state_dict({key: state[key] for key in members.state_dict()})
        return cls(members, StepScales(state["centres"], state["spreads"]))


def fit(data: TrainingSet, interpretation: LabelInterpretation) -> FittedFamily:
    survey, scales = data.survey, StepScales.fit(data.sequences)
    octaves = min(survey.octaves, MOST_OCTAVES)
    features, outputs = FEATURES_PER_INPUT * data.inputs, 1 + len(survey.causes)
    build = partial(TemporalEnsemble, MEMBERS, features, outputs, octaves)
    memory = 1 << octaves
    members = train_on_release(data, interpretation, scales, build, memory, "temporal", MEMBERS)
    assert isinstance(members, TemporalEnsemble)
    return FittedFamily(TemporalScorer(members, scales))


TEMPORAL = Family(fit, TemporalScorer.restore, rank=5, needs_much_data=True)
