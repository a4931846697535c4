"""A node's clips as episodes. A clip begins and ends at any point of the robot's work.

Which seconds a node keeps depends on its model's alarms, so clips would bias a score. They go to
training, unless a held-out log shows the same work.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from regrasp.align.episodes import cut_episodes
from regrasp.align.grouping import EpisodeSpan, Grouping, LogIdentity
from regrasp.core.errors import ProfileError
from regrasp.core.journal import Alarmed, ClipBegan, Event, RecoveryBegan, Takeover, Verdict
from regrasp.core.labels.kinds import CLIP, IN_CLIPS_COLUMN, IN_JOURNAL
from regrasp.core.records import Label, Log, group_by
from regrasp.core.series import Span, overlaps
from regrasp.profile.align import EpisodeSettings

SESSION_DIGITS = 8


def labels_of_clip(start: ClipBegan, stated: Sequence[Label]) -> Iterator[Label]:
    """Why it was kept, and which robot it is of unless the user has said."""
    yield Label(CLIP, start.reason, version=IN_JOURNAL)
    if start.robot and not any(label.kind == "robot" for label in stated):
        yield Label("robot", start.robot, version=IN_JOURNAL)


def without_whole_verdicts(of_columns: Sequence[Label]) -> Iterator[Label]:
    """A flag that stays off for a few seconds does not say how the task went."""
    for label in of_columns:
        if label.kind not in ("failure", "outcome"):
            yield label
        elif label.start_ns is not None:
            yield replace(label, version=IN_CLIPS_COLUMN) if label.kind == "failure" else label


def cut_clip(
    log: Log, labels: Sequence[Label], settings: EpisodeSettings, events: Sequence[Event]
) -> list[Span]:
    """Its attempts, and what lies between those if something happened there, or else all of it."""
    try:
        attempts = cut_episodes(log, labels, settings)
    except ProfileError:
        attempts = []  # No attempt was marked in these few seconds.
    first_ns, last_ns = log.span_ns
    edges = [first_ns - 1, *chain.from_iterable(attempts), last_ns + 1]
    between = [(end + 1, start - 1) for end, start in zip(edges[::2], edges[1::2], strict=True)]
    moments = [(time_ns, time_ns) for time_ns in _moments(events)]
    eventful = [span for span in between if span[0] < span[1] and overlaps(span, moments)]
    return sorted([*attempts, *eventful]) or [log.span_ns]


def hosts_of(
    clips: Sequence[EpisodeSpan],
    others: Sequence[EpisodeSpan],
    recordings: Mapping[str, LogIdentity],
    grouping: Grouping,
) -> Iterator[int | None]:
    """For each clip's attempt, the place of another log's attempt whose split it must share.

    That one has the same `group` label, the same recording or the same moment of the same robot.
    Where whole days or stated groups are held out, the same day is enough. A node's robot is by
    default its computer's name, so one that no other log names may be any.
    """
    places = range(len(others) if clips else 0)
    by_log, by_group, by_day = (
        group_by(places, lambda place, field=field: getattr(others[place], field))  # type: ignore[misc]
        for field in ("log_id", "group", "day")
    )

    robots = {others[place].robot for place in places}

    def candidates(clip: EpisodeSpan) -> Collection[int]:
        if clip.group:
            return by_group.get(clip.group, ())
        if twins := [at for twin in recordings[clip.log_id].twins for at in by_log.get(twin, ())]:
            return twins
        return [
            place
            for place in (by_day.get(clip.day, ()) if clip.day else ())
            if others[place].robot in (None, clip.robot) or clip.robot not in robots
            if grouping == "day" or others[place].group or _apart_ns(clip, others[place]) <= 0
        ]

    for clip in clips:
        nearness = ((_apart_ns(clip, others[place]), place) for place in candidates(clip))
        yield min(nearness, default=(0, None))[1]


def own_group(clip: EpisodeSpan) -> str:
    """Its robot and day, or its session if the robot's clock tells no day."""
    when = clip.day or (clip.session or "")[:SESSION_DIGITS]
    return clip.group or "-".join(filter(None, (clip.robot, when)))


def _apart_ns(one: EpisodeSpan, other: EpisodeSpan) -> int:
    """Negative if the two overlap."""
    return max(one.start_ns, other.start_ns) - min(one.end_ns, other.end_ns)


def _moments(events: Sequence[Event]) -> Iterator[int]:
    for event in events:
        if isinstance(event, Verdict):
            yield event.about_ns
        elif isinstance(event, Alarmed | RecoveryBegan | Takeover):
            yield event.time_ns
