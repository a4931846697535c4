"""A home's models, each with its standing and its scores. MLflow is imported only where it must."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

from regrasp.core.errors import OutageError, RegraspError, name_some
from regrasp.evaluation.record import Evaluation, Measures
from regrasp.registry.history import ModelHistory, history_of, recorded_screening
from regrasp.registry.lookup import candidate_among, listing_of, open_registry
from regrasp.registry.model_files import EVALUATION_FILE
from regrasp.registry.provenance import CANDIDATE, CHAMPION, FORMAT_TAG, Registered
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.release import all_folders, find_release
from regrasp.storage.rows import among, without
from regrasp.storage.stored import content_key
from regrasp.storage.tombstones import erasures_affecting

JUDGING_KINDS = ("failure", "outcome", "phase")
HASH_DIGITS = 12
DELETED, ERASED = "deleted in MLflow", "made from erased data"


@dataclass(frozen=True)
class HeldOutScores:
    """A model's registered scores against people's labels, and what they were measured on."""

    test_set: str
    """A hash of the episodes and their labels. Scores compare only where it is the same."""
    episodes: int
    failures_by_cause: dict[str, int]
    overall: Measures


@dataclass(frozen=True)
class ListedModel:
    model: str
    standing: str
    """The champion's is always `champion`. For any other, a deletion or an erasure comes first."""
    is_deleted: bool | None
    """None if MLflow could not be asked."""
    is_of_erased_data: bool
    release: str
    registered_at: datetime
    scores: HeldOutScores | None


@dataclass
class ModelListing:
    models: list[ListedModel] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def list_models(home: Home, name: str | None = None) -> ModelListing:
    """Those of one profile or dataset, or of all, oldest first."""
    folders = all_folders(home)
    if name is not None:
        folders = [folder for folder in folders if folder.name == name] or [home.existing(name)]
    listing = ModelListing()
    for folder in folders:
        listing.models += _models_of(folder, listing.warnings)
    return listing


def _models_of(folder: ProfileFolder, warnings: list[str]) -> Iterator[ListedModel]:
    home, history = folder.home, history_of(folder)
    models = sorted(history.models.values(), key=lambda registered: registered.version)
    held = _held(folder, models, warnings) if models else None
    candidate = candidate_among(models if held is None else held, history)
    test_set_of = cache(lambda pin: _test_set(home, pin))
    for model in models:
        is_deleted = None if held is None else model not in held
        is_erased = bool(erasures_affecting(home, model.release))
        standing, scores = standing_of(history, model.reference, model == candidate), None
        if standing != CHAMPION:
            standing = DELETED if is_deleted else ERASED if is_erased else standing
        try:
            evaluation = _evaluation(home, history, model, can_ask=is_deleted is False)
            if evaluation and (scored := evaluation.against_labels):
                test_set, causes = test_set_of(model.release), evaluation.failures_by_cause
                scores = HeldOutScores(test_set, scored.episodes, causes, scored.model.overall)
        except RegraspError as error:
            warnings.append(f"The scores of {model.reference} are not shown. {error}")
        made_at = history.registrations[model.reference].at
        yield ListedModel(
            model.reference, standing, is_deleted, is_erased, model.release, made_at, scores
        )


def _held(
    folder: ProfileFolder, models: list[Registered], warnings: list[str]
) -> list[Registered] | None:
    """The models that MLflow still has. None if it cannot be asked."""
    try:
        listing = listing_of(folder)
    except OutageError as error:
        warnings.append(f"Whether a model of {folder.name} was deleted is not known. {error}")
        return None
    ours = {number for number, version in listing.versions.items() if FORMAT_TAG in version.tags}
    if unrecorded := sorted(ours - {model.version for model in models}):
        names = name_some(f"{folder.name}/{number}" for number in unrecorded)
        warnings.append(f"MLflow also has {names}, which this home did not register.")
    return list(filter(listing.holds, models))


def standing_of(history: ModelHistory, model: str, is_candidate: bool) -> str:
    """By the record alone."""
    screening = recorded_screening(history, model)
    if model == history.champion:
        return CHAMPION
    if history.rejection(model):
        return "rolled back"
    if model in history.approvals:
        return "replaced"
    if not screening:
        return "not screened"
    if screening.failed:
        return "failed gates"
    if is_candidate:
        return CANDIDATE
    return "earlier candidate" if screening.is_candidate else "skill not shown"


def _evaluation(
    home: Home, history: ModelHistory, model: Registered, *, can_ask: bool
) -> Evaluation | None:
    """From the home's own files where they are there, and still have the hash in the record."""
    path = home.mlflow / "artifacts" / model.name / model.run_id / "artifacts" / EVALUATION_FILE
    recorded = history.registrations[model.reference].details.get("files", {}).get(EVALUATION_FILE)
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != recorded:
            raise RegraspError(f"{path} was changed. See `regrasp verify {model.reference}`.")
        return Evaluation.model_validate_json(content)
    return open_registry(home).evaluation(model) if can_ask else None


def _test_set(home: Home, pin: str) -> str:
    """After an erasure the release no longer shows what was scored, so it matches no other."""
    release = find_release(home, pin)
    episodes = among(release.part("episodes"), "split", ["test"])["episode_id"]
    labels = among(among(release.part("labels"), "episode_id", episodes), "kind", JUDGING_KINDS)
    columns = ["episode_id", "kind", "value", "start_ns", "end_ns", "source"]
    labels = without(labels, "source", ["model"]).select(columns)
    stated = labels.sort_by([(column, "ascending") for column in columns]).to_pydict()
    own = pin if release.manifest.erased else None
    return content_key(stated, release.profile.model.idle_phases, own)[:HASH_DIGITS]
