"""Check each log on its own, then all of them together."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, get_args

import pyarrow as pa

from regrasp.align.steps import OUTAGES, READERS_FINDINGS, log_with_warnings
from regrasp.check.across_logs.drift import BiasCorrection
from regrasp.check.coverage import Coverage
from regrasp.check.curated import CURATED, curate
from regrasp.check.extension import CHECKS, SUITES
from regrasp.check.findings import refuse_unknown_kinds
from regrasp.check.log_checks import check_log
from regrasp.check.outages import find_outages
from regrasp.check.publishing import CHECKED_TABLES, publish_verdict
from regrasp.check.suites import SuiteResult
from regrasp.check.verdict import judge
from regrasp.core.records import Finding, Severity
from regrasp.core.series import to_ns
from regrasp.engine import compute
from regrasp.engine.data import LOG, Page, Summary
from regrasp.engine.results import Results
from regrasp.engine.step import DatasetStep, Step, profile_keys
from regrasp.engine.task import DatasetTask, LogTask
from regrasp.ingest.decode import EXTENTS
from regrasp.ingest.journal.step import JOURNALS
from regrasp.profile.schema import Profile
from regrasp.storage.tables import EPISODES, FIGURES, FINDINGS, LABELS

LABELLING_STEPS = (
    *("ingest.labels", "align.cut", "label.rules"),
    *("review", "label.examples", "label.service"),
)
GREAT_EXPECTATIONS = "regrasp.check.validation"
"""The module that imports it, which takes seconds."""


@dataclass(frozen=True)
class Checked:
    """The verdict on a profile's logs."""

    episodes: int
    quarantined: Mapping[str, str]
    suites: tuple[SuiteResult, ...]
    coverage: Coverage
    corrections: tuple[BiasCorrection, ...]

    @property
    def failed_checks(self) -> list[str]:
        """Why no model may be trained on these logs. Empty if one may."""
        blocking = [suite for suite in self.suites if suite.blocking and not suite.passed]
        return [f"{suite.name}: {' '.join(suite.failures[:1])}" for suite in blocking]


VERDICT = Summary("verdict", Checked)
ALL_FINDINGS = Summary("all_findings", pa.Table)
"""Rows of `schemas.FINDINGS`, with the profile's severities and those of the checks across logs."""
JUDGED_BY = profile_keys("streams", "checks", "labels.vocabulary", "split", "privacy.no_speech")
DATA_DOCS = Page("data docs", "data-docs/index.html")


def _settings_of_checks(profile: Profile) -> Profile:
    refuse_unknown_kinds(profile)
    return profile_keys("streams", "checks", "labels.vocabulary")(profile)


def _continuous_logs(task: DatasetTask[Profile]) -> dict[str, None]:
    """The logs that are long enough to be cut around a defect, and the clips of nodes."""
    settings, extents, clips = task.settings.episodes, task.records(EXTENTS), task.records(JOURNALS)

    def is_continuous(log_id: str) -> bool:
        length_ns = extents[log_id][0].end_ns - extents[log_id][0].start_ns
        return not settings.marks_attempts and length_ns >= to_ns(settings.continuous_s)

    return dict.fromkeys(key for key in task.log_ids if key in clips or is_continuous(key))


def _find_outages(task: LogTask[Profile]) -> None:
    task.write(OUTAGES, find_outages(log_with_warnings(task), task.settings))


FIND_OUTAGES = Step(
    "check.outages",
    version=2,
    asset="outages",
    description="The defects of each continuous log, around which it is then cut.",
    reads=(LOG, EXTENTS, JOURNALS, READERS_FINDINGS),
    writes=(OUTAGES,),
    settings=_settings_of_checks,
    select=_continuous_logs,
    work=_find_outages,
)


def _check_log(task: LogTask[Profile]) -> None:
    result = check_log(task.log(), task.episodes(), task.labels(), task.settings)
    task.write(FINDINGS, result.findings)
    task.write(FIGURES, result.figures)


CHECK_LOGS = Step(
    "check.logs",
    version=5,
    asset="findings",
    description="The defects of each log's sensors, clocks and labels, and its statistics.",
    reads=(
        *(LOG, EPISODES, CHECKS),
        LABELS.of(*LABELLING_STEPS),
    ),
    writes=(FINDINGS, FIGURES),
    settings=_settings_of_checks,
    work=_check_log,
    blocking=True,
)


def _validate(task: DatasetTask[Profile]) -> None:
    curated = curate(task)
    work = partial(judge, profile=task.settings, docs_folder=task.page(DATA_DOCS).parent)
    verdict = compute.call_with(GREAT_EXPECTATIONS, work, curated)
    outcome = verdict.quarantined, verdict.suites, verdict.coverage, verdict.corrections
    task.put(VERDICT, Checked(len(curated.episodes), *outcome))
    task.put(ALL_FINDINGS, verdict.findings)
    publish_verdict(task, curated, verdict)


VALIDATE = DatasetStep(
    "check.suites",
    version=8,
    asset="quality",
    description="Compares the logs and validates the suites. A defective episode is quarantined.",
    reads=(CURATED, CHECKS, SUITES),
    writes=(VERDICT, ALL_FINDINGS, DATA_DOCS),
    publishes=CHECKED_TABLES,
    settings=JUDGED_BY,
    work=_validate,
)


def named_findings(results: Results) -> list[dict[str, Any]]:
    """The last findings with their logs' names, refusals among them, the gravest first."""
    findings = [
        {"log": refusal.name, **asdict(Finding("unreadable", "error", refusal.reason))}
        for refusal in results.refusals()
    ]
    judged = results.summary(ALL_FINDINGS)
    for row in () if judged is None else judged.to_pylist():
        log_id = row.pop("log_id")
        findings.append({"log": results.intake.name_of(log_id) if log_id else None, **row})
    by_gravity = get_args(Severity)[::-1]
    return sorted(findings, key=lambda row: (by_gravity.index(row["severity"]), row["log"] or ""))
