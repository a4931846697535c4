"""Fit the families that suit a release, compare them out of fold, and ensemble the best."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch

from regrasp.core.arrays import Float32Array
from regrasp.core.errors import TooLittleDataError, UsageError
from regrasp.engine.plugins import Plugin
from regrasp.models.card import ComparedModel
from regrasp.models.causal import chunks
from regrasp.models.ensemble import Ensemble
from regrasp.models.failure_duration import lasting_segments
from regrasp.models.families.network.family import NetworkScorer
from regrasp.models.family import Family, FittedFamily, InputSteps, OutOfFold, Scorer, TrainingSet
from regrasp.models.plugins import families_named, family_named, family_origins
from regrasp.models.segments import OPEN, LabelInterpretation, SegmentKind
from regrasp.models.selection import ModelSelector
from regrasp.models.validation import ValidationCases
from regrasp_runtime.blend import Blend, Term

WEAK_FAILURE_QUANTILE = 0.05
NETWORK_WEIGHT = 2.0
ROUNDING = 1e-3
"""Of the scores' range: two scores that differ by less are the same."""
DEFAULT_BLEND = ("network", "forest", "linear")
"""Three dissimilar families, used where failures have no times and so rank candidates poorly."""
OPEN_SUFFIXES = {SegmentKind.AFTER_ONSET: "lasting", SegmentKind.FAILED_EARLIER: "throughout"}
"""The suffix in the name of a candidate that was trained with the open steps as failing."""


@dataclass(frozen=True)
class SelectedModel:
    """The chosen detector and blend, with the blend's out-of-fold evidence at each step."""

    detector: Ensemble
    blend: Blend
    pooled: Float32Array
    cases: ValidationCases
    table: tuple[ComparedModel, ...]


@dataclass(frozen=True)
class _Candidate:
    family: str
    open_steps_fail: bool
    scorer: Scorer
    out_of_fold: OutOfFold
    term: Term
    evidence: Float32Array


def compare_families(data: TrainingSet) -> SelectedModel:
    """Select by out-of-fold scores. Without labelled failures, pool all unsupervised families.

    Where the labels leave steps open, cheap families are first fitted both without those steps and
    with them as failing. The other families are fitted in the way that did better.
    """
    narrow = LabelInterpretation(lasting_segments(data) if data.survey.is_supervised else {})
    wide = replace(narrow, open_steps_fail=True)
    cases = ValidationCases(data.sequences, narrow)
    selector = ModelSelector(cases, data.settings.false_alarm_rate)
    segments = (segment for sequence in data.sequences for segment in sequence.segments)
    kinds = set(map(narrow.kind_of, segments))
    open_suffix = " and ".join(OPEN_SUFFIXES[kind] for kind in OPEN if kind in kinds)

    families = _suitable(data)
    probes = [name for name in families if open_suffix and families[name].tests_interpretations]
    candidates = _fit(data, selector, product(probes, (narrow, wide)))
    chosen = wide if open_suffix and not _narrow_will_do(selector, candidates) else narrow
    candidates += _fit(data, selector, [(name, chosen) for name in families if name not in probes])
    if not candidates:
        raise TooLittleDataError(
            f"None of the families {', '.join(data.settings.families)} can learn from this "
            "release. Leave out `families` under [model], or label more failures."
        )
    ranks = {name: rank for rank, name in enumerate(families)}
    candidates.sort(key=lambda candidate: (ranks[candidate.family], candidate.open_steps_fail))
    return _choose(data, selector, candidates, open_suffix)


def _narrow_will_do(selector: ModelSelector, probes: Sequence[_Candidate]) -> bool:
    """Whether leaving the open steps out is known to be about as good as calling them failing."""
    if not probes or not selector.can_compare:
        return False
    merits = [(probe.open_steps_fail, selector.metrics(probe.evidence).merit) for probe in probes]
    narrow = max(merit for open_steps_fail, merit in merits if not open_steps_fail)
    wide = max((merit for open_steps_fail, merit in merits if open_steps_fail), default=narrow)
    return not wide > narrow + selector.standard_error(narrow)


def _suitable(data: TrainingSet) -> dict[str, Family]:
    """The families that the profile names, or else those of regrasp's own that suit the data."""
    settings, survey, named = data.settings, data.survey, data.settings.families
    is_large = len(data.sequences) < len(survey.entries) or settings.gpus > 0
    if named and settings.commands:
        named += ("network",)
    return {
        name: family
        for name, family in families_named(named).items()
        if (named or is_large or not family.needs_much_data)
        and (survey.is_supervised or not family.needs_labels)
    }


def _fit_family(
    name: str, data: TrainingSet, interpretation: LabelInterpretation
) -> FittedFamily | None:
    """Another package's family is checked too: one that looks ahead would win the comparison."""
    family = family_named(name)
    if not family_origins([name]):
        return family.fit(data, interpretation)
    with Plugin(f'The family "{name}":', b"").running("training it"):
        fitted = family.fit(data, interpretation)
        if fitted and not _is_causal(family.restore(fitted.scorer.state()), data):
            raise UsageError(
                f'The family "{name}" looks ahead: its scores change when later steps are left '
                "out. A robot has only the past. Reach it through `view.delay` or `view.features`."
            )
    return fitted


@torch.no_grad()
def _is_causal(scorer: Scorer, data: TrainingSet) -> bool:
    values = next(chunks(data.sequences[0].values, scorer.memory)).values
    whole, first_half = (
        scorer.read(InputSteps(values[:, :steps], data.standardiser)).score
        for steps in (None, values.shape[1] // 2)
    )
    tolerance = ROUNDING * float(np.ptp(whole.nan_to_num().numpy()))
    return torch.allclose(first_half, whole[: len(first_half)], atol=tolerance, equal_nan=True)


def _fit(
    data: TrainingSet, selector: ModelSelector, wanted: Iterable[tuple[str, LabelInterpretation]]
) -> list[_Candidate]:
    tried = [
        (name, interpretation, _fit_family(name, data, interpretation))
        for name, interpretation in wanted
    ]
    fitted = [(name, interpretation, result) for name, interpretation, result in tried if result]
    unscored = iter(
        data.out_of_fold([result.scorer for *_, result in fitted if not result.out_of_fold])
    )
    candidates = []
    for name, interpretation, result in fitted:
        out_of_fold = result.out_of_fold or next(unscored)
        raw = selector.cases.joined(out_of_fold.scores)
        term = selector.best_term(raw) if data.survey.is_supervised else selector.term(raw)
        open_steps_fail = interpretation.open_steps_fail and out_of_fold.logits is not None
        candidates.append(_Candidate(name, open_steps_fail, result.scorer, out_of_fold, *term))
    return candidates


def _choose(
    data: TrainingSet, selector: ModelSelector, candidates: list[_Candidate], open_suffix: str
) -> SelectedModel:
    cases, causes = selector.cases, data.survey.causes
    terms = [candidate.term for candidate in candidates]
    evidence = np.column_stack([candidate.evidence for candidate in candidates])
    can_compare = selector.can_compare and data.survey.is_supervised
    # The network holds three novelty detectors, and every other family one.
    weights = np.array(
        [NETWORK_WEIGHT if candidate.family == "network" else 1.0 for candidate in candidates]
    )
    shares = (weights / weights.sum()).tolist()
    blend = Blend(
        tuple(
            replace(term, weight=0, alone=share) for term, share in zip(terms, shares, strict=True)
        )
    )
    if can_compare:
        blend = _blend_of(selector, candidates, evidence, data.survey.is_timed)
    pooled = blend.pool(evidence)
    used = [place for place, term in enumerate(blend.terms) if term.weight or term.alone]
    beliefs = {
        place: cases.joined(candidate.out_of_fold.causes)
        for place, candidate in enumerate(candidates)
        if candidate.out_of_fold.causes
    }
    supervised = [place for place in used if candidates[place].out_of_fold.logits]
    classifiers = _cause_classifiers(data, selector, candidates, beliefs, used) or tuple(supervised)
    with_policy = [
        place for place, candidate in enumerate(candidates) if _gives_motions(candidate.scorer)
    ]
    kept = sorted({*used, *classifiers, *with_policy})

    def rows() -> Iterator[ComparedModel]:
        for place, candidate in enumerate(candidates):
            name = candidate.family + (f", {open_suffix}" if candidate.open_steps_fail else "")
            smoothing_s = (candidate.term.smoothing - 1) / data.survey.rate_hz
            own = [beliefs[place]] if place in beliefs else []
            names_causes = place in classifiers and bool(own)
            yield row(name, candidate.evidence, own, smoothing_s, blend.terms[place], names_causes)
        if len(kept) > 1:
            own = [beliefs[place] for place in classifiers if place in beliefs]
            yield row("the blend", pooled, own, 0, Term(), bool(own))

    def row(
        name: str,
        scores: Float32Array,
        own: list[Float32Array],
        smoothing_s: float,
        term: Term,
        names_causes: bool,
    ) -> ComparedModel:
        return ComparedModel(
            name=name,
            smoothing_s=smoothing_s,
            weight=term.weight,
            alarms_alone=bool(term.alone),
            names_causes=names_causes,
            named=selector.cause_accuracy(np.mean(own, axis=0), causes) if own else None,
            **vars(selector.metrics(scores)) if can_compare else {},
        )

    detector = Ensemble(
        families=tuple(candidates[place].family for place in kept),
        scorers=tuple(candidates[place].scorer for place in kept),
        standardiser=data.standardiser.first(
            max(candidates[place].scorer.features for place in kept)
        ),
        cause_classifiers=tuple(map(kept.index, classifiers)),
        recognised_above=_recognition_limit(
            cases, [candidates[place].out_of_fold for place in classifiers]
        ),
    )
    chosen = replace(blend, terms=tuple(blend.terms[place] for place in kept))
    return SelectedModel(detector, chosen, pooled, cases, tuple(rows()))


def _blend_of(
    selector: ModelSelector,
    candidates: Sequence[_Candidate],
    evidence: Float32Array,
    is_timed: bool,
) -> Blend:
    """The best blend, or for a model that starts recoveries the network, if it is about as good.

    The network's augmentation makes it robust to changed gains and lost sensors, which no
    out-of-fold score rewards. In closed loop, trees take a changed scene for a failure.
    """
    terms = [candidate.term for candidate in candidates]
    is_supervised = [bool(candidate.out_of_fold.logits) for candidate in candidates]
    default = () if is_timed else DEFAULT_BLEND
    is_default = [
        candidate.family in default and candidate.open_steps_fail == candidates[0].open_steps_fail
        for candidate in candidates
    ]
    blend = selector.best_blend(terms, evidence, is_supervised, is_default)
    if candidates[0].family != "network":
        return blend
    if selector.cases.starts_recoveries and selector.catches_about_as_many(
        evidence[:, 0], blend.pool(evidence)
    ):
        return Blend(
            tuple(replace(term, weight=float(not place)) for place, term in enumerate(terms))
        )
    return selector.with_standalone_alarm(blend, evidence, 0)


def _cause_classifiers(
    data: TrainingSet,
    selector: ModelSelector,
    candidates: Sequence[_Candidate],
    beliefs: Mapping[int, Float32Array],
    used: Sequence[int],
) -> tuple[int, ...]:
    """The candidates that classify a failure's cause, if any can.

    A few failures seldom tell them apart. The default for timed failures is then the network and
    the recent forest together, which generalise best to other days, and otherwise the forest.
    """
    causes = data.survey.causes
    wanted: tuple[str, ...] = ("network", "recent_forest") if data.survey.is_timed else ("forest",)
    if selector.cases.starts_recoveries and list(used) == [0] and 0 in beliefs:
        # Trees on long windows go on naming a failure after the recovery has mended it.
        return (0,)
    flawless = [
        (place,)
        for place in used
        if place in beliefs and selector.cause_accuracy(beliefs[place], causes) == 1
    ]
    first_of = {candidates[place].family: place for place in sorted(beliefs, reverse=True)}
    default = tuple(first_of[family] for family in wanted if family in first_of)
    choices = [
        choice for choice in (*flawless, default, *((place,) for place in beliefs)) if choice
    ]
    return selector.best_cause_classifiers(choices, beliefs, causes) if choices else ()


def _gives_motions(scorer: Scorer) -> bool:
    return isinstance(scorer, NetworkScorer) and scorer.network.mover is not None


def _recognition_limit(cases: ValidationCases, classifiers: Sequence[OutOfFold]) -> float:
    """The logit above which a failure counts as a known one: 0, or less if known ones score low."""
    logits = [cases.joined(classifier.logits) for classifier in classifiers if classifier.logits]
    if not logits or not cases.in_time:
        return 0.0
    peaks = cases.while_failing.peaks(np.mean(logits, axis=0))
    return min(float(np.quantile(peaks, WEAK_FAILURE_QUANTILE)), 0.0)
