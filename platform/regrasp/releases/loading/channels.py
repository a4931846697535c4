"""A release's channels in the order in which the robot sent them, and choosing among them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from regrasp.core.errors import UsageError, list_choices
from regrasp.core.roles import Role, channel_role
from regrasp.core.spelling import fits_name
from regrasp.storage.files import read_each
from regrasp.storage.release import Release

ACTION_STREAMS = ("action", "actions")
"""Where LeRobot, RLDS and robomimic keep the vector that a policy puts out."""


@dataclass(frozen=True)
class RecordedChannel:
    """A numeric column of a stream."""

    stream: str
    column: str
    is_command: bool

    @property
    def name(self) -> str:
        return f"{self.stream}:{self.column}"


def recorded_channels(release: Release) -> list[RecordedChannel]:
    """Each stream's columns in their own order, those that no model sees among them."""
    files = [
        (log_id, file.path(release.folder.lake))
        for log_id, of_log in release.files.items()
        for file in of_log
        if file.table == "streams"
    ]
    channels: dict[tuple[str, str], RecordedChannel] = {}
    for (log_id, _), streams in zip(files, read_each([path for _, path in files]), strict=True):
        for row in streams.select(["stream", "role", "channels"]).to_pylist():
            stream, settings = row["stream"], release.profile_of(log_id).stream(row["stream"])
            for column in row["channels"]:
                if (stream, column) not in channels:
                    role = settings.role_of(column) or settings.role or Role(row["role"])
                    is_command = channel_role(role, column) is Role.COMMAND
                    channels[stream, column] = RecordedChannel(stream, column, is_command)
    return sorted(channels.values(), key=lambda channel: channel.stream)


def usable(channels: Sequence[RecordedChannel], signals: Collection[str]) -> list[RecordedChannel]:
    """The signals, and an action vector whole: to drop one of its values would shift the rest."""
    return [channel for channel in channels if channel.name in signals or _is_action(channel)]


def in_recorded_order(
    signals: Sequence[str], recorded: Sequence[RecordedChannel]
) -> list[RecordedChannel]:
    """Signals that were worked out, such as a scan's nearest returns, follow the recorded ones."""
    by_name, wanted = {channel.name: channel for channel in recorded}, set(signals)
    derived = (name.rpartition(":") for name in signals if name not in by_name)
    return [
        *(channel for channel in recorded if channel.name in wanted),
        *(RecordedChannel(stream, column, is_command=False) for stream, _, column in derived),
    ]


def usual_actions(channels: Sequence[RecordedChannel], pin: str) -> list[RecordedChannel]:
    """The action vector if there is one, and else every command."""
    commands = [channel for channel in channels if channel.is_command]
    if not commands:
        streams = list_choices("action", (channel.stream for channel in channels))
        raise UsageError(
            f"{pin} has no channel with the role command, so it has no actions. Name the streams "
            f"or channels to predict with `action_channels`. Its streams are: {streams}."
        )
    return list(filter(_is_action, commands)) or commands


def choose(
    channels: Sequence[RecordedChannel], wanted: Sequence[str], argument: str
) -> list[RecordedChannel]:
    """In the order of `wanted`, each of which is a channel, a stream or a pattern with `*`."""
    chosen = []
    for pattern in wanted:
        found = [one for one in channels if pattern in (one.name, one.stream)] or [
            one
            for one in channels
            if any(fits_name(name, [pattern]) for name in (one.name, one.stream))
        ]
        if not found:
            names = [*(one.stream for one in channels), *(one.name for one in channels)]
            raise UsageError(
                f'`{argument}`: there is no stream or channel "{pattern}". '
                f"Choose: {list_choices(pattern, names)}."
            )
        chosen += found
    if not chosen:
        raise UsageError(f"`{argument}` is empty. Name a stream or a channel, or leave it out.")
    return list(dict.fromkeys(chosen))


def _is_action(channel: RecordedChannel) -> bool:
    return channel.is_command and channel.stream in ACTION_STREAMS
