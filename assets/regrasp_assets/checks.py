"""The asset checks: of the source's freshness, of the data's suites, and of a model."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import dagster as dg

from regrasp.check.extension import SUITES
from regrasp.check.steps import VALIDATE, VERDICT
from regrasp.core.errors import first_few
from regrasp.engine.graph import AnyStep
from regrasp.engine.results import Results
from regrasp.evaluation.gates import GATES
from regrasp.flow.status import why_no_model
from regrasp.flow.steps import GATE, MODEL, NOTHING_NEW, SCREENING, TRAIN
from regrasp.ingest.scan import FRESHNESS, SCAN, Freshness
from regrasp.releases.step import MAKE_RELEASE, RELEASE
from regrasp_assets.metadata import preview
from regrasp_assets.resources import profiles

FRESH, FIT_TO_TRAIN, ENOUGH_DATA = "fresh", "fit_to_train", "enough_data"
ERROR, WARN = dg.AssetCheckSeverity.ERROR, dg.AssetCheckSeverity.WARN


def check_specs(step: AnyStep, asset: dg.AssetKey) -> list[dg.AssetCheckSpec]:
    """Each has a result for each profile, so that one robot's pass hides no other's failure."""
    described = {
        SCAN.name: {FRESH: "The robots still send logs. Also looked at between runs."},
        VALIDATE.name: {suite.name: suite.description for suite in SUITES.values()},
        MAKE_RELEASE.name: {FIT_TO_TRAIN: "No blocking suite failed, so training may start."},
        TRAIN.name: {ENOUGH_DATA: "The newest release can support a model."},
        GATE.name: {_identifier(gate): description for gate, description in GATES.items()},
    }
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return [
            dg.AssetCheckSpec(
                name,
                asset=asset,
                description=text,
                blocking=step.name == MAKE_RELEASE.name,
                partitions_def=profiles,
            )
            for name, text in described.get(step.name, {}).items()
        ]


def check_results(
    step: AnyStep, results: Results, skipped: str | None
) -> Iterator[dg.AssetCheckResult]:
    """A gate that could not be evaluated is a warning, and never a pass."""
    result = partial(_result, results.folder.name)
    if FRESHNESS in step.writes and (freshness := results.summary(FRESHNESS)):
        yield fresh_result(results.folder.name, freshness)
    if VERDICT in step.writes and (verdict := results.summary(VERDICT)):
        for suite in verdict.suites:
            about = {"expectations": suite.expectations, "failures": preview(suite.failures)}
            severity = ERROR if suite.blocking else WARN
            yield result(suite.name, suite.passed, severity, _first(suite.failures), about)
    if RELEASE in step.writes and (release := results.summary(RELEASE)):
        failures = release.failed_checks
        about = {"failures": preview(failures)}
        yield result(FIT_TO_TRAIN, not failures, ERROR, _first(failures), about)
    if MODEL in step.writes:
        reason = why_no_model(results) if skipped in (None, NOTHING_NEW) else skipped
        if reason or results.summary(MODEL):
            detail = reason or skipped or "a model was made."
            yield result(ENOUGH_DATA, not reason, WARN, detail, {})
    if SCREENING in step.writes and (screening := results.summary(SCREENING)):
        for gate in screening.gates:
            severity = WARN if gate.passed is None else ERROR
            about = {"result": gate.verdict, "detail": gate.detail}
            yield result(_identifier(gate.name), bool(gate.passed), severity, gate.detail, about)


def fresh_result(profile: str, freshness: Freshness) -> dg.AssetCheckResult:
    hours = freshness.hours_since_newest
    about = {"hours since the newest log": hours}
    detail = f"the newest log arrived {hours:g} hours ago."
    return _result(profile, FRESH, freshness.is_fresh, WARN, detail, about)


def unknown_freshness(profile: str, reason: str) -> dg.AssetCheckResult:
    return _result(profile, FRESH, False, WARN, reason, {})


def _result(
    profile: str,
    name: str,
    passed: bool,
    severity: dg.AssetCheckSeverity,
    detail: str,
    metadata: Mapping[str, Any],
) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=name,
        passed=passed,
        severity=severity,
        description=f"{profile}: {detail}",
        metadata={"profile": profile, **metadata},
    )


def _first(failures: Sequence[str]) -> str:
    return first_few(failures, 1) or "passed."


def _identifier(gate: str) -> str:
    return gate.replace(" ", "_").replace("-", "_")
