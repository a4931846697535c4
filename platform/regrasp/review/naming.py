"""Find an episode by what a user calls it: an id or its start, a log's name, or NAME#N."""

from collections.abc import Iterator, Sequence
from functools import cache

from regrasp.core.errors import UsageError, list_choices
from regrasp.core.records import Episode
from regrasp.privacy.stand_ins import restored
from regrasp.review.placement import names_of
from regrasp.storage.home import Home

SHORTEST_ID = 6


def episodes_named(home: Home, wanted: str, episodes: Sequence[Episode]) -> Iterator[Episode]:
    names, secret = names_of(episodes), cache(home.secret)
    for episode in episodes:
        known = (
            restored(stored, wanted, secret) for stored in (names[episode.episode_id], episode.log)
        )
        is_named = any(_is_same_path(name, wanted) for name in known)
        if is_named or (len(wanted) >= SHORTEST_ID and episode.episode_id.startswith(wanted)):
            yield episode


def _is_same_path(one: str, other: str) -> bool:
    """Whether either is the end of the other."""
    return f"/{one}".endswith(f"/{other}") or f"/{other}".endswith(f"/{one}")


def only_episode(wanted: str, found: Sequence[Episode], known: Sequence[str]) -> Episode:
    if len(found) == 1:
        return found[0]
    if found:
        choices = list_choices("", (f"{episode.episode_id} ({episode.log})" for episode in found))
        raise UsageError(f'"{wanted}" fits {len(found)} episodes. Give one id of: {choices}.')
    raise no_episode(wanted, known)


def no_episode(wanted: str, known: Sequence[str]) -> UsageError:
    there = f" There are: {list_choices(wanted, known)}." if known else ""
    return UsageError(f'No episode "{wanted}". Give an id, or a log\'s name.{there}')
