"""What was masked of each stream over all logs, for the report, the terminal and Dagster."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from regrasp.core.roles import IMAGE_ROLES
from regrasp.deidentify.lineage import Applied
from regrasp.deidentify.shares import DECIMALS, MaskedShares, largest_first


@dataclass(frozen=True)
class MaskedStream:
    """One camera, depth stream or cloud over all logs. Shares are of its pixels, from 0 to 1."""

    stream: str
    treatment: str
    logs: int
    frames: int
    masked_share: float
    masked_as: dict[str, float]
    worst_frame_share: float


def by_stream(
    shares: Mapping[str, Sequence[MaskedShares]], log_ids: Iterable[str]
) -> dict[str, dict[str, MaskedShares]]:
    """The records of some logs, by stream and then by log."""
    streams: defaultdict[str, dict[str, MaskedShares]] = defaultdict(dict)
    for log_id in log_ids:
        for own in shares.get(log_id, ()):
            streams[own.stream][log_id] = own
    return dict(streams)


def summarise(
    applied: Mapping[str, Sequence[Applied]], streams: Mapping[str, Mapping[str, MaskedShares]]
) -> list[MaskedStream]:
    """Every camera, and each cloud that lost points. The most masked come first."""
    summaries = []
    for stream, by_log in streams.items():
        done = [own for log_id in by_log for own in applied[log_id] if own.stream == stream]
        frames = sum(own.frames for own in by_log.values())
        by_kind: defaultdict[str, float] = defaultdict(float)
        for own in by_log.values():
            for kind, share in own.by_kind.items():
                by_kind[kind] += share * own.frames / frames
        if by_kind or done[0].role in IMAGE_ROLES:
            masked_as = largest_first(by_kind)
            summaries.append(
                MaskedStream(
                    stream,
                    "; ".join(sorted({own.treatment for own in done})),
                    len(by_log),
                    frames,
                    round(sum(masked_as.values()), DECIMALS),
                    masked_as,
                    max(own.most for own in by_log.values()),
                )
            )
    return sorted(summaries, key=lambda summary: (-summary.masked_share, summary.stream))
