"""The `[spatial]` section."""

from pydantic import Field, PositiveFloat

from regrasp.profile.section import Section


class Zone(Section):
    """A box along the axes of a frame, in metres."""

    centre: tuple[float, float, float]
    """Its middle."""
    size: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    """The lengths of its sides."""
    frame: str | None = None
    """Left out, the fixed frame. On a mesh, the mesh's own."""
    shared: bool = False
    """Whether one robot at a time may be inside. Otherwise none may."""


class KnownObject(Section):
    """An object whose pose is to be found."""

    mesh: str
    """An STL, OBJ or PLY file in metres, absolute or relative to the logs."""
    forbidden: dict[str, Zone] = {}
    """Parts that must not be grasped, by name."""


class SpatialSettings(Section):
    """What labels in space need beyond the logs."""

    urdf: str | None = None
    """The robot's URDF, absolute or relative to the logs. Left out, `/robot_description`."""
    joints: dict[str, str] = {}
    """The channel of each joint that the logs name otherwise, as `stream:channel`."""
    frame: str | None = None
    """The fixed frame, with z up. Left out, the root of the tf tree."""
    end_effector: str | None = None
    """A link or frame. Left out, the link that is called tool, tcp, gripper or hand."""
    payload_kg: dict[str, PositiveFloat] = {}
    """Masses that the URDF lacks, by the link or frame at which each lies."""
    robots: dict[str, str] = {}
    """Where a log holds several robots, a pattern for each one's links: `{ left = "left_*" }`."""
    zones: dict[str, Zone] = {}
    objects: dict[str, KnownObject] = {}
    largest_object_m: float = Field(default=1.2, gt=0)
    """What is longer than this is a wall or furniture."""
    views_hz: float = Field(default=5, ge=0, le=1000)
    """How many images and clouds of each second are searched. With 0, none."""
