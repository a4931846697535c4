"""The asset checks: of the source's freshness, of the data's suites, and of a model's gates."""

from collections.abc import Iterator

import dagster as dg

from regrasp.check.extension import SUITES
from regrasp.check.steps import VALIDATE, VERDICT
from regrasp.engine.graph import AnyStep
from regrasp.engine.results import Results
from regrasp.evaluation.gates import GATES
from regrasp.flow.steps import GATE, SCREENING
from regrasp.ingest.scan import FRESHNESS, SCAN
from regrasp.releases.step import MAKE_RELEASE, RELEASE
from regrasp_assets.metadata import preview

FRESH, FIT_TO_TRAIN = "fresh", "fit_to_train"
ERROR, WARN = dg.AssetCheckSeverity.ERROR, dg.AssetCheckSeverity.WARN


def check_specs(step: AnyStep, asset: dg.AssetKey) -> list[dg.AssetCheckSpec]:
    described = {
        SCAN.name: {FRESH: "The robots still send logs."},
        VALIDATE.name: {suite.name: suite.description for suite in SUITES.values()},
        MAKE_RELEASE.name: {FIT_TO_TRAIN: "No blocking suite failed, so training may start."},
        GATE.name: {_identifier(gate): description for gate, description in GATES.items()},
    }
    return [
        dg.AssetCheckSpec(
            name, asset=asset, description=text, blocking=step.name == MAKE_RELEASE.name
        )
        for name, text in described.get(step.name, {}).items()
    ]


def check_results(step: AnyStep, results: Results) -> Iterator[dg.AssetCheckResult]:
    """A gate that could not be evaluated is a warning, and never a pass."""
    if FRESHNESS in step.writes and (freshness := results.summary(FRESHNESS)):
        age = {"hours since the newest log": freshness.hours_since_newest}
        yield _result(FRESH, freshness.is_fresh, WARN, age)
    if VERDICT in step.writes and (verdict := results.summary(VERDICT)):
        for suite in verdict.suites:
            about = {"expectations": suite.expectations, "failures": preview(suite.failures)}
            yield _result(suite.name, suite.passed, ERROR if suite.blocking else WARN, about)
    if RELEASE in step.writes and (release := results.summary(RELEASE)):
        failures = release.failed_checks
        yield _result(FIT_TO_TRAIN, not failures, ERROR, {"failures": preview(failures)})
    if SCREENING in step.writes and (screening := results.summary(SCREENING)):
        for gate in screening.gates:
            severity = WARN if gate.passed is None else ERROR
            about = {"result": gate.verdict, "detail": gate.detail}
            yield _result(_identifier(gate.name), bool(gate.passed), severity, about)


def _result(
    name: str, passed: bool, severity: dg.AssetCheckSeverity, metadata: object
) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(check_name=name, passed=passed, severity=severity, metadata=metadata)  # type: ignore[arg-type]


def _identifier(gate: str) -> str:
    return gate.replace(" ", "_").replace("-", "_")
