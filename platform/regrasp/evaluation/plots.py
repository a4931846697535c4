"""An evaluation as pictures."""

from collections.abc import Callable, Mapping
from functools import partial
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
    plots: dict[str, Callable[[Figure, BaselineComparison], None]] = {"calibration": _calibration}
    plots["by_group"] = partial(_dot_plots, "by_group", "false_alarm_share")
    if comparison.model.roc:
        plots["roc"] = _roc
    if comparison.model.confusion:
        plots |= {"by_cause": partial(_dot_plots, "by_cause", "named"), "confusion": _confusion}
    folder.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(STYLE):
        for name, draw in plots.items():
            figure = Figure(figsize=(8, 5), layout="constrained")
            draw(figure, comparison)
            if evaluation.against_labels is None:
                figure.suptitle("Against rule labels")
            figure.savefig(folder / f"{name}.png")


def _detectors(comparison: BaselineComparison) -> dict[str, Scores]:
    return {name.replace("_", " "): scores for name, scores in comparison.detectors().items()}


def _unit_square(figure: Figure, title: str, across: str, up: str) -> Axes:
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.85", linewidth=1)
    axes.set(title=title, xlabel=across, ylabel=up, aspect="equal")
    return axes


def _roc(figure: Figure, comparison: BaselineComparison) -> None:
    across, up = "clean executions flagged", "failed executions flagged"
    axes = _unit_square(figure, "Scores up to the onset", across, up)
    for name, scores in _detectors(comparison).items():
        if auroc := scores.overall.auroc:
            label = f"{name}, AUROC {auroc.value:.3f}"
            axes.plot(*np.transpose(scores.roc), color=COLOURS[name], label=label)
    axes.legend(loc="lower right")


def _calibration(figure: Figure, comparison: BaselineComparison) -> None:
    axes = _unit_square(figure, "Calibration, with 95% intervals", "execution's score", "failed")
    for score_bin in comparison.model.calibration:
        failed, colour = score_bin.failed, COLOURS["model"]
        axes.vlines(score_bin.mean_score, failed.low, failed.high, color=colour)
        axes.plot(score_bin.mean_score, failed.value, "o", color=colour)
        place = (score_bin.mean_score, failed.value)
        axes.annotate(f"n={failed.cases}", place, xytext=(6, -3), textcoords="offset points")


def _dot_plots(breakdown: str, other: str, figure: Figure, comparison: BaselineComparison) -> None:
    """Detection and one `other` measure, for the causes or groups with the most failures."""
    parts: Mapping[str, Measures] = getattr(comparison.model, breakdown)
    shown = sorted(sorted(parts, key=lambda name: -parts[name].failures)[:MOST_ROWS])
    fields = "caught" if comparison.model.overall.caught else "noticed", other
    detectors, panels = _detectors(comparison), figure.subplots(1, len(fields), sharey=True)
    for axes, field in zip(panels, fields, strict=True):
        for place, (name, scores) in enumerate(detectors.items()):
            offset = (place - (len(detectors) - 1) / 2) / 5
            estimates = [getattr(getattr(scores, breakdown)[part], field) for part in shown]
            _dots(axes, {row + offset: found for row, found in enumerate(estimates) if found}, name)
        axes.set(title=MEASURES[field][0], xlim=(-0.03, 1.03), ylim=(len(shown) - 0.5, -0.5))
        axes.xaxis.set_major_formatter("{x:.0%}")
    panels[0].set_yticks(range(len(shown)), [_short(name) for name in shown])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)


def _dots(axes: Axes, estimates: Mapping[float, Estimate], detector: str) -> None:
    heights, dots, colour = list(estimates), estimates.values(), COLOURS[detector]
    axes.hlines(heights, [dot.low for dot in dots], [dot.high for dot in dots], color=colour)
    axes.plot([dot.value for dot in dots], heights, "o", color=colour, label=detector)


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
