"""Write the report of the last verdict. It reads the lake, and never a raw log."""

from collections import defaultdict
from pathlib import Path

from regrasp.check.dataset import CheckedDataset
from regrasp.core.errors import UsageError
from regrasp.core.progress import track
from regrasp.core.records import Episode, Finding
from regrasp.flow.check import Checked, last_checked, last_findings
from regrasp.flow.curated import curate
from regrasp.flow.names import StoredNames
from regrasp.flow.state import State
from regrasp.report.run import RunReport, render_run
from regrasp.report.timeline import Footage, read_footage
from regrasp.storage import stored
from regrasp.storage.rows import as_records

VERSION = 2
REPORT_FILE = "run.html"
KEY_FILE = "report-key.json"
FOOTAGE_FILE = "report-footage.json"


def write_report(state: State) -> Path:
    """The path of the report, which is written only if the verdict or the refusals changed."""
    folder = state.folder
    checked = last_checked(folder)
    if checked is None:
        raise UsageError(f"{folder.name}: has not been checked yet. Run `regrasp check` first.")
    path, key_file = folder.reports / REPORT_FILE, folder.cache / KEY_FILE
    key = stored.content_key(VERSION, checked.key, state.refusals())
    if not (path.exists() and key_file.exists() and stored.load(key_file, str) == key):
        run = _run(state, checked)
        stored.write_whole(path, render_run(run, _footage(state, run)).encode())
        stored.save(key_file, key)
    return path


def _run(state: State, checked: Checked) -> RunReport:
    findings, docs = last_findings(state.folder), checked.data_docs
    names = StoredNames(state)
    return RunReport(
        state.folder.name,
        CheckedDataset(curate(state), state.profile),
        list(zip(findings["log_id"].to_pylist(), as_records(findings, Finding), strict=True)),
        checked.quarantined,
        checked.suites,
        checked.coverage,
        checked.corrections,
        [(names.of(each.name), names.within(each.reason, each.name)) for each in state.refusals()],
        f"{docs.parent.name}/{docs.name}" if docs else None,
    )


def _footage(state: State, run: RunReport) -> dict[str, Footage]:
    """Footage is kept by its content's key, so that a new log costs the reading of one log."""
    cache_file = state.folder.cache / FOOTAGE_FILE
    known = stored.load(cache_file, dict[str, Footage]) if cache_file.exists() else {}
    keys: dict[str, str] = {}
    due: defaultdict[str, list[tuple[Episode, list[Finding]]]] = defaultdict(list)
    for episode in run.worth_footage():
        findings = run.findings_of_episode[episode.episode_id]
        hashes = [file.row_hash for file in state.ledger.files(episode.log_id)]
        key = stored.content_key(VERSION, episode, findings, hashes, state.profile.roles)
        keys[episode.episode_id] = key
        if key not in known:
            due[episode.log_id].append((episode, findings))
    for log_id, episodes in track(due.items(), "Drawing timelines", len(due)):
        drawn = read_footage(state.folder.lake, state.ledger.files(log_id), state.profile, episodes)
        known.update(zip((keys[each.episode_id] for each, _ in episodes), drawn, strict=True))
    stored.save(cache_file, {key: known[key] for key in keys.values()})
    return {episode_id: known[key] for episode_id, key in keys.items()}
