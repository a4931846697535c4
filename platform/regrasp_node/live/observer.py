"""Hands the node's messages to the workers, and their alerts and problems back to it.

This runs in the node's process and in the light install, and decodes nothing.
"""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from regrasp.core.errors import UsageError, name_some
from regrasp.core.journal import Blindness, Event, ModelLoaded, Tally
from regrasp.core.units import NS_PER_S
from regrasp.profile.schema import Profile
from regrasp_node.live.link import Job, Link
from regrasp_node.live.parcels import (
    Entry,
    Health,
    MaskedPicture,
    Notice,
    Report,
    Score,
    Setup,
    Tick,
    Withheld,
)
from regrasp_node.live.topics import Use, camera_topics, geometry_topics, may_be_video, use_of
from regrasp_node.observer import Message

ZONES = Job("regrasp_node.live.zones:ZoneWatch", 2, 0.04, "Zones are not watched")
VIEWER = Job("regrasp_node.live.viewer:Viewer", 8, 0.03, "There is no live picture")
MASKER = Job("regrasp_node.live.masker:Masker", 10, 0, "No camera is shown", most_newest=1)
FOR_ZONES = ("regrasp_spatial", "mujoco", "scipy")
FOR_VIEW = (*FOR_ZONES, "deface", "rerun")
TICK_NS = NS_PER_S // 10
REPEAT_S = 60
"""A problem that comes and goes is told once in this time."""


@dataclass(frozen=True)
class LiveSettings:
    view: bool = False
    urdf: Path | None = None
    cameras: tuple[str, ...] = ()
    """Topics to show beside the cameras of the model and the profile."""
    port: int | None = None
    """The first of the viewer's three. Left out, the first that are free from 9090."""
    folder: Path | None = None
    """Where the URDF that the profile names may lie."""


class Live:
    """An `Observer`. Without zones and `view` it does nothing.

    `streams` are the model's. `alert` gets a zone and the links that entered it, and `say` a
    sentence for the user. Both may be called from any thread.
    """

    def __init__(
        self,
        profile: Profile,
        settings: LiveSettings,
        streams: Collection[str],
        alert: Callable[[str, str], None],
        say: Callable[[str], None],
    ) -> None:
        if settings.view and (absent := _absent(FOR_VIEW)):
            raise UsageError(
                f"--view needs the full install with Rerun, and this one lacks {absent}. Run "
                'pip install ".[view]" in a clone, or leave --view out.'
            )
        self.topics: set[str] = set()
        """What it needs beside the model's streams."""
        self._settings, self._streams, self._alert, self._say = settings, streams, alert, say
        self._given_urdf = _read_urdf(settings.urdf) if settings.urdf else None
        self._links: dict[Job, Link] = {}
        self._uses: dict[tuple[str, str], Use] = {}
        self._own_problems: list[str] = []
        self._received, self._shown = Counter[str](), Counter[str]()
        self._tick_ns = self._unchecked = 0
        self._told_s: dict[str, float] = {}
        self._telling = threading.Lock()
        self.use(profile)

    def use(self, profile: Profile) -> None:
        """From now on this profile's masks and zones hold. It may add to `topics`."""
        self._profile, self._uses, self._own_problems = profile, {}, []
        jobs = [VIEWER, MASKER] if self._settings.view else []
        if profile.spatial.zones and (absent := _absent(FOR_ZONES)):
            self._own_problems = [
                f"{ZONES.loss}, so entering {name_some(profile.spatial.zones)} raises no alert: "
                f"this install lacks {absent}. Install the whole of regrasp on the robot."
            ]
        elif profile.spatial.zones:
            jobs.append(ZONES)
        setup = Setup(profile, self._urdf(), self._settings.port)
        for link in self._links.values():
            link.outbox.latch(setup)
        started = {job: Link(job, setup, self._hear) for job in jobs if job not in self._links}
        self._links = self._links | started
        if jobs:
            self.topics |= geometry_topics(profile)
        if self._settings.view:
            self.topics |= camera_topics(profile, self._streams, self._settings.cameras)
        self._tell_problems()

    @property
    def problems(self) -> list[str]:
        """Why zones are not watched, or a camera is not shown, right now."""
        links = (link for job, link in self._links.items() if job is not VIEWER or link.has_ended)
        return [*self._own_problems, *(problem for link in links for problem in link.problems)]

    @property
    def _remarks(self) -> list[str]:
        """With what the viewer cannot draw, which is no fault of a robot that has no URDF."""
        return [*self.problems, *(text for link in self._of(VIEWER) for text in link.problems)]

    @property
    def frames(self) -> dict[str, tuple[int, int]]:
        """How many of each camera's frames were shown, and how many not."""
        received, shown = dict(self._received), dict(self._shown)
        return {
            name: (shown.get(name, 0), count - shown.get(name, 0))
            for name, count in received.items()
        }

    def message(self, message: Message) -> None:
        if not self._links:
            return
        topic = message.topic
        if not (use := self._uses.get((topic.name, topic.type))):
            use = self._uses[topic.name, topic.type] = use_of(topic, self._profile)
        if use is Use.POSE:
            for link in self._of(ZONES, VIEWER):
                link.outbox.queue(message, len(message.payload))
        elif use is Use.LATCHED:
            for link in self._of(ZONES, VIEWER):
                link.outbox.latch(message)
        elif use is Use.CALIBRATION:
            for link in self._of(VIEWER):
                link.outbox.replace(topic.name, message)
        elif use is Use.CAMERA:
            self._pass_frame(message)
        self._tick(message.time_ns)

    def score(self, time_ns: int, score: float) -> None:
        for link in self._of(VIEWER):
            link.outbox.queue(Score(time_ns, score))

    def event(self, event: Event) -> None:
        """Tallies come each second, and so let time pass while every topic is silent."""
        for link in self._of(VIEWER):
            if isinstance(event, ModelLoaded | Blindness):
                link.outbox.latch(event)
            elif not isinstance(event, Tally):
                link.outbox.queue(event)
        self._tick(event.time_ns)

    def close(self) -> None:
        links, self._links = self._links, {}
        for link in links.values():
            link.close()
        for name, (shown, skipped) in self.frames.items() if links else ():
            self._say(f"{name}: {shown:,} frames were shown, and {skipped:,} skipped.")

    def _of(self, *jobs: Job) -> list[Link]:
        return [link for job, link in self._links.items() if job in jobs and not link.has_ended]

    def _pass_frame(self, message: Message) -> None:
        for link in self._of(MASKER):
            self._received[message.topic.name] += 1
            if may_be_video(message.payload):
                link.outbox.queue(message, len(message.payload))
            else:
                link.outbox.replace(message.topic.name, message)

    def _tick(self, time_ns: int) -> None:
        if time_ns - self._tick_ns < TICK_NS:
            return
        self._tick_ns = time_ns
        for link in self._of(ZONES, VIEWER):
            link.outbox.queue(Tick(time_ns))
        for link in self._of(VIEWER):
            link.outbox.replace("", Health(tuple(self._remarks), self.frames))
        self._tell_problems()

    def _hear(self, reports: list[Report]) -> None:
        for report in reports:
            match report:
                case Entry(zone, links):
                    self._alert(zone, links)
                case Notice(text):
                    self._say(text)
                case MaskedPicture() | Withheld():
                    self._shown[report.stream] += isinstance(report, MaskedPicture)
                    for link in self._of(VIEWER):
                        link.outbox.replace(report.stream, report)
        self._tell_problems()

    def _tell_problems(self) -> None:
        with self._telling:
            problems, now_s = self._remarks, time.monotonic()
            for link in self._of(ZONES):
                if link.outbox.dropped > self._unchecked:
                    self._unchecked = link.outbox.dropped
                    problems.append("Zones were not watched for a while: the check fell behind.")
            new = [
                text for text in problems if now_s - self._told_s.get(text, -math.inf) > REPEAT_S
            ]
            recent = {text: at for text, at in self._told_s.items() if now_s - at <= REPEAT_S}
            self._told_s = recent | dict.fromkeys(problems, now_s)
        for text in new:
            self._say(text)

    def _urdf(self) -> bytes | None:
        name, folder = self._profile.spatial.urdf, self._settings.folder
        if self._given_urdf or not name or not folder:
            return self._given_urdf
        beside = folder / Path(name).name
        return _read_urdf(beside) if beside.is_file() else None


def _absent(modules: Collection[str]) -> str:
    return name_some(name for name in modules if not find_spec(name))


def _read_urdf(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Give the robot's URDF with --urdf.") from None
