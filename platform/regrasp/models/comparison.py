"""Fit the families that suit a release, and make one detector of the best."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from regrasp.core.arrays import Float32Array
from regrasp.core.errors import TooLittleDataError, UsageError
from regrasp.engine.plugins import Plugin
from regrasp.models.card import ComparedModel
from regrasp.models.cases import Cases
from regrasp.models.causal import pieces
from regrasp.models.ensemble import Ensemble
from regrasp.models.families.network.family import NetworkScorer
from regrasp.models.family import Family, Fitted, InputSteps, OutOfFold, Scorer, TrainingSet
from regrasp.models.persistence import lasting_ranks
from regrasp.models.plugins import families_named, family_named, family_origins
from regrasp.models.segments import OPEN, LabelReading, Part
from regrasp.models.selection import Judge
from regrasp_runtime.blend import Blend, Term

WEAK_FAILURE_QUANTILE = 0.05
NETWORKS_SAY = 2.0
ROUNDING = 1e-3
"""Of the scores' range: two scores that differ by less are the same."""
USUAL_BLEND = ("network", "forest", "linear")
"""Three unlike families. An episode whose failure has no time says too little to choose by."""
WIDE_NAMES = {Part.AFTER_ONSET: "lasting", Part.FAILED_EARLIER: "throughout"}
"""What a candidate is called that was taught the open steps as failing."""


@dataclass(frozen=True)
class Choice:
    """A detector with its blend, and the blend's evidence out of fold at each step."""

    detector: Ensemble
    blend: Blend
    pooled: Float32Array
    cases: Cases
    table: tuple[ComparedModel, ...]


@dataclass(frozen=True)
class _Entrant:
    family: str
    is_wide: bool
    scorer: Scorer
    found: OutOfFold
    term: Term
    evidence: Float32Array


def compare(data: TrainingSet) -> Choice:
    """By their scores out of fold. Without labelled failures, all that need none are pooled."""
    survey = data.survey
    reading = LabelReading(lasting_ranks(data) if survey.is_supervised else {})
    judge = Judge(Cases(data.stretches, reading), data.settings.false_alarm_rate)
    parts = {reading.part_of(segment) for stretch in data.stretches for segment in stretch.segments}
    wide_name = " and ".join(WIDE_NAMES[part] for part in OPEN if part in parts)
    readings = [reading, replace(reading, is_wide=True)] if wide_name else [reading]

    families = _suitable(data)
    scouts = [name for name in families if wide_name and families[name].tries_both_readings]
    entrants = _fit(data, judge, [(name, way) for name in scouts for way in readings])
    if entrants and judge.can_compare:
        narrow, wide = (
            max(judge.figures(entrant.evidence).merit for entrant in entrants if entrant.is_wide == is_wide)
            for is_wide in (False, True)
        )
        readings = [replace(reading, is_wide=wide > narrow + judge.error(narrow))]
    entrants += _fit(data, judge, [(name, readings[-1]) for name in families if name not in scouts])
    if not entrants:
        raise TooLittleDataError(
            f"None of the families {', '.join(data.settings.families)} can learn from this "
            "release. Leave out `families` under [model], or label more failures."
        )
    entrants.sort(key=lambda entrant: (list(families).index(entrant.family), entrant.is_wide))
    return _choose(data, judge, entrants, wide_name)


def _suitable(data: TrainingSet) -> dict[str, Family]:
    """The families that the profile names, or else those of regrasp's own that suit the data."""
    settings, survey = data.settings, data.survey
    is_large = len(data.stretches) < len(survey.entries) or settings.gpus > 0
    named = (
        (*settings.families, "network")
        if settings.families and settings.commands
        else settings.families
    )
    return {
        name: family
        for name, family in families_named(named).items()
        if (named or is_large or not family.needs_much_data)
        and (survey.is_supervised or not family.needs_labels)
    }


def _fit_family(name: str, data: TrainingSet, reading: LabelReading) -> Fitted | None:
    """Another package's family is checked too: one that looks ahead would win the comparison."""
    family = family_named(name)
    if not family_origins([name]):
        return family.fit(data, reading)
    with Plugin(f'The family "{name}":', b"").running("training it"):
        fitted = family.fit(data, reading)
        if fitted and not _is_causal(family.restore(fitted.scorer.state()), data):
            raise UsageError(
                f'The family "{name}" looks ahead: its scores change when later steps are left '
                "out. A robot has only the past. Reach it through `view.delay` or `view.features`."
            )
    return fitted


@torch.no_grad()
def _is_causal(scorer: Scorer, data: TrainingSet) -> bool:
    values = next(pieces(data.stretches[0].values, scorer.memory)).values
    whole, first_half = (
        scorer.read(InputSteps(values[:, :steps], data.standardiser)).score
        for steps in (None, values.shape[1] // 2)
    )
    tolerance = ROUNDING * float(np.ptp(whole.nan_to_num().numpy()))
    return torch.allclose(first_half, whole[: len(first_half)], atol=tolerance, equal_nan=True)


def _fit(
    data: TrainingSet, judge: Judge, wanted: Sequence[tuple[str, LabelReading]]
) -> list[_Entrant]:
    tried = [(name, reading, _fit_family(name, data, reading)) for name, reading in wanted]
    fitted = [(name, reading, made) for name, reading, made in tried if made]
    unscored = iter(data.out_of_fold([made.scorer for *_, made in fitted if not made.out_of_fold]))
    entrants = []
    for name, reading, made in fitted:
        found = made.out_of_fold or next(unscored)
        raw = judge.cases.joined(found.scores)
        term = judge.best_term(raw) if data.survey.is_supervised else judge.term(raw)
        is_wide = reading.is_wide and found.logits is not None
        entrants.append(_Entrant(name, is_wide, made.scorer, found, *term))
    return entrants


def _choose(data: TrainingSet, judge: Judge, entrants: list[_Entrant], wide_name: str) -> Choice:
    cases, causes, terms = judge.cases, data.survey.causes, [entrant.term for entrant in entrants]
    evidence = np.column_stack([entrant.evidence for entrant in entrants])
    can_compare = judge.can_compare and data.survey.is_supervised
    # The network holds three detectors of novelty, and each other family one.
    says = np.array([NETWORKS_SAY if entrant.family == "network" else 1.0 for entrant in entrants])
    shares = (says / says.sum()).tolist()
    blend = Blend(tuple(replace(term, weight=0, alone=y) for term, y in zip(terms, shares, strict=True)))
    if can_compare:
        blend = _blend_of(judge, entrants, evidence, data.survey.is_timed)
    pooled, used = (
        blend.pool(evidence),
        [at for at, term in enumerate(blend.terms) if term.weight or term.alone],
    )
    beliefs = {at: cases.joined(entrant.found.causes) for at, entrant in enumerate(entrants) if entrant.found.causes}
    taught = [place for place in used if entrants[place].found.logits]
    namers = _namers(data, judge, entrants, beliefs, used) or tuple(taught)
    moving = [at for at, entrant in enumerate(entrants) if _gives_motions(entrant.scorer)]
    kept = sorted({*used, *namers, *moving})

    def rows() -> Iterator[ComparedModel]:
        for place, entrant in enumerate(entrants):
            name = f"{entrant.family}, {wide_name}" if entrant.is_wide else entrant.family
            smoothing_s = (entrant.term.smoothing - 1) / data.survey.rate_hz
            own = [beliefs[place]] if place in beliefs else []
            is_namer = place in namers and bool(own)
            yield row(name, entrant.evidence, own, smoothing_s, blend.terms[place], is_namer)
        if len(kept) > 1:
            own = [beliefs[place] for place in namers if place in beliefs]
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
            named=judge.named(np.mean(own, axis=0), causes) if own else None,
            **vars(judge.figures(scores)) if can_compare else {},
        )

    detector = Ensemble(
        families=tuple(entrants[place].family for place in kept),
        scorers=tuple(entrants[place].scorer for place in kept),
        standardiser=data.standardiser.first(max(entrants[at].scorer.features for at in kept)),
        namers=tuple(map(kept.index, namers)),
        recognised_above=_recognition_limit(cases, [entrants[place].found for place in namers]),
    )
    chosen = replace(blend, terms=tuple(blend.terms[place] for place in kept))
    return Choice(detector, chosen, pooled, cases, tuple(rows()))


def _blend_of(
    judge: Judge, entrants: Sequence[_Entrant], evidence: Float32Array, is_timed: bool
) -> Blend:
    """A model that starts recoveries is the network alone, if that catches about as many.

    It is trained to bear changed gains and lost sensors, which no score out of fold rewards. In
    closed loop, trees take a changed scene for a failure, and start needless recoveries.
    """
    terms, has_network = [entrant.term for entrant in entrants], entrants[0].family == "network"
    is_taught = [bool(entrant.found.logits) for entrant in entrants]
    usual = () if is_timed else USUAL_BLEND
    is_usual = [entrant.family in usual and entrant.is_wide == entrants[0].is_wide for entrant in entrants]
    blend = judge.best_blend(terms, evidence, is_taught, is_usual)
    if not has_network:
        return blend
    if judge.cases.starts_recoveries and judge.catches_about_as_many(
        evidence[:, 0], blend.pool(evidence)
    ):
        return Blend(tuple(replace(term, weight=float(not at)) for at, term in enumerate(terms)))
    return judge.with_watchful(blend, evidence, 0)


def _namers(
    data: TrainingSet,
    judge: Judge,
    entrants: Sequence[_Entrant],
    beliefs: Mapping[int, Float32Array],
    used: Sequence[int],
) -> tuple[int, ...]:
    """The candidates that name the causes, if any can.

    Few failures seldom settle it. For timed ones the network and the forest on recent windows then
    vote together, as they hold up best on other days. Otherwise the forest reads a whole log best.
    """
    causes = data.survey.causes
    wanted: tuple[str, ...] = ("network", "recent_forest") if data.survey.is_timed else ("forest",)
    if judge.cases.starts_recoveries and list(used) == [0] and 0 in beliefs:
        # Trees on long windows go on naming a failure after the recovery has mended it.
        return (0,)
    flawless = [(at,) for at in used if at in beliefs and judge.named(beliefs[at], causes) == 1]
    first_of = {entrants[place].family: place for place in sorted(beliefs, reverse=True)}
    usual = tuple(first_of[family] for family in wanted if family in first_of)
    choices = [choice for choice in (*flawless, usual, *((at,) for at in beliefs)) if choice]
    return judge.best_namers(choices, beliefs, causes) if choices else ()


def _gives_motions(scorer: Scorer) -> bool:
    return isinstance(scorer, NetworkScorer) and scorer.network.mover is not None


def _recognition_limit(cases: Cases, namers: Sequence[OutOfFold]) -> float:
    """Even odds, or less if known failures of other groups often stay below that."""
    logits = [cases.joined(namer.logits) for namer in namers if namer.logits]
    if not logits or not cases.in_time:
        return 0.0
    peaks = cases.while_failing.peaks(np.mean(logits, axis=0))
    return min(float(np.quantile(peaks, WEAK_FAILURE_QUANTILE)), 0.0)
