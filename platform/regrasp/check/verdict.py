"""Judge a profile's logs together: what is wrong, what is left out, and whether to train."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from regrasp.check.across_logs.channels import (
    find_changed_calibration,
    find_dead_channels,
    find_other_units,
)
from regrasp.check.across_logs.drift import BiasCorrection, estimate_biases, find_drift
from regrasp.check.across_logs.duplicates import find_duplicates
from regrasp.check.across_logs.presence import find_missing_streams, find_slow_streams
from regrasp.check.across_logs.spellings import find_spellings
from regrasp.check.coverage import Coverage, measure_coverage
from regrasp.check.dataset import CheckedDataset, Located
from regrasp.check.gates import defect_rules, leakage_rules, leaks_among_kept, retention_rules
from regrasp.check.rules import DECLARED, Row
from regrasp.check.subject import matches
from regrasp.check.suites import SUITES, SuiteResult
from regrasp.core.records import Finding
from regrasp.core.schemas import FINDINGS, Curated
from regrasp.profile.schema import Profile

if TYPE_CHECKING:
    from regrasp.check.validation import ExpectationOutcome

CHECKS: tuple[Callable[[CheckedDataset], Iterable[Located]], ...] = (
    find_missing_streams,
    find_slow_streams,
    find_other_units,
    find_dead_channels,
    find_changed_calibration,
    find_drift,
    find_duplicates,
    find_spellings,
)
MOST_FAILURES_SHOWN = 20


@dataclass(frozen=True)
class Verdict:
    """What the checks make of a profile's logs. Pydantic can store all of it but the findings."""

    findings: pa.Table
    """Rows of `schemas.FINDINGS`. One about the whole dataset has no `log_id`."""
    quarantined: Mapping[str, str]
    """The reason for leaving each defective episode out, by its id."""
    suites: tuple[SuiteResult, ...]
    coverage: Coverage
    """Of the episodes that are kept."""
    data_docs: Path | None
    corrections: tuple[BiasCorrection, ...] = ()
    """What `sensor_drift` findings advise, for every channel. Nothing applies them unasked."""


def judge(curated: Curated, profile: Profile, docs_folder: Path | None) -> Verdict:
    """Compare the logs, validate the suites, and write Data Docs if a folder is given."""
    # Great Expectations takes seconds to import, which reading a stored verdict should not cost.
    from regrasp.check.data_docs import write_data_docs
    from regrasp.check.validation import Validator

    dataset, validator = CheckedDataset(curated, profile), Validator()
    found = [(row.pop("log_id"), Finding(**row)) for row in curated.findings.to_pylist()]
    found = _regrade([*found, *compare_logs(dataset)], profile)
    outcomes = {"defects": validator.validate(defect_rules(dataset, _errors(found, dataset)))}
    for name, rules in DECLARED.items():
        outcomes[name] = validator.validate(rules(dataset))
        found += _regrade(_breaches(outcomes[name], dataset), profile)

    found += _regrade(_leaks(dataset, _errors(found, dataset)), profile)
    errors = _errors(found, dataset)
    outcomes["leakage"] = validator.validate(leakage_rules(dataset, errors))
    outcomes["retention"] = validator.validate(retention_rules(dataset, errors))
    found += _breaches(outcomes["leakage"], dataset)
    kept = [
        (episode, dataset.labels[episode_id])
        for episode_id, episode in dataset.episodes.items()
        if episode_id not in errors
    ]
    suites = tuple(_summarise(name, outcomes[name], dataset) for name in SUITES)
    return Verdict(
        findings=_as_table(found),
        quarantined={episode_id: _reason(reasons) for episode_id, reasons in errors.items()},
        suites=suites,
        coverage=measure_coverage(kept, profile),
        data_docs=write_data_docs(docs_folder, suites, outcomes) if docs_folder else None,
        corrections=tuple(estimate_biases(dataset)),
    )


def compare_logs(dataset: CheckedDataset) -> Iterator[Located]:
    """The defects that show only beside other logs."""
    return (located for check in CHECKS for located in check(dataset))


def _leaks(dataset: CheckedDataset, errors: Mapping[str, list[str]]) -> Iterator[Located]:
    for episode_id, reason in leaks_among_kept(dataset, errors).items():
        yield dataset.locate(episode_id, Finding("leakage", "error", reason))


def _regrade(found: Iterable[Located], profile: Profile) -> list[Located]:
    """The findings with the profile's severities. A key with a stream outranks one without."""
    keys = sorted(profile.checks.severity, key=len, reverse=True)
    regraded: list[Located] = []
    for log_id, finding in found:
        names = finding.kind, f"{finding.kind}:{finding.stream}"
        key = next((key for key in keys if any(matches(name, [key]) for name in names)), None)
        severity = profile.checks.severity[key] if key else finding.severity
        if severity != "ignore":
            regraded.append((log_id, replace(finding, severity=severity)))
    return regraded


def _errors(found: Iterable[Located], dataset: CheckedDataset) -> dict[str, list[str]]:
    """The errors that touch each episode, for the episodes that any does."""
    errors = defaultdict(list)
    for log_id, finding in found:
        if finding.severity == "error":
            where = f" in {finding.stream}" if finding.stream else ""
            for episode in dataset.touched_by(log_id, finding):
                errors[episode.episode_id].append(f"{finding.kind}{where}: {finding.message}")
    return dict(sorted(errors.items()))


def _reason(errors: Sequence[str]) -> str:
    return errors[0] if len(errors) == 1 else f"{errors[0]} (And {len(errors) - 1} more.)"


def _breaches(
    outcomes: Iterable["ExpectationOutcome"], dataset: CheckedDataset
) -> Iterator[Located]:
    """A finding for each row that failed a rule, or for the rule if it judges a whole table."""
    for outcome in outcomes:
        rule = outcome.rule
        if outcome.passed or rule.kind is None:
            continue
        if not outcome.failed_rows:
            message = _failed_as_a_whole(outcome)
            yield None, Finding(rule.kind, "error" if rule.blocking else "warning", message)
        for row in outcome.failed_rows:
            value = row.get("value") if isinstance(row.get("value"), int | float) else None
            finding = Finding(rule.kind, "error", rule.explain(row), row.get("stream"), value=value)
            if episode := dataset.episodes.get(row.get("episode_id", "")):
                start_ns = max(row.get("start_ns", episode.start_ns), episode.start_ns)
                end_ns = min(row.get("end_ns", episode.end_ns), episode.end_ns)
                yield episode.log_id, replace(finding, start_ns=start_ns, end_ns=end_ns)
            else:
                yield None, finding


def _failed_as_a_whole(outcome: "ExpectationOutcome") -> str:
    observed = outcome.result.result.get("observed_value")
    return f"{outcome.rule.description} fails: the data has {observed}."


def _summarise(
    name: str, outcomes: Sequence["ExpectationOutcome"], dataset: CheckedDataset
) -> SuiteResult:
    def log_of(row: Row) -> str:
        episode = dataset.episodes.get(row.get("episode_id", ""))
        return f"{episode.log}: " if episode else ""

    failed = [outcome for outcome in outcomes if not outcome.passed]
    failures: list[str] = []
    for outcome in failed:
        sentences = [log_of(row) + outcome.rule.explain(row) for row in outcome.failed_rows]
        failures += sentences or [_failed_as_a_whole(outcome)]
    if len(failures) > MOST_FAILURES_SHOWN:
        failures[MOST_FAILURES_SHOWN:] = [f"And {len(failures) - MOST_FAILURES_SHOWN} more."]
    blocking = any(outcome.rule.blocking for outcome in failed or outcomes)
    return SuiteResult(name, not failed, blocking, len(outcomes), tuple(failures))


def _as_table(found: Iterable[Located]) -> pa.Table:
    rows = [{"log_id": log_id, **vars(finding)} for log_id, finding in dict.fromkeys(found)]
    order = [(name, "ascending") for name in ("log_id", "start_ns", "kind", "stream", "message")]
    return pa.Table.from_pylist(rows, FINDINGS).sort_by(order)
