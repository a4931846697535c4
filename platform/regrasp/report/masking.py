"""The report's account of what was masked: each camera's shares, with a few of its frames."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow.compute as pc

from regrasp.check.dataset import CheckedDataset, Located
from regrasp.core.records import Episode, Finding
from regrasp.core.roles import MEDIA_ROLES, Role
from regrasp.core.units import NS_PER_S
from regrasp.deidentify import large_masks
from regrasp.deidentify.lineage import Applied
from regrasp.deidentify.shares import MaskedShares
from regrasp.deidentify.summary import MaskedStream, by_stream, summarise
from regrasp.report.frames import StoredFrames, as_jpeg

MOST_WITH_SAMPLES = 12
LONGEST_SIDE_PX = 384


@dataclass(frozen=True)
class Place:
    """An episode or a frame, so many seconds into its log, with the share of it that is masked."""

    log: str
    offset_s: float
    share: float
    episode_id: str | None = None


@dataclass(frozen=True)
class SampleFrame:
    caption: str
    place: Place
    jpeg: str


@dataclass(frozen=True)
class MaskedCamera:
    """One stream over all logs. `warning` is that of the log in which most is masked."""

    summary: MaskedStream
    worst_episode: Place | None
    logs_warned: int
    warning: Finding | None
    samples: Sequence[SampleFrame]


@dataclass(frozen=True)
class Masking:
    """What became of the media. The most masked cameras come first, and only those have samples."""

    cameras: Sequence[MaskedCamera] = ()
    microphones: Sequence[tuple[tuple[str, str], int]] = ()
    """Each stream and what is stored of it, with the number of logs."""
    lost: Sequence[tuple[str, int]] = ()
    """Each stream that could not be de-identified, with the number of logs."""

    def __bool__(self) -> bool:
        return bool(self.cameras or self.microphones or self.lost)


def describe_masking(
    dataset: CheckedDataset,
    findings: Sequence[Located],
    applied: Mapping[str, Sequence[Applied]],
    shares: Mapping[str, Sequence[MaskedShares]],
    frames_of: Callable[[str], StoredFrames],
) -> Masking:
    """`applied` and `shares` are by log, and `frames_of` opens the stored frames of a log."""
    if not len(media := _media_streams(dataset)):
        return Masking()
    listed = dataset.curated.logs.select(["log_id", "log", "start_ns"]).to_pylist()
    logs = _Logs({row["log_id"]: (row["log"], row["start_ns"]) for row in listed}, frames_of)
    streams = by_stream(shares, logs.names_and_starts_ns)
    warnings = large_masks.by_stream(finding for _, finding in findings)
    cameras = []
    for rank, summary in enumerate(summarise(applied, streams)):
        by_log, warned = streams[summary.stream], warnings.get(summary.stream, [])
        worst = logs.worst_episode(by_log, dataset.episodes_of_log)
        samples = list(logs.samples(by_log)) if rank < MOST_WITH_SAMPLES else []
        cameras.append(MaskedCamera(summary, worst, len(warned), next(iter(warned), None), samples))
    done = {(log_id, own.stream): own for log_id in applied for own in applied[log_id]}
    heard = (done[key] for key in media if key in done and done[key].role == Role.AUDIO)
    return Masking(
        cameras,
        sorted(Counter((own.stream, own.treatment) for own in heard).items()),
        Counter(stream for log_id, stream in media if (log_id, stream) not in done).most_common(),
    )


def _media_streams(dataset: CheckedDataset) -> list[tuple[str, str]]:
    """Each log's id with each of its streams that should have media."""
    has_media = pc.field("role").isin(list(MEDIA_ROLES)) & (pc.field("count") > 0)
    streams = dataset.curated.streams.filter(has_media)
    return list(zip(streams["log_id"].to_pylist(), streams["stream"].to_pylist(), strict=True))


@dataclass(frozen=True)
class _Logs:
    names_and_starts_ns: Mapping[str, tuple[str, int]]
    frames_of: Callable[[str], StoredFrames]

    def worst_episode(
        self, by_log: Mapping[str, MaskedShares], episodes: Mapping[str, Sequence[Episode]]
    ) -> Place | None:
        shares = {
            episode: own.between(*episode.span_ns)
            for log_id, own in by_log.items()
            if own.by_kind
            for episode in episodes.get(log_id, ())
        }
        if not any(shares.values()):
            return None
        worst = max(shares, key=shares.__getitem__)
        return self._place(worst.log_id, worst.start_ns, shares[worst], worst.episode_id)

    def samples(self, by_log: Mapping[str, MaskedShares]) -> Iterator[SampleFrame]:
        """The most masked frame of two logs, and the median frame of the median log."""
        masked = (log_id for log_id, own in by_log.items() if own.most)
        worst = sorted(masked, key=lambda log_id: -by_log[log_id].most)
        captions = "Most masked", "Most masked in another log"
        chosen = [
            (caption, log_id, by_log[log_id].most_ns, by_log[log_id].most)
            for caption, log_id in zip(captions, worst, strict=False)
        ]
        usual = sorted(by_log, key=lambda log_id: by_log[log_id].mean)[len(by_log) // 2]
        chosen.append(("Typical", usual, by_log[usual].typical_ns, by_log[usual].typical))
        for caption, log_id, time_ns, share in chosen:
            if frame := self.frames_of(log_id).near(by_log[log_id].stream, time_ns):
                place = self._place(log_id, time_ns, share)
                yield SampleFrame(caption, place, as_jpeg(frame.data, LONGEST_SIDE_PX))

    def _place(self, log_id: str, time_ns: int, share: float, episode: str | None = None) -> Place:
        name, start_ns = self.names_and_starts_ns[log_id]
        return Place(name, (time_ns - start_ns) / NS_PER_S, share, episode)
