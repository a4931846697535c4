"""A ring buffer that keeps the time around alarms, takeovers and verdicts, and some quiet time."""

import socket
import uuid
from collections import deque
from dataclasses import dataclass, field, replace
from pathlib import Path

from regrasp.core.errors import UsageError
from regrasp.core.journal import (
    JOURNAL,
    LONGEST_TEXT,
    SCORE,
    Blindness,
    ClipBegan,
    Event,
    ModelLoaded,
    Reason,
    Tally,
    Verdict,
)
from regrasp.core.roles import Role, is_static_tf
from regrasp.core.series import to_ns
from regrasp.core.units import NS_PER_S
from regrasp.ingest.bags.messages import Topic
from regrasp.ingest.bags.roles import KINDS
from regrasp_node.clip_files import BY_WORTH, Clip, ClipFiles, size_of
from regrasp_node.observer import Message
from regrasp_node.routes import ANY_OBJECT

JOURNAL_TOPIC = Topic(JOURNAL, "regrasp.Event", "json", "jsonschema", ANY_OBJECT)
SCORE_SCHEMA = b'{"type": "object", "properties": {"score": {"type": "number"}}}'
SCORE_TOPIC = Topic(SCORE, "regrasp.Score", "json", "jsonschema", SCORE_SCHEMA)
REASONS: dict[str, Reason] = {
    "alarm": "alarm",
    "choice": "alarm",
    "recovery_began": "recovery",
    "recovery_ended": "recovery",
    "outcome": "recovery",
    "takeover": "takeover",
    "verdict": "verdict",
    "alert": "alert",
}
STANDING_KINDS = {*KINDS[Role.CALIBRATION], "String", "Bool", "AudioInfo"}
"""Such a message may be sent once, and holds until the next."""
MOST_STATIC_TRANSFORMS = 64
LATE_VERDICT_NS = 20 * NS_PER_S
"""A missed failure is marked late, so the ring holds this much more than `before_s`."""
LONGEST_CLIP_NS = 600 * NS_PER_S
FEWEST_CLIPS_ON_DISK = 4
RETRY_NS = 60 * NS_PER_S
LONGEST_PAUSE_OF_WORK_NS = NS_PER_S
BATCH_NS, BATCH_BYTES = NS_PER_S // 10, 1 << 20
LEAST_DISK_BYTES, LONGEST_MARGIN_S = 1 << 20, 600


@dataclass(frozen=True)
class RecorderSettings:
    robot: str = field(default_factory=socket.gethostname)
    before_s: float = 20
    after_s: float = 10
    quiet_share: float = 0.02
    """Of the time at work. With 1, everything is kept."""
    most_bytes: int = 2 * 10**9
    """On disk."""
    ring_bytes: int = 256 * 10**6
    """In memory. Large pictures fill it in less than `before_s`."""

    def __post_init__(self) -> None:
        if not (0 <= self.before_s <= LONGEST_MARGIN_S and 0 < self.after_s <= LONGEST_MARGIN_S):
            raise UsageError(f"--before and --after are seconds, up to {LONGEST_MARGIN_S}.")
        if not 0 <= self.quiet_share <= 1:
            raise UsageError("--quiet-share is a share of the time, from 0 to 1.")
        if min(self.most_bytes, self.ring_bytes) < LEAST_DISK_BYTES:
            raise UsageError("The limits on disk and in memory must each be at least 2 MB.")
        if not 0 < len(self.robot) <= LONGEST_TEXT:
            raise UsageError(f"--robot is a name of 1 to {LONGEST_TEXT} characters.")


class Recorder:
    """An observer that writes clips. They never overlap, and each can be read alone."""

    def __init__(self, folder: str | Path, settings: RecorderSettings | None = None) -> None:
        self.settings = settings = settings or RecorderSettings()
        self.files = ClipFiles(Path(folder), settings.robot, settings.most_bytes)
        self.session = uuid.uuid4().hex[:12]
        self.short_ring_s: float | None = None
        """How far back the ring reaches, if its memory cut that below `before_s`."""
        self._before_ns, self._after_ns = to_ns(settings.before_s), to_ns(settings.after_s)
        self._ring: deque[tuple[Message, Event | None]] = deque()
        self._ring_size = 0
        self._clip: Clip | None = None
        self._batch: list[Message] = []
        self._batch_size = self._until_ns = self._now_ns = self._worked_ns = 0
        self._no_quiet_until_ns = 0
        self._kept_until_ns: dict[Reason, int] = {}
        self._last_message_ns: int | None = None
        # What was so just before the ring's first entry, with which a clip begins.
        self._standing: dict[str, dict[bytes, Message]] = {}
        self._state: dict[str, Event] = {}
        self._tallies: dict[str, Tally] = {}

    def message(self, message: Message) -> None:
        self._add(message, None)
        if self._last_message_ns is not None:
            pause_ns = message.time_ns - self._last_message_ns
            self._worked_ns += min(pause_ns, LONGEST_PAUSE_OF_WORK_NS)
        self._last_message_ns = message.time_ns
        share = self.settings.quiet_share
        is_due = share == 1 or self._worked_ns * share >= self._before_ns + self._after_ns
        if is_due and message.time_ns >= self._no_quiet_until_ns:
            self._worked_ns = 0
            self._keep("quiet", message.time_ns - self._before_ns)
        if self._ring:
            self._trim(message.time_ns)

    def score(self, time_ns: int, score: float) -> None:
        self._add(Message(SCORE_TOPIC, time_ns, b'{"score": %.6g}' % score), None)

    def event(self, event: Event) -> None:
        if isinstance(event, Tally):
            self._pass_time(event.time_ns)
            self._tallies[event.model] = event
            self._hand_over()
            return
        self._add(_as_message(event), event)
        if reason := REASONS.get(event.event):
            is_missed = isinstance(event, Verdict) and event.judgement == "missed"
            self._keep(reason, event.time_ns - self._before_ns - is_missed * LATE_VERDICT_NS)
            self._hand_over()

    def close(self) -> None:
        """The last moments are kept too, since their clip says how long each model served."""
        if not self._clip and self._last_message_ns is not None:
            self._keep("quiet", self._last_message_ns - self._before_ns)
        self._end_clip()
        self.files.close()

    def _add(self, message: Message, event: Event | None) -> None:
        self._pass_time(message.time_ns)
        if not self._clip:
            self._ring.append((message, event))
            self._ring_size += size_of(message)
            return
        self._note(message, event)
        self._batch.append(message)
        self._batch_size += len(message.payload)
        if self._batch_size > BATCH_BYTES or message.time_ns - self._batch[0].time_ns > BATCH_NS:
            self._hand_over()

    def _pass_time(self, time_ns: int) -> None:
        if self._clip and self._clip is self.files.abandoned:
            self._end_clip()
            self._no_quiet_until_ns = time_ns + RETRY_NS
        if (clip := self._clip) and time_ns > self._now_ns:
            is_large = clip.size * FEWEST_CLIPS_ON_DISK > self.settings.most_bytes
            if time_ns > self._until_ns:
                self._end_clip()
            elif is_large or time_ns - clip.start_ns > LONGEST_CLIP_NS:
                self._end_clip()
                self._now_ns = time_ns
                ongoing = (own for own, end_ns in self._kept_until_ns.items() if end_ns >= time_ns)
                self._begin_clip(max(ongoing, key=BY_WORTH.index))
        self._now_ns = time_ns

    def _trim(self, time_ns: int) -> None:
        """Only the robot's messages push old ones out, so a silence keeps what led up to it."""
        ring, oldest_ns = self._ring, time_ns - self._before_ns - LATE_VERDICT_NS
        while ring and (
            ring[0][0].time_ns < oldest_ns or self._ring_size > self.settings.ring_bytes
        ):
            reach_ns = time_ns - self._drop().time_ns
            self.short_ring_s = reach_ns / NS_PER_S if reach_ns < self._before_ns else None

    def _drop(self) -> Message:
        message, event = self._ring.popleft()
        self._ring_size -= size_of(message)
        self._note(message, event)
        return message

    def _note(self, message: Message, event: Event | None) -> None:
        topic = message.topic
        if isinstance(event, ModelLoaded | Blindness):
            self._state[event.event] = event
        elif message.is_sparse or topic.kind in STANDING_KINDS:
            self._standing[topic.name] = {b"": message}
        elif is_static_tf(topic.name):
            # Each publisher sends its own part of the tree once.
            parts = self._standing.setdefault(topic.name, {})
            parts[message.payload] = message
            if len(parts) > MOST_STATIC_TRANSFORMS:
                del parts[next(iter(parts))]

    def _keep(self, reason: Reason, since_ns: int) -> None:
        self._until_ns = self._kept_until_ns[reason] = self._now_ns + self._after_ns
        if self._clip:
            self._clip.reason = max(self._clip.reason, reason, key=BY_WORTH.index)
            return
        while self._ring and self._ring[0][0].time_ns < since_ns:
            self._drop()
        self._begin_clip(reason)

    def _begin_clip(self, reason: Reason) -> None:
        start_ns = self._ring[0][0].time_ns if self._ring else self._now_ns
        if "model" not in self._state:
            self._drop()
        self._clip = Clip(start_ns, reason)
        model, blindness = self._state["model"], self._state.get("blind")
        began = ClipBegan(
            time_ns=start_ns,
            model=model.model,
            session=self.session,
            robot=self.settings.robot,
            reason=reason,
        )
        events = [began, model]
        events += [blindness] if isinstance(blindness, Blindness) and blindness.streams else []
        self._batch = [_as_message(own.model_copy(update={"time_ns": start_ns})) for own in events]
        standing = (message for parts in self._standing.values() for message in parts.values())
        self._batch += [replace(message, time_ns=start_ns) for message in standing]
        self._batch += [message for message, _ in self._ring]
        for message, event in self._ring:
            self._note(message, event)
        self._ring.clear()
        self._ring_size = 0
        self._hand_over()

    def _end_clip(self) -> None:
        if clip := self._clip:
            self._hand_over()
            at_end = {"time_ns": self._now_ns}
            self._batch = [
                _as_message(own.model_copy(update=at_end)) for own in self._tallies.values()
            ]
            self._hand_over()
            self.files.finish(clip)
            self._clip = None

    def _hand_over(self) -> None:
        if self._clip and self._batch:
            self.files.write(self._clip, self._batch)
            self._batch, self._batch_size = [], 0


def _as_message(event: Event) -> Message:
    return Message(JOURNAL_TOPIC, event.time_ns, event.model_dump_json().encode())
