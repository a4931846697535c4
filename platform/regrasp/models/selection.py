"""Model selection: metrics of out-of-fold scores, and the choice of the best or a blend."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regrasp.core.arrays import Float32Array, Float64Array, Int64Array
from regrasp.models import calibration
from regrasp.models.calibration import CaseSteps, ValidationCases, conformal_threshold
from regrasp.models.family import TrainingSet
from regrasp.models.segments import LabelInterpretation
from regrasp_runtime.blend import Blend, Term

LEAST_ERROR = 0.002
BLEND_WEIGHTS = ((1, 1, 1), (1, 1), (2, 1), (1,))
"""The blends that are tried, as weights of the best terms in order."""
FLAWLESS = 0.99
RESAMPLES, SIGNIFICANCE = 200, 0.025
MUTING, COMPETENT_WITHIN, LAST_RESORT_WEIGHT = 2.0, 0.06, 0.02

HIGH_QUANTILE, UNITS_TO_HIGH, MOST_UNITS_OF_USUAL = 0.999, 8, 10
LEAST_SPREAD_OF_GAP = 0.15
FEWEST_FALSE_ALARMS = 2


@dataclass(frozen=True)
class ValidationMetrics:
    merit: float
    auroc: float
    noticed: float


@dataclass(frozen=True)
class _Peaks:
    """The highest score of each clean case, and of each failure in three spans."""

    step_auroc: float
    patience: float | None
    """The share of failures without a premature alarm, where that counts."""
    clean: Float32Array
    up_to_onset: Float32Array
    in_time: Float32Array
    while_failing: Float32Array

    def of(self, clean: Int64Array, failures: Int64Array) -> "_Peaks":
        failed = (peaks[failures] for peaks in (self.up_to_onset, self.in_time, self.while_failing))
        return _Peaks(self.step_auroc, self.patience, self.clean[clean], *failed)


class ModelSelector:
    """Measures and blends out-of-fold scores, which have an item for each step of the cases."""

    def __init__(self, data: TrainingSet, interpretation: LabelInterpretation) -> None:
        self.data, self.rate = data, data.settings.false_alarm_rate
        self.cases = cases = ValidationCases(data.sequences, interpretation)
        at_work = cases.clean_executions + cases.beside_failures
        self._clean = CaseSteps(at_work + cases.recovered + cases.in_clips)
        self._basis, self.usual = calibration.calibration_cases(cases, self.rate)

    @property
    def can_compare(self) -> bool:
        return bool(self._clean and self.cases.in_time and len(self.cases.failing_steps))

    def metrics(self, scores: Float32Array) -> ValidationMetrics:
        """Merit is the mean of five AUROCs, so that warning, catching and lasting all count.

        They set clean work against failures up to the onset, against failures in time, and step
        against step. Two more, of failures in time and to their end, cover only false-alarm rates
        up to twice the one asked for. A recovery that starts before its failure does harm, so for a
        model that starts any, the first gives way to the share of failures with no such alarm.
        """
        peaks = self._peaks(scores)
        auroc = float(_placements(peaks.up_to_onset, peaks.clean).mean())
        noticed = float((peaks.while_failing > self._limit(scores)).mean())
        return ValidationMetrics(self._merit(peaks), auroc, noticed)

    def caught(self, scores: Float32Array) -> float:
        """The share of failures that it catches in time, at the false-alarm rate asked for."""
        return float((self.cases.in_time.peaks(scores) > self._limit(scores)).mean())

    def is_clearly_better(self, scores: Float32Array, rival: Float32Array) -> bool:
        """A paired bootstrap test: whether its merit is higher in nearly all resamples."""
        ours, theirs, random = self._peaks(scores), self._peaks(rival), np.random.default_rng(0)
        gains = []
        for _ in range(RESAMPLES):
            sizes = len(ours.clean), len(ours.in_time)
            drawn = [random.integers(size, size=size) for size in sizes]
            gains.append(self._merit(ours.of(*drawn)) - self._merit(theirs.of(*drawn)))
        return bool(np.quantile(gains, SIGNIFICANCE) > 0)

    def standard_error(self, merit: float) -> float:
        """Roughly the standard error of a merit. Smaller differences are mostly luck."""
        cases = min(len(self._clean), len(self.cases.in_time))
        return max(math.sqrt(merit * (1 - merit) / cases) / 2, LEAST_ERROR)

    def term(self, raw: Float32Array, smoothing: int = 1) -> tuple[Term, Float32Array]:
        """The term that puts a raw score on the common scale, and its evidence."""
        offset = float(np.nan_to_num(np.nanmedian(raw[self.cases.clean_steps])))
        known = raw[np.isfinite(raw)]
        unit = float(np.quantile(np.abs(known - offset), HIGH_QUANTILE)) / UNITS_TO_HIGH
        # Failures may score a million times higher, and clean scores must still stay apart.
        usual = np.abs(np.nan_to_num(raw[self.cases.clean_steps] - offset))
        unit = min(unit, MOST_UNITS_OF_USUAL * float(np.quantile(usual, HIGH_QUANTILE)) or unit)
        term = Term(offset, unit or 1.0, smoothing)
        smoothed = Blend((term,)).evidence(raw[:, None])[:, 0]
        centre, spread = self._scale_of(smoothed)
        return replace(term, centre=centre, spread=spread), (smoothed - centre) / spread

    def best_term(self, raw: Float32Array) -> tuple[Term, Float32Array]:
        """The term with the best moving average. A longer one must be clearly better."""
        best, to_beat = self.term(raw), -np.inf
        for smoothing in self.cases.smoothings if self.can_compare else ():
            tried = self.term(raw, smoothing)
            if (merit := self.metrics(tried[1]).merit) > to_beat:
                best, to_beat = tried, merit + 2 * self.standard_error(merit)
        return best

    def best_blend(
        self, terms: list[Term], evidence: Float32Array, supervised: list[bool], default: list[bool]
    ) -> Blend:
        """The mean of the default terms, unless the best, or a mean of the best few, clearly wins.

        Picking the best of many would overfit the few cases. For the same reason an unsupervised
        term must beat the supervised ones by two standard errors.
        """

        def mean_of(weights: Float64Array) -> Blend:
            shares = (weights / weights.sum()).astype(np.float32)
            paired = zip(terms, shares.tolist(), strict=True)
            weighed = tuple(replace(term, weight=share) for term, share in paired)
            return Blend(weighed, *self._scale_of(evidence @ shares))

        merits = np.array([self.metrics(column).merit for column in evidence.T])
        error = self.standard_error(merits.max())
        ranked = np.round((merits - 2 * error * np.logical_not(supervised)) / LEAST_ERROR)
        places = np.argsort(np.argsort(-ranked, kind="stable"))
        if merits.max() >= FLAWLESS and not any(default):
            return mean_of(np.asarray(places == 0, float))
        blends = [mean_of(np.pad(weights, (0, len(terms)))[places]) for weights in BLEND_WEIGHTS]
        found = np.array([self.metrics(blend.pool(evidence)).merit for blend in blends])
        best = blends[int(np.argmax(found >= found.max() - error))]
        usual = mean_of(np.array(default, float)) if any(default) else best
        return best if self.is_clearly_better(best.pool(evidence), usual.pool(evidence)) else usual

    def with_standalone_alarm(self, blend: Blend, evidence: Float32Array, place: int) -> Blend:
        """Let a term that can also detect unlabelled causes raise an alarm by itself.

        No out-of-fold score can reward that. So it gets full weight if it is nearly as good as the
        blend, and otherwise a small one, provided that this does not lower the merit.
        """
        term, merit = blend.terms[place], self.metrics(blend.pool(evidence)).merit
        is_competent = self.metrics(evidence[:, place]).merit >= merit - COMPETENT_WITHIN
        terms = list(blend.terms)
        terms[place] = replace(term, alone=1.0 if is_competent else LAST_RESORT_WEIGHT)
        watched = replace(blend, terms=tuple(terms), muting=MUTING)
        least_merit = merit - self.standard_error(merit) / 2
        is_harmless = self.metrics(watched.pool(evidence)).merit >= least_merit
        return watched if term.weight < 1 and (is_competent or is_harmless) else blend

    def cause_accuracy(self, beliefs: Float32Array) -> float | None:
        """The share of failures whose likeliest cause is right, from steps x causes."""
        causes, naming = self.data.survey.causes, self.cases.naming
        spans = [(cause, steps) for cause in naming for steps in naming[cause]]
        right = [causes[beliefs[steps].mean(0).argmax()] == cause for cause, steps in spans]
        return float(np.mean(right)) if right else None

    def best_cause_classifiers(
        self, choices: Sequence[tuple[int, ...]], beliefs: Mapping[int, Float32Array]
    ) -> tuple[int, ...]:
        """The first choice whose cause accuracy is within two standard errors of the best."""
        means = (np.mean([beliefs[place] for place in choice], axis=0) for choice in choices)
        named = np.array([self.cause_accuracy(belief) or 0 for belief in means])
        failures = max(sum(map(len, self.cases.naming.values())), 1)
        # By Laplace's rule, so that a flawless score has an error too.
        best = (named.max() * failures + 1) / (failures + 2)
        error = math.sqrt(best * (1 - best) / failures)
        return choices[int(np.argmax(named >= named.max() - 2 * error))]

    def _peaks(self, scores: Float32Array) -> _Peaks:
        cases = self.cases
        kinds = self._clean, cases.up_to_onset, cases.in_time, cases.while_failing
        by_step = _placements(scores[cases.failing_steps], scores[cases.clean_steps]).mean()
        patience = None
        if cases.starts_recoveries and cases.premature:
            patience = float((cases.premature.peaks(scores) <= self._limit(scores)).mean())
        return _Peaks(float(by_step), patience, *(spans.peaks(scores) for spans in kinds))

    def _limit(self, scores: Float32Array) -> float:
        return conformal_threshold(self.usual.peaks(scores), self.rate)[0]

    def _merit(self, peaks: _Peaks) -> float:
        kinds = peaks.up_to_onset, peaks.in_time, peaks.while_failing
        early, in_time, ever = (_placements(failed, peaks.clean) for failed in kinds)
        top = min(max(2 * self.rate, FEWEST_FALSE_ALARMS / len(peaks.clean)), 1)
        partial = [((ranks - 1 + top) / top).clip(min=0).mean() for ranks in (in_time, ever)]
        first = early.mean() if peaks.patience is None else peaks.patience
        return float(np.mean([first, in_time.mean(), peaks.step_auroc, *partial]))

    def _scale_of(self, scores: Float32Array) -> tuple[float, float]:
        """The typical clean peak and the peaks' spread, widened if failures lie far above them."""
        if self._basis == "unlabelled episodes":
            return calibration.quiet_scale(scores, self.cases.unlabelled_quarters)
        centre, spread = map(float, calibration.tail_of(self.usual.peaks(scores)))
        if self.cases.in_time:
            gap = float(np.median(self.cases.while_failing.peaks(scores))) - centre
            spread = max(spread, LEAST_SPREAD_OF_GAP * gap)
        return centre, spread


def _placements(failed: Float32Array, clean: Float32Array) -> Float64Array:
    """DeLong's placement values: the share of the clean scores below each failed one.

    Their mean is the AUROC. The partial AUROCs need them one by one, which no library gives, and
    the bootstrap computes them thousands of times.
    """
    ordered = np.sort(clean)
    below, not_above = ordered.searchsorted(failed), ordered.searchsorted(failed, "right")
    return np.asarray((below + not_above) / (2 * len(clean)))
