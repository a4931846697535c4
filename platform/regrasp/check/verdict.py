"""Judge a profile's logs together: what is wrong, what is left out, and whether to train."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from regrasp.check.across_logs.drift import BiasCorrection, estimate_biases
from regrasp.check.coverage import Coverage, measure_coverage
from regrasp.check.dataset import CheckedDataset, Located
from regrasp.check.expectations import Quarantine
from regrasp.check.extension import SUITES, ProfileRules, ReleaseRules
from regrasp.check.findings import refuse_unknown_kinds, run_checks, with_severities
from regrasp.check.suites import SuiteResult, SuiteRule, findings_of, summarise
from regrasp.core.records import Finding
from regrasp.core.schemas import FINDINGS, Curated
from regrasp.profile.schema import Profile
from regrasp.storage.rows import as_records


@dataclass(frozen=True)
class Verdict:
    """The result of checking a profile's logs. Pydantic can store all but the findings."""

    findings: pa.Table
    """Rows of `schemas.FINDINGS`. One about the whole dataset has no `log_id`."""
    quarantined: Mapping[str, str]
    """The reason for leaving each defective episode out, by its id."""
    suites: tuple[SuiteResult, ...]
    coverage: Coverage
    """Of the episodes that are kept."""
    data_docs: Path | None
    corrections: tuple[BiasCorrection, ...] = ()
    """What `sensor_drift` findings advise, for every channel. regrasp never applies them."""


def judge(curated: Curated, profile: Profile, docs_folder: Path | None) -> Verdict:
    """Compare the logs, validate the suites, and write Data Docs if a folder is given."""
    # Great Expectations takes seconds to import, which reading a stored verdict should not cost.
    from regrasp.check.validation import Validator, team_rules, write_data_docs

    refuse_unknown_kinds(profile)
    dataset = CheckedDataset(curated, profile)
    log_ids = curated.findings["log_id"].to_pylist()
    stored = zip(log_ids, as_records(curated.findings, Finding), strict=True)
    found = list(with_severities([*stored, *run_checks(dataset)], profile))
    defects = _errors(found, dataset)

    # A team's function may open a context of its own, so ours is opened after they have run.
    rules: dict[str, list[SuiteRule]] = {}
    for suite in SUITES.values():
        if isinstance(suite.expectations, ProfileRules):
            rules[suite.name] = list(suite.expectations.generate(dataset))
        elif not isinstance(suite.expectations, ReleaseRules):
            rules[suite.name] = list(team_rules(suite, dataset))
    validator = Validator()
    outcomes = {name: validator.validate(name, rules[name]) for name in rules}
    for of_suite in outcomes.values():
        found += with_severities(findings_of(of_suite, dataset), profile)

    quarantine = Quarantine(dataset, _errors(found, dataset), defects)
    leaking = quarantine.leaks.items()
    leaks = (dataset.locate(key, Finding("leakage", "error", reason)) for key, reason in leaking)
    if reported := list(with_severities(leaks, profile)):
        found += reported
        quarantine = replace(quarantine, errors=_errors(found, dataset))
    for suite in SUITES.values():
        if isinstance(suite.expectations, ReleaseRules):
            generated = suite.expectations.generate(quarantine)
            outcomes[suite.name] = validator.validate(suite.name, generated)
            found += findings_of(outcomes[suite.name], dataset)

    suites = tuple(summarise(name, outcomes[name], dataset) for name in SUITES.extensions())
    labelled = [(episode, dataset.labels[episode.episode_id]) for episode in quarantine.kept]
    return Verdict(
        findings=_as_table(found),
        quarantined={key: _reason(errors) for key, errors in quarantine.errors.items()},
        suites=suites,
        coverage=measure_coverage(labelled, profile),
        data_docs=write_data_docs(docs_folder, suites, outcomes) if docs_folder else None,
        corrections=tuple(estimate_biases(dataset)),
    )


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


def _as_table(found: Iterable[Located]) -> pa.Table:
    rows = [{"log_id": log_id, **vars(finding)} for log_id, finding in dict.fromkeys(found)]
    order = [(name, "ascending") for name in ("log_id", "start_ns", "kind", "stream", "message")]
    return pa.Table.from_pylist(rows, FINDINGS).sort_by(order)
