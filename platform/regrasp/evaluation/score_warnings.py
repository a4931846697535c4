"""Warnings about an evaluation: too few cases, weak labels, or a baseline that does as well."""

from regrasp.evaluation.record import BaselineComparison

FEWEST_CASES = 20
TELLING_AUROC = 0.7


def warnings_for(
    held_out_episodes: int,
    against_labels: BaselineComparison | None,
    against_rules: BaselineComparison | None,
    false_alarm_rate: float,
) -> list[str]:
    """A sentence for each reason to doubt the figures."""
    if not held_out_episodes:
        return [
            "No episode is held out, so the model is not scored. Add logs of another group, or "
            "cross-validate."
        ]
    comparison = against_labels or against_rules
    if comparison is None:
        return [
            f"None of the {held_out_episodes} held-out episodes is labelled, so the model is not "
            "scored. Give them failure, phase or outcome rows in labels.csv."
        ]
    warnings = []
    if against_labels is None:
        warnings.append(
            "Only rules labelled the held-out episodes, from sensors that the model reads too. "
            "The scores show agreement with those rules, and there are no headline scores."
        )
    return [*warnings, *_on_size(comparison), *_on_figures(comparison, false_alarm_rate)]


def _on_size(comparison: BaselineComparison) -> list[str]:
    overall = comparison.model.overall
    clean = overall.false_alarm_share.cases if overall.false_alarm_share else 0
    warnings = []
    if min(overall.failures, clean) < FEWEST_CASES:
        warnings.append(
            f"The held-out episodes are few (failures: {overall.failures}, executions without "
            f"one: {clean}). Read the intervals, or cross-validate."
        )
    if len(comparison.model.by_group) == 1:
        warnings.append(
            "One group is held out, and others may score differently. Cross-validate to see."
        )
    if comparison.forest is None:
        warnings.append("Too few training episodes are labelled with failures to fit baselines.")
    return warnings


def _on_figures(comparison: BaselineComparison, false_alarm_rate: float) -> list[str]:
    model = comparison.model.overall
    forest = comparison.forest.overall.auroc if comparison.forest else None
    elapsed = comparison.elapsed_time.overall if comparison.elapsed_time else None
    clock = (elapsed.auroc or elapsed.step_auroc) if elapsed else None
    warnings = []
    if clock and clock.value >= TELLING_AUROC:
        warnings.append(
            f"Elapsed time alone reaches AUROC {clock.value:.2f}: failures come at much the same "
            "time in each episode, so a model can score well without reading its sensors."
        )
    if forest and model.auroc and forest.value > model.auroc.high:
        warnings.append(
            f"The random forest beats the model: AUROC {forest.value:.2f} against "
            f"{model.auroc.value:.2f}."
        )
    if model.false_alarm_share and model.false_alarm_share.low > false_alarm_rate:
        warnings.append(
            f"{model.false_alarm_share.value:.0%} of clean executions raised an alarm, where the "
            f"profile allows {false_alarm_rate * 100:g}%. They differ from those trained on."
        )
    return warnings
