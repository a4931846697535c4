"""An evaluation as pictures."""

from collections.abc import Callable, Mapping
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regrasp.evaluation.record import BaselineComparison, Estimate, Evaluation, Measures, Scores
from regrasp.evaluation.summary import MEASURES, named_causes

MOST_ROWS = 20
LONGEST_NAME = 30
COLOURS = {"model": "#0b62a4", "forest": "#e08214", "elapsed time": "#8c8c8c"}
STYLE = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def save_plots(evaluation: Evaluation, folder: Path) -> None:
    """Write a PNG for each plot that the evaluation can support."""
    comparison = evaluation.against_labels or evaluation.against_rules
    if comparison is None:
        return
    plots = {"calibration": _calibration, "by_group": _by_group}
    if comparison.model.roc:
        plots["roc"] = _roc
    if comparison.model.confusion:
        plots |= {"by_cause": _by_cause, "confusion": _confusion}
    folder.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(STYLE):
        for name, draw in plots.items():
            figure = Figure(figsize=(8, 5), layout="constrained")
            draw(figure, comparison)
            if evaluation.against_labels is None:
                figure.suptitle("Against rule labels")
            figure.savefig(folder / f"{name}.png")


def _detectors(comparison: BaselineComparison) -> dict[str, Scores]:
    scores = (comparison.model, comparison.forest, comparison.elapsed_time)
    return {name: found for name, found in zip(COLOURS, scores, strict=True) if found}


def _unit_square(figure: Figure, title: str, across: str, up: str) -> Axes:
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.85", linewidth=1)
    axes.set(title=title, xlabel=across, ylabel=up, aspect="equal")
    return axes


def _roc(figure: Figure, comparison: BaselineComparison) -> None:
    axes = _unit_square(
        figure, "Scores up to the onset", "clean executions flagged", "failed executions flagged"
    )
    for name, scores in _detectors(comparison).items():
        if auroc := scores.overall.auroc:
            label = f"{name}, AUROC {auroc.value:.3f}"
            axes.plot(*np.transpose(scores.roc), color=COLOURS[name], label=label)
    axes.legend(loc="lower right")


def _calibration(figure: Figure, comparison: BaselineComparison) -> None:
    axes = _unit_square(figure, "Calibration, with 95% intervals", "execution's score", "failed")
    bins = comparison.model.calibration
    for score_bin in bins:
        failed, colour = score_bin.failed, COLOURS["model"]
        axes.vlines(score_bin.mean_score, failed.low, failed.high, color=colour)
        axes.plot(score_bin.mean_score, failed.value, "o", color=colour)
        place = (score_bin.mean_score, failed.value)
        axes.annotate(f"n={failed.cases}", place, xytext=(6, -3), textcoords="offset points")


def _detection(comparison: BaselineComparison) -> str:
    return "caught" if comparison.model.overall.caught else "noticed"


def _by_cause(figure: Figure, comparison: BaselineComparison) -> None:
    _dot_plots(
        figure, comparison, lambda scores: scores.by_cause, (_detection(comparison), "named")
    )


def _by_group(figure: Figure, comparison: BaselineComparison) -> None:
    _dot_plots(
        figure,
        comparison,
        lambda scores: scores.by_group,
        (_detection(comparison), "false_alarm_share"),
    )


def _dot_plots(
    figure: Figure,
    comparison: BaselineComparison,
    parts_of: Callable[[Scores], Mapping[str, Measures]],
    fields: tuple[str, ...],
) -> None:
    """A panel for each measure, and in it a row for each of the parts with most failures."""
    parts = parts_of(comparison.model)
    shown = sorted(sorted(parts, key=lambda name: -parts[name].failures)[:MOST_ROWS])
    detectors = _detectors(comparison)
    panels = figure.subplots(1, len(fields), sharey=True)
    for axes, field in zip(panels, fields, strict=True):
        for place, (name, scores) in enumerate(detectors.items()):
            offset = (place - (len(detectors) - 1) / 2) / 5
            estimates = [getattr(parts_of(scores)[part], field) for part in shown]
            _dots(
                axes,
                {row + offset: estimate for row, estimate in enumerate(estimates) if estimate},
                name,
            )
        axes.set(title=MEASURES[field][0], xlim=(-0.03, 1.03), ylim=(len(shown) - 0.5, -0.5))
        axes.xaxis.set_major_formatter("{x:.0%}")
    panels[0].set_yticks(range(len(shown)), [_short(name) for name in shown])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)


def _dots(axes: Axes, estimates: Mapping[float, Estimate], detector: str) -> None:
    heights, cases, colour = list(estimates), estimates.values(), COLOURS[detector]
    axes.hlines(
        heights,
        [estimate.low for estimate in cases],
        [estimate.high for estimate in cases],
        color=colour,
    )
    axes.plot([estimate.value for estimate in cases], heights, "o", color=colour, label=detector)


def _confusion(figure: Figure, comparison: BaselineComparison) -> None:
    everything = comparison.model.confusion
    commonest = sorted(everything, key=lambda cause: -sum(everything[cause].values()))[:MOST_ROWS]
    confusion = {cause: everything[cause] for cause in sorted(commonest)}
    columns = named_causes(confusion)
    counts = np.array([[row.get(named, 0) for named in columns] for row in confusion.values()])
    axes = figure.subplots()
    axes.imshow(counts, cmap="Blues", vmin=0)
    for row, column in np.argwhere(counts):
        count = counts[row, column]
        colour = "white" if count > counts.max() / 2 else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(columns)), map(_short, columns), rotation=30, ha="right")
    axes.set_yticks(range(len(confusion)), map(_short, confusion))
    axes.set(title="Causes named", xlabel="named", ylabel="true cause")


def _short(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}"
