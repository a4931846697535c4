"""Train a model on a release's episodes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from regrasp.compute import train_on_workers
from regrasp.models.card import Card, Threshold
from regrasp.models.model import Model
from regrasp.models.network.calibration import calibrate, gather_cases
from regrasp.models.network.fitting import Fit
from regrasp.models.network.imitation import gather_demonstrations, teach
from regrasp.models.network.module import LARGEST_INPUT, Network, Scales, Shape
from regrasp.models.network.motion import ActionChunkPolicy
from regrasp.models.network.scaling import fit_scales
from regrasp.models.recovery import deliberation_s, tally
from regrasp.models.sampling import (
    ROWS_AT_ONCE,
    Sample,
    assign_folds,
    choose_episodes,
    deal,
    draw_sample,
)
from regrasp.models.segments import SURE
from regrasp.models.sight import SightedExamples
from regrasp.models.survey import FEWEST_FAILURES, MOST_CHANNELS, Entry, Survey, take_survey
from regrasp.profile.model import MotionMethod
from regrasp.profile.schema import Profile
from regrasp.records import Example
from regrasp.units import SECONDS_PER_HOUR
from regrasp_runtime.alarms import UNKNOWN

FEW_EXAMPLES = 5


def train_model(
    examples: Sequence[Example],
    profile: Profile,
    *,
    distributed: bool = True,
    checkpoint: Path | None = None,
) -> Model:
    """Learn from episodes, reading one at a time. The same seed and examples give the same model.

    The network is trained by Ray Train, or with `distributed=False` in this process. Raises
    TooLittleDataError, with the reason, if the episodes cannot support a model.
    """
    settings = profile.model
    random = np.random.default_rng(settings.seed)
    survey = take_survey(examples, settings)
    entries = choose_episodes(survey, random)
    members = max(assign_folds(entries)) + 1
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = Network(Shape(len(survey.channels), len(survey.causes), members, survey.timing))

    sample = draw_sample(examples, survey, entries, random)
    fit_scales(network.scales, sample)
    sample = _standardise(sample, network.scales)
    streams = [channel.rpartition(":")[0] for channel in survey.channels]
    cameras = dict(examples.cameras) if isinstance(examples, SightedExamples) else {}
    _set_envelope(network.scales, sample, torch.tensor([each in cameras for each in streams]))
    numbers = np.unique(streams, return_inverse=True)[1]
    device = "cuda" if distributed and settings.gpus else "cpu"
    fit = Fit(network, settings.seed, survey.is_supervised, numbers, checkpoint, device)
    shards = deal(sample, settings.workers if distributed else 1)
    del sample
    weights = train_on_workers(fit, shards, settings.gpus) if distributed else fit(shards[0])
    network.load_state_dict(weights)

    with torch.no_grad():
        cases = gather_cases(network, examples, survey, entries)
    rate = settings.false_alarm_rate
    threshold = calibrate(network, cases, rate, supervised=survey.is_supervised)
    card = _write_card(survey, entries, threshold, rate)
    model = Model(profile, survey.channels, survey.causes, cameras, card, network)
    if settings.commands:
        add_motion(model, examples, entries, settings.motion)
    return model


def add_motion(
    model: Model, examples: Sequence[Example], entries: Sequence[Entry], method: MotionMethod
) -> None:
    """Give the model a mover, if any recovery is known to have worked."""
    network, settings = model.network, model.profile.model
    shown = gather_demonstrations(network, examples, entries, model.channels, settings.commands)
    if not any(each.trial.worked and not each.trial.unsafe for each in shown):
        return
    recoveries, commands = len(model.recoveries), len(settings.commands)
    network.shape = shape = replace(network.shape, recoveries=recoveries, commands=commands)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network.mover = ActionChunkPolicy(
            shape.channels, shape.timing.features, recoveries, commands
        )
    teach(network.mover, shown, model.recoveries, method, settings.seed)


def _standardise(sample: Sample, scales: Scales) -> Sample:
    """The sample in the network's units, at half precision."""
    blocks = [
        scales.standardise(rows).half() for rows in torch.split(sample.features, ROWS_AT_ONCE)
    ]
    changes = sample.changes / scales.change[:, None]
    return replace(sample, features=torch.cat(blocks), changes=changes)


def _set_envelope(scales: Scales, sample: Sample, is_camera: torch.Tensor) -> None:
    """A camera has none, so that blinding it does not make every failure an unknown one."""
    blocks = (scales.compress(rows.float()) for rows in torch.split(sample.features, ROWS_AT_ONCE))
    largest = torch.stack([block.abs().amax(dim=(0, 2)) for block in blocks]).amax(0)
    scales.envelope = largest.masked_fill(is_camera, LARGEST_INPUT)


def _write_card(
    survey: Survey, entries: Sequence[Entry], threshold: Threshold, rate: float
) -> Card:
    causes = Counter(failure.cause or UNKNOWN for failure in survey.failures)
    return Card(
        episodes=len(entries),
        groups=len({entry.episode.group for entry in entries}),
        hours=sum(entry.steps for entry in entries) / survey.rate_hz / SECONDS_PER_HOUR,
        rate_hz=survey.rate_hz,
        context_s=survey.timing.context / survey.rate_hz,
        labels_by_source=survey.labels_by_source,
        failures_by_cause=dict(sorted(causes.items())),
        supervised=survey.is_supervised,
        threshold=threshold,
        recoveries=tally(survey.trials),
        deliberation_s=deliberation_s(survey.trials),
        unused_channels=survey.unused_channels,
        limits=(*_label_limits(survey), *_data_limits(survey, entries, threshold, rate)),
    )


def _label_limits(survey: Survey) -> Iterator[str]:
    if not survey.is_supervised:
        yield (
            f"It had {len(survey.failures)} labelled failures, and needs {FEWEST_FAILURES} and "
            "some steps labelled clean to learn from them. It alarms at what is unusual, and "
            "names no cause."
        )
    elif not survey.causes:
        yield "No failure was labelled with a cause, so it names none."
    counts = Counter(failure.cause for failure in survey.failures)
    if rare := [cause for cause in survey.causes if counts[cause] < FEW_EXAMPLES]:
        yield f"It saw fewer than {FEW_EXAMPLES} examples of: {', '.join(rare)}."
    if survey.is_supervised and any(each.onset_ns is None for each in survey.failures):
        yield "Some failures were labelled without a time, so its alarms for those may come late."
    if not survey.trials:
        yield "No recoveries were recorded, so it chooses none."
    elif all(trial.worked is None for trial in survey.trials):
        yield "No recovery has a known outcome, so it chooses what was tried most, not what works."
    if "rule" in survey.labels_by_source:
        yield "It did not learn from labels made by rules."
    if "model" in survey.labels_by_source:
        yield f"It learned from model-labelled episodes only at a confidence of {SURE:.0%} or more."


def _data_limits(
    survey: Survey, entries: Sequence[Entry], threshold: Threshold, rate: float
) -> Iterator[str]:
    if threshold.false_alarm_rate > rate + 1e-9:
        yield (
            f"With {threshold.cases} {threshold.calibrated_on} to calibrate on, it can promise a "
            f"false-alarm rate of {threshold.false_alarm_rate:.0%}, not the {rate:.1%} asked for."
        )
    if threshold.calibrated_on == "unlabelled episodes":
        yield "Its threshold rests on unlabelled episodes, so its false-alarm rate is an estimate."
    if len(entries) < len(survey.entries):
        yield f"It learned from a sample of {len(entries)} of the {len(survey.entries)} episodes."
    if len(survey.channels) >= MOST_CHANNELS and survey.unused_channels:
        yield f"It reads at most {MOST_CHANNELS} channels. Choose them with a stream's `channels`."
