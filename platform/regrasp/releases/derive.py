"""Make a release from others. It names their files, so no data is copied."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache, partial, reduce

import pyarrow as pa

from regrasp.align.splits import episode_id_of
from regrasp.core.errors import RegraspError, UsageError
from regrasp.core.labels.kinds import is_failure
from regrasp.core.labels.precedence import clip
from regrasp.core.series import to_ns
from regrasp.ingest.copies.history import signatures_of
from regrasp.ingest.copies.signature import find_overlaps, find_twins
from regrasp.privacy.stand_ins import restored
from regrasp.releases.merging import MergedEpisode, merge, without_leaks
from regrasp.releases.publish import publish
from regrasp.releases.selection import Selector
from regrasp.storage.files import DataFile
from regrasp.storage.home import Home
from regrasp.storage.manifest import PARTS, Recipe
from regrasp.storage.release import Release, find_release, locked, open_release
from regrasp.storage.rows import among, as_records, without
from regrasp.storage.signals import channels_held

LONGEST_TRIM_S = 1_000_000
LEAKAGE = "leakage"


def derive(home: Home, name: str, recipe: Recipe, *, without_erased: bool = False) -> Release:
    """The next release of `name`, or its newest if that already holds the same."""
    folder = home.folder(name)
    if folder.profile_file.exists():
        raise UsageError(f'"{name}" is a profile, whose releases `run` makes. Choose another name.')
    if not recipe.trim_start_s + recipe.trim_end_s <= LONGEST_TRIM_S:
        raise UsageError(f"Give the trims in seconds, at most {LONGEST_TRIM_S:,} together.")
    pins = [find_release(home, pin).pin for pin in recipe.sources]
    with locked(home):
        sources = [open_release(home, pin, without_erased=without_erased) for pin in pins]
        _require_one_grid(sources)
        files = _first_of_each_log([_owned_files(source) for source in sources])
        owners = dict(zip(files["log_id"].to_pylist(), files["owner"].to_pylist(), strict=True))
        signatures, settings = signatures_of(sources), sources[0].profile.split
        candidates = merge(sources, find_twins(signatures))
        if recipe.where or recipe.exclude:
            selector = _selector(home, sources, candidates, owners)
            candidates = _select(selector, candidates, recipe)
            where, exclude = (
                map(selector.as_stored, conditions) for conditions in (recipe.where, recipe.exclude)
            )
            recipe = replace(recipe, where=tuple(where), exclude=tuple(exclude))
        candidates = [
            candidate if candidate.why_not else _trim(candidate, recipe) for candidate in candidates
        ]
        candidates = without_leaks(candidates, find_overlaps(signatures), settings, owners)
        if all(candidate.why_not for candidate in candidates):
            raise RegraspError(f"No episode is left of {recipe}. Loosen the conditions.")
        parts = _parts(sources, files, candidates)
        channels = sorted({channel for source in sources for channel in source.manifest.channels})
        return publish(
            folder,
            parts,
            sources[0].manifest.profile_toml,
            channels_held(folder.lake, as_records(parts["files"], DataFile), channels),
            _failed_checks(sources),
            _suites(sources) | {LEAKAGE: True},
            replace(recipe, sources=tuple(pins)),
            _profiles(sources),
            plugins=[
                *dict.fromkeys(code for source in sources for code in source.manifest.plugins)
            ],
        )


def _require_one_grid(sources: Sequence[Release]) -> None:
    rates = {source.pin: source.profile.align.rate_hz for source in sources}
    if len(set(rates.values())) > 1:
        listed = ", ".join(f"{pin} at {rate_hz:g} Hz" for pin, rate_hz in rates.items())
        raise UsageError(
            f"These are on different grids: {listed}. Give their profiles the same rate_hz under "
            "[align], run them again, and merge the new releases."
        )


def _profiles(sources: Sequence[Release]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for manifest in (source.manifest for source in sources):
        texts = (manifest.source_profiles or {manifest.name: manifest.profile_toml}) | texts
    return texts


def _failed_checks(sources: Sequence[Release]) -> list[str]:
    """Leakage is judged anew, and every other failure is inherited."""
    failed = {check for source in sources for check in source.manifest.failed_checks}
    return sorted(check for check in failed if check.partition(":")[0] != LEAKAGE)


def _suites(sources: Sequence[Release]) -> dict[str, bool]:
    results = [result for source in sources for result in source.manifest.suites.items()]
    return {name: (name, False) not in results for name, _ in results}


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


def _selector(
    home: Home,
    sources: Sequence[Release],
    candidates: list[MergedEpisode],
    owners: Mapping[str, str],
) -> Selector:
    """A selector that knows the logs' real names, so that a pattern such as `jane*` fits."""
    names, restore = {}, partial(restored, secret=cache(home.secret))
    for log in (row for source in sources for row in source.part("logs").to_pylist()):
        path = "/".join([*log["raw_files"][:1], log["raw_part"] or ""])
        names[log["log_id"]] = reduce(restore, reversed(path.split("/")), log["log"])
    selector = Selector(restore)
    for candidate in candidates:
        log_id = candidate.episode.log_id
        selector.add(candidate.episode, candidate.labels, owners[log_id], names[log_id])
    return selector


def _select(
    selector: Selector, candidates: list[MergedEpisode], recipe: Recipe
) -> list[MergedEpisode]:
    ids = {candidate.episode.episode_id for candidate in candidates}
    reasons: dict[str, str] = {}
    for condition in recipe.where:
        reason = f"Does not meet {selector.as_stored(condition)}."
        reasons |= dict.fromkeys(ids - selector.meeting(condition), reason)
    for condition in recipe.exclude:
        reason = f"Excluded by {selector.as_stored(condition)}."
        reasons |= dict.fromkeys(selector.meeting(condition), reason)
    return [
        replace(candidate, why_not=candidate.why_not or reasons.get(candidate.episode.episode_id))
        for candidate in candidates
    ]


def _trim(candidate: MergedEpisode, recipe: Recipe) -> MergedEpisode:
    whole = candidate.episode
    start_ns = whole.start_ns + to_ns(recipe.trim_start_s)
    end_ns = whole.end_ns - to_ns(recipe.trim_end_s)
    if (start_ns, end_ns) == (whole.start_ns, whole.end_ns):
        return candidate
    if start_ns >= end_ns:
        return replace(candidate, why_not="Trimming leaves nothing of it.")
    labels = clip(candidate.labels, start_ns, end_ns)
    if any(map(is_failure, candidate.labels)) and not any(map(is_failure, labels)):
        return replace(
            candidate, why_not="Trimming cuts off its failure, which its labels describe."
        )
    episode_id = episode_id_of(whole.log_id, start_ns, end_ns)
    return MergedEpisode(
        replace(whole, episode_id=episode_id, start_ns=start_ns, end_ns=end_ns), labels
    )


def _parts(
    sources: Sequence[Release], files: pa.Table, candidates: Sequence[MergedEpisode]
) -> dict[str, pa.Table]:
    def inherited(name: str) -> pa.Table:
        return _first_of_each_log([source.part(name) for source in sources])

    kept = [candidate for candidate in candidates if not candidate.why_not]
    log_ids = {candidate.episode.log_id for candidate in kept}
    episode_ids = {candidate.episode.episode_id for candidate in candidates}
    labels = [
        asdict(candidate.episode) | asdict(label)
        for candidate in kept
        for label in candidate.labels
    ]
    left_out = [
        asdict(candidate.episode) | {"reason": candidate.why_not}
        for candidate in candidates
        if candidate.why_not
    ]
    excluded = [
        without(inherited("excluded"), "episode_id", episode_ids),
        pa.Table.from_pylist(left_out, PARTS["excluded"]),
    ]
    return {
        "logs": among(inherited("logs"), "log_id", log_ids),
        "files": among(files, "log_id", log_ids),
        "episodes": pa.Table.from_pylist(
            [asdict(candidate.episode) for candidate in kept], PARTS["episodes"]
        ),
        "labels": pa.Table.from_pylist(labels, PARTS["labels"]),
        "findings": inherited("findings"),
        "quarantined": without(inherited("quarantined"), "episode_id", episode_ids),
        "excluded": pa.concat_tables(excluded),
    }
