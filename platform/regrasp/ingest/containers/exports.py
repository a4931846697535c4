"""Know regrasp's own exports when they are given as logs."""

from collections.abc import Sequence
from pathlib import Path

from regrasp.core.errors import UsageError
from regrasp.ingest.listing import head_of
from regrasp.ingest.own_output import EXPORT_FILE, EXPORT_MARK

DESCRIPTIONS = "meta/regrasp"
"""Where a LeRobot export keeps its release's episodes and labels."""
LABELS_FILE, EPISODES_FILE = "labels.parquet", "episodes.parquet"
TIME = "time_ns"
"""The feature that has each row's time as those labels have it."""
OURS = "regrasp."
"""Leads the name of a feature of ours that the source has taken."""
MISSING = "missing"
"""Names the features that flag where a value or a frame stands in for one."""
SIGNALS = "signals"


def descriptions_of(dataset: Path) -> Path | None:
    """Those of a LeRobot export. A held-out split lies in the export's folder, and shares them."""
    places = (folder / DESCRIPTIONS for folder in (dataset, dataset.parent))
    return next((place for place in places if place.is_dir()), None)


def metadata_among(root: Path, files: Sequence[Path]) -> list[Path]:
    """An export's Croissant file, which is no log. An export to Parquet is refused."""
    folder = root.parent if root.name == SIGNALS else root
    metadata = folder / EXPORT_FILE
    if not (metadata.is_file() and EXPORT_MARK in head_of(metadata)):
        return []
    if any(file.parent == folder / SIGNALS and file.suffix == ".parquet" for file in files):
        raise UsageError(
            f"{folder}: is a release that was exported to Parquet. Its files are no logs: each "
            "joins many episodes, and their labels, groups and splits would be lost. Ask for the "
            "release from `regrasp pack`, which `regrasp unpack` takes in, or for an export with "
            "--format lerobot, which `regrasp run` reads."
        )
    return [metadata]
