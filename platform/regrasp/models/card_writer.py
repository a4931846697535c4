"""Write the model card, with the limitations of its training data."""

from collections import Counter
from collections.abc import Iterator, Sequence

from regrasp.core.labels.precedence import SURE
from regrasp.core.units import SECONDS_PER_HOUR
from regrasp.models.card import Card, ComparedModel, Threshold
from regrasp.models.recovery import deliberation_s, recovery_records
from regrasp.models.survey import FEWEST_FAILURES, SurveyedEpisode, TrainingSurvey
from regrasp.models.validation import ValidationCases
from regrasp.profile.model import ModelSettings
from regrasp_runtime.alarms import UNKNOWN, AlarmTiming

FEW_EXAMPLES = 5
REMINDER_S, FEWEST_REMINDER_STEPS = 2.0, 4
REVISION_S, CAUSE_MEMORY_S = 0.15, 0.5
REVISIONS_PER_EPISODE, MEMORIES_PER_EPISODE = 32, 16
AFTERMATH_SHARE = 0.3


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
    survey: TrainingSurvey,
    sampled: Sequence[SurveyedEpisode],
    cases: ValidationCases,
    threshold: Threshold,
    settings: ModelSettings,
    memory: int,
    candidates: Sequence[ComparedModel],
) -> Card:
    """`sampled` are the entries that were compared on, and `memory` the steps that a score sees."""
    causes = Counter(failure.cause or UNKNOWN for failure in survey.failures)
    limits = [*_label_limits(survey), *_threshold_limits(cases, threshold, settings)]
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
    if "rule" in survey.labels_by_source:
        yield "It did not learn from labels made by rules."
    if "model" in survey.labels_by_source:
        yield f"It learned from model-labelled episodes only at a confidence of {SURE:.0%} or more."


def _threshold_limits(
    cases: ValidationCases, threshold: Threshold, settings: ModelSettings
) -> Iterator[str]:
    held, asked = threshold.false_alarm_rate, settings.false_alarm_rate
    if threshold.calibrated_on == "stretches of failure-free work" and threshold.typical_s:
        per_hour = held * SECONDS_PER_HOUR / threshold.typical_s
        why = (
            "Its episodes are long"
            if cases.sequences_per_episode > 1
            else "Few executions were clean"
        )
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
    if threshold.calibrated_on == "unlabelled episodes":
        yield "Its threshold rests on unlabelled episodes, so its false-alarm rate is an estimate."
