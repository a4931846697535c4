"""The profile that some logs belong to when the user names none."""

import hashlib
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

from regrasp.errors import ProfileError, UnreadableLogError
from regrasp.flow.intake import load_intake, source_of
from regrasp.home import LONGEST_NAME_BYTES, Home, ProfileFolder
from regrasp.logs.reader import find_logs, identify
from regrasp.profile.load import load_profile

LOGS_COMPARED = 12
SHARE_OF_MOVED = 0.25
"""A folder in which more than this share of the logs is a profile's holds that profile's logs."""
HASH_DIGITS = 6


def folder_for(home: Home, logs: Path, name: str | None) -> ProfileFolder:
    """The profile named after the logs' folder, unless that one holds other logs.

    Then the name takes in the folder above, as in `siteB-logs`, or else a hash of the path.
    """
    if name:
        return home.folder(name)
    logs = logs.resolve()
    own = logs.name if logs.is_dir() else logs.stem
    tag = hashlib.sha256(str(logs).encode(errors="replace")).hexdigest()[:HASH_DIGITS]
    names = [_as_name(own), _as_name(f"{logs.parent.name}-{own}"), _as_name(f"{tag}-{own}")]
    # A folder whose name is not ASCII may have a profile under what is left without those letters.
    earlier = [] if own.isascii() else [_as_name(re.sub(r"[^ -~]+", "-", own))]
    folders = [home.folder(each) for each in names]
    for folder in (*folders, *map(home.folder, earlier)):
        if _source(folder) == logs:
            return folder
    return next((folder for folder in folders if _may_take(folder, logs)), folders[-1])


def _as_name(text: str) -> str:
    name = re.sub(r"[^\w.-]+", "-", unicodedata.normalize("NFC", text)).strip("_.-")
    return name.encode()[:LONGEST_NAME_BYTES].decode(errors="ignore") or "logs"


def _source(folder: ProfileFolder) -> Path | None:
    with suppress(ProfileError):
        return source_of(folder, load_profile(folder.profile_file)).resolve()
    return None


def _may_take(folder: ProfileFolder, logs: Path) -> bool:
    """Whether a profile is free, or its logs have moved to this path."""
    if not folder.profile_file.exists():
        return not folder.releases.exists()
    held = {each.source.name: each.log_id for each in load_intake(folder) if not each.error}
    if not held:
        named = _source(folder)
        return not folder.releases.exists() and not (named and named.exists())
    sources = find_logs(logs, load_profile(folder.profile_file).logs)
    alike = [source for source in sources if source.name in held] or sources
    compared = alike[:: max(1, len(alike) // LOGS_COMPARED)][:LOGS_COMPARED]
    known, log_ids = 0, set(held.values())
    for source in compared:
        with suppress(UnreadableLogError):
            known += identify(source) in log_ids
    return known > SHARE_OF_MOVED * len(compared)
