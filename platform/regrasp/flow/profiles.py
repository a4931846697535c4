"""Put a profile in the home: the one given, the one beside the logs, or a draft."""

from pathlib import Path

from regrasp.errors import RegraspError, UsageError
from regrasp.home import ProfileFolder
from regrasp.logs.draft import draft_for
from regrasp.logs.reader import find_logs
from regrasp.logs.source import LogSource
from regrasp.profile.load import load_profile, set_key
from regrasp.profile.logs import LogSettings
from regrasp.profile.schema import PROFILE_FILE
from regrasp.stored import write_whole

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
        text = draft_for(logs)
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


def require_logs(logs: Path, settings: LogSettings) -> list[LogSource]:
    """The logs at a path, which must hold some."""
    sources = find_logs(logs, settings)
    if not sources:
        raise RegraspError(f"{logs}: holds no log. `regrasp inspect` shows what it does hold.")
    return sources
