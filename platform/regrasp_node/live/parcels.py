"""What passes between the node and its workers, beside messages and the journal's events."""

from dataclasses import dataclass

from regrasp.core.journal import Event
from regrasp.profile.schema import Profile
from regrasp_node.observer import Message


@dataclass(frozen=True)
class Setup:
    """A worker's first parcel. Another follows each swap of the model."""

    profile: Profile
    urdf: bytes | None = None
    """Without it, the URDF is that of `/robot_description`."""
    port: int | None = None


@dataclass(frozen=True)
class Tick:
    """The node's time, which also passes while a worker's own streams are silent."""

    time_ns: int


@dataclass(frozen=True)
class Score:
    time_ns: int
    value: float


@dataclass(frozen=True)
class MaskedPicture:
    """The only pixels that leave the masker."""

    stream: str
    time_ns: int
    taken_ns: int
    frame_id: str
    size: tuple[int, int]
    """The width and the height."""
    jpeg: bytes


@dataclass(frozen=True)
class Withheld:
    """A camera whose newest frame could not be masked."""

    stream: str


@dataclass(frozen=True)
class Entry:
    zone: str
    links: str


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Health:
    """What the viewer shows of the workers."""

    problems: tuple[str, ...]
    frames: dict[str, tuple[int, int]]
    """How many of each camera's frames were shown, and how many skipped."""


Parcel = Setup | Tick | Score | Message | Event | MaskedPicture | Withheld | Health
Report = MaskedPicture | Withheld | Entry | Notice
