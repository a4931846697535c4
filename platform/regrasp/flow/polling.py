"""Whether a profile has something new to run on."""

from dataclasses import dataclass

from regrasp.core.errors import RegraspError
from regrasp.engine.extensions import files_in, using
from regrasp.engine.graph import registered_graph
from regrasp.ingest.formats import FORMATS
from regrasp.ingest.reader import files_below
from regrasp.ingest.scan import is_settled, source_of
from regrasp.profile.load import load_profile
from regrasp.storage.home import ProfileFolder
from regrasp.storage.places import fingerprint
from regrasp.storage.stored import content_key
from regrasp.storage.tombstones import tombstones


@dataclass(frozen=True)
class SourceState:
    """What is known of a profile's source."""

    fingerprint: str | None
    """Changes with the profile, its settled files, a team's code and erasures. None while there
    is nothing to run on yet."""
    files: int
    newest_ns: int | None
    """When the newest file that could be a log was written."""


def poll_source(folder: ProfileFolder, settle_s: float, budget_s: float) -> SourceState:
    """Look at the source for about `budget_s` at most. Raises RegraspError if it is not there."""
    home, profile = folder.home, load_profile(folder.profile_file)
    source = source_of(folder, profile)
    if not source.exists():
        raise RegraspError(f"{source}: no such file or folder.")
    files = files_below(source) if source.is_dir() else [source]
    newest_ns = fingerprint(files)[1] or None
    if not (settled := [file for file in files if is_settled(file, settle_s)]):
        return SourceState(None, len(files), newest_ns)
    with using(files_in(home)):
        graph = registered_graph()
        plugins = [FORMATS.code(), *map(graph.code, graph.steps)]
    own = sorted([*home.rules.glob("*.py"), *home.model_classes.glob("*.py")])
    key = content_key(profile, fingerprint([*settled, *own]), tombstones(home), plugins)
    return SourceState(key, len(files), newest_ns)
