"""Validation cases, and the calibration on them: the conformal threshold and Platt scaling."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regrasp.core.arrays import BoolArray, Float32Array, Int64Array
from regrasp.core.labels.truth import Tolerance, Truth
from regrasp.core.series import during
from regrasp.models.card import Basis, Threshold
from regrasp.models.segments import FAILED, IN_SERVICE, LabelInterpretation, SegmentKind
from regrasp.models.survey import AT_WORK
from regrasp.models.training_data import TrainingSequence, starts_recoveries
from regrasp_runtime.blend import Blend

SMOOTHINGS = (1, 4, 16, 64)
QUARTERS = 4
NO_KIND = -1
MOST_STEPS_COMPARED = 20_000
TYPICAL_QUANTILE, RARE_QUANTILE = 0.5, 0.95
QUIET_QUANTILES, SPIKE_QUANTILES = (0.1, 0.5), (0.5, 0.75)
LEAST_SPREAD = 0.05
LEAST_SLOPE = 0.25
TIE_MARGIN = 0.1
WEAK_FAILURE_QUANTILE = 0.05


class CaseSteps(list[Int64Array]):
    """Some cases, each given by its steps."""

    def peaks(self, scores: Float32Array) -> Float32Array:
        """The highest score of each case."""
        if not self:
            return np.empty((0, *scores.shape[1:]), scores.dtype)
        starts = np.cumsum([0, *map(len, self[:-1])])
        return np.maximum.reduceat(scores[np.concatenate(self)], starts)


class ValidationCases:
    """The failure-free cases and the failures among the training sequences.

    Steps are numbered across all of them, with a gap before each that smoothing cannot cross.
    """

    def __init__(
        self, sequences: Sequence[TrainingSequence], interpretation: LabelInterpretation
    ) -> None:
        self.clean_episodes, self.clean_executions = CaseSteps(), CaseSteps()
        self.beside_failures = CaseSteps()
        """The clean work in an execution that has a failure, or in one sequence of a long one."""
        self.recovered = CaseSteps()
        self.in_clips = CaseSteps()
        """Rejected alarms, and clean work in clips. A model chose them, so they set no limit."""
        entries = (sequence.entry for sequence in sequences)
        self.rests_on_clips = not any(own.usual_steps and not own.is_clip for own in entries)
        self.unlabelled, self.unlabelled_quarters = CaseSteps(), CaseSteps()
        self.up_to_onset, self.in_time, self.while_failing = CaseSteps(), CaseSteps(), CaseSteps()
        """For each failure: up to its onset, as long as an alarm is in time, and to its end."""
        self.is_fair: list[bool] = []
        """For each of those failures, whether it may move the threshold. One in a clip may not."""
        self.naming: defaultdict[str, CaseSteps] = defaultdict(CaseSteps)
        """For each cause, the steps of its failures in which the last alarm in time would fall."""
        self.starts_recoveries = starts_recoveries(sequences)
        self.premature = CaseSteps()
        """For each failure, the time in which an alarm catches it though it has not yet begun."""
        episodes = {sequence.entry.index for sequence in sequences}
        self.sequences_per_episode = len(sequences) / len(episodes)
        self._lengths = [sequence.entry.steps for sequence in sequences]
        self._gap = min(SMOOTHINGS[-1], max(self._lengths))
        self._is_cut = {sequence.entry.index for sequence in sequences if sequence.entry.start}
        kinds = []
        self._first = self._gap
        for sequence in sequences:
            kinds.append(np.full(sequence.entry.steps, NO_KIND))
            for segment in sequence.segments:
                kinds[-1][segment.steps] = interpretation.kind_of(segment)
            self._add_usual(sequence, kinds[-1])
            if truth := sequence.entry.truth:
                self._add_failures(sequence, truth, kinds[-1])
                is_fair = self.rests_on_clips or not sequence.entry.is_clip
                self.is_fair += [is_fair] * (len(self.in_time) - len(self.is_fair))
            self._first += sequence.entry.steps + self._gap
        by_step = self.joined([kind.astype(np.float32) for kind in kinds])
        self.clean_steps = _thinned(np.isin(by_step, AT_WORK))
        self.failing_steps = _thinned(np.isin(by_step, (*FAILED, SegmentKind.AFTER_ONSET)))

    @property
    def smoothings(self) -> list[int]:
        """The lengths of moving average worth trying, in steps."""
        return [steps for steps in SMOOTHINGS if 2 * steps <= max(*self._lengths, 2)]

    def joined(self, of_sequences: Sequence[Float32Array]) -> Float32Array:
        """Concatenate per-step values, with NaN in the gaps."""
        gap = np.full((self._gap, *of_sequences[0].shape[1:]), np.nan, np.float32)
        return np.concatenate([rows for values in of_sequences for rows in (gap, values)])

    def _add(self, spans: CaseSteps, steps: BoolArray) -> None:
        if steps.any():
            spans.append(self._first + np.flatnonzero(steps))

    def _add_usual(self, sequence: TrainingSequence, kinds: Int64Array) -> None:
        truth, rejected = sequence.entry.truth, SegmentKind.REJECTED
        self.in_clips += (
            self._first + own.steps for own in sequence.segments if own.kind is rejected
        )
        if sequence.entry.is_clip and not self.rests_on_clips:
            self._add(self.in_clips, kinds == SegmentKind.WORKING)
        elif truth and truth.is_whole:
            self._add_clean(sequence, truth, kinds)
        elif truth:
            self._add(self.beside_failures, np.isin(kinds, IN_SERVICE))
        elif (is_unlabelled := kinds == SegmentKind.UNLABELLED).any():
            self._add(self.unlabelled, is_unlabelled)
            self.unlabelled_quarters += filter(len, np.array_split(self.unlabelled[-1], QUARTERS))

    def _add_clean(self, sequence: TrainingSequence, truth: Truth, kinds: Int64Array) -> None:
        working, is_whole = kinds == SegmentKind.WORKING, sequence.entry.index not in self._is_cut
        if is_whole and not truth.failures:
            self._add(self.clean_episodes, working)
        for execution in truth.executions:
            inside = during(sequence.time_ns, [(execution.start_ns, execution.end_ns)])
            lies_within = inside.any() and (is_whole or not inside[[0, -1]].any())
            is_clean = lies_within and not execution.failure
            self._add(self.clean_executions if is_clean else self.beside_failures, inside & working)
        self._add(self.recovered, kinds == SegmentKind.RECOVERED)

    def _add_failures(self, sequence: TrainingSequence, truth: Truth, kinds: Int64Array) -> None:
        time_ns = sequence.time_ns
        tolerance = Tolerance.of_grid(time_ns)
        is_failing = np.isin(kinds, (*FAILED, SegmentKind.AFTER_ONSET))
        for failure, next_ns in truth.with_next_onsets():
            if (onset_ns := failure.onset_ns) is None:
                windows = [kinds != NO_KIND] * 3
                naming = np.arange(len(kinds)) == np.flatnonzero(kinds != NO_KIND)[-1:]
            elif time_ns[0] - tolerance.late_ns // 2 <= onset_ns <= time_ns[-1]:
                early_ns, late_ns = onset_ns - tolerance.early_ns, onset_ns + tolerance.late_ns
                in_time = during(time_ns, [(early_ns, late_ns)])
                lasting = during(time_ns, [(onset_ns, next_ns or int(time_ns[-1]))]) & is_failing
                before = during(time_ns, [(early_ns, onset_ns + tolerance.lookahead_ns)])
                windows = [before if before.any() else in_time, in_time, in_time | lasting]
                naming = in_time & lasting
                self._add(self.premature, before & ~is_failing & (not failure.is_by_verdict))
            else:
                continue
            case_sets = self.up_to_onset, self.in_time, self.while_failing
            for spans, steps in zip(case_sets, windows if windows[1].any() else (), strict=False):
                self._add(spans, steps)
            if failure.cause:
                self._add(self.naming[failure.cause], naming)


def _thinned(is_chosen: BoolArray) -> Int64Array:
    steps = np.flatnonzero(is_chosen)
    return steps[:: len(steps) // MOST_STEPS_COMPARED + 1]


def calibration_cases(cases: ValidationCases, rate: float) -> tuple[Basis, CaseSteps]:
    """The calibration set: the longest kind of failure-free case that is numerous enough."""
    needed = math.ceil(1 / rate) - 1
    if len(cases.clean_episodes) >= needed:
        return "failure-free episodes", cases.clean_episodes
    if len(cases.clean_executions) >= needed:
        return "failure-free executions", cases.clean_executions
    work = CaseSteps(cases.clean_executions + cases.beside_failures)
    if len(work) < min(needed, len(cases.unlabelled)) or not work:
        return "unlabelled episodes", cases.unlabelled
    is_mixed = bool(cases.beside_failures)
    return "stretches of failure-free work" if is_mixed else "failure-free executions", work


def tail_of(peaks: Float32Array) -> tuple[Float32Array, Float32Array]:
    """The typical peak, and the rise over which higher ones become e times rarer."""
    typical, rare = np.quantile(peaks, [TYPICAL_QUANTILE, RARE_QUANTILE], axis=0)
    rarity = math.log((1 - TYPICAL_QUANTILE) / (1 - RARE_QUANTILE))
    return typical, np.maximum((rare - typical) / rarity, LEAST_SPREAD)


def calibrate(
    blend: Blend, pooled: Float32Array, cases: ValidationCases, rate: float, rate_hz: float
) -> tuple[Blend, Threshold]:
    """Calibrate a blend's score, and find the threshold that holds a false-alarm rate."""
    basis, usual = calibration_cases(cases, rate)
    peaks, wanted = usual.peaks(pooled), rate
    if basis in ("stretches of failure-free work", "unlabelled episodes"):
        wanted = rate / cases.sequences_per_episode
    limit, rate_held = conformal_threshold(peaks, wanted)
    if basis == "unlabelled episodes":
        limit = min(limit, _extrapolated_limit(pooled, cases.unlabelled_quarters, wanted))
    elif rate_held > wanted or basis == "stretches of failure-free work":
        limit = _with_margin(limit, pooled, cases)
    if (peaks == limit).sum() > 1:
        limit += TIE_MARGIN
    slope, intercept = 1.0, -limit
    if cases.up_to_onset and basis != "unlabelled episodes":
        clean = (cases.clean_executions or usual).peaks(pooled)
        slope, intercept = _platt_scaling(clean, cases.up_to_onset.peaks(pooled))
    blend = replace(blend, slope=slope, intercept=intercept)
    return blend, Threshold(
        score=float(blend.score(np.array(limit, np.float32))),
        false_alarm_rate=rate_held,
        calibrated_on=basis,
        cases=len(usual),
        typical_s=float(np.median([len(steps) for steps in usual])) / rate_hz,
    )


def conformal_threshold(peaks: Float32Array, rate: float) -> tuple[float, float]:
    """A limit that one more such peak exceeds with at most the chance `rate`, and that chance.

    Of n + 1 exchangeable peaks the last exceeds the k-th smallest of the others with chance
    1 - k / (n + 1). With too few peaks the highest must do, and the chance is greater than asked.
    """
    count = len(peaks)
    rank = min(count, count + 1 - math.floor(rate * (count + 1)))
    return float(np.sort(peaks)[rank - 1]), 1 - rank / (count + 1)


def _with_margin(limit: float, pooled: Float32Array, cases: ValidationCases) -> float:
    """Raise a threshold that rests on few or short cases halfway to the weakest failures.

    Those are measured while an alarm is still in time, if most failures show by then.
    """
    if not any(cases.is_fair):
        return limit
    failed = cases.in_time.peaks(pooled)[cases.is_fair]
    if np.median(failed) <= limit:
        failed = cases.while_failing.peaks(pooled)[cases.is_fair]
    return max(limit, (limit + float(np.quantile(failed, WEAK_FAILURE_QUANTILE))) / 2)


def quiet_scale(scores: Float32Array, quarters: CaseSteps) -> tuple[float, float]:
    """Gumbel's a and b for the peak of an episode without failure, where nothing is labelled.

    The law's p-quantile is a - b log(-log p). Failures lurk among the episodes, but they leave the
    lower quantiles of the quarters' peaks nearly alone, and those give a and b. A score that rests
    on a floor has a longer tail than those show. Its noise shows in spikes of a single step, which
    is briefer than a failure, so b is at least that of the higher spikes.
    """
    peaks = quarters.peaks(scores)
    spikes = (scores - np.maximum(np.roll(scores, 1), np.roll(scores, -1))).clip(min=0)
    spread = max(
        _gumbel_spread(peaks, QUIET_QUANTILES),
        _gumbel_spread(quarters.peaks(spikes), SPIKE_QUANTILES),
        LEAST_SPREAD,
    )
    return float(np.median(peaks)) + spread * math.log(QUARTERS * math.log(2)), spread


def _gumbel_spread(peaks: Float32Array, quantiles: tuple[float, float]) -> float:
    return float(np.ptp(np.quantile(peaks, quantiles)) / np.ptp(np.log(-np.log(quantiles))))


def _extrapolated_limit(pooled: Float32Array, quarters: CaseSteps, rate: float) -> float:
    """A threshold for unlabelled data, from a Gumbel distribution fitted to its quiet parts.

    Each term is already on the scale of `quiet_scale`. The pooled peaks are extrapolated too,
    because a term whose peaks have a short tail raises them less than its scale implies.
    """
    standard = -math.log(-math.log(1 - rate))
    centre, spread = quiet_scale(pooled, quarters)
    return min(standard, centre + spread * standard)


def _platt_scaling(clean: Float32Array, failed: Float32Array) -> tuple[float, float]:
    """A slope and an intercept that make an execution's highest score its chance of failing."""
    from sklearn.linear_model import LogisticRegression

    peaks = np.append(clean, failed).astype(float)[:, None]
    fitted = LogisticRegression().fit(peaks, np.arange(len(peaks)) >= len(clean))
    return max(float(fitted.coef_[0, 0]), LEAST_SLOPE), float(fitted.intercept_[0])
