"""Choose a window's signals and actions among a release's channels, in the robot's own order."""

from collections.abc import Sequence
from dataclasses import replace

from regrasp.core.errors import UsageError, list_choices
from regrasp.core.spelling import fits_name
from regrasp.releases.channel_order import Channel, in_robot_order, matching_state, state_and_action
from regrasp.storage.files import read_files
from regrasp.storage.release import Release
from regrasp.storage.rows import among

ACTION_STREAMS = ("action", "actions")
"""Where LeRobot, RLDS and robomimic keep the vector that a policy puts out."""


def ordered_channels(release: Release, signals: Sequence[str]) -> list[Channel]:
    """Some signals, and an action vector whole: to drop one of its values would shift the rest."""
    files = (file for of_log in release.files.values() for file in of_log)
    streams = read_files(release.folder.lake, "streams", files).select(["stream", "channels"])
    of_action = {
        f"{row['stream']}:{column}"
        for row in among(streams, "stream", ACTION_STREAMS).to_pylist()
        for column in row["channels"]
    }
    names = set(signals)
    manifest = replace(release.manifest, channels=tuple(names | of_action))
    channels = in_robot_order(replace(release, manifest=manifest))
    return [channel for channel in channels if channel.name in names or channel.is_command]


def usual_actions(channels: Sequence[Channel], pin: str) -> list[Channel]:
    """The action vector if there is one, and else every command, as an export orders them."""
    state, commands = state_and_action(channels)
    if not commands:
        streams = list_choices("action", (channel.stream for channel in channels))
        raise UsageError(
            f"{pin} has no channel with the role command, so it has no actions. Name the streams "
            f"or channels to predict with `action_channels`. Its streams are: {streams}."
        )
    vector = [channel for channel in commands if channel.stream in ACTION_STREAMS]
    return vector or matching_state(commands, state)


def choose(channels: Sequence[Channel], wanted: Sequence[str], argument: str) -> list[Channel]:
    """In the order of `wanted`, each of which is a channel, a stream or a column, or a pattern."""
    chosen = []
    for pattern in wanted:
        found = [one for one in channels if pattern in (one.name, one.stream)] or [
            one
            for one in channels
            if any(fits_name(name, [pattern]) for name in (one.name, one.stream))
        ]
        found = found or [one for one in channels if fits_name(one.column, [pattern])]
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
