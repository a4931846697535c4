"""Whether anything has changed that a run would notice, without running."""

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


def settled_fingerprint(folder: ProfileFolder, settle_s: float) -> str | None:
    """Changes with the profile, its settled files, a team's code and erasures. None if no files."""
    home, profile = folder.home, load_profile(folder.profile_file)
    source = source_of(folder, profile)
    files = files_below(source) if source.is_dir() else [source]
    if not (settled := [file for file in files if is_settled(file, settle_s)]):
        return None
    with using(files_in(home)):
        graph = registered_graph()
        plugins = [FORMATS.code(), *map(graph.code, graph.steps)]
    own = sorted([*home.rules.glob("*.py"), *home.model_classes.glob("*.py")])
    return content_key(profile, fingerprint([*settled, *own]), tombstones(home), plugins)
