"""From labelled episodes to a checked release."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from regrasp.check.extension import SUITES
from regrasp.check.suites import SuiteResult
from regrasp.flow.check import CHECK, check, last_findings
from regrasp.flow.release import make_release
from regrasp.flow.report import write_report
from regrasp.storage.release import manifest_path
from regrasp_assets.label import labels
from regrasp_assets.links import Links
from regrasp_assets.metadata import Metadata, counts, preview, version_of
from regrasp_assets.resources import HomeResource, profiles

Results = Iterator[dg.MaterializeResult[Any] | dg.AssetCheckResult]


@dg.asset(
    partitions_def=profiles,
    deps=[labels],
    code_version=version_of(CHECK),
    group_name="version",
    kinds={"ray", "greatexpectations"},
    check_specs=[
        dg.AssetCheckSpec(suite.name, asset="quality", description=suite.description)
        for suite in SUITES.values()
    ],
)
def quality(context: dg.AssetExecutionContext, home: HomeResource) -> Results:
    """Defects of sensors, clocks and labels. A defective episode is quarantined."""
    state = home.open(context.partition_key)
    checked = check(state)
    findings = last_findings(state.folder)
    quarantined = [{"episode": key, "reason": why} for key, why in checked.quarantined.items()]
    links = Links.of(home.home)
    metadata: Metadata = {
        "report": dg.MetadataValue.url(links.file(write_report(state))),
        "findings": len(findings),
        "by kind": counts(findings, "severity", "kind"),
        "episodes quarantined": len(quarantined),
        "quarantined": preview(quarantined),
        "record next": preview([{"advice": each} for each in checked.coverage.record_next]),
    }
    if checked.data_docs:
        metadata["data docs"] = dg.MetadataValue.url(
            links.file(state.folder.reports / checked.data_docs)
        )
    yield dg.MaterializeResult(metadata=metadata, check_results=list(map(_result, checked.suites)))


@dg.asset(
    partitions_def=profiles,
    deps=[quality],
    group_name="version",
    kinds={"deltalake"},
    check_specs=[
        dg.AssetCheckSpec(
            "fit_to_train",
            asset="release",
            description="No blocking suite failed. If one did, training does not start.",
            blocking=True,
        )
    ],
)
def release(context: dg.AssetExecutionContext, home: HomeResource) -> Results:
    """An immutable version of the episodes that passed, with frozen labels and splits."""
    state = home.open(context.partition_key)
    made = make_release(state)
    manifest = made.manifest
    address = Links.of(home.home).file(manifest_path(state.folder, manifest.version))
    failures = [{"failure": each} for each in manifest.failed_checks]
    yield dg.MaterializeResult(
        metadata={
            "release": made.pin,
            "digest": made.digest,
            "manifest": dg.MetadataValue.url(address),
            "episodes": manifest.episodes,
            "channels": len(manifest.channels),
            "by split and group": counts(made.part("episodes"), "split", "group"),
            "open with": f'regrasp.dataset("{made.pin}")',
        },
        data_version=dg.DataVersion(made.digest),
        check_results=[
            dg.AssetCheckResult(
                check_name="fit_to_train",
                passed=not failures,
                metadata={"failures": preview(failures)},
            )
        ],
    )


def _result(suite: SuiteResult) -> dg.AssetCheckResult:
    failures = preview([{"failure": each} for each in suite.failures])
    return dg.AssetCheckResult(
        check_name=suite.name,
        passed=suite.passed,
        severity=dg.AssetCheckSeverity.ERROR if suite.blocking else dg.AssetCheckSeverity.WARN,
        metadata={"expectations": suite.expectations, "failures": failures},
    )
