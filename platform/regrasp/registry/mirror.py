"""MLflow's aliases and tags mirror the record. Find where they differ, and correct them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from regrasp.registry.history import ModelHistory, history_of, recorded_screening
from regrasp.registry.lookup import candidate_among, listing_of, models_of, open_registry
from regrasp.registry.provenance import (
    CANDIDATE,
    CHAMPION,
    DELTA_TAG,
    FORMAT_TAG,
    SHOWN_TAG,
    Registered,
    RegistryListing,
    delta_tags,
)
from regrasp.storage.home import ProfileFolder
from regrasp.storage.versions import all_versions

GATES_TAG, APPROVER_TAG, DECIDED_TAG = "gates", "approved_by", "champion_since"


@dataclass(frozen=True)
class MirrorMismatch:
    """An alias, whose values are versions, or a tag of one version. None is for not set."""

    key: str
    version: int | None
    """The version that a tag is on. None for an alias."""
    found: str | None
    expected: str | None
    misleads: bool = True
    """False for what an earlier regrasp may have set, such as `candidate` on an older model."""


def mirror_mismatches(folder: ProfileFolder, listing: RegistryListing) -> Iterator[MirrorMismatch]:
    history = history_of(folder)
    held = [model for model in models_of(folder) if listing.holds(model)]
    screenings = {str(own.version): recorded_screening(history, own.reference) for own in held}
    holders = {
        CHAMPION: next((model for model in held if model.reference == history.champion), None),
        CANDIDATE: candidate_among(held, history),
    }
    for alias, holder in holders.items():
        found, expected = listing.aliases.get(alias), str(holder.version) if holder else None
        # Another team may keep models of the same name in the same MLflow.
        if found != expected and (expected or found in screenings):
            screening = screenings.get(found or "")
            is_unfit = found is not None and (not screening or bool(screening.failed))
            yield MirrorMismatch(alias, None, found, expected, alias == CHAMPION or is_unfit)
    for model in held:
        screening, tags = screenings[str(model.version)], listing.versions[model.version].tags
        verdict = screening.verdict if screening else None
        if (found := tags.get(GATES_TAG)) != verdict:
            is_older = screening and not screening.has_skill_gate and not screening.failed
            # Before there was a gate of skill, a screening that failed nothing had "passed".
            misleads = not (is_older and found == "passed")
            yield MirrorMismatch(GATES_TAG, model.version, found, verdict, misleads)
        if (found := tags.get(APPROVER_TAG)) != (signer := history.signers.get(model.reference)):
            yield MirrorMismatch(APPROVER_TAG, model.version, found, signer)
        expected = _decided(history) if model.reference == history.champion else None
        if (found := tags.get(DECIDED_TAG)) != expected:
            yield MirrorMismatch(DECIDED_TAG, model.version, found, expected, misleads=False)
    yield from _delta_mismatches(folder, held, listing)


def _delta_mismatches(
    folder: ProfileFolder, held: Sequence[Registered], listing: RegistryListing
) -> Iterator[MirrorMismatch]:
    """A release of format 1 gets its Delta versions late, and a mended one gets others."""
    committed = all_versions(folder.home) if held else {}
    for model in (model for model in held if model.release in committed):
        tags = listing.versions[model.version].tags
        for key, expected in delta_tags(committed[model.release].by_folder()).items():
            if (found := tags.get(key)) != expected:
                yield MirrorMismatch(key, model.version, found, expected, misleads=False)


def sync_mlflow(folder: ProfileFolder, *, even_if_behind: bool = False) -> None:
    """Make MLflow say what the record says. The caller holds the profile's lock.

    A home that does not know the newest model or the last approval, such as a restored copy,
    leaves MLflow alone.
    """
    listing = listing_of(folder)
    wrong = list(mirror_mismatches(folder, listing))
    held = filter(listing.holds, models_of(folder))
    unshown = [model for model in held if SHOWN_TAG not in listing.versions[model.version].tags]
    if not (wrong or unshown) or (not even_if_behind and _is_behind(folder, listing)):
        return
    registry = open_registry(folder.home)
    for model in unshown:
        registry.show_in_experiment(model)
    for mismatch in wrong:
        if mismatch.version is None:
            registry.set_alias(folder.name, mismatch.key, mismatch.expected)
        else:
            if mismatch.key.startswith(DELTA_TAG) and (
                run := listing.versions[mismatch.version].run_id
            ):
                registry.set_run_tag(run, mismatch.key, mismatch.expected)
            registry.set_tag(folder.name, mismatch.version, mismatch.key, mismatch.expected)
    # This spares the next run the import of MLflow.
    listing_of(folder)


def _is_behind(folder: ProfileFolder, listing: RegistryListing) -> bool:
    tags = {number: version.tags for number, version in listing.versions.items()}
    newest = max((number for number in tags if FORMAT_TAG in tags[number]), default=0)
    newest_known = max((model.version for model in models_of(folder)), default=0)
    decided = max((own.get(DECIDED_TAG, "") for own in tags.values()), default="")
    return newest > newest_known or decided > _decided(history_of(folder))


def _decided(history: ModelHistory) -> str:
    """When the champion was decided, as text that sorts by time."""
    return f"{history.decided_at:%Y-%m-%dT%H:%M:%SZ}" if history.decided_at else ""
