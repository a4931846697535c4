"""Notice what has gone from a log source. A half-mounted share must not become a release."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from regrasp.core.errors import RegraspError, name_some
from regrasp.storage import stored
from regrasp.storage.home import ProfileFolder

MISSING_FILE = "missing.json"


@dataclass(frozen=True)
class Missing:
    """What the last run found gone or passed over, and whether a person had accepted that."""

    is_accepted: bool = False
    notices: tuple[str, ...] = ()
    gone: tuple[str, ...] = ()
    """The logs that went since the last release, and whose going nobody has accepted."""


def start_afresh(
    folder: ProfileFolder, notices: Sequence[str], gone: Iterable[str], *, is_accepted: bool
) -> None:
    unaccepted = () if is_accepted else tuple(sorted(gone))
    stored.save(_path(folder), Missing(is_accepted, tuple(notices), unaccepted))


def gone_since_release(folder: ProfileFolder) -> set[str]:
    return set(_load(folder).gone)


def forget_the_gone(folder: ProfileFolder) -> None:
    stored.save(_path(folder), replace(_load(folder), gone=()))


def report_loss(
    folder: ProfileFolder, what: str, names: Sequence[str], of: int, most_missing: float
) -> None:
    """Note that some logs went, or lost something. Too many stop the run; a single one never."""
    if not names:
        return
    missing = _load(folder)
    notice = f"{len(names)} of {of} logs {what}: {name_some(sorted(names))}."
    notices = tuple(dict.fromkeys([*missing.notices, notice]))
    stored.save(_path(folder), replace(missing, notices=notices))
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
