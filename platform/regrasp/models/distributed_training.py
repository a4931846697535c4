"""Train a network on every step of a release, in crops that Ray Data streams to Ray Train."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from regrasp.core.records import Example
from regrasp.engine.ray_training import Rows, TrainingResources, TrainingWorker, train_on_workers
from regrasp.models.causal import Delay, compress, known_or, known_or_zero, shift
from regrasp.models.examples import ReleaseExamples
from regrasp.models.family import LossLog, TrainingSet
from regrasp.models.segments import FAILED, LabelInterpretation
from regrasp.models.survey import SurveyedEpisode
from regrasp.models.training_data import CLEAN_SHARES, NO_CAUSE, TrainingSequence, load_sequences
from regrasp_runtime.inputs import InputMap

FEATURES_PER_INPUT = 3
ROWS_FOR_SCALES = 50_000
LARGEST = 1e6
CROP_CONTEXTS, ENTRIES_PER_BLOCK = 4, 16
MOST_STEPS_PER_BATCH, FEWEST_BATCHES = 4096, 8
"""The most grid steps in one worker's batch, and the fewest batches in an epoch."""
EPOCHS, FEWEST_UPDATES, REPORTS = 24, 200, 20
LEARNING_RATE, WARM_UP_SHARE, WEIGHT_DECAY, LARGEST_GRADIENT = 4e-3, 0.05, 0.05, 1.0
FAILING_WEIGHT, PEAK_WEIGHT, CAUSE_WEIGHT = 0.5, 0.1, 0.5
GAIN_SPREAD, BIAS_SPREAD, INPUT_DROPOUT = 0.1, 0.1, 0.05

_Block = tuple[Sequence[Example], tuple[SurveyedEpisode, ...]]
"""Some entries, with no more of the release than it takes to read them."""


@dataclass(frozen=True)
class StepScales:
    """Turns each step into three features of each input: its value, its change, and its range."""

    centres: Tensor
    spreads: Tensor

    @classmethod
    def fit(cls, sequences: Sequence[TrainingSequence]) -> "StepScales":
        stride = sum(sequence.values.shape[1] for sequence in sequences) // ROWS_FOR_SCALES + 1
        rows = torch.cat([_raw_features(part.values, shift)[::stride] for part in sequences])
        centres = rows.nanmedian(0).values.nan_to_num(0.0)
        spreads = (rows - centres).abs().nanmean(0)
        return cls(centres, spreads.where(spreads > 0, 1.0))

    def without_ranges(self) -> "StepScales":
        """Scales that set the range feature to 0, for inputs that have only their last value."""
        spreads = self.spreads.view(FEATURES_PER_INPUT, -1).clone()
        spreads[-1] = torch.inf
        return replace(self, spreads=spreads.flatten())

    def features(self, values: Tensor, delay: Delay = shift) -> Tensor:
        """Steps x features, from 3 x steps x inputs. What is unknown is 0."""
        standard = (_raw_features(values, delay) - self.centres) / self.spreads
        return known_or_zero(compress(standard.clamp(-LARGEST, LARGEST)))


def train_on_release(
    data: TrainingSet,
    interpretation: LabelInterpretation,
    scales: StepScales,
    build: Callable[[], nn.Module],
    memory: int,
    name: str,
    members: int,
) -> nn.Module:
    """The module that `build` makes, trained. The number of updates grows with the release.

    It takes crops x steps x features, and gives members x crops x steps x logits: of a failure,
    then of each cause. Each member leaves out the folds that have its number as remainder.
    """
    survey, settings = data.survey, data.settings
    length = min(max(entry.steps for entry in survey.entries), CROP_CONTEXTS * memory)
    cropper = _Cropper(
        survey.channels, survey.inputs, survey.causes, interpretation, scales, memory, length
    )
    # A block holds episodes from all over the release, so that a batch does too.
    order = data.random("blocks").permutation(len(survey.entries))
    count = max(len(order) // ENTRIES_PER_BLOCK, min(settings.workers, len(order)))
    blocks = [_block(data, sorted(places)) for places in np.array_split(order, count)]
    steps = sum(entry.steps for entry in survey.entries)
    steps_per_worker = steps // settings.workers
    batch_size = max(min(MOST_STEPS_PER_BATCH, steps_per_worker // FEWEST_BATCHES) // length, 1)
    updates = max(EPOCHS * steps_per_worker // MOST_STEPS_PER_BATCH, FEWEST_UPDATES)
    loop = _TrainingLoop(build, members, updates, batch_size, settings.seed)
    checkpoints = data.checkpoints / name if data.checkpoints else None
    resources = TrainingResources(settings.workers, settings.gpus, checkpoints)
    state = train_on_workers(loop, cropper, blocks, resources, partial(_log, data.log_loss, name))
    module = loop.built()
    module.load_state_dict(state["weights"])
    return module.eval()


@dataclass(frozen=True)
class _Cropper:
    """Cuts entries into crops of one length. The first steps of a later crop are context only."""

    channels: tuple[str, ...]
    inputs: InputMap
    causes: tuple[str, ...]
    interpretation: LabelInterpretation
    scales: StepScales
    memory: int
    length: int

    def __call__(self, block: _Block) -> Rows:
        read = load_sequences(*block, self.channels, self.inputs, self.memory)
        crops = [crop for sequence, _ in read for crop in self._crops(sequence)]
        return {name: np.stack([crop[name] for crop in crops]) for name in crops[0]}

    def _crops(self, sequence: TrainingSequence) -> Iterator[Rows]:
        features = self.scales.features(sequence.values).half().numpy()
        clean, failing = np.zeros((2, len(features)), np.float32)
        causes = np.full(len(features), NO_CAUSE, np.int16)
        for segment in sequence.segments:
            kind, steps = self.interpretation.kind_of(segment), sequence.lead + segment.steps
            if kind in FAILED:
                failing[steps] = 1 / math.sqrt(len(steps))
                causes[steps] = self.causes.index(segment.cause) if segment.cause else NO_CAUSE
            clean[steps] = sum(share for kinds, share in CLEAN_SHARES.items() if kind in kinds)
        lead = min(self.memory, self.length // 2)
        first, taught = max(sequence.lead - lead, 0), sequence.lead
        while taught < len(features):
            crop = {"features": features, "clean": clean, "failing": failing, "causes": causes}
            crop = {name: _padded(rows[first:], self.length) for name, rows in crop.items()}
            crop["clean"][: taught - first] = crop["failing"][: taught - first] = 0
            yield crop | {"fold": np.array(sequence.entry.fold)}
            taught = first + self.length
            first = taught - lead


@dataclass(frozen=True)
class _TrainingLoop:
    build: Callable[[], nn.Module]
    members: int
    updates: int
    batch_size: int
    seed: int

    def built(self) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            return self.build()

    def __call__(self, worker: TrainingWorker) -> None:
        module = self.built()
        shared = worker.share(module)
        optimiser = torch.optim.AdamW(module.parameters(), weight_decay=WEIGHT_DECAY)
        done = 0
        if state := worker.restored():
            module.load_state_dict(state["weights"])
            optimiser.load_state_dict(state["moments"])
            done = state["done"]
        batches, losses = worker.batches(self.batch_size, self.seed, skip=done), []
        for update, batch in zip(range(done + 1, self.updates + 1), batches, strict=False):
            torch.manual_seed(hash((self.seed, worker.rank, update)))
            progress = update / self.updates
            rate = min(progress / WARM_UP_SHARE, (1 - progress) / (1 - WARM_UP_SHARE))
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * rate
            loss = self._loss(shared(_augment(batch["features"].float())), batch)
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_(module.parameters(), LARGEST_GRADIENT)
            optimiser.step()
            losses.append(loss.item())
            if update == self.updates or not update % max(self.updates // REPORTS, 1):
                moments = optimiser.state_dict()
                state = {"weights": module.state_dict(), "moments": moments, "done": update}
                worker.report({"update": update, "loss": float(np.mean(losses))}, state)
                losses = []

    def _loss(self, logits: Tensor, batch: dict[str, Tensor]) -> Tensor:
        """Balanced logistic loss, more on each crop's worst clean step, and a loss on causes."""
        numbers = torch.arange(self.members, device=logits.device)[:, None]
        is_seen = (batch["fold"] % self.members != numbers)[..., None]
        clean, failing = batch["clean"] * is_seen, batch["failing"] * is_seen
        failure, causes = logits[..., 0], logits[..., 1:]

        def mean(losses: Tensor, weights: Tensor) -> Tensor:
            return (losses * weights).sum() / weights.sum().clamp(min=1e-6)

        peaks = failure.masked_fill(clean == 0, -LARGEST).amax(-1)
        every_cause = torch.arange(causes.shape[-1], device=logits.device)
        is_cause = batch["causes"][..., None] == every_cause
        misnamed = -(causes.log_softmax(-1) * is_cause).sum(-1)
        return (
            mean(softplus(failure), clean)
            + PEAK_WEIGHT * mean(softplus(peaks), clean.amax(-1))
            + FAILING_WEIGHT * mean(softplus(-failure), failing)
            + CAUSE_WEIGHT * mean(misnamed, failing)
        )


def _raw_features(values: Tensor, delay: Delay) -> Tensor:
    last = values[0]
    return torch.cat([last, last - known_or(delay(last, 1), last), values[2] - values[1]], dim=1)


def _augment(features: Tensor) -> Tensor:
    """Data augmentation: random gains and biases for each crop, and dropout of inputs."""
    by_input = torch.unflatten(features, -1, (FEATURES_PER_INPUT, -1))
    noise = torch.randn(2, len(features), 1, 1, by_input.shape[-1], device=features.device)
    is_present = torch.rand_like(noise[0]) >= INPUT_DROPOUT
    by_input = by_input * (1 + GAIN_SPREAD * noise[0])
    by_input[:, :, :1] += BIAS_SPREAD * noise[1]
    augmented: Tensor = (by_input * is_present).flatten(-2)
    return augmented


def _block(data: TrainingSet, places: Sequence[int]) -> _Block:
    entries, examples = [data.survey.entries[place] for place in places], data.examples
    indices = list(dict.fromkeys(entry.index for entry in entries))
    renumbered = tuple(replace(entry, index=indices.index(entry.index)) for entry in entries)
    if isinstance(examples, ReleaseExamples):
        return examples.only([examples.episodes[index] for index in indices]), renumbered
    return [examples[index] for index in indices], renumbered


def _padded(rows: np.ndarray, length: int) -> np.ndarray:
    padded = np.zeros((length, *rows.shape[1:]), rows.dtype)
    padded[: len(rows)] = rows[:length]
    return padded


def _log(log_loss: LossLog, name: str, metrics: dict[str, float]) -> None:
    log_loss(name, int(metrics["update"]), metrics["loss"])
