"""The expectations of a suite, and their results. Nothing here imports Great Expectations."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from regrasp.check.dataset import CheckedDataset, Located
from regrasp.core.records import Finding

MOST_FAILURES_SHOWN = 20

Row = Mapping[str, Any]
Outcomes = Sequence["ExpectationOutcome"]


@dataclass(frozen=True)
class SuiteRule:
    """An expectation on a table. A row that fails it becomes a finding of `kind`, if one is given.

    The finding takes its episode, stream, span and value from the row's columns of those names.
    """

    description: str
    table: pa.Table
    arguments: Mapping[str, Any]
    explain: Callable[[Row], str]
    kind: str | None = None
    blocking: bool = False
    type: str = "expect_column_values_to_be_between"
    origin: str | None = None
    """Where the user wrote it, for error messages. None if it is one of regrasp's own."""
    expectation: Any = None
    """A team's own Expectation. Without one, it is built from `type` and `arguments`."""


@dataclass(frozen=True)
class ExpectationOutcome:
    """The result of one rule. A rule about a whole table can fail without any row failing."""

    rule: SuiteRule
    passed: bool
    failed_rows: list[Row]
    result: Any
    """Great Expectations' own record, from which Data Docs are drawn."""


@dataclass(frozen=True)
class SuiteResult:
    """The result of one suite. One that is blocking and did not pass stops training."""

    name: str
    passed: bool
    blocking: bool
    expectations: int
    failures: tuple[str, ...]


def findings_of(outcomes: Outcomes, dataset: CheckedDataset) -> Iterator[Located]:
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


def summarise(name: str, outcomes: Outcomes, dataset: CheckedDataset) -> SuiteResult:
    """A suite's result, with a sentence for each of its first failures."""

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


def _failed_as_a_whole(outcome: ExpectationOutcome) -> str:
    observed = outcome.result.result.get("observed_value")
    return f"{outcome.rule.description} fails: the data has {observed}."
