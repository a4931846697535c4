"""Find an episode by what a user calls it, and gather all that there is to see of it."""

from collections.abc import Iterator, Sequence

from regrasp.errors import UsageError, list_choices
from regrasp.flow.curated import Current
from regrasp.flow.state import State
from regrasp.home import Home
from regrasp.lake.files import read_files
from regrasp.lake.release import open_release
from regrasp.lake.rows import as_records, labels_by_episode
from regrasp.lake.samples import read_tables
from regrasp.learn.lookup import find_model, models_of, open_registry
from regrasp.records import Episode
from regrasp.report.recording import Exhibit
from regrasp.review.sheet import names_of

SHORTEST_ID = 6


def exhibit_of(home: Home, wanted: str, where: str | None, model: str | None) -> Exhibit:
    """`where` is a profile, which shows its labels as they are now, or a pin."""
    if where and "@" in where:
        release = open_release(home, where)
        episode = _only(
            wanted, list(_fitting(wanted, as_records(release.part("episodes"), Episode))), []
        )
        labels = labels_by_episode(release.part("labels"))[episode.episode_id]
        folder, files, log = (
            release.folder,
            release.files[episode.log_id],
            release.log(episode.log_id),
        )
    else:
        currents = [
            Current.of(State(home.existing(each))) for each in ([where] if where else home.names())
        ]
        found = {
            each: current for current in currents for each in _fitting(wanted, current.episodes)
        }
        known = [name for each in currents for name in names_of(each.episodes).values()]
        episode = _only(wanted, list(found), known)
        state, labels = found[episode].state, found[episode].labels[episode.episode_id]
        folder, files, log = (
            state.folder,
            state.ledger.files(episode.log_id),
            found[episode].log(episode),
        )
    media, derived = (
        read_files(folder.lake, "media", files),
        read_tables(folder.lake, "derived", files),
    )
    exhibit = Exhibit(episode, log, labels, media, derived)
    if model or models_of(folder):
        registered = find_model(home, model or folder.name)
        return exhibit.scored_by(registered.reference, open_registry(home).load(registered))
    return exhibit


def _fitting(wanted: str, episodes: Sequence[Episode]) -> Iterator[Episode]:
    names = names_of(episodes)
    for each in episodes:
        name = names[each.episode_id]
        is_named = any(
            f"/{a}".endswith(f"/{b}")
            for x in (name, each.log)
            for a, b in ((x, wanted), (wanted, x))
        )
        if is_named or (len(wanted) >= SHORTEST_ID and each.episode_id.startswith(wanted)):
            yield each


def _only(wanted: str, found: Sequence[Episode], known: Sequence[str]) -> Episode:
    if len(found) == 1:
        return found[0]
    if found:
        choices = list_choices("", (f"{each.episode_id} ({each.log})" for each in found))
        raise UsageError(f'"{wanted}" fits {len(found)} episodes. Give one id of: {choices}.')
    there = f" There are: {list_choices(wanted, known)}." if known else ""
    raise UsageError(f'No episode "{wanted}". Give an id, or a log\'s name.{there}')
