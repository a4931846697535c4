"""The profile that some logs belong to when the user names none."""

import hashlib
import re
import unicodedata
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from regrasp.core.errors import ProfileError, UnreadableLogError
from regrasp.engine.results import Results
from regrasp.ingest.copies.history import all_signatures
from regrasp.ingest.copies.signature import signature_of
from regrasp.ingest.reader import find_logs, identify, read
from regrasp.ingest.scan import source_of
from regrasp.ingest.source import LogSource
from regrasp.profile.load import load_profile
from regrasp.storage.home import LONGEST_NAME_BYTES, Home, ProfileFolder
from regrasp.storage.outages import suppress_damage

LOGS_COMPARED = 12
TABLES = ("csv", "xlsx", "parquet")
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
    folders = [home.folder(name) for name in names]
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
    """Whether a profile is free, or has moved here: most of its logs or of these are the same.

    While its logs are still where they were, it must be most of these.
    """
    if not folder.profile_file.exists():
        return not folder.releases.exists()
    arrivals = Results(folder).intake.arrivals
    held = {arrival.name: arrival.log_id for arrival in arrivals if not arrival.error}
    if not held:
        named = _source(folder)
        return not folder.releases.exists() and not (named and named.exists())
    settings, log_ids = load_profile(folder.profile_file).logs, set(held.values())
    sources = find_logs(logs, settings)
    alike = [source for source in sources if source.name in held] or sources
    compared = alike[:: max(1, len(alike) // LOGS_COMPARED)][:LOGS_COMPARED]
    signatures = cache(partial(all_signatures, folder, {}))

    def is_held(source: LogSource) -> bool:
        with suppress_damage(UnreadableLogError):
            if identify(source) in log_ids:
                return True
            # A move may change a table's line ends. Bags are left as they are, and slow to decode.
            if source.format in TABLES and (earlier := signatures().get(held.get(source.name, ""))):
                return earlier.is_twin_of(signature_of(read(source, settings)))
        return False

    found = sum(map(is_held, compared)) * len(alike) / max(1, len(compared))
    are_still_there = all(arrival.paths[0].exists() for arrival in arrivals)
    return 2 * found > (len(sources) if are_still_there else min(len(held), len(sources)))
