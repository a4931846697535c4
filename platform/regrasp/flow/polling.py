"""Whether a profile has something new to run on."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from regrasp.core.errors import RegraspError
from regrasp.engine.extensions import files_in, using
from regrasp.engine.graph import registered_graph
from regrasp.ingest.formats import FORMATS
from regrasp.ingest.scan import is_settled, source_of
from regrasp.ingest.tables.runs import is_run_table
from regrasp.ingest.watching.index import state_of
from regrasp.ingest.watching.watch import Listing, watch
from regrasp.profile.load import load_profile
from regrasp.profile.schema import Profile
from regrasp.storage.home import ProfileFolder
from regrasp.storage.outages import StoreError
from regrasp.storage.places import fingerprint, is_remote, refresh, written
from regrasp.storage.stored import content_key
from regrasp.storage.tombstones import tombstones

LABELS_FILE = "labels.csv"
NO_LOGS = (".toml", ".md", ".html")
"""The suffixes of settings and notes, whose edits do not show that a robot still sends."""


@dataclass(frozen=True)
class SourceState:
    """What is known of a profile's source."""

    fingerprint: str | None
    """Changes with the profile, its settled files, a team's code and erasures. None while there
    is nothing to run on yet."""
    files: int
    newest_ns: int | None
    """When the newest file that could be a log was written."""
    is_listed: bool = True
    """False until the first sweep of the source has ended. `files` then counts those seen so far,
    and the other two are None."""


def poll_source(folder: ProfileFolder, settle_s: float, budget_s: float) -> SourceState:
    """Look at the source for about `budget_s` at most. Raises RegraspError if it is not there."""
    home, profile = folder.home, load_profile(folder.profile_file)
    source = source_of(folder, profile)
    try:
        listing, beside = _look_at(source, folder, profile, settle_s, budget_s)
        code = home.rules, home.model_classes, home.scenarios
        own = sorted(path for place in code for path in place.glob("*.py") if path.exists())
        others = fingerprint([*beside, *own])
    except (OSError, StoreError) as error:
        raise RegraspError(
            f"{source}: the source of {folder.name} cannot be read: {_reason(error)}. See that it "
            f"is there and open to this account, or correct `source` in {folder.profile_file}."
        ) from error
    if not listing.digest:
        return SourceState(None, listing.files, listing.newest_ns, listing.digest is not None)
    with using(files_in(home)):
        graph = registered_graph()
        plugins = [FORMATS.code(), *map(graph.code, graph.steps)]
    key = content_key(profile, listing.digest, others, tombstones(home), plugins)
    return SourceState(key, listing.files, listing.newest_ns)


def _look_at(
    source: Path, folder: ProfileFolder, profile: Profile, settle_s: float, budget_s: float
) -> tuple[Listing, list[Path]]:
    """The source, and the files of labels that lie outside it."""
    labels = [profile.labels.file or LABELS_FILE, *filter(None, [profile.logs.run_table])]
    paths = [Path(os.path.normpath(Path(name).expanduser())) for name in labels]
    refresh(source)
    if not _is_folder(source):
        state = written(source)
        digest = state_of(b"", state) if is_settled(source, settle_s) else 0
        return Listing(digest, 1, state[1]), [source.parent / path for path in paths]
    outside = [path for path in paths if path.is_absolute() or ".." in path.parts]
    named = [path.as_posix() for path in paths if path not in outside]
    may_be_log = partial(_may_be_log, labels=source / paths[0], profile=profile)
    listing = watch(source, folder.cache, settle_s, budget_s, named=named, may_be_log=may_be_log)
    return listing, [source / path for path in outside]


def _is_folder(source: Path) -> bool:
    """Raises OSError if it is closed. In a bucket, `is_dir` would list all that it holds."""
    if is_remote(source):
        return any(source.page_below("", 1))  # type: ignore[attr-defined]
    try:
        os.scandir(source).close()
    except NotADirectoryError:
        return False
    return True


def _may_be_log(file: Path, labels: Path, profile: Profile) -> bool:
    return not (
        file.suffix.lower() in NO_LOGS or file == labels or is_run_table(file, profile.logs)
    )


def _reason(error: OSError | StoreError) -> str:
    if isinstance(error, FileNotFoundError):
        return "it does not exist"
    if isinstance(error, TimeoutError):
        return "it does not answer"
    if isinstance(error, StoreError) and (cause := error.__cause__):
        return str(cause.__cause__ or cause).rstrip(".")
    return str(getattr(error, "strerror", None) or error).rstrip(".")
