"""Which cameras of a release have embeddings."""

from regrasp.core.errors import UsageError
from regrasp.releases.embedded import embedded_cameras
from regrasp.storage.release import Release


def cameras_with_embeddings(release: Release) -> list[str]:
    """Their names. A release without any is refused, with the reason for each camera."""
    cameras = embedded_cameras(release.part("logs"))
    if names := [camera.stream for camera in cameras if camera.frames]:
        return list(dict.fromkeys(names))
    if not cameras:
        raise UsageError(f"{release.pin} has no embeddings, since it has no camera's frames.")
    reasons = " ".join(f"{camera.stream} is {camera.how}." for camera in cameras)
    raise UsageError(
        f"{release.pin} has no embeddings. {reasons} Set `backbone` and `cameras` under [embed] "
        "in the profile, run again, and open the new release."
    )
