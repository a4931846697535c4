"""Find an episode by what a user knows it by: its id, or its log's name."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.errors import UsageError, list_choices
from regrasp.core.records import Episode, group_by
from regrasp.privacy.stand_ins import restored
from regrasp.storage.home import KEY_FILE, Home
from regrasp.storage.release import Release
from regrasp.storage.rows import among, as_records

NUMBERED = re.compile(r"(?s)(.*?)(?:#(\d{1,9}))?")
SHORTEST_ID = 6


def episodes_named(home: Home, wanted: object, episodes: pa.Table) -> list[Episode]:
    """By an id or the start of one, or by the end of a log's path, with or without the suffix.

    `LOG#2` is the second episode of a log that has several.
    """
    wanted = wanted.as_py() if isinstance(wanted, pa.Scalar) else wanted
    typed = str(wanted).strip().replace("\\", "/")
    found = as_records(episodes.filter(pc.field("episode_id") == typed), Episode)
    found = found or _of_logs(episodes, typed, cache(partial(_key_if_any, home)))
    if not found and len(typed) >= SHORTEST_ID:
        found = as_records(episodes.filter(pc.starts_with(episodes["episode_id"], typed)), Episode)
    return found


def only_episode(wanted: object, found: list[Episode], searched: Sequence[pa.Table]) -> Episode:
    """The one that was found among some tables of episodes, or else an error with the choices."""
    if len(found) == 1:
        return found[0]
    if found:
        choices = (
            f"{episode.episode_id} ({episode.log}{f'#{number}' if own[1:] else ''})"
            for own in _by_log(found)
            for number, episode in enumerate(own, start=1)
        )
        raise UsageError(
            f'"{wanted}" fits {len(found):,} episodes. Give one of: {list_choices("", choices)}.'
        )
    logs = {name for episodes in searched for name in episodes["log"].unique().to_pylist()}
    there = f" There are: {list_choices(str(wanted), sorted(logs))}." if logs else ""
    raise UsageError(f'No episode "{wanted}". Give an id, or a log\'s name.{there}')


def find_episode(release: Release, episodes: pa.Table, wanted: object) -> Episode:
    return only_episode(wanted, episodes_named(release.folder.home, wanted, episodes), [episodes])


def _of_logs(episodes: pa.Table, typed: str, secret: Callable[[], bytes]) -> list[Episode]:
    """A whole name comes before the end of a longer one."""
    names = {name: restored(name, typed, secret) for name in episodes["log"].unique().to_pylist()}
    numbered = NUMBERED.fullmatch(typed)
    readings = dict.fromkeys(
        [(typed, None), (numbered[1], numbered[2]) if numbered else ("", None)]
    )
    for fits in str.__eq__, _is_end_of:
        for wanted, number in readings:
            logs = [
                name for name, real in names.items() if fits(wanted, name) or fits(wanted, real)
            ]
            by_log = _by_log(as_records(among(episodes, "log", logs), Episode))
            chosen = slice(int(number) - 1, int(number)) if number else slice(None)
            if found := [episode for own in by_log for episode in own[chosen]]:
                return found
    return []


def _is_end_of(typed: str, name: str) -> bool:
    """Or the other way round, as with a file's whole path."""
    typed, name = f"/{typed.casefold()}", f"/{name.casefold()}"
    stem = name.removesuffix(PurePosixPath(name).suffix)
    return name.endswith(typed) or stem.endswith(typed) or typed.endswith(name)


def _by_log(episodes: list[Episode]) -> list[list[Episode]]:
    in_order = sorted(episodes, key=lambda episode: (episode.log, episode.start_ns))
    return list(group_by(in_order, lambda episode: episode.log_id).values())


def _key_if_any(home: Home) -> bytes:
    """Whoever may read the key can use real names. None is made for it, and a pack has none."""
    with suppress(OSError):
        return (home.path / KEY_FILE).read_bytes()
    return b""
