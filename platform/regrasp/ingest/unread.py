"""The files among the logs that no format reads, and why."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from regrasp.core.records import group_by
from regrasp.ingest.listing import magic_of, name_below
from regrasp.ingest.media.tracks import is_media, is_sound
from regrasp.ingest.own_output import MOST_NAMED
from regrasp.ingest.placeholders import why_placeholder
from regrasp.ingest.tables.files import is_labels_file, table_format
from regrasp.ingest.video import is_video
from regrasp.profile.logs import LogSettings, fit_pattern, uncompressed
from regrasp.profile.schema import PROFILE_FILE
from regrasp.storage.places import readable

NO_RECORDING = re.compile(
    r"(?i)(readme|licen[sc]e|copying|notice|citation|changelog)([._-].*)?|~\$.*|thumbs\.db"
    r"|desktop\.ini|.*\.(md|rst|urdf|xacro|srdf|stl|dae|mtl)"
)
"""Papers that come with a dataset, a robot's description, and what desktops leave behind."""
MOST_LISTED_SINGLY = 8
"""Of a folder's files that have one reason. More are one entry."""

UNKNOWN = "is in no known format. A plug-in can add one: see docs/formats.md."
AS_MEDIA = (
    'To read it as a log, give it a pattern such as "FOLDER/{log}.*" in `media` under [logs].'
)
BY_SUFFIXES = {
    (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".exr"): (
        "is a picture. Frames are read from bags, containers and videos: join them into a video."
    ),
    (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar"): (
        "is an archive. Unpack it to have its logs read."
    ),
    (".xls", ".xlsb", ".ods"): "is a workbook of another kind than xlsx. Save it as xlsx or CSV.",
    (".pkl", ".pickle", ".pt", ".pth"): (
        "is a pickle, which can run code and so is never opened. Save its arrays as NPZ or HDF5."
    ),
    (".txt", ".dat", ".log"): (
        "is no table with a column named for the time. If it is a table, name it in `pattern` "
        "under [logs]."
    ),
}


@dataclass(frozen=True)
class Unread:
    """A file, or the many files of one folder. The reason follows the name of one of them."""

    name: str
    reason: str
    files: int = 1

    def __str__(self) -> str:
        many = f" ({self.files:,} files): each" if self.files > 1 else ""
        return f"{self.name}{many} {self.reason}"


def explain_unread(
    root: Path,
    unclaimed: Iterable[Path],
    claimed: Collection[Path],
    settings: LogSettings,
    known: Mapping[Path, str],
) -> list[Unread]:
    """The files that no format claimed. Labels, profiles and papers are no logs, and not listed.

    `known` has the reasons for some of them.
    """
    candidates = (file for file in unclaimed if not NO_RECORDING.fullmatch(file.name))
    files = [file for file in candidates if file.name != PROFILE_FILE and not is_labels_file(file)]
    with_logs = {file.parts[:-1] for file in claimed} if files else set()
    with_logs |= {folder[:depth] for folder in with_logs for depth in range(len(folder))}

    def outermost_without_logs(file: Path) -> tuple[str, ...]:
        folders = (file.parts[:depth] for depth in range(len(root.parts) + 1, len(file.parts)))
        return next((folder for folder in folders if folder not in with_logs), file.parts[:-1])

    def reason_for(file: Path) -> str:
        return known.get(file) or _reason(file, settings)

    unread = []
    alike = group_by(files, lambda file: (outermost_without_logs(file), reason_for(file)))
    for (folder, reason), own in alike.items():
        if len(own) <= MOST_LISTED_SINGLY:
            unread += [Unread(readable(name_below(root, file)), reason) for file in own]
        else:
            suffixes = {file.suffix for file in own}
            names = f"*{suffixes.pop()}" if len(suffixes) == 1 else "*"
            name = "/".join([*folder[len(root.parts) :], names])
            unread.append(Unread(readable(name), reason, len(own)))
    return unread


def unread_notice(unread: Sequence[Unread]) -> list[str]:
    """A warning that says what is not read, if anything is."""
    if not unread:
        return []
    names = ", ".join(entry.name for entry in unread[:MOST_NAMED])
    more = f" and {len(unread) - MOST_NAMED:,} more" if unread[MOST_NAMED:] else ""
    count = sum(entry.files for entry in unread)
    return [f"Files that are not read ({count:,}): {names}{more}. {unread[0]}"]


def _reason(file: Path, settings: LogSettings) -> str:
    if placeholder := why_placeholder(file):
        return placeholder
    if not magic_of(file):
        return "is empty, or cannot be opened. Copy it again, and check its permissions."
    if uncompressed(file) != file and uncompressed(file).exists():
        return "is taken for a compressed copy of the file beside it."
    if table_format(file) and not fit_pattern(settings.pattern, file):
        return "is a table that does not fit `pattern` under [logs]."
    if is_media(file):
        return _why_no_media_log(file, settings)
    fitting = (why for suffixes, why in BY_SUFFIXES.items() if file.suffix.lower() in suffixes)
    return next(fitting, UNKNOWN)


def _why_no_media_log(file: Path, settings: LogSettings) -> str:
    if settings.media:
        return (
            "fits no pattern of `media` under [logs]. Add one, or add its name to `{stream:...}`."
        )
    stray = f"is {'sound' if is_sound(file) else 'a video'} that belongs to no log. {AS_MEDIA}"
    as_camera = " As a table's camera, put it beside that, and begin its name with the table's."
    return stray + as_camera if is_video(file) else stray
