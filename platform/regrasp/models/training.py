"""Train a model on a release's episodes, and write its card."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from regrasp.core.arrays import Float32Array
from regrasp.core.labels.precedence import SURE
from regrasp.core.records import Example
from regrasp.core.units import SECONDS_PER_HOUR, counted
from regrasp.models import input_requirements
from regrasp.models.calibration import ValidationCases, calibrate
from regrasp.models.card import Card, ComparedModel, Threshold, never_learned
from regrasp.models.comparison import compare_families
from regrasp.models.envelope import extremes_of, fit_envelope
from regrasp.models.examples import HISTORY_STEPS, ReleaseExamples
from regrasp.models.family import LossLog, TrainingSet
from regrasp.models.modalities import CAMERAS, harmful_media, modality_of
from regrasp.models.model import Model
from regrasp.models.recovery import deliberation_s, recovery_records
from regrasp.models.selection import ModelSelector
from regrasp.models.situations import fit_situations
from regrasp.models.survey import FEWEST_FAILURES, TrainingSurvey, take_survey
from regrasp.models.training_data import load_sequences
from regrasp.profile.model import ModelSettings
from regrasp.profile.schema import Profile
from regrasp_runtime.alarms import UNKNOWN, AlarmTiming

MOST_ENTRIES, MOST_STEPS, MOST_VALUES = 2500, 400_000, 60_000_000
"""What the families that train in one process hold in memory. Values are steps times inputs."""
CONTEXTS_OF_HISTORY = 5
FEW_EXAMPLES = 5
REMINDER_S, FEWEST_REMINDER_STEPS = 2.0, 4
REVISION_S, CAUSE_MEMORY_S = 0.15, 0.5
REVISIONS_PER_EPISODE, MEMORIES_PER_EPISODE = 32, 16
AFTERMATH_SHARE = 0.3


def load_training_set(
    examples: Sequence[Example],
    survey: TrainingSurvey,
    settings: ModelSettings,
    open_log: Callable[[], LossLog] | None,
    checkpoints: Path | None,
) -> tuple[TrainingSet, input_requirements.InputRequirements, Float32Array]:
    """As much of the examples as fits in memory, with its channels' requirements and extremes."""
    channels, inputs = survey.channels, survey.inputs
    most_steps = min(MOST_STEPS, MOST_VALUES // len(inputs.sources))
    entries = survey.sample(MOST_ENTRIES, most_steps, settings.seed)
    history = min(CONTEXTS_OF_HISTORY << survey.octaves, HISTORY_STEPS)
    sequences, extremes, summaries = [], [], []
    for sequence, signals in load_sequences(examples, entries, channels, inputs, history):
        sequences.append(sequence)
        extremes.append(extremes_of(sequence, signals, inputs))
        summaries.append(input_requirements.summarise_channels(signals))
    rates = examples.stream_rates() if isinstance(examples, ReleaseExamples) else {}
    steps, summary = [entry.steps for entry in entries], np.array(summaries)
    needs = input_requirements.measure(channels, summary, steps, survey.rate_hz, rates)
    log_loss = open_log() if open_log else lambda family, step, loss: None
    data = TrainingSet(examples, survey, sequences, settings, log_loss, checkpoints)
    return data, needs, np.array(extremes)


def train_model(
    examples: Sequence[Example],
    profile: Profile,
    open_log: Callable[[], LossLog] | None = None,
    checkpoints: Path | None = None,
) -> Model:
    """Compare the built-in families, and keep the best. The same seed gives the same model.

    `open_log` is called once the episodes are known to support a model. If they do not, this
    raises TooLittleDataError with the reason.
    """
    settings = profile.model
    if isinstance(examples, ReleaseExamples):
        examples = examples.with_fitted_vision(profile.embed.weights)
    survey = take_survey(examples, settings)
    data, needs, extremes = load_training_set(examples, survey, settings, open_log, checkpoints)
    log_loss = data.log_loss
    if harmful := harmful_media(data):
        if CAMERAS in harmful and isinstance(examples, ReleaseExamples):
            examples = examples.seen_with({}, None)
        unwanted = {name for name in survey.channels if modality_of(name) in harmful}
        survey = take_survey(examples, settings, unwanted)
        data, needs, extremes = load_training_set(examples, survey, settings, None, checkpoints)
        data = replace(data, log_loss=log_loss)
    best, rate = compare_families(data), settings.false_alarm_rate
    blend, threshold = calibrate(best.blend, best.pooled, best.selector.cases, rate, survey.rate_hz)
    memory = best.detector.memory + blend.memory
    seen = examples if isinstance(examples, ReleaseExamples) else None
    card = write_card(best.selector, threshold, memory, best.table, harmful, best.not_fitted)
    situations, card = fit_situations(data, card) if settings.choose_by == "state" else (None, card)
    return Model(
        profile=profile,
        channels=survey.channels,
        causes=survey.causes,
        cameras=dict(seen.cameras) if seen else {},
        commands=settings.commands if best.detector.motion else (),
        card=card,
        needs=needs,
        inputs=survey.inputs,
        blend=blend,
        envelope=fit_envelope(survey.channels, extremes, data.sequences),
        alarm_timing=alarm_timing(survey),
        detector=best.detector,
        vision=seen.vision if seen else None,
        situations=situations,
    )


def alarm_timing(survey: TrainingSurvey) -> AlarmTiming:
    """How often alarms repeat and change their cause. Short episodes get shorter intervals."""
    steps, rate_hz = 1 << survey.octaves, survey.rate_hz
    return AlarmTiming(
        reminder=max(REMINDER_S * rate_hz, FEWEST_REMINDER_STEPS),
        revision=min(REVISION_S * rate_hz, steps / REVISIONS_PER_EPISODE),
        cause_memory=min(CAUSE_MEMORY_S * rate_hz, steps / MEMORIES_PER_EPISODE),
        aftermath=int(AFTERMATH_SHARE * steps),
    )


def write_card(
    selector: ModelSelector,
    threshold: Threshold,
    memory: int,
    candidates: Sequence[ComparedModel],
    harmful: Sequence[str] = (),
    not_fitted: Sequence[str] = (),
) -> Card:
    """The model card, with the limits of its training data. One score sees `memory` steps."""
    survey, sampled = selector.data.survey, [sequence.entry for sequence in selector.data.sequences]
    causes = Counter(failure.cause or UNKNOWN for failure in survey.failures)
    examples = selector.data.examples
    released = examples if isinstance(examples, ReleaseExamples) else None
    limits = [
        *never_learned(released.test_causes if released else {}, causes),
        *_label_limits(survey),
        *_threshold_limits(selector.cases, threshold, selector.rate),
    ]
    if harmful:
        limits.append(
            f"It does not read the {' or the '.join(harmful)}, as it finds the labelled failures "
            "of held-out groups better without them. It will miss a failure that only they show."
        )
    if not_fitted:
        limits.append(
            "Its alarms start recoveries, and some families could not be chosen for that. These "
            f"were not fitted: {', '.join(not_fitted)}. To compare them even so, list them as "
            "`families` under [model]."
        )
    if len(sampled) < len(survey.entries):
        limits.append(
            f"The comparison and the threshold rest on {survey.hours(sampled):.3g} of the "
            f"{survey.hours(survey.entries):.3g} hours. Of regrasp's own families, only "
            "`temporal` learns from them all."
        )
    if pools := survey.inputs.pools:
        limits.append(
            f"It reads {len(survey.inputs.kept)} of the {len(survey.channels)} channels one by "
            f"one, and {len(set().union(*pools))} as the mean and extremes of {len(pools)} pools."
        )
    vision = released.vision if released else None
    return Card(
        episodes=len(survey.episodes),
        groups=len({entry.episode.group for entry in survey.entries}),
        hours=survey.hours(survey.entries),
        rate_hz=survey.rate_hz,
        context_s=memory / survey.rate_hz,
        labels_by_source=survey.labels_by_source,
        failures_by_cause=dict(sorted(causes.items())),
        supervised=survey.is_supervised,
        threshold=threshold,
        recoveries=recovery_records(survey.trials),
        deliberation_s=deliberation_s(survey.trials),
        unused_channels=survey.unused_channels,
        limits=tuple(limits),
        candidates=tuple(candidates),
        backbone=vision.use if vision else None,
    )


def _label_limits(survey: TrainingSurvey) -> Iterator[str]:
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
    if survey.is_supervised and any(failure.onset_ns is None for failure in survey.failures):
        yield "Some failures were labelled without a time, so its alarms for those may come late."
    if not survey.trials:
        yield "No recoveries were recorded, so it chooses none."
    elif all(trial.worked is None for trial in survey.trials):
        yield "No recovery has a known outcome, so it chooses what was tried most, not what works."
    if clips := [entry for entry in survey.episodes if entry.is_clip]:
        judged = sum(failure.is_by_verdict for failure in survey.failures)
        yield (
            f"Of its episodes, {len(clips)} are from the clips of models in service, with "
            f"{counted(judged, 'failure')} that engineers confirmed or marked at the robot."
        )
    if "rule" in survey.labels_by_source:
        yield "It did not learn from labels made by rules."
    if "model" in survey.labels_by_source:
        yield f"It learned from model-labelled episodes only at a confidence of {SURE:.0%} or more."


def _threshold_limits(cases: ValidationCases, threshold: Threshold, asked: float) -> Iterator[str]:
    held = threshold.false_alarm_rate
    if threshold.calibrated_on == "stretches of failure-free work" and threshold.typical_s:
        per_hour = held * SECONDS_PER_HOUR / threshold.typical_s
        is_long = cases.sequences_per_episode > 1
        why = "Its episodes are long" if is_long else "Few executions were clean"
        yield (
            f"{why}, so its threshold rests on {threshold.cases} stretches of failure-free work, "
            f"such as the time before a failure. The rate that it holds is {held:.1%} of stretches "
            f"of about {threshold.typical_s:,.4g} s, or {per_hour:.2g} false alarms an hour. The "
            f"profile asks for {asked:.1%} of whole executions."
        )
    elif held > asked + 1e-9:
        yield (
            f"With {threshold.cases} {threshold.calibrated_on} to calibrate on, it can promise a "
            f"false-alarm rate of {held:.0%}, not the {asked:.1%} asked for."
        )
    if cases.rests_on_clips:
        yield (
            "Its threshold rests on clips, which a model's alarms chose, so its false-alarm rate "
            "is an estimate. Add some logs that were recorded whatever happened."
        )
    if threshold.calibrated_on == "unlabelled episodes":
        yield "Its threshold rests on unlabelled episodes, so its false-alarm rate is an estimate."
