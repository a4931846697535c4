"""What people call an episode. A name can mean another once logs are renamed or cut anew."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from regrasp.core import schemas
from regrasp.core.records import Episode
from regrasp.releases.garbage import data_files
from regrasp.review.verdicts import ReviewedSpan, span_of
from regrasp.storage.files import read_parquet
from regrasp.storage.home import ProfileFolder
from regrasp.storage.release import all_releases
from regrasp.storage.rows import as_records


def names_of(episodes: Sequence[Episode], logs: Mapping[str, str] | None = None) -> dict[str, str]:
    """By id: the log's name, and if it has several episodes `#` and the episode's number.

    `logs` gives names, by id, to use in place of those that the lake holds.
    """
    counts, numbers, names = Counter(episode.log_id for episode in episodes), Counter[str](), {}
    for episode in sorted(episodes, key=lambda episode: episode.start_ns):
        numbers[episode.log_id] += 1
        number = f"#{numbers[episode.log_id]}" if counts[episode.log_id] > 1 else ""
        names[episode.episode_id] = (logs or {}).get(episode.log_id, episode.log) + number
    return names


def meanings_of_names(
    folder: ProfileFolder, logs: Mapping[str, str] | None = None
) -> dict[str, set[ReviewedSpan]]:
    """Every span that each name has meant, as far as the lake and the releases remember."""
    meanings: defaultdict[str, set[ReviewedSpan]] = defaultdict(set)
    for table in _every_cut(folder):
        episodes = as_records(table, Episode)
        for names in names_of(episodes), names_of(episodes, logs):
            for episode in episodes:
                meanings[names[episode.episode_id]].add(span_of(episode))
    return dict(meanings)


def _every_cut(folder: ProfileFolder) -> Iterator[pa.Table]:
    yield from (read_parquet(path) for path in data_files(folder) if path.parent.name == "episodes")
    for release in all_releases(folder):
        parts = map(release.part, ("episodes", "quarantined"))
        yield pa.concat_tables(part.select(schemas.EPISODES.names) for part in parts)
