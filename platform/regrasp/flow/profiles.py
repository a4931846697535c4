"""Put a profile in the home: the one given, the one beside the logs, or a draft."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from regrasp.core.errors import UsageError
from regrasp.ingest.draft import draft_for
from regrasp.profile.load import load_profile, set_key
from regrasp.profile.privacy import PrivacySettings
from regrasp.profile.schema import PROFILE_FILE
from regrasp.storage.home import ProfileFolder
from regrasp.storage.stored import write_whole

COPY_NOTICE = "# A copy. `regrasp run` replaces it while the original exists, so edit that.\n"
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
    if not logs.exists():
        raise UsageError(f"{logs}: no such file or folder. Give a log, or a folder of logs.")
    beside, own = profile_beside(logs), folder.profile_file
    original = given or beside
    with folder.lock():
        if is_trial and beside and original and not own.exists() and original.resolve() != beside:
            _write_own(folder, COPY_NOTICE + profile_text(beside), logs)
        if not own.exists() and not original:
            _write_own(folder, draft_for(logs), logs)
        elif not original or original.resolve() == own:
            text = profile_text(own)
            if _is_edited(folder):
                _write(own, text, logs)
            else:
                _write_own(folder, text, logs)
        elif own.exists() and ((is_trial and given) or _loses_edits(folder, original)):
            return _put_on_trial(folder, original, logs)
        else:
            return folder, _adopt(folder, original, logs, PROTECTIONS if given else ())
    return folder, []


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
    _write(on_trial.profile_file, text, logs)
    return on_trial, [f"{notice} To adopt the first for good, delete the second and run again."]


def _loses_edits(folder: ProfileFolder, original: Path) -> bool:
    """Whether the profile was edited in the home, and the other file is no copy of it."""
    texts = (profile_text(path) for path in (folder.profile_file, original))
    own, other = (set_key(text, "logs", "source", "").removeprefix(COPY_NOTICE) for text in texts)
    return _is_edited(folder) and own != other


def _is_edited(folder: ProfileFolder) -> bool:
    """Whether the text differs from what regrasp wrote."""
    text, note = folder.profile_file.read_text("utf-8-sig"), folder.state / WRITTEN_FILE
    if not note.exists():
        return not text.startswith(COPY_NOTICE)
    return text != note.read_text("utf-8")


def _write_own(folder: ProfileFolder, text: str, logs: Path) -> None:
    for path in folder.profile_file, folder.state / WRITTEN_FILE:
        _write(path, text, logs)


def _write(path: Path, text: str, logs: Path) -> None:
    write_whole(path, set_key(text, "logs", "source", str(logs)).encode())


def profile_beside(logs: Path) -> Path | None:
    """The profile in a folder of logs, or in the folder of a single log."""
    path = (logs if logs.is_dir() else logs.parent) / PROFILE_FILE
    return path if path.is_file() else None


def profile_text(path: Path) -> str:
    """The text of a profile that is valid."""
    load_profile(path)
    return path.read_text("utf-8-sig")
