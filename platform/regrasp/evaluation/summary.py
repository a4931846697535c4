"""An evaluation as plain tables and figures, for a terminal, a page or the registry."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress

from regrasp.core.units import counted
from regrasp.evaluation.record import MISSED, BaselineComparison, Estimate, Evaluation, Measures
from regrasp.models.card import Card

NOT_AVAILABLE = "-"

# Each field of Measures, with its name for people and its number format.
MEASURES = {
    "auroc": ("AUROC", ".3f"),
    "late_auroc": ("AUROC just after onset", ".3f"),
    "whole_auroc": ("AUROC until the failure is over", ".3f"),
    "step_auroc": ("AUROC by step", ".3f"),
    "caught": ("caught", ".0%"),
    "noticed": ("noticed at all", ".0%"),
    "named": ("named", ".0%"),
    "recall": ("recall", ".0%"),
    "delay_s": ("median delay, s", "+.2f"),
    "false_alarm_share": ("executions with a false alarm", ".0%"),
    "early_alarm_share": ("false alarm before a failure", ".0%"),
    "false_alarms_per_hour": ("false alarms per hour", ".1f"),
    "alarms_after_per_hour": ("alarms per hour after a failure, until work resumes", ".1f"),
    "alarms_outside_per_hour": ("alarms per hour of other time outside executions", ".1f"),
    "recovery_worked": ("chosen recovery worked", ".0%"),
}
BY_CAUSE = ("auroc", "caught", "noticed", "named", "delay_s")
BY_GROUP = ("auroc", "caught", "noticed", "named", "false_alarm_share")


@dataclass(frozen=True)
class TextTable:
    """Cells of text. Causes and groups are users' words, so escape them where they are shown."""

    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


def summary(evaluation: Evaluation) -> list[TextTable]:
    """The model beside the baselines: a table for each source of truth, or none if unscored."""
    how = f"{evaluation.folds} folds by group" if evaluation.folds else "Held out"
    titles = how, f"{how}, against rule labels"
    titled = zip(titles, (evaluation.against_labels, evaluation.against_rules), strict=True)
    return [_beside_baselines(title, scores) for title, scores in titled if scores]


def details(evaluation: Evaluation) -> list[TextTable]:
    """The model's figures by cause and by group, its confusion and its calibration."""
    comparison = evaluation.against_labels or evaluation.against_rules
    if comparison is None:
        return []
    suffix = "" if evaluation.against_labels else ", against rule labels"
    scores = comparison.model
    calibration = tuple(
        (f"{part.mean_score:.2f}", str(part.failed.cases), cell(part.failed, ".0%"))
        for part in scores.calibration
    )
    tables = [
        _broken_down(f"By cause{suffix}", "cause", scores.by_cause, BY_CAUSE),
        _broken_down(f"By group{suffix}", "group", scores.by_group, BY_GROUP),
        _confusion(f"Causes named{suffix}", scores.confusion),
        TextTable(f"Calibration{suffix}", ("mean score", "executions", "failed"), calibration),
    ]
    return [table for table in tables if table.rows]


def comparison_table(card: Card) -> TextTable:
    """The candidates that training compared. A model of format 1 has none."""

    def figure(value: float | None, style: str) -> str:
        return NOT_AVAILABLE if value is None else format(value, style)

    rows = []
    for row in card.candidates:
        values = row.merit, row.auroc, row.noticed, row.named, row.smoothing_s or None
        styles = ".3f", ".3f", ".0%", ".0%", ".2g", ".0%"
        figures = map(figure, (*values, row.weight or None), styles)
        also = compress(("alarms alone", "names the cause"), (row.alarms_alone, row.names_causes))
        rows.append((row.name, *figures, ", ".join(also)))
    title = "Compared out of fold within the training groups, which flatters the one chosen"
    header = ("candidate", "merit", "AUROC", "noticed", "named", "averaged over, s", "weight")
    return TextTable(title, (*header, "also"), tuple(rows))


def metrics(evaluation: Evaluation) -> dict[str, float]:
    """Every overall figure by a flat name: `auroc`, `forest/auroc`, `rules/forest/auroc`."""
    figures = {}
    for truth, comparison in ("", evaluation.against_labels), ("rules/", evaluation.against_rules):
        for name, scores in comparison.detectors().items() if comparison else ():
            prefix = truth if name == "model" else f"{truth}{name}/"
            for field in MEASURES:
                if estimate := getattr(scores.overall, field):
                    figures[prefix + field] = estimate.value
    return figures


def named_causes(confusion: Mapping[str, Mapping[str, int]]) -> list[str]:
    """The columns of a confusion table: the true causes, other causes named, then the misses."""
    named = {cause for counts in confusion.values() for cause in counts} - {MISSED}
    diagonal = [cause for cause in confusion if cause in named]
    return [*diagonal, *sorted(named - set(diagonal)), MISSED]


def _beside_baselines(title: str, comparison: BaselineComparison) -> TextTable:
    detectors = (comparison.model, comparison.forest, comparison.elapsed_time)
    rows = []
    for field, (name, style) in MEASURES.items():
        estimates = [getattr(scores.overall, field) if scores else None for scores in detectors]
        if any(estimates):
            rows.append((name, *(cell(estimate, style) for estimate in estimates)))
    overall, header = comparison.model.overall, ("measure", "model", "forest", "elapsed time")
    sizes = {"episode": comparison.episodes, "execution": overall.executions}
    counts = (counted(size, noun) for noun, size in (sizes | {"failure": overall.failures}).items())
    return TextTable(f"{title}: {', '.join(counts)} (95% intervals)", header, tuple(rows))


def _broken_down(
    title: str, heading: str, parts: Mapping[str, Measures], fields: tuple[str, ...]
) -> TextTable:
    fields = tuple(name for name in fields if any(getattr(part, name) for part in parts.values()))
    rows = []
    for name, measures in parts.items():
        cells = [cell(getattr(measures, field), MEASURES[field][1]) for field in fields]
        rows.append((name, str(measures.failures), *cells))
    header = (heading, "failures", *(MEASURES[field][0] for field in fields))
    return TextTable(title, header, tuple(rows))


def _confusion(title: str, confusion: Mapping[str, Mapping[str, int]]) -> TextTable:
    columns = named_causes(confusion)
    rows = tuple(
        (cause, *(str(counts.get(named, 0)) for named in columns))
        for cause, counts in confusion.items()
    )
    return TextTable(title, ("true cause", *columns), rows)


def cell(estimate: Estimate | None, style: str) -> str:
    if estimate is None:
        return NOT_AVAILABLE
    return f"{estimate.value:{style}} ({estimate.low:{style}} to {estimate.high:{style}})"
