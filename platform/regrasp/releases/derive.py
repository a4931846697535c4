"""Make a release by merging, selecting and trimming others. No sample or frame is copied."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial, reduce

import pyarrow as pa

from regrasp.align.grouping import UNSTATED, EpisodeSpan, LogIdentity, choose_grouping, in_shifts
from regrasp.align.splits import Assignments, assign_splits, episode_id_of
from regrasp.check.leakage import find_leaks, shared_with_other_splits
from regrasp.core.errors import RegraspError, UsageError
from regrasp.core.labels.kinds import is_failure
from regrasp.core.labels.precedence import clip
from regrasp.core.records import Episode, Label, Split
from regrasp.core.series import Span, overlaps, to_ns
from regrasp.ingest.copies.history import signatures_of
from regrasp.ingest.copies.signature import Twins, find_overlaps, find_twins
from regrasp.privacy.stand_ins import restored
from regrasp.profile.align import SplitSettings
from regrasp.profile.load import set_key
from regrasp.releases.as_stored import require_one_reading
from regrasp.releases.embedded import embedded_cameras, partly_embedded, require_one_backbone
from regrasp.releases.publish import publish
from regrasp.releases.query.sources import Queried, of_parts, of_release
from regrasp.releases.regrid import common_rate, on_one_grid
from regrasp.releases.selection import Selector, listed_by
from regrasp.storage.committing import commit_pending, commit_release
from regrasp.storage.files import DataFile
from regrasp.storage.home import Home
from regrasp.storage.manifest import PARTS, Manifest, Recipe
from regrasp.storage.places import missing_from
from regrasp.storage.published import EXTREMES
from regrasp.storage.release import Release, find_release, locked, open_release
from regrasp.storage.rows import among, as_records, labels_by_episode, without
from regrasp.storage.signals import channels_held
from regrasp.storage.versions import versions_of

AGAINST_ITS_LABEL = "Its group is in another split than its `split` label says."
LONGEST_TRIM_S = 1_000_000
LEAKAGE = "leakage"
NOT_IN_THE_ANSWER = "Not in the query's answer."


@dataclass(frozen=True)
class Candidate:
    """An episode of a source, with the reason if it is left out."""

    episode: Episode
    labels: Sequence[Label]
    why_not: str | None = None

    @property
    def attempt(self) -> EpisodeSpan:
        episode = self.episode
        return EpisodeSpan.of(episode.log_id, episode.start_ns, episode.end_ns, self.labels)


def _merge(sources: Sequence[Release], twins: Twins) -> list[Candidate]:
    """The sources' episodes without duplicates. The first source decides each group's split."""
    merged = list(_first_source_wins(sources, twins))
    by_day = _by_day([kept for kept in merged if not kept.why_not], sources[0].profile.split)
    return [replace(old, episode=by_day.get(old.episode.episode_id, old.episode)) for old in merged]


def _without_leaks(
    candidates: list[Candidate], twins: Twins, settings: SplitSettings, owners: Mapping[str, str]
) -> list[Candidate]:
    """Leave out episodes that would leak between splits. Each profile counts as its own robot."""
    kept = [candidate for candidate in candidates if not candidate.why_not]
    episodes = [candidate.episode for candidate in kept]
    labels = {candidate.episode.episode_id: candidate.labels for candidate in kept}
    reasons = find_leaks(episodes, labels, twins, settings.by, owners)
    for episode, shared_ns in shared_with_other_splits(episodes):
        if shared_ns:
            reasons[episode.episode_id] = "An episode of another split covers the same time."
    return _leave_out(candidates, reasons)


def _leave_out(candidates: list[Candidate], reasons: Mapping[str, str]) -> list[Candidate]:
    """`reasons` are by episode id. An episode that is left out already keeps its reason."""
    return [
        replace(candidate, why_not=candidate.why_not or reasons.get(candidate.episode.episode_id))
        for candidate in candidates
    ]


def _first_source_wins(sources: Sequence[Release], twins: Twins) -> Iterator[Candidate]:
    splits: dict[str, Split] = {}
    taken: defaultdict[str, list[Span]] = defaultdict(list)
    ids: set[str] = set()
    for source in sources:
        labels = labels_by_episode(source.part("labels"))
        episodes = as_records(without(source.part("episodes"), "episode_id", ids), Episode)
        for episode in episodes:
            copies = (episode.log_id, *twins.get(episode.log_id, ()))
            span = episode.start_ns, episode.end_ns
            is_taken = any(overlaps(span, taken[copy]) for copy in copies)
            why_not = "An episode of an earlier source covers the same time." if is_taken else None
            split = splits.setdefault(episode.group, episode.split)
            stated = labels[episode.episode_id]
            candidate = Candidate(replace(episode, split=split), stated, why_not)
            if candidate.attempt.split not in (None, split):
                candidate = Candidate(episode, stated, why_not or AGAINST_ITS_LABEL)
            yield candidate
        for episode in episodes:
            taken[episode.log_id].append((episode.start_ns, episode.end_ns))
            ids.add(episode.episode_id)


def _by_day(candidates: Sequence[Candidate], settings: SplitSettings) -> dict[str, Episode]:
    """Sources that were split by log are split by day once they have enough days together."""
    spans = [candidate.attempt for candidate in candidates]
    if (settings.by or choose_grouping(in_shifts(spans))) != "day":
        return {}
    attempts, splits = [], {}
    for candidate in candidates:
        attempt, episode = candidate.attempt, candidate.episode
        if attempt.is_placed or not attempt.day or not episode.group.startswith(UNSTATED):
            attempt = replace(attempt, group=episode.group, split=episode.split)
            splits[episode.group] = episode.split
        attempts.append(attempt)
    episodes = [candidate.episode for candidate in candidates]
    recordings = {episode.log_id: LogIdentity(episode.log, episode.log_id) for episode in episodes}
    earlier = Assignments("day", splits).including(episodes)
    regrouped, _ = assign_splits(attempts, recordings, settings, earlier)
    return {episode.episode_id: episode for episode in regrouped}


def derive(
    home: Home,
    name: str,
    recipe: Recipe,
    *,
    without_erased: bool = False,
    rate_hz: float | None = None,
) -> Release:
    """The next release of `name`, or its newest if that already holds the same.

    Its grid has `rate_hz`, or else the rate of the fastest source.
    """
    folder = home.folder(name)
    if folder.profile_file.exists():
        raise UsageError(f'"{name}" is a profile, whose releases `run` makes. Choose another name.')
    if not recipe.trim_start_s + recipe.trim_end_s <= LONGEST_TRIM_S:
        raise UsageError(f"Give the trims in seconds, at most {LONGEST_TRIM_S:,} together.")
    found = [find_release(home, pin) for pin in recipe.sources]
    rate_hz = common_rate(found, rate_hz)
    recipe = replace(recipe, sources=tuple(source.pin for source in found))
    lakes = {owner for source in found for owner in _owned_files(source)["owner"].to_pylist()}
    choose = partial(_choose, home, recipe, without_erased=without_erased)
    with locked(home, {name, *lakes}, check=choose):
        for profile in sorted(lakes & set(home.names())):
            commit_pending(home.folder(profile))
        sources, parts, recipe = choose()
        _check_embeddings(parts["logs"], name)
        parts["files"] = on_one_grid(sources, parts["files"], rate_hz)
        manifests = [source.manifest for source in sources]
        channels = sorted({channel for manifest in manifests for channel in manifest.channels})
        plugins = dict.fromkeys(code for manifest in manifests for code in manifest.plugins)
        held = channels_held(folder.lake, as_records(parts["files"], DataFile), channels)
        text, profiles = _profiles_in_use(sources, parts["files"], rate_hz)
        failed, suites = _checks(manifests)
        made = publish(folder, parts, text, held, failed, suites, recipe, profiles, list(plugins))
        if made.manifest.recipe != recipe:
            message = f"{made.pin} holds the same already, so no release is made"
            warnings.warn(f"{message}, and it keeps its own recipe.", stacklevel=1)
        if not versions_of(made):
            commit_release(made, _extremes_that_hold(sources, recipe))
        return made


def _choose(
    home: Home, recipe: Recipe, *, without_erased: bool
) -> tuple[list[Release], dict[str, pa.Table], Recipe]:
    """The sources, the new release's parts, and the recipe as it is stored. Nothing is written."""
    sources = [open_release(home, pin, without_erased=without_erased) for pin in recipe.sources]
    require_one_reading(sources)
    files = _first_of_each_log([_owned_files(source) for source in sources])
    owners = dict(zip(files["log_id"].to_pylist(), files["owner"].to_pylist(), strict=True))
    signatures, settings = signatures_of(sources), sources[0].profile.split
    candidates = _merge(sources, find_twins(signatures))
    queried = cache(partial(_queried, sources, files, candidates))
    real_names = cache(partial(_real_names, home, sources))
    if recipe.query is not None:
        episodes = [candidate.episode for candidate in candidates]
        unlisted = _ids(candidates) - listed_by(recipe.query, queried(), episodes, real_names())
        candidates = _leave_out(candidates, dict.fromkeys(unlisted, NOT_IN_THE_ANSWER))
    if recipe.where or recipe.exclude:
        selector = _selector(home, real_names(), candidates, owners, queried)
        candidates = _select(selector, candidates, recipe)
        where = tuple(map(selector.as_stored, recipe.where))
        exclude = tuple(map(selector.as_stored, recipe.exclude))
        recipe = replace(recipe, where=where, exclude=exclude)
    candidates = [_trim(candidate, recipe) for candidate in candidates]
    candidates = _without_leaks(candidates, find_overlaps(signatures), settings, owners)
    if all(candidate.why_not for candidate in candidates):
        raise RegraspError(f"No episode is left of {recipe}. Loosen the conditions.")
    return sources, _parts(sources, files, candidates), recipe


def _queried(
    sources: Sequence[Release], files: pa.Table, candidates: Sequence[Candidate]
) -> Queried:
    """What a query sees: the sources as they are merged, before any selection."""
    if len(sources) == 1:
        return of_release(sources[0])
    name = " + ".join(source.pin for source in sources)
    return of_parts(name, _parts(sources, files, candidates).__getitem__, sources[0].folder)


def _ids(candidates: Sequence[Candidate]) -> set[str]:
    return {candidate.episode.episode_id for candidate in candidates}


def _extremes_that_hold(sources: Sequence[Release], recipe: Recipe) -> list[str]:
    """The source's files of `extremes`, if the episodes are some of its own as they were."""
    pinned, is_trimmed = versions_of(sources[0]), recipe.trim_start_s or recipe.trim_end_s
    if not pinned or len(sources) > 1 or len(pinned.tables) > 1 or is_trimmed:
        return []
    folder = sources[0].folder.home.folder(pinned.lake).lake / EXTREMES.name
    return [] if missing_from(folder, pinned.extremes) else pinned.extremes


def _at_rate(profile_toml: str, rate_hz: float) -> str:
    return set_key(profile_toml, "align", "rate_hz", rate_hz)


def _check_embeddings(logs: pa.Table, name: str) -> None:
    cameras = embedded_cameras(logs)
    require_one_backbone(cameras, name)
    for notice in partly_embedded(cameras):
        warnings.warn(notice, stacklevel=1)


def _profiles_in_use(
    sources: Sequence[Release], files: pa.Table, rate_hz: float
) -> tuple[str, dict[str, str]]:
    """The text of the profile that has the say, and of each by name, of those with a log left."""
    owners, texts = set(files["owner"].unique().to_pylist()), dict[str, str]()
    for source in sources:
        for name, text in source.tomls_of_logs.items():
            if name in owners:
                texts.setdefault(name, _at_rate(text, rate_hz))
    first = _at_rate(sources[0].profile_toml, rate_hz)
    return first if first in texts.values() else next(iter(texts.values())), texts


def _checks(manifests: Sequence[Manifest]) -> tuple[list[str], dict[str, bool]]:
    """The failed checks and the suites' results. Leakage is judged anew, and the rest inherited."""
    failed = {check for manifest in manifests for check in manifest.failed_checks}
    results = [result for manifest in manifests for result in manifest.suites.items()]
    suites = {name: (name, False) not in results for name, _ in results} | {LEAKAGE: True}
    return sorted(check for check in failed if check.partition(":")[0] != LEAKAGE), suites


def _owned_files(source: Release) -> pa.Table:
    files = source.part("files")
    owners = files["owner"].fill_null(source.folder.name)
    return files.drop_columns("owner").append_column("owner", owners)


def _first_of_each_log(tables: Sequence[pa.Table]) -> pa.Table:
    """Each log's rows, from the first table that has any."""
    merged = tables[0]
    for table in tables[1:]:
        merged = pa.concat_tables([merged, without(table, "log_id", merged["log_id"].unique())])
    return merged


def _real_names(home: Home, sources: Sequence[Release]) -> dict[str, str]:
    """Each log's name with its stand-ins put back, by `log_id`."""
    names, restore = {}, partial(restored, secret=cache(home.secret))
    for log in (row for source in sources for row in source.part("logs").to_pylist()):
        path = "/".join([*log["raw_files"][:1], log["raw_part"] or ""])
        names[log["log_id"]] = reduce(restore, reversed(path.split("/")), log["log"])
    return names


def _selector(
    home: Home,
    names: Mapping[str, str],
    candidates: list[Candidate],
    owners: Mapping[str, str],
    queried: Callable[[], Queried],
) -> Selector:
    """A selector that knows the logs' real names, so that a pattern such as `jane*` fits."""
    selector = Selector(partial(restored, secret=cache(home.secret)), queried)
    for candidate in candidates:
        log_id = candidate.episode.log_id
        selector.add(candidate.episode, candidate.labels, owners[log_id], names[log_id])
    return selector


def _select(selector: Selector, candidates: list[Candidate], recipe: Recipe) -> list[Candidate]:
    ids = _ids(candidates)
    reasons: dict[str, str] = {}
    for condition in recipe.where:
        reason = f"Does not meet {selector.as_stored(condition)}."
        reasons |= dict.fromkeys(ids - selector.meeting(condition), reason)
    for condition in recipe.exclude:
        reason = f"Excluded by {selector.as_stored(condition)}."
        reasons |= dict.fromkeys(selector.meeting(condition), reason)
    return _leave_out(candidates, reasons)


def _trim(candidate: Candidate, recipe: Recipe) -> Candidate:
    whole = candidate.episode
    start_ns = whole.start_ns + to_ns(recipe.trim_start_s)
    end_ns = whole.end_ns - to_ns(recipe.trim_end_s)
    if candidate.why_not or (start_ns, end_ns) == (whole.start_ns, whole.end_ns):
        return candidate
    if start_ns >= end_ns:
        return replace(candidate, why_not="Trimming leaves nothing of it.")
    labels = clip(candidate.labels, start_ns, end_ns)
    if any(map(is_failure, candidate.labels)) and not any(map(is_failure, labels)):
        why_not = "Trimming cuts off its failure, which its labels describe."
        return replace(candidate, why_not=why_not)
    episode_id = episode_id_of(whole.log_id, start_ns, end_ns)
    trimmed = replace(whole, episode_id=episode_id, start_ns=start_ns, end_ns=end_ns)
    return Candidate(trimmed, labels)


def _parts(
    sources: Sequence[Release], files: pa.Table, candidates: Sequence[Candidate]
) -> dict[str, pa.Table]:
    def inherited(name: str) -> pa.Table:
        return _first_of_each_log([source.part(name) for source in sources])

    episodes, labels, left_out = [], [], []
    for candidate in candidates:
        row = asdict(candidate.episode)
        if candidate.why_not:
            left_out.append(row | {"reason": candidate.why_not})
        else:
            episodes.append(row)
            labels += [row | asdict(label) for label in candidate.labels]
    log_ids = {row["log_id"] for row in episodes}
    episode_ids = _ids(candidates)
    excluded = without(inherited("excluded"), "episode_id", episode_ids)
    return {
        "logs": among(inherited("logs"), "log_id", log_ids),
        "files": among(files, "log_id", log_ids),
        "episodes": pa.Table.from_pylist(episodes, PARTS["episodes"]),
        "labels": pa.Table.from_pylist(labels, PARTS["labels"]),
        "findings": inherited("findings"),
        "quarantined": without(inherited("quarantined"), "episode_id", episode_ids),
        "excluded": pa.concat_tables([excluded, pa.Table.from_pylist(left_out, PARTS["excluded"])]),
    }
