"""Put a profile in the home: the one given, the one beside the logs, or a draft."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from regrasp.errors import RegraspError, UnreadableLogError, UsageError
from regrasp.home import ProfileFolder
from regrasp.logs.draft import draft_profile
from regrasp.logs.reader import find_logs, read
from regrasp.logs.source import LogSource
from regrasp.profile.load import load_profile, set_key
from regrasp.profile.logs import LogSettings
from regrasp.profile.schema import PROFILE_FILE
from regrasp.records import Log
from regrasp.stored import write_whole

SAMPLE_LOGS = 5
COPY_NOTICE = "# A copy. `regrasp run` replaces it while the original exists, so edit that.\n"


def set_up_profile(folder: ProfileFolder, logs: Path, given: Path | None = None) -> None:
    """Make the folder's profile name these logs. A draft is made once, and then is the user's."""
    logs = logs.resolve()
    if not logs.exists():
        raise UsageError(f"{logs}: no such file or folder. Give a log, or a folder of logs.")
    original = given or profile_beside(logs)
    if original and original.resolve() != folder.profile_file:
        text = COPY_NOTICE + profile_text(original)
    elif folder.profile_file.exists():
        text = profile_text(folder.profile_file)
    else:
        text = draft(logs)
    with folder.lock():
        write_whole(folder.profile_file, set_key(text, "logs", "source", str(logs)).encode())


def profile_beside(logs: Path) -> Path | None:
    """The profile in a folder of logs, or in the folder of a single log."""
    path = (logs if logs.is_dir() else logs.parent) / PROFILE_FILE
    return path if path.is_file() else None


def profile_text(path: Path) -> str:
    """The text of a profile that is valid."""
    load_profile(path)
    return path.read_text("utf-8-sig")


def draft(logs: Path) -> str:
    """A commented profile, from a few logs spread over the folder."""
    sources = require_logs(logs, LogSettings())
    samples = _read_some(sources)
    if not samples:
        try:
            read(sources[0])
        except UnreadableLogError as error:
            raise RegraspError(f"{logs}: no log could be read. The first: {error}") from error
    return draft_profile(samples, str(logs.resolve()))


def require_logs(logs: Path, settings: LogSettings) -> list[LogSource]:
    """The logs at a path, which must hold some."""
    sources = find_logs(logs, settings)
    if not sources:
        raise RegraspError(f"{logs}: holds no log. `regrasp inspect` shows what it does hold.")
    return sources


def _read_some(sources: Sequence[LogSource]) -> list[Log]:
    """The first readable log of each of a few equal stretches of the list."""
    stretch = -(-len(sources) // SAMPLE_LOGS)
    samples = []
    for first in range(0, len(sources), stretch):
        for source in sources[first : first + stretch]:
            with suppress(UnreadableLogError):
                samples.append(read(source))
                break
    return samples
