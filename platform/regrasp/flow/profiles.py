"""Find the profile that some logs belong to, and put it in the home: given, found or drafted."""

import hashlib
import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from regrasp.core.errors import ProfileError, UnreadableLogError, UsageError
from regrasp.engine.results import Results
from regrasp.ingest.copies.history import all_signatures
from regrasp.ingest.copies.signature import signature_of
from regrasp.ingest.draft.profile import draft_for
from regrasp.ingest.listing import list_files
from regrasp.ingest.media.tracks import is_media
from regrasp.ingest.reader import find_logs, identify, read, search
from regrasp.ingest.scan import source_of, sparing_strays
from regrasp.ingest.source import LogSource
from regrasp.profile.load import load_profile, parse_profile, set_key
from regrasp.profile.privacy import PrivacySettings
from regrasp.profile.schema import PROFILE_FILE
from regrasp.storage.home import LONGEST_NAME_BYTES, Home, ProfileFolder
from regrasp.storage.outages import suppress_damage
from regrasp.storage.places import spelled
from regrasp.storage.stored import write_whole

COPY_NOTICE = "# A copy. `regrasp run` replaces it while the original exists, so edit that.\n"
LOGS_COMPARED = 12
TABLES = ("csv", "xlsx", "parquet")
HASH_DIGITS = 6
WRITTEN_FILE = "as-written.toml"
PROTECTIONS = ("level", "people", "zones", "registered", "names")
"""The keys of [privacy] without which more would be stored."""


def set_up_profile(
    folder: ProfileFolder, logs: Path, given: Path | None = None, *, is_trial: bool = False
) -> tuple[ProfileFolder, list[str]]:
    """Make the folder's profile name these logs. A draft is made once, and then is the user's.

    Another file holds for this command alone if it is only tried, or if it would replace edits.
    Returns the folder to run, and what the user should know of its settings.
    """
    logs = logs.resolve()
    _require_logs(logs)
    beside, own = profile_beside(logs), folder.profile_file
    original = given or beside
    had_media = bool(_media_of(folder))
    notices = []
    with folder.lock():
        if is_trial and beside and original and not own.exists() and original.resolve() != beside:
            _write_own(folder, COPY_NOTICE + profile_text(beside), logs)
        if not own.exists() and not original:
            _write_own(folder, draft_for(logs), logs)
        elif not original or original.resolve() == own:
            text = profile_text(own)
            if _is_edited(folder):
                _write(own, _with_media(folder, text, logs), logs)
            else:
                _write_own(folder, text, logs)
        elif own.exists() and ((is_trial and given) or _loses_edits(folder, original)):
            return _put_on_trial(folder, original, logs)
        else:
            notices = _adopt(folder, original, logs, PROTECTIONS if given else ())
    return folder, notices if had_media else [*notices, *_doubt_of_layout(folder, logs)]


def check_inputs(folder: ProfileFolder, logs: Path, given: Path | None) -> None:
    """Raise what a run would of a wrong path or a malformed profile. It needs no lock."""
    _require_logs(logs.resolve())
    own = folder.profile_file
    if file := given or profile_beside(logs.resolve()) or (own if own.exists() else None):
        load_profile(file)


def _require_logs(logs: Path) -> None:
    if not logs.exists():
        raise UsageError(f"{logs}: no such file or folder. Give a log, or a folder of logs.")


def _adopt(folder: ProfileFolder, original: Path, logs: Path, lasting: Sequence[str]) -> list[str]:
    text, kept = _with_privacy_of(folder, original, lasting)
    _write_own(folder, COPY_NOTICE + text, logs)
    notice = f"Kept from the earlier [privacy]: {', '.join(kept)}. To change that, set each in"
    return [f"{notice} {original}."] if kept else []


def _with_privacy_of(
    folder: ProfileFolder, original: Path, keys: Collection[str]
) -> tuple[str, list[str]]:
    """A file's text, with those of the folder's [privacy] keys of which it says nothing."""
    text = profile_text(original)
    if not (keys and folder.profile_file.exists()):
        return text, []
    stated = load_profile(original).privacy
    own = load_profile(folder.profile_file).privacy.model_dump(mode="json", exclude_defaults=True)
    if "level" in stated.model_fields_set and stated.level != "strict":
        own.pop("people", None)  # Silhouettes need `strict`.
    kept = [key for key in keys if key in own and key not in stated.model_fields_set]
    for key in kept:
        text = set_key(text, "privacy", key, own[key])
    return text, kept


def _put_on_trial(
    folder: ProfileFolder, original: Path, logs: Path
) -> tuple[ProfileFolder, list[str]]:
    own = folder.profile_file
    text, _ = _with_privacy_of(folder, original, PrivacySettings.model_fields)
    notice = f"{original} holds for this command alone. Later runs go by {own}, which is unchanged."
    on_trial = replace(folder, home=replace(folder.home, on_trial=folder.name))
    _write(on_trial.profile_file, _with_media(folder, text, logs), logs)
    return on_trial, [f"{notice} To adopt the first for good, delete the second and run again."]


def _loses_edits(folder: ProfileFolder, original: Path) -> bool:
    """Whether the profile was edited in the home, and the other file is no copy of it."""
    texts = [profile_text(path) for path in (folder.profile_file, original)]
    if load_profile(original).logs.media is None:
        texts = [set_key(text, "logs", "media", []) for text in texts]
    own, other = (set_key(text, "logs", "source", "").removeprefix(COPY_NOTICE) for text in texts)
    return _is_edited(folder) and own != other


def _is_edited(folder: ProfileFolder) -> bool:
    """Whether the text differs from what regrasp wrote."""
    text, note = folder.profile_file.read_text("utf-8-sig"), folder.state / WRITTEN_FILE
    if not note.exists():
        return not text.startswith(COPY_NOTICE)
    return text != note.read_text("utf-8")


def _write_own(folder: ProfileFolder, text: str, logs: Path) -> None:
    text = _with_media(folder, text, logs)
    for path in folder.profile_file, folder.state / WRITTEN_FILE:
        _write(path, text, logs)


def _with_media(folder: ProfileFolder, text: str, logs: Path) -> str:
    """With the layout of video and sound files, which is decided once so that no log changes."""
    settings = parse_profile(text, str(folder.profile_file)).logs
    if sparing_strays(settings, Results(folder).intake.arrivals).media is not None:
        return text
    if not settings.pattern and (decided := _media_of(folder)):
        return set_key(text, "logs", "media", list(decided))
    has_media = any(map(is_media, list_files(logs)[0] if logs.is_dir() else [logs]))
    layout = search(logs, settings).layout if has_media else None
    return set_key(text, "logs", "media", [layout.pattern]) if layout else text


def _media_of(folder: ProfileFolder) -> tuple[str, ...]:
    with suppress(ProfileError):
        if folder.profile_file.exists():
            return load_profile(folder.profile_file).logs.media or ()
    return ()


def _doubt_of_layout(folder: ProfileFolder, logs: Path) -> list[str]:
    if not (decided := _media_of(folder)):
        return []
    layout = search(logs).layout
    return layout.doubt if layout and decided == (layout.pattern,) else []


def _write(path: Path, text: str, logs: Path) -> None:
    write_whole(path, set_key(text, "logs", "source", spelled(logs)).encode())


def profile_beside(logs: Path) -> Path | None:
    """The profile in a folder of logs, or in the folder of a single log."""
    path = (logs if logs.is_dir() else logs.parent) / PROFILE_FILE
    return path if path.is_file() else None


def profile_text(path: Path) -> str:
    """The text of a profile that is valid."""
    load_profile(path)
    return path.read_text("utf-8-sig")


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
