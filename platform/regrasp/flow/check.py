"""Check each log on its own, then all of them together."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

import pyarrow as pa

from regrasp.check.across_logs.drift import BiasCorrection
from regrasp.check.coverage import Coverage
from regrasp.check.log_checks import check_log
from regrasp.check.suites import SuiteResult
from regrasp.check.verdict import judge
from regrasp.core.progress import activity
from regrasp.core.records import Finding, Severity
from regrasp.flow.curated import curate
from regrasp.flow.state import State
from regrasp.flow.work import Job, Step, run_step, same_inputs
from regrasp.ingest.bans import bans
from regrasp.profile.schema import Profile
from regrasp.storage import stored
from regrasp.storage.files import LogWriter, parquet_bytes, read_parquet
from regrasp.storage.home import ProfileFolder
from regrasp.storage.rows import read_episodes, read_labels

CHECK = Step(
    "check",
    version=3,
    activity="Checking",
    upstream=("ingest", "import", "cut", "split", "rules", "review", "labeller"),
)
STEPS_JUDGED = (*CHECK.upstream, "align", "redact", "spatial", CHECK.name)
RESULT_FILE = "checked.json"
FINDINGS_FILE = "findings.parquet"


@dataclass(frozen=True)
class Checked:
    """The verdict on a profile's logs, kept so that a run with nothing new need not judge again."""

    key: str
    episodes: int
    quarantined: Mapping[str, str]
    suites: tuple[SuiteResult, ...]
    coverage: Coverage
    corrections: tuple[BiasCorrection, ...]
    data_docs: Path | None
    """Below the folder of reports, so that a home can be moved."""

    @property
    def failed_checks(self) -> list[str]:
        """Why no model may be trained on these logs. Empty if one may."""
        blocking = [suite for suite in self.suites if suite.blocking and not suite.passed]
        return [f"{suite.name}: {' '.join(suite.failures[:1])}" for suite in blocking]


def check(state: State) -> Checked:
    """Find defects, and decide which episodes are quarantined and whether training may go on."""
    profile, folder = state.profile, state.folder
    settings = (profile.streams, profile.checks, profile.labels.vocabulary, profile.align)
    inputs = same_inputs(state.passed("rules"), settings)
    run_step(state, CHECK, inputs, partial(_check, profile))

    key = _key(state)
    if (earlier := last_checked(folder)) and earlier.key == key:
        return earlier
    with activity("Validating the suites"):
        curated = curate(state)
        verdict = judge(curated, profile, folder.reports / "data-docs")
    checked = Checked(
        key,
        len(curated.episodes),
        verdict.quarantined,
        verdict.suites,
        verdict.coverage,
        verdict.corrections,
        verdict.data_docs and verdict.data_docs.relative_to(folder.reports),
    )
    stored.write_whole(folder.state / FINDINGS_FILE, parquet_bytes(verdict.findings))
    stored.save(folder.state / RESULT_FILE, checked)
    return checked


def last_checked(folder: ProfileFolder) -> Checked | None:
    path = folder.state / RESULT_FILE
    return stored.load(path, Checked) if path.exists() else None


def last_findings(folder: ProfileFolder) -> pa.Table:
    """Every finding of the last verdict, as `schemas.FINDINGS`."""
    return read_parquet(folder.state / FINDINGS_FILE)


def named_findings(state: State) -> list[dict[str, Any]]:
    """The last findings with their logs' names, refusals among them, the gravest first."""
    findings = [
        {"log": refusal.name, **asdict(Finding("unreadable", "error", refusal.reason))}
        for refusal in state.refusals()
    ]
    for row in last_findings(state.folder).to_pylist():
        log_id = row.pop("log_id")
        findings.append({"log": state.name_of(log_id) if log_id else None, **row})
    by_gravity = get_args(Severity)[::-1]
    return sorted(findings, key=lambda row: (by_gravity.index(row["severity"]), row["log"] or ""))


def _check(profile: Profile, job: Job, writer: LogWriter) -> None:
    episodes, labels = read_episodes(job.lake, job.files), read_labels(job.lake, job.files)
    result = check_log(job.stored_log(profile), episodes, labels, profile)
    writer.write_records("findings", result.findings)
    writer.write("figures", result.figures)


def _key(state: State) -> str:
    """Changes with the profile, the logs' names, an erasure, or what a step made of any log."""
    names = [(arrival.source.name, arrival.log_id) for arrival in state.arrivals]
    digests = [state.ledger.digest(step) for step in STEPS_JUDGED]
    erased = sorted(bans(state.folder.home))
    return stored.content_key(CHECK.version, state.profile, names, erased, digests)
