"""Write the report of the verdict. It reads the lake, and never a raw log."""

from collections import defaultdict
from dataclasses import replace

from regrasp.check.curated import CURATED, curate, refusals_of
from regrasp.check.dataset import CheckedDataset
from regrasp.check.steps import ALL_FINDINGS, DATA_DOCS, VERDICT
from regrasp.core.progress import track
from regrasp.core.records import Episode, Finding
from regrasp.deidentify.step import MASKING, SHARES
from regrasp.engine.data import Page, Source, not_in_the_key
from regrasp.engine.step import DatasetStep, profile_keys
from regrasp.engine.task import DatasetTask
from regrasp.ingest.scan import UNREAD
from regrasp.ingest.stored_names import StoredNames
from regrasp.profile.schema import Profile
from regrasp.report.frames import StoredFrames
from regrasp.report.masking import describe_masking
from regrasp.report.run import RunReport, render_run
from regrasp.report.timeline import Footage, read_footage
from regrasp.storage import stored
from regrasp.storage.rows import as_records
from regrasp.storage.tables import MEDIA, SAMPLES

VERSION = 5
REPORT = Page("report", "run.html")
PROFILE_NAME = Source("profile name", lambda run: run.folder.name)
# What is cached there is keyed by its own content.
FOOTAGE_CACHE = Source("footage", lambda run: run.folder.cache / "footage.json", not_in_the_key)


def _write_report(task: DatasetTask[Profile]) -> None:
    checked, findings, names = task.get(VERDICT), task.get(ALL_FINDINGS), StoredNames(task)
    refused = refusals_of(task)
    dataset = CheckedDataset(curate(task), task.settings)
    located = list(zip(findings["log_id"].to_pylist(), as_records(findings, Finding), strict=True))

    def frames_of(log_id: str) -> StoredFrames:
        return StoredFrames(task.lake, task.files(log_id))

    run = RunReport(
        task.get(PROFILE_NAME),
        dataset,
        located,
        checked.quarantined,
        checked.suites,
        checked.coverage,
        checked.corrections,
        [(names.of(log.name), names.within(log.reason, log.name)) for log in refused],
        DATA_DOCS.file,
        [replace(unread, name=names.of_file(unread.name)) for unread in task.get(UNREAD)],
        describe_masking(dataset, located, task.records(MASKING), task.records(SHARES), frames_of),
    )
    stored.write_whole(task.page(REPORT), render_run(run, _footage(task, run)).encode())


WRITE_REPORT = DatasetStep(
    "check.report",
    version=VERSION,
    asset="report",
    description="One page on what came in, what is wrong with it, and what to record next.",
    reads=(
        *(CURATED, VERDICT, ALL_FINDINGS, UNREAD, SAMPLES),
        *(MEDIA, MASKING, SHARES, PROFILE_NAME, FOOTAGE_CACHE),
    ),
    writes=(REPORT,),
    settings=profile_keys("streams", "checks", "labels", "episodes", "split"),
    work=_write_report,
    blocking=True,
)


def _footage(task: DatasetTask[Profile], run: RunReport) -> dict[str, Footage]:
    """Footage is kept by its content's key, so that a new log costs the reading of one log."""
    cache_file, profile = task.get(FOOTAGE_CACHE), task.settings
    known = stored.load(cache_file, dict[str, Footage]) if cache_file.exists() else {}
    keys: dict[str, str] = {}
    due: defaultdict[str, list[tuple[Episode, list[Finding]]]] = defaultdict(list)
    for episode in run.worth_footage():
        findings = run.findings_of_episode[episode.episode_id]
        hashes = [file.row_hash for file in task.files(episode.log_id)]
        key = stored.content_key(VERSION, episode, findings, hashes, profile.roles)
        keys[episode.episode_id] = key
        if key not in known:
            due[episode.log_id].append((episode, findings))
    for log_id, episodes in track(due.items(), "Drawing timelines", len(due)):
        drawn = read_footage(task.lake, task.files(log_id), profile, episodes)
        known.update(zip((keys[episode.episode_id] for episode, _ in episodes), drawn, strict=True))
    stored.save(cache_file, {key: known[key] for key in keys.values()})
    return {episode_id: known[key] for episode_id, key in keys.items()}
