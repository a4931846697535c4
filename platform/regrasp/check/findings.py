"""Run the registered checks, and give their findings the severities that the profile sets."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from numbers import Integral, Real
from typing import Any, get_args

from regrasp.check.dataset import CheckedDataset, Located
from regrasp.check.extension import CHECKS
from regrasp.check.log import CheckedLog, matches
from regrasp.core.errors import ProfileError, list_choices
from regrasp.core.records import Finding, Severity
from regrasp.engine.extensions import naming_errors
from regrasp.profile.schema import Profile

KINDS_FROM_ELSEWHERE = (
    *("array_too_long", "assumed_format", "assumed_rate", "left_out", "truncated", "undecodable"),
    *("coarse_times", "converted", "index_mismatch", "name_mismatch"),
    *("no_time", "out_of_order"),
    *("action_lag", "clock_drift", "clock_jump", "clock_offset"),
    *("cut_out", "stray_messages"),
    *("erased_part", "masked", "no_embeddings", "no_media", "privacy", "withheld"),
    *("journal", "no_geometry", "step_failed", "unlabelled"),
    *("expectation", "leakage", "out_of_range"),
)
"""The kinds of finding that suites and other steps report, and no check does."""
FIELD_TYPES = {
    "message": (str, "text"),
    "stream": (str | None, "a stream's name"),
    "start_ns": (Integral | None, "whole nanoseconds"),
    "end_ns": (Integral | None, "whole nanoseconds"),
    "value": (Real | None, "a number"),
}


def finding_kinds() -> list[str]:
    """Every kind of finding, those of a team's checks included."""
    of_checks = (kind for check in CHECKS.values() for kind in check.kinds)
    return sorted({*KINDS_FROM_ELSEWHERE, *of_checks})


def refuse_unknown_kinds(profile: Profile) -> None:
    """The profile cannot do this when it is read, as it does not know which checks there are."""
    kinds = finding_kinds() if profile.checks.severity else []
    for key in profile.checks.severity:
        if (kind := key.partition(":")[0]) not in kinds:
            raise ProfileError(
                f'regrasp.toml: checks.severity: no finding is of kind "{kind}". '
                f"The kinds are: {list_choices(kind, kinds)}."
            )


def with_severities(found: Iterable[Located], profile: Profile) -> Iterator[Located]:
    """The findings with the profile's severities. A key with a stream outranks one without."""
    keys = sorted(profile.checks.severity, key=len, reverse=True)

    @cache
    def key_for(kind: str, stream: str | None) -> str | None:
        names = kind, f"{kind}:{stream}"
        return next((key for key in keys if any(matches(name, [key]) for name in names)), None)

    for log_id, finding in found:
        if (key := key_for(finding.kind, finding.stream)) is None:
            yield log_id, finding
        elif (severity := profile.checks.severity[key]) != "ignore":
            yield log_id, replace(finding, severity=severity)


def run_checks(checked: CheckedLog | CheckedDataset) -> Iterator[Any]:
    """The findings that show in one log alone, or with their logs' ids those across logs."""
    across_logs = isinstance(checked, CheckedDataset)
    for name, extension in CHECKS.extensions().items():
        if extension.value.across_logs != across_logs:
            continue
        with naming_errors(extension.code, f'the check "{name}"'):
            found = list(extension.value.function(checked))
            if extension.code:
                found = _validated(found, checked)
        yield from found


def _validated(found: list[Any], checked: CheckedLog | CheckedDataset) -> list[Any]:
    """What a team's check yielded, if it can be stored as regrasp's own findings are."""
    kinds = finding_kinds() if found else []
    if isinstance(checked, CheckedLog):
        return [_valid_finding(finding, kinds) for finding in found]
    log_ids = {None, *checked.curated.logs["log_id"].to_pylist()}
    for pair in found:
        if not (isinstance(pair, tuple) and len(pair) == 2 and pair[0] in log_ids):
            raise TypeError(f"It yielded {pair!r:.60}. Yield a log's id or None, and a Finding.")
    return [(log_id, _valid_finding(finding, kinds)) for log_id, finding in found]


def _valid_finding(finding: object, kinds: list[str]) -> Finding:
    if not isinstance(finding, Finding):
        raise TypeError(f"It yielded {finding!r:.60}. Yield a regrasp.Finding.")
    if finding.kind not in kinds:
        raise ValueError(f'It yielded the kind "{finding.kind}". List that in its `kinds`.')
    if finding.severity not in get_args(Severity):
        choices = ", ".join(get_args(Severity))
        raise ValueError(f'It yielded the severity "{finding.severity}". Use one of: {choices}.')
    for field, (allowed, wanted) in FIELD_TYPES.items():
        if not isinstance(value := getattr(finding, field), allowed):
            raise TypeError(f"It yielded {field}={value!r:.60}. Give {wanted}.")
    times_ns = finding.start_ns, finding.end_ns
    start_ns, end_ns = (None if time_ns is None else int(time_ns) for time_ns in times_ns)
    if start_ns is not None and end_ns is not None and end_ns < start_ns:
        raise ValueError("It yielded a finding that ends before it starts. Swap its times.")
    value = None if finding.value is None else float(finding.value)
    return replace(finding, start_ns=start_ns, end_ns=end_ns, value=value)
