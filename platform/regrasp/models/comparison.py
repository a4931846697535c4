"""Fit the families that suit a release, compare them out of fold, and ensemble the best.

Where a label gives only an onset, how long the failure lasts is estimated first.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch

from regrasp.core.arrays import Float32Array
from regrasp.core.errors import TooLittleDataError, UsageError
from regrasp.core.labels.truth import Tolerance
from regrasp.core.units import NS_PER_S
from regrasp.engine.plugins import Plugin
from regrasp.models.calibration import WEAK_FAILURE_QUANTILE, ValidationCases
from regrasp.models.card import ComparedModel
from regrasp.models.causal import chunks
from regrasp.models.ensemble import Ensemble
from regrasp.models.families.network.family import policy_of
from regrasp.models.family import (
    FIRST_CAUSE,
    LOGIT,
    SCORE,
    Family,
    FittedFamily,
    InputSteps,
    Scorer,
    TrainingSet,
)
from regrasp.models.modalities import CAMERAS, inputs_by_modality, modality_of, without_inputs
from regrasp.models.plugins import families_named, family_named, family_origins
from regrasp.models.segments import OPEN, LabelInterpretation, SegmentKind
from regrasp.models.selection import COMPETENT_WITHIN, ModelSelector
from regrasp_runtime.blend import Blend, Term

NETWORK_WEIGHT = 2.0
ROUNDING = 1e-3
"""Of the scores' range: two scores that differ by less are the same."""
DEFAULT_BLEND = ("network", "forest", "linear")
"""Three dissimilar families, used where failures have no times and so rank candidates poorly."""
NAME_NO_CAUSE = ("boosting", "linear", "neighbours", "shift")
"""Their alarms could start no recovery, so a model that starts any is made without them."""
ANY_LOGIT = -1e30
OPEN_SUFFIXES = {SegmentKind.AFTER_ONSET: "lasting", SegmentKind.FAILED_EARLIER: "throughout"}
"""The suffix in the name of a candidate that was trained with the open steps as failing."""
TREES, LEAST_ROWS_PER_LEAF, MOST_ROWS, FOLDS = 24, 3, 3000, 3
DISTINCT_AUROC = 0.6


@dataclass(frozen=True)
class SelectedModel:
    """The chosen detector and blend, with the blend's out-of-fold evidence at each step."""

    detector: Ensemble
    blend: Blend
    pooled: Float32Array
    selector: ModelSelector
    table: tuple[ComparedModel, ...]
    not_fitted: tuple[str, ...] = ()
    """The families that could not have been chosen, however well they had scored."""


@dataclass(frozen=True)
class _Candidate:
    family: str
    open_steps_fail: bool
    scorer: Scorer
    outputs: Float32Array
    """Out of fold, for each step of the cases."""
    term: Term
    evidence: Float32Array
    modality: str = ""
    """If it reads only the inputs of one, which."""
    hidden_inputs: tuple[int, ...] = ()


def compare_families(data: TrainingSet) -> SelectedModel:
    """Select by out-of-fold scores. Without labelled failures, pool all unsupervised families.

    Where the labels leave steps open, cheap families are first fitted both without those steps and
    with them as failing. The other families are fitted in the way that did better.
    """
    narrow = LabelInterpretation(lasting_segments(data))
    wide = replace(narrow, open_steps_fail=True)
    selector = ModelSelector(data, narrow)
    segments = (segment for sequence in data.sequences for segment in sequence.segments)
    kinds = set(map(narrow.kind_of, segments))
    open_suffix = " and ".join(OPEN_SUFFIXES[kind] for kind in OPEN if kind in kinds)

    families = _suitable(data)
    if by_modality := _fit_by_modality(selector, [(name, narrow) for name in families]):
        return _choose(selector, by_modality, open_suffix)
    probes = [name for name in families if open_suffix and families[name].tests_interpretations]
    candidates = _fit(selector, data, product(probes, (narrow, wide)))
    chosen = wide if open_suffix and not _narrow_will_do(selector, candidates) else narrow
    others = [name for name in families if name not in probes]
    not_fitted = []
    if _starts_recoveries(selector) and not data.settings.families:
        not_fitted = [name for name in others if name in NAME_NO_CAUSE]
        others = [name for name in others if name not in ("network", *not_fitted)]
        [network] = _fit(selector, data, [("network", chosen)])
        if _network_will_do(selector, network.evidence, rival=None):
            selected = _choose(selector, [network, *candidates], open_suffix)
            return replace(selected, not_fitted=(*others, *not_fitted))
        candidates.append(network)
    candidates += _fit(selector, data, [(name, chosen) for name in others])
    if not candidates:
        raise TooLittleDataError(
            f"None of the families {', '.join(data.settings.families)} can learn from this "
            "release. Leave out `families` under [model], or label more failures."
        )
    ranks = {name: rank for rank, name in enumerate(families)}
    candidates.sort(key=lambda candidate: (ranks[candidate.family], candidate.open_steps_fail))
    return replace(_choose(selector, candidates, open_suffix), not_fitted=tuple(not_fitted))


def _starts_recoveries(selector: ModelSelector) -> bool:
    is_compared = selector.data.survey.is_supervised and selector.can_compare
    return is_compared and selector.cases.starts_recoveries


def _network_will_do(
    selector: ModelSelector, own: Float32Array, rival: Float32Array | None
) -> bool:
    """Whether it is about as good as a rival, or without one as any could be.

    In closed loop, trees take a changed scene for a failure. So with cameras it need only catch
    about as many failures in time.
    """
    has_cameras = CAMERAS in map(modality_of, selector.data.survey.channels)

    def figure(scores: Float32Array) -> float:
        return selector.caught(scores) if has_cameras else selector.metrics(scores).merit

    return figure(own) >= (1 if rival is None else figure(rival)) - COMPETENT_WITHIN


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
    whole = scorer.read(InputSteps(values, data.standardiser)).score
    first_half = scorer.read(InputSteps(values[:, : values.shape[1] // 2], data.standardiser)).score
    tolerance = ROUNDING * float(np.ptp(whole.nan_to_num().numpy()))
    return torch.allclose(first_half, whole[: len(first_half)], atol=tolerance, equal_nan=True)


def _fit_by_modality(
    selector: ModelSelector, wanted: Sequence[tuple[str, LabelInterpretation]]
) -> list[_Candidate]:
    """Without labels nothing says which modality matters, so each gets detectors of its own."""
    data, candidates = selector.data, []
    if data.survey.is_supervised or data.settings.commands:
        return []
    for modality, own in inputs_by_modality(data.survey).items():
        hidden = tuple(sorted(set(range(data.inputs)) - set(own)))
        fitted = _fit(selector, without_inputs(data, hidden), wanted)
        candidates += [replace(found, modality=modality, hidden_inputs=hidden) for found in fitted]
    return candidates


def _fit(
    selector: ModelSelector, data: TrainingSet, wanted: Iterable[tuple[str, LabelInterpretation]]
) -> list[_Candidate]:
    tried = [(name, labels, _fit_family(name, data, labels)) for name, labels in wanted]
    fitted = [(name, labels, fit) for name, labels, fit in tried if fit]
    unscored = iter(data.out_of_fold([fit.scorer for *_, fit in fitted if not fit.out_of_fold]))
    candidates = []
    for name, interpretation, result in fitted:
        outputs = selector.cases.joined(result.out_of_fold or next(unscored))
        raw = outputs[:, SCORE]
        term = selector.best_term(raw) if data.survey.is_supervised else selector.term(raw)
        open_steps_fail = interpretation.open_steps_fail and outputs.shape[1] > LOGIT
        candidates.append(_Candidate(name, open_steps_fail, result.scorer, outputs, *term))
    return candidates


def _choose(selector: ModelSelector, candidates: list[_Candidate], suffix: str) -> SelectedModel:
    data, cases, places = selector.data, selector.cases, range(len(candidates))
    evidence = np.column_stack([candidate.evidence for candidate in candidates])
    can_compare = selector.can_compare and data.survey.is_supervised
    blend = _blend_of(selector, candidates, evidence) if can_compare else _soft_maximum(candidates)
    pooled, outputs = blend.pool(evidence), [candidate.outputs for candidate in candidates]
    used = [place for place, term in enumerate(blend.terms) if term.weight or term.alone]
    causes = (table[:, FIRST_CAUSE:] for table in outputs)
    beliefs = {place: table for place, table in enumerate(causes) if table.size}
    supervised = [place for place in used if outputs[place].shape[1] > LOGIT]
    families = [candidate.family for candidate in candidates]
    classifiers = _cause_classifiers(selector, families, beliefs, used) or tuple(supervised)
    with_policy = [place for place in places if policy_of(candidates[place].scorer)]
    # The network also says which failures are of no known cause, and so must start no recovery.
    networks = [place for place in places if families[place] == "network"][:1]
    kept = sorted({*used, *classifiers, *with_policy, *networks * cases.starts_recoveries})
    recognised_above = _recognition_limit(cases, [outputs[place] for place in classifiers])
    if cases.starts_recoveries and set(used) <= beliefs.keys() - set(networks):
        # Only what looks like the labelled failures can raise an alarm at all.
        recognised_above = ANY_LOGIT

    def row(name: str, scores: Float32Array, term: Term, members: Sequence[int]) -> ComparedModel:
        own = [beliefs[place] for place in members if place in beliefs]
        return ComparedModel(
            name=name,
            smoothing_s=(term.smoothing - 1) / data.survey.rate_hz,
            weight=term.weight,
            alarms_alone=bool(term.alone),
            names_causes=bool(own) and members[0] in classifiers,
            named=selector.cause_accuracy(np.mean(own, axis=0)) if own else None,
            **vars(selector.metrics(scores)) if can_compare else {},
        )

    table = []
    for place, candidate in enumerate(candidates):
        name = candidate.family + (f", {suffix}" if candidate.open_steps_fail else "")
        name += f", of the {candidate.modality}" if candidate.modality else ""
        table.append(row(name, candidate.evidence, blend.terms[place], [place]))
    if len(kept) > 1:
        table.append(row("the blend", pooled, Term(), classifiers))
    scorers = tuple(candidates[place].scorer for place in kept)
    detector = Ensemble(
        families=tuple(families[place] for place in kept),
        scorers=scorers,
        standardiser=data.standardiser.first(max(scorer.features for scorer in scorers)),
        cause_classifiers=tuple(map(kept.index, classifiers)),
        recognised_above=recognised_above,
        hidden_inputs=tuple(candidates[place].hidden_inputs for place in kept),
    )
    chosen = replace(blend, terms=tuple(blend.terms[place] for place in kept))
    return SelectedModel(detector, chosen, pooled, selector, tuple(table))


def _soft_maximum(candidates: Sequence[_Candidate]) -> Blend:
    """Each may alarm alone. The network holds three novelty detectors, and other families one."""
    weights = [NETWORK_WEIGHT if found.family == "network" else 1.0 for found in candidates]
    terms = zip((candidate.term for candidate in candidates), weights, strict=True)
    return Blend(tuple(replace(term, weight=0, alone=own / sum(weights)) for term, own in terms))


def _blend_of(selector: ModelSelector, found: list[_Candidate], evidence: Float32Array) -> Blend:
    """The best blend, or for a model that starts recoveries the network, if it is about as good.

    The network's augmentation makes it robust to changed gains and lost sensors, which no
    out-of-fold score rewards.
    """
    terms, first = [candidate.term for candidate in found], found[0]
    is_supervised = [candidate.outputs.shape[1] > LOGIT for candidate in found]
    default = () if selector.data.survey.is_timed else DEFAULT_BLEND
    is_default = [
        candidate.family in default and candidate.open_steps_fail == first.open_steps_fail
        for candidate in found
    ]
    blend = selector.best_blend(terms, evidence, is_supervised, is_default)
    if first.family != "network":
        return blend
    if _starts_recoveries(selector):
        if _network_will_do(selector, evidence[:, 0], blend.pool(evidence)):
            return Blend((terms[0], *(replace(term, weight=0.0) for term in terms[1:])))
        # A recovery needs an alarm that lasts. A weak member shortens it, which no peak shows.
        rest = selector.best_blend(terms[1:], evidence[:, 1:], is_supervised[1:], is_default[1:])
        blend = replace(rest, terms=(replace(terms[0], weight=0.0), *rest.terms))
    return selector.with_standalone_alarm(blend, evidence, 0)


def _cause_classifiers(
    selector: ModelSelector, families: list[str], beliefs: dict[int, Float32Array], used: list[int]
) -> tuple[int, ...]:
    """The candidates that classify a failure's cause, if any can.

    A few failures seldom tell them apart. The default for timed failures is then the network and
    the recent forest together, which generalise best to other days, and otherwise the forest.
    """
    wanted = ("network", "recent_forest") if selector.data.survey.is_timed else ("forest",)
    if selector.cases.starts_recoveries and used == [0] and 0 in beliefs:
        # Trees on long windows go on naming a failure after the recovery has mended it.
        return (0,)
    if selector.cases.starts_recoveries and "recent_forest" in families:
        wanted = ("recent_forest",)
    able = [place for place in used if place in beliefs]
    flawless = [(place,) for place in able if selector.cause_accuracy(beliefs[place]) == 1]
    first_of = {families[place]: place for place in sorted(beliefs, reverse=True)}
    default = tuple(first_of[family] for family in wanted if family in first_of)
    choices = list(filter(None, (*flawless, default, *((place,) for place in beliefs))))
    return selector.best_cause_classifiers(choices, beliefs) if choices else ()


def _recognition_limit(cases: ValidationCases, classifiers: Sequence[Float32Array]) -> float:
    """The logit above which a failure counts as a known one: 0, or less if known ones score low."""
    logits = [outputs[:, LOGIT] for outputs in classifiers if outputs.shape[1] > LOGIT]
    if not logits or not cases.in_time:
        return 0.0
    peaks = cases.while_failing.peaks(np.mean(logits, axis=0))
    return min(float(np.quantile(peaks, WEAK_FAILURE_QUANTILE)), 0.0)


def lasting_segments(data: TrainingSet) -> dict[str | None, int]:
    """For each cause, how many of the segments after its onset differ from clean work.

    A forest classifies them against clean work, out of fold, from windows too short to include the
    onset. Segments that it cannot separate are safe to label clean. A cause that cannot be tested
    is left out, so it is never labelled as over. A cause after which the robot mostly stops gets 0.
    """
    from sklearn.ensemble import ExtraTreesClassifier
    from sklearn.metrics import roc_auc_score

    causes = _followed_by_work(data) if data.survey.is_supervised else {}
    stopping = {cause: 0 for cause, is_followed in causes.items() if not is_followed}
    if len(stopping) == len(causes):
        return stopping
    sample, random = data.sample, data.random("persistence")
    early_s = Tolerance.of_grid(data.sequences[0].time_ns).early_ns / NS_PER_S
    is_short = data.columns(lambda _, octave: 1 << octave <= early_s * data.survey.rate_hz)
    after, clean = sample.rows_of([SegmentKind.AFTER_ONSET]), sample.rows_of([SegmentKind.WORKING])
    chosen = np.concatenate([random.permutation(own)[:MOST_ROWS] for own in (after, clean)])
    rows = sample.features[chosen][:, is_short.flatten()].float().numpy()
    is_after, folds = np.isin(chosen, after), sample.by_row(sample.folds)[chosen] % FOLDS
    votes = np.zeros(len(chosen))
    for fold in np.unique(folds):
        if len(set(is_after[folds != fold])) < 2:
            return stopping
        forest = ExtraTreesClassifier(
            TREES,
            min_samples_leaf=LEAST_ROWS_PER_LEAF,
            class_weight="balanced",
            random_state=data.settings.seed,
        ).fit(np.asfortranarray(rows[folds != fold]), is_after[folds != fold])
        votes[folds == fold] = forest.predict_proba(rows[folds == fold])[:, 1]

    found = defaultdict(list)
    segments = sample.by_row(np.arange(len(sample.segments)))[chosen]
    for number, vote in zip(segments[is_after], votes[is_after], strict=True):
        found[sample.segments[number].cause, sample.segments[number].delay_rank].append(vote)
    ranks = {cause: 0 for cause, _ in found}
    for (cause, rank), own in found.items():
        classes = np.repeat([True, False], [len(own), (~is_after).sum()])
        if roc_auc_score(classes, np.append(own, votes[~is_after])) >= DISTINCT_AUROC:
            ranks[cause] = max(ranks[cause], rank + 1)
    return ranks | stopping


def _followed_by_work(data: TrainingSet) -> dict[str | None, bool]:
    """For each cause with an onset alone, whether the robot mostly works on after it."""
    failures: Counter[str | None] = Counter()
    followed: Counter[str | None] = Counter()
    for sequence in data.sequences:
        shown = {(segment.kind, segment.cause) for segment in sequence.segments}
        failures.update(cause for kind, cause in shown if kind is SegmentKind.FAILING)
        followed.update(cause for kind, cause in shown if kind is SegmentKind.AFTER_ONSET)
    return {cause: 2 * count >= failures[cause] for cause, count in followed.items()}
