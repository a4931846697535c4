"""A release's channels in the robot's own order. Its manifest lists them by the alphabet."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from regrasp.core.roles import MEDIA_ROLES, Quantity, Role, channel_role, quantity_of
from regrasp.core.spelling import in_natural_order
from regrasp.storage.files import read_files
from regrasp.storage.release import Release


@dataclass(frozen=True)
class Channel:
    """A channel of a release, with the role that its profile gives it."""

    stream: str
    column: str
    role: Role = Role.SIGNAL
    is_recorded: bool = False
    """False for a figure that regrasp worked out, such as a camera's brightness."""

    @property
    def name(self) -> str:
        return f"{self.stream}:{self.column}"

    @property
    def is_command(self) -> bool:
        return channel_role(self.role, self.column) is Role.COMMAND

    @property
    def is_joint_position(self) -> bool:
        is_of_joints = channel_role(self.role, self.column) is Role.JOINTS
        quantity = quantity_of(self.stream, self.role, self.column)
        return is_of_joints and quantity is Quantity.POSITION


def in_robot_order(release: Release) -> list[Channel]:
    """Streams by name, and each one's columns as its messages or files have them.

    Where logs differ in that, most of them decide. Names that no stream lists come last.
    """
    orders: defaultdict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    known: dict[str, Channel] = {}
    for log_id, files in release.files.items():
        profile = release.profile_of(log_id)
        for row in read_files(release.folder.lake, "streams", files).to_pylist():
            stream, columns = row["stream"], tuple(row["channels"])
            settings = profile.stream(stream)
            stream_role = settings.role or Role(row["role"])
            is_recorded = not {stream_role, Role(row["role"])} & MEDIA_ROLES
            for column in () if columns in orders[stream] else columns:
                role = settings.role_of(column) or stream_role
                known.setdefault(f"{stream}:{column}", Channel(stream, column, role, is_recorded))
            orders[stream][columns] += 1
    listed = (
        f"{stream}:{column}"
        for stream in sorted(orders, key=in_natural_order)
        for column in _merged([columns for columns, _ in orders[stream].most_common()])
    )
    released = set(release.manifest.channels)
    unlisted = sorted(released - known.keys(), key=in_natural_order)
    recorded = [known[name] for name in dict.fromkeys(listed) if name in released]
    parts = (name.rpartition(":") for name in unlisted)
    return [*recorded, *(Channel(stream, column) for stream, _, column in parts)]


def state_and_action(channels: Sequence[Channel]) -> tuple[list[Channel], list[Channel]]:
    """What the robot sensed, led by the streams of its joints' positions, and what it was told."""
    recorded = [channel for channel in channels if channel.is_recorded]
    state = [channel for channel in recorded if not channel.is_command]
    of_joints = {channel.stream for channel in state if channel.is_joint_position}
    state.sort(key=lambda channel: channel.stream not in of_joints)
    return state, [channel for channel in recorded if channel.is_command]


def matching_state(action: Sequence[Channel], state: Sequence[Channel]) -> list[Channel]:
    """With commands that name their joints in the order that the state has those joints."""
    joints = [_field_and_joint(channel)[1] for channel in state if channel.is_joint_position]
    places = {joint: place for place, joint in enumerate(dict.fromkeys(joints))}
    matched = []
    for _, run in groupby(action, lambda channel: (channel.stream, _field_and_joint(channel)[0])):
        commands = list(run)
        names = [_field_and_joint(command)[1] for command in commands]
        if all(name in places and not name.isdecimal() for name in names):
            commands.sort(key=lambda command: places[_field_and_joint(command)[1]])
        matched += commands
    return matched


def _field_and_joint(channel: Channel) -> tuple[str, str]:
    field, _, joint = channel.column.rpartition(".")
    return field, joint


def _merged(orders: Sequence[Sequence[str]]) -> list[str]:
    """The first order, with each column that it lacks after the one that leads it elsewhere."""
    merged = list(orders[0])
    for order in orders[1:]:
        place = 0
        for column in order:
            if column not in merged:
                merged.insert(place, column)
            place = merged.index(column) + 1
    return merged
