"""Notice what has gone from a log source. A half-mounted share must not become a release."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from regrasp import stored
from regrasp.errors import RegraspError
from regrasp.home import ProfileFolder
from regrasp.quality.runs import name_some

MISSING_FILE = "missing.json"


@dataclass(frozen=True)
class Missing:
    """What the last run found gone or passed over, and whether a person had accepted that."""

    is_accepted: bool = False
    notices: tuple[str, ...] = ()


def start_afresh(folder: ProfileFolder, notices: Sequence[str], *, is_accepted: bool) -> None:
    stored.save(_path(folder), Missing(is_accepted, tuple(notices)))


def report_loss(
    folder: ProfileFolder, what: str, names: Sequence[str], of: int, most_missing: float
) -> None:
    """Note that some logs went, or lost something. Too many stop the run; a single one never."""
    if not names:
        return
    missing = _load(folder)
    notice = f"{len(names)} of {of} logs {what}: {name_some(sorted(names))}."
    notices = tuple(dict.fromkeys([*missing.notices, notice]))
    stored.save(_path(folder), Missing(missing.is_accepted, notices))
    if len(names) > max(1, most_missing * of) and not missing.is_accepted:
        raise RegraspError(
            f"{folder.name}: {notice} Nothing is released, in case the source is not all there. "
            "If that is meant, run once with --accept-missing (in Dagster, `accept_missing` of the "
            "asset `logs`), or raise `most_missing` under [flow]."
        )


def missing_notices(folder: ProfileFolder) -> list[str]:
    return list(_load(folder).notices)


def _load(folder: ProfileFolder) -> Missing:
    return stored.load(_path(folder), Missing) if _path(folder).exists() else Missing()


def _path(folder: ProfileFolder) -> Path:
    return folder.state / MISSING_FILE
