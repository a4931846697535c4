"""Put the detectors on one scale and set the threshold, from scores out of fold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from regrasp.arrays import BoolArray
from regrasp.labels.tolerance import Tolerance
from regrasp.models.card import Basis, Threshold
from regrasp.models.inputs import pieces, with_context
from regrasp.models.network.module import DETECTORS, LEARNED, Network, pool
from regrasp.models.sampling import assign_folds
from regrasp.models.segments import Part, segments_of
from regrasp.models.survey import Entry, Survey
from regrasp.records import Example
from regrasp.series import during

SUPERVISED_WEIGHTS = (0.6, 0.2, 0.15, 0.05)
NOVELTY_WEIGHTS = (1e-30, 0.5, 0.25, 0.25)
TYPICAL_QUANTILE, RARE_QUANTILE = 0.5, 0.95
LEAST_SPREAD = 0.05
LEAST_SLOPE = 0.25
MOST_STEPS_KEPT = 64
STRETCHES = 4
MUTINGS = (0.0, 2.0, 8.0)


@dataclass
class Cases:
    """Detector readings out of fold. Each case is steps x detectors, cut down to its highest."""

    clean_episodes: list[Tensor] = field(default_factory=list)
    clean_executions: list[Tensor] = field(default_factory=list)
    before_failures: list[Tensor] = field(default_factory=list)
    failed_executions: list[Tensor] = field(default_factory=list)
    unlabelled_episodes: list[Tensor] = field(default_factory=list)
    unlabelled_stretches: list[Tensor] = field(default_factory=list)


def gather_cases(
    network: Network, examples: Sequence[Example], survey: Survey, entries: Sequence[Entry]
) -> Cases:
    """Score each episode with the member that never learned from its fold."""
    cases = Cases()
    timing = network.shape.timing
    members = [network.member(number) for number in range(network.shape.members)]
    episodes = with_context((examples[entry.index] for entry in entries), survey.channels, timing)
    for entry, fold, episode in zip(entries, assign_folds(entries), episodes, strict=True):
        example, values, skip = episode
        readings = [
            members[fold].read(*piece.values).detectors[0, piece.lead :].clone()
            for piece in pieces(values, timing, skip)
        ]
        _sort_into_cases(cases, example, entry, torch.cat(readings))
    return cases


def calibrate(network: Network, cases: Cases, rate: float, *, supervised: bool) -> Threshold:
    """Set the network's scale of evidence and of scores, and return the threshold for a rate."""
    needed = math.ceil(1 / rate) - 1
    executions = cases.clean_executions
    if len(executions) < needed:
        executions = executions + cases.before_failures
    basis: Basis
    if len(cases.clean_episodes) >= needed:
        basis, usual = "failure-free episodes", cases.clean_episodes
    elif len(executions) >= min(needed, len(cases.unlabelled_episodes)):
        basis, usual = "failure-free executions", executions
    else:
        basis, usual = "unlabelled episodes", cases.unlabelled_episodes

    _scale_detectors(network, usual, supervised)
    can_compare = supervised and executions and cases.failed_executions
    if can_compare:
        _choose_muting(network, executions, cases.failed_executions)
    limit, rate_held = conformal_limit(_peaks(network, usual), rate)
    if basis == "unlabelled episodes":
        limit = min(limit, _extrapolated_limit(_peaks(network, cases.unlabelled_stretches), rate))
    network.intercept = torch.tensor(-limit)
    if can_compare:
        _fit_probability(
            network, _peaks(network, executions), _peaks(network, cases.failed_executions)
        )
    score = float(torch.sigmoid(network.slope * limit + network.intercept))
    return Threshold(score=score, false_alarm_rate=rate_held, calibrated_on=basis, cases=len(usual))


def conformal_limit(peaks: Tensor, rate: float) -> tuple[float, float]:
    """A limit that one more such peak exceeds with at most the chance `rate`, and that chance.

    Of n + 1 exchangeable peaks the last exceeds the k-th smallest of the others with chance
    1 - k / (n + 1). With too few peaks the highest must do, and the chance is greater than asked.
    """
    count = len(peaks)
    rank = min(count, count + 1 - math.floor(rate * (count + 1)))
    return float(peaks.kthvalue(rank).values), 1 - rank / (count + 1)


def _extrapolated_limit(peaks: Tensor, rate: float) -> float:
    """The limit for episodes without failure, from the quieter half of the stretches of all.

    Peaks follow Gumbel's law, whose p-quantile is a - b log(-log p). Failures leave the lower
    quantiles nearly alone, and those give a and b.
    """
    shares = torch.tensor([0.1, 0.5, (1 - rate) ** (1 / STRETCHES)])
    low, middle, wanted = -(-shares.log()).log()
    at_low, at_middle = peaks.quantile(shares[:2])
    return float(at_middle + (at_middle - at_low) * (wanted - middle) / (middle - low))


def _sort_into_cases(cases: Cases, example: Example, entry: Entry, readings: Tensor) -> None:
    def add(to: list[Tensor], steps: BoolArray) -> None:
        if steps.any():
            to.append(_highest_steps(readings[torch.from_numpy(steps)]))

    time_ns, truth = example.signals.time_ns, entry.truth
    if truth is None:
        cases.unlabelled_episodes.append(_highest_steps(readings))
        cases.unlabelled_stretches += map(_highest_steps, readings.chunk(STRETCHES))
        return
    if not truth.failures:
        add(
            cases.clean_episodes,
            during(time_ns, [(e.start_ns, e.end_ns) for e in truth.executions]),
        )
    clean = np.zeros(len(time_ns), dtype=np.bool_)
    for lesson in segments_of(example, truth):
        clean[lesson.steps] |= lesson.part is Part.WORKING
    lookahead_ns = Tolerance.of_grid(time_ns).lookahead_ns
    for execution in truth.executions:
        inside = during(time_ns, [(execution.start_ns, execution.end_ns)])
        if execution.failure is None:
            add(cases.clean_executions, inside)
            continue
        if execution.failure.onset_ns is not None:
            inside &= time_ns <= execution.failure.onset_ns + lookahead_ns
        add(cases.failed_executions, inside)
        add(cases.before_failures, inside & clean)


def _highest_steps(readings: Tensor) -> Tensor:
    """The steps among any detector's highest, which is where the pooled score peaks too."""
    highest = readings.topk(min(MOST_STEPS_KEPT, len(readings)), dim=0).indices
    return readings[torch.unique(highest)]


def _scale_detectors(network: Network, usual: Sequence[Tensor], supervised: bool) -> None:
    """Take each detector's peaks to have an exponential tail, so that evidence is -log p."""
    peaks = torch.stack([case.amax(0) for case in usual])
    typical, rare = peaks.quantile(torch.tensor([TYPICAL_QUANTILE, RARE_QUANTILE]), dim=0)
    rarity = math.log((1 - TYPICAL_QUANTILE) / (1 - RARE_QUANTILE))
    network.centre = typical
    network.spread = ((rare - typical) / rarity).clamp(min=LEAST_SPREAD)
    network.log_weight = torch.tensor(SUPERVISED_WEIGHTS if supervised else NOVELTY_WEIGHTS).log()


def _choose_muting(network: Network, clean: Sequence[Tensor], failed: Sequence[Tensor]) -> None:
    """Mute the detectors of novelty as far as ranks these cases best."""
    is_novelty = torch.arange(len(DETECTORS)) != LEARNED

    def ranked_right(muting: float) -> float:
        network.muting = muting * is_novelty
        below = torch.searchsorted(_peaks(network, clean).sort().values, _peaks(network, failed))
        return float(below.sum())

    network.muting = max(MUTINGS, key=ranked_right) * is_novelty


def _peaks(network: Network, cases: Sequence[Tensor]) -> Tensor:
    return torch.stack([pool(network.evidence(case)).max() for case in cases])


def _fit_probability(network: Network, clean: Tensor, failed: Tensor) -> None:
    """Platt scaling: an execution's highest score becomes the chance that it fails."""
    from sklearn.linear_model import LogisticRegression

    peaks = torch.cat([clean, failed])[:, None].double().numpy()
    fitted = LogisticRegression().fit(peaks, [False] * len(clean) + [True] * len(failed))
    network.slope = torch.tensor(max(float(fitted.coef_[0, 0]), LEAST_SLOPE))
    network.intercept = torch.tensor(float(fitted.intercept_[0]))
