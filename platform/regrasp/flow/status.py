"""Where a profile stands."""

from dataclasses import dataclass
from pathlib import Path

from regrasp.core.errors import ProfileError, RegraspError
from regrasp.flow.check import last_checked
from regrasp.flow.imports import import_warnings
from regrasp.flow.missing import missing_notices
from regrasp.flow.report import REPORT_FILE
from regrasp.flow.review import review_warnings
from regrasp.flow.state import Refusal, State
from regrasp.flow.train import Training
from regrasp.registry.history import ModelHistory, history_of
from regrasp.registry.lookup import current_among, held_models, models_of
from regrasp.registry.provenance import Registered
from regrasp.storage.claims import Claims, is_shared
from regrasp.storage.home import ProfileFolder
from regrasp.storage.release import Release, newest_release


@dataclass(frozen=True)
class Quarantined:
    episode_id: str
    log: str
    reason: str


@dataclass(frozen=True)
class Status:
    """What came in, what was left out and why, and the newest release and model."""

    name: str
    source: str | None
    logs: int
    episodes: int
    refused: list[Refusal]
    quarantined: list[Quarantined]
    warnings: list[str]
    failed_checks: list[str]
    report: Path | None
    release: str | None
    model: str | None
    """The newest. After a rollback it is the restored one, until another is trained."""
    champion: str | None
    why_no_model: str | None


def status_of(folder: ProfileFolder) -> Status:
    state = State(folder)
    checked = last_checked(folder)
    release = newest_release(folder)
    standing = history_of(folder)
    models, model_warnings = _models(folder, standing)
    model = current_among(models, standing)
    report = folder.reports / REPORT_FILE
    episodes = state.read("episodes", state.passed("cut")).to_pylist()
    reasons = checked.quarantined if checked else {}
    without_media = [
        f"{state.name_of(log_id)} has no media. {receipt.error}"
        for log_id, receipt in state.ledger.receipts("redact").items()
        if receipt.error and log_id in state.logs
    ]
    copies = [
        f"{copy.source.name} is a copy of {state.name_of(copy.log_id)}, which is used once."
        for copy in state.copies()
    ]
    return Status(
        name=folder.name,
        source=state.profile.logs.source,
        logs=len(state.arrivals),
        episodes=len(episodes),
        refused=state.refusals(),
        quarantined=[
            Quarantined(
                each["episode_id"], state.name_of(each["log_id"]), reasons[each["episode_id"]]
            )
            for each in episodes
            if each["episode_id"] in reasons
        ],
        warnings=[
            *missing_notices(folder),
            *import_warnings(folder),
            *review_warnings(state),
            *without_media,
            *copies,
            *model_warnings,
            *_shared_lake(folder),
        ],
        failed_checks=checked.failed_checks if checked else [],
        report=report if report.exists() else None,
        release=release.pin if release else None,
        model=model.reference if model else None,
        champion=standing.champion,
        why_no_model=_why_no_model(release, state) if release else None,
    )


def _models(folder: ProfileFolder, standing: ModelHistory) -> tuple[list[Registered], list[str]]:
    try:
        models = held_models(folder)
    except RegraspError as error:
        return models_of(folder), [f"It is not known whether MLflow still has the model. {error}"]
    if standing.champion and standing.champion not in (each.reference for each in models):
        return models, [f"The champion, {standing.champion}, was deleted in MLflow."]
    return models, []


def _shared_lake(folder: ProfileFolder) -> list[str]:
    if not is_shared(folder) or not (keeper := (claims := Claims(folder)).keeper):
        return []
    return [
        f"The Delta tables in {folder.lake} follow {keeper.home}, and not this one. Releases are "
        f"not affected. {claims.way_out(keeper)}"
    ]


def _why_no_model(release: Release, state: State) -> str | None:
    try:
        return Training.of(release, state.profile.model).why_no_model()
    except ProfileError as error:
        return str(error)
