"""Where a profile stands."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from regrasp.check.steps import ALL_FINDINGS, VERDICT
from regrasp.core.errors import MOST_NAMES_SHOWN, ProfileError, RegraspError, name_some
from regrasp.core.records import Finding, group_by
from regrasp.core.units import counted
from regrasp.deidentify import large_masks
from regrasp.deidentify.step import MASKING, SHARES
from regrasp.deidentify.summary import MaskedStream, by_stream, summarise
from regrasp.embed.step import EMBEDDED, thumbnail_notices
from regrasp.engine.results import Refusal, Results
from regrasp.flow.train import Training
from regrasp.ingest.labels.step import IMPORT_WARNINGS
from regrasp.ingest.missing import missing_notices
from regrasp.privacy.microphones import spectrum_notices
from regrasp.registry.history import ModelHistory, history_of
from regrasp.registry.lookup import current_among, held_models, models_of
from regrasp.registry.provenance import Registered
from regrasp.report.step import REPORT
from regrasp.review.round_trip import placement_of
from regrasp.storage.claims import Claims, is_shared
from regrasp.storage.home import ProfileFolder
from regrasp.storage.release import newest_release
from regrasp.storage.rows import among, as_records
from regrasp.storage.tables import EPISODES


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
    masked: list[MaskedStream]


def status_of(results: Results) -> Status:
    folder, intake, checked = results.folder, results.intake, results.summary(VERDICT)
    release, history = newest_release(folder), history_of(folder)
    models, model_warnings = _models(folder, history)
    model, report = current_among(models, history), REPORT.path(folder)
    episodes, reasons = results.rows(EPISODES), checked.quarantined if checked else {}
    copies = [
        f"{copy.name} is a copy of {intake.name_of(copy.log_id)}, which is used once."
        for copy in intake.copies()
    ]
    return Status(
        name=folder.name,
        source=results.profile.logs.source,
        logs=len(intake.arrivals),
        episodes=len(episodes),
        refused=results.refusals(),
        quarantined=[
            Quarantined(
                row["episode_id"], intake.name_of(row["log_id"]), reasons[row["episode_id"]]
            )
            for row in among(episodes, "episode_id", reasons).to_pylist()
        ],
        warnings=[
            *missing_notices(folder),
            *(results.summary(IMPORT_WARNINGS) or ()),
            *placement_of(results).warnings(),
            *_failed_steps(results),
            *_large_masks(results),
            *thumbnail_notices(results.records(EMBEDDED)),
            *copies,
            *spectrum_notices(release.manifest.channels if release else (), results.profile),
            *model_warnings,
            *_shared_lake(folder),
        ],
        failed_checks=checked.failed_checks if checked else [],
        report=report if report.exists() else None,
        release=release.pin if release else None,
        model=model.reference if model else None,
        champion=history.champion,
        why_no_model=why_no_model(results),
        masked=masked_streams(results),
    )


def masked_streams(results: Results) -> list[MaskedStream]:
    """What is masked of each camera, over the logs that are in the source."""
    shares = by_stream(results.records(SHARES), results.intake.logs)
    return summarise(results.records(MASKING), shares) if shares else []


def _failed_steps(results: Results) -> Iterator[str]:
    """Many logs that failed alike share a sentence, as all do without a backbone's weights."""
    intake = results.intake
    failures = (
        failure
        for failure in results.ledger.failures()
        if failure.refused_at is None and failure.log_id in intake.logs
    )
    for (step, error), alike in group_by(failures, attrgetter("step", "error")).items():
        names = sorted(intake.name_of(failure.log_id) for failure in alike)
        if len(names) > MOST_NAMES_SHOWN:
            yield f"{name_some(names)} lack the step {step}. {error}"
        else:
            yield from (f"{name} lacks the step {step}. {error}" for name in names)


def _large_masks(results: Results) -> list[str]:
    """For each camera of which much is masked, the finding of the worst log."""
    if (findings := results.summary(ALL_FINDINGS)) is None:
        return []
    rows = among(findings, "kind", [large_masks.KIND])
    return [
        f"Much is masked in {counted(len(found), 'log')}. "
        f"{'In the worst, ' if found[1:] else ''}{found[0].message}"
        for found in large_masks.by_stream(as_records(rows, Finding)).values()
    ]


def _models(folder: ProfileFolder, history: ModelHistory) -> tuple[list[Registered], list[str]]:
    try:
        models = held_models(folder)
    except RegraspError as error:
        return models_of(folder), [f"It is not known whether MLflow still has the model. {error}"]
    if history.champion and history.champion not in (model.reference for model in models):
        return models, [f"The champion, {history.champion}, was deleted in MLflow."]
    return models, []


def _shared_lake(folder: ProfileFolder) -> list[str]:
    if not is_shared(folder) or not (keeper := (claims := Claims(folder)).keeper):
        return []
    return [
        f"The Delta tables in {folder.lake} follow {keeper.home}, and not this one. Releases are "
        f"not affected. {claims.way_out(keeper)}"
    ]


def why_no_model(results: Results) -> str | None:
    """Why the newest release gave none, if it was tried."""
    if not (release := newest_release(results.folder)):
        return None
    try:
        return Training.of(release, results.profile.model).why_no_model()
    except ProfileError as error:
        return str(error)
