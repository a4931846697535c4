"""Draft the `[logs]` section: how a folder's files are read."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from regrasp.core.errors import ProfileError, RegraspError, UnreadableLogError
from regrasp.core.records import Log
from regrasp.core.spelling import toml_text
from regrasp.ingest.draft.guesses import guess_once, toml_value
from regrasp.ingest.draft.media import folders_keys, media_keys
from regrasp.ingest.draft.pattern import guess_pattern
from regrasp.ingest.draft.runs import draft_runs
from regrasp.ingest.draft.samples import read_samples
from regrasp.ingest.media.recordings import EACH_FILE, MEDIA_FORMAT
from regrasp.ingest.media.tracks import is_media
from regrasp.ingest.own_output import passed_over_notice
from regrasp.ingest.reader import find_logs, read, search
from regrasp.ingest.source import LogSource
from regrasp.ingest.tables.formats import TABLE_FORMAT_NAMES
from regrasp.profile.load import load_profile
from regrasp.profile.logs import LogSettings
from regrasp.profile.schema import PROFILE_FILE
from regrasp.storage.places import spelled


@dataclass(frozen=True)
class Reading:
    """The text that says how to read a folder, and some logs that were read so."""

    section: list[str]
    samples: list[Log]
    labels: list[str]
    """Lines for `[labels]`."""


def draft_reading(path: Path) -> Reading:
    """How to read the logs at a path, as far as they and a profile beside them show it."""
    root = path if path.is_dir() else path.parent
    given = _given(root / PROFILE_FILE)
    found = search(path, given)
    if not (sources := found.sources):
        refusal = f"{path}: holds no log. `regrasp inspect` shows what it does hold."
        raise RegraspError(" ".join([refusal, *passed_over_notice(found.own_output)]))
    pattern = None if given.pattern else guess_pattern(sources, given)
    settings = given.model_copy(update={"pattern": given.pattern or pattern})
    if pattern:
        sources = find_logs(path, settings)
    runs = (
        None
        if given.run_column or given.run_table
        else draft_runs(path.absolute(), _tables(sources), settings)
    )
    if runs:
        settings = settings.model_copy(update={"run_column": runs.column, "run_table": runs.table})
        sources = find_logs(path, settings)
    has_others = len(_tables(sources)) < len(sources)
    guesses = guess_once(root.absolute(), _tables(sources), settings, has_others)
    settings = guesses.applied_to(settings)
    try:
        samples = read_samples(sources, settings) or [read(sources[0], settings)]
    except UnreadableLogError as error:
        refusal = f"{path}: no log could be read. The first: {error}"
        if "[logs]" in str(error):
            refusal += f" Such keys go into {root / PROFILE_FILE}, below a line [logs]."
        if any(is_media(file) for source in _tables(sources) for file in source.files):
            refusal += f' If the videos are the logs, write media = "{EACH_FILE}" there.'
        raise RegraspError(refusal) from error
    section = [
        *_logs_section(samples, spelled(path.resolve()), pattern, given),
        *(media_keys(found.layout) if found.layout else ()),
        *(runs.logs_keys() if runs else ()),
        *guesses.lines(),
        *(runs.labels_section() if runs else ()),
    ]
    are_media = all(source.format == MEDIA_FORMAT for source in sources)
    return Reading(section, samples, list(folders_keys(sources)) if are_media else [])


def _given(profile: Path) -> LogSettings:
    """The user's answers to what an earlier draft could not settle."""
    with suppress(ProfileError):
        if profile.is_file():
            return load_profile(profile).logs.model_copy(update={"source": None})
    return LogSettings()  # The draft may be meant to replace a profile that is broken.


def _tables(sources: Sequence[LogSource]) -> list[LogSource]:
    return [source for source in sources if source.format in TABLE_FORMAT_NAMES]


def _logs_section(
    logs: Sequence[Log], source: str, pattern: str | None, given: LogSettings
) -> Iterator[str]:
    yield "[logs]"
    yield f"source = {toml_text(source)}"
    stated = given.model_dump(exclude_defaults=True)
    for own, keys in stated.pop("tables", {}).items():
        yield f"tables.{toml_text(own)} = {toml_value(keys)}"
    yield from (f"{key} = {toml_value(value)}" for key, value in stated.items())
    if given.pattern:
        return
    if pattern:
        yield "# Tables that differ only in {stream} are one log. Other tables are left out."
        yield f"pattern = {toml_text(pattern)}"
    elif _workbooks_repeat_csv(logs):
        yield 'pattern = "*.csv"  # The workbooks hold the same recordings again.'
    elif any(log.format in TABLE_FORMAT_NAMES for log in logs):
        yield '# pattern = "{log}_{stream}.csv"  # If several files make one recording.'


def _workbooks_repeat_csv(logs: Sequence[Log]) -> bool:
    """Read twice, a recording could land in the training set and in the test set."""

    def recordings(log_format: str) -> set[tuple[PurePosixPath, tuple[int, int]]]:
        alike = [log for log in logs if log.format == log_format]
        return {(PurePosixPath(log.name).with_suffix(""), log.span_ns) for log in alike}

    workbooks = recordings("xlsx")
    return bool(workbooks) and workbooks <= recordings("csv") and not recordings("parquet")
