"""Where a release whose logs were read with `as_stored` differs from one whose logs were not."""

from collections.abc import Iterable, Sequence
from itertools import combinations

from regrasp.align.channels import stream_of
from regrasp.core.errors import UsageError, name_some
from regrasp.core.records import Finding
from regrasp.storage.release import Release
from regrasp.storage.rows import among, as_records
from regrasp_runtime.scans import NEAREST

CONVERTED = "converted"


def is_of_scan(channel: str) -> bool:
    """Whether a name `stream:channel` is that of a scan's nearest return in a sector."""
    return channel.rpartition(":")[2].startswith(NEAREST)


def converted_among(channels: Iterable[str], findings: Iterable[Finding]) -> list[str]:
    """The channels of the streams to which a reader applied what their file states."""
    streams = {finding.stream or None for finding in findings if finding.kind == CONVERTED}
    return [name for name in channels if None in streams or stream_of(name) in streams]


def converted_in_one(channels: Sequence[str], one: Release, other: Release) -> list[str]:
    """The channels that one of two releases has as stored, and the other converted or renamed."""
    if one.profile.logs.as_stored == other.profile.logs.as_stored:
        return []
    converting = other if one.profile.logs.as_stored else one
    findings = among(converting.part("findings"), "kind", [CONVERTED])
    changed = set(one.manifest.channels) ^ set(other.manifest.channels)
    changed.update(converted_among(channels, as_records(findings, Finding)))
    return [name for name in channels if name in changed]


def require_one_reading(sources: Sequence[Release]) -> None:
    """A merge must not put two meanings under one channel's name."""
    for one, other in combinations(sources, 2):
        if one.profile.logs.as_stored == other.profile.logs.as_stored:
            continue
        shared = sorted(set(one.manifest.channels) & set(other.manifest.channels))
        if unlike := [*converted_in_one(shared, one, other), *filter(is_of_scan, shared)]:
            earlier, later = (one, other) if one.profile.logs.as_stored else (other, one)
            raise UsageError(
                f"{earlier.pin} has its logs as stored and {later.pin} has not, so they differ in "
                f"what {name_some(unlike)} means. Give their profiles the same as_stored under "
                "[logs], run them again, and merge the new releases."
            )
