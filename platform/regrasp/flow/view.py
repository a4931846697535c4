"""Find an episode by what a user calls it, and read what `regrasp view` shows of it."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from regrasp.core.errors import UsageError
from regrasp.core.records import Episode, Finding, Log
from regrasp.engine.results import Results
from regrasp.label.in_force import CurrentEpisodes
from regrasp.profile.schema import Profile
from regrasp.registry.history import history_of
from regrasp.registry.lookup import current_among, find_model, held_models, open_registry
from regrasp.releases.episode_names import episodes_named, find_episode, only_episode
from regrasp.report.recording import EpisodeContent
from regrasp.storage.embeddings import Embeddings, read_embeddings
from regrasp.storage.files import DataFile, read_files
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.release import Release, open_release
from regrasp.storage.rows import among, as_records, labels_by_episode
from regrasp.storage.samples import read_tables
from regrasp.storage.tables import EPISODES


def find_content(home: Home, wanted: str, where: str | None, model: str | None) -> EpisodeContent:
    """`where` is a profile, which shows its labels as they are now, or a pin."""
    if where and where not in home.names():
        folder, content = _in_release(open_release(home, where), wanted)
    else:
        folder, content = _in_profiles(home, [where] if where else home.names(), wanted)
    if model or current_among(held_models(folder), history_of(folder)):
        registered = find_model(home, model or folder.name)
        try:
            loaded = open_registry(home).load(registered)
            loaded.require_unconverted(content.log.name, content.log.warnings)
            return content.scored_by(registered.reference, loaded)
        except UsageError as error:
            if model:
                raise
            warnings.warn(f"No score is shown. {error}", stacklevel=1)
    return content


def _in_release(release: Release, wanted: str) -> tuple[ProfileFolder, EpisodeContent]:
    episode = find_episode(release, release.part("episodes"), wanted)
    labels = labels_by_episode(release.part("labels"))[episode.episode_id]
    seen = _what_was_seen(release.folder, release.files[episode.log_id])
    log, profile = release.log(episode.log_id), release.profile_of(episode.log_id)
    log = _with_findings(log, episode, release.part("findings"), profile)
    return release.folder, EpisodeContent(episode, log, labels, *seen)


def _in_profiles(
    home: Home, names: Sequence[str], wanted: str
) -> tuple[ProfileFolder, EpisodeContent]:
    held = [Results(home.existing(name)) for name in names]
    tables = [results.rows(EPISODES) for results in held]
    found = {
        episode: results
        for results, episodes in zip(held, tables, strict=True)
        for episode in episodes_named(home, wanted, episodes)
    }
    episode = only_episode(wanted, list(found), tables)
    current = CurrentEpisodes.of(found[episode])
    folder, labels = current.results.folder, current.labels[episode.episode_id]
    seen = _what_was_seen(folder, current.files(episode))
    findings = read_files(folder.lake, "findings", current.files(episode))
    log = _with_findings(current.log(episode), episode, findings, current.results.profile)
    return folder, EpisodeContent(episode, log, labels, *seen)


def _with_findings(log: Log, episode: Episode, findings: pa.Table, profile: Profile) -> Log:
    """They tell a model that learned from logs as stored what has been converted in this one."""
    own = as_records(among(findings, "log_id", [episode.log_id]), Finding)
    return log if profile.logs.as_stored else replace(log, warnings=tuple(own))


def _what_was_seen(
    folder: ProfileFolder, files: Sequence[DataFile]
) -> tuple[pa.Table, Mapping[str, pa.Table], Callable[[str], Embeddings | None]]:
    """A log's media, geometry and embeddings."""
    media = read_files(folder.lake, "media", files)
    derived = read_tables(folder.lake, "derived", files)
    return media, derived, partial(read_embeddings, folder.lake, files)
