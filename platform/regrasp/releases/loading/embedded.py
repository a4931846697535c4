"""Which cameras of a release have embeddings."""

from regrasp.core.errors import UsageError
from regrasp.storage.embeddings import embedded_streams
from regrasp.storage.release import Release


def embedded_cameras(release: Release) -> list[str]:
    """The cameras of which a release has embeddings. It must have some."""
    files = (file for of_log in release.files.values() for file in of_log)
    if cameras := embedded_streams(release.folder.lake, files):
        return cameras
    raise UsageError(
        f"{release.pin} has no embeddings. If its logs have a camera, set `backbone` under [embed] "
        "in the profile, name a small camera under `cameras` there, run again, and open the new "
        "release."
    )
