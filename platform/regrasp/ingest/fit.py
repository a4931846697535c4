"""Hold the profile against the logs, and choose from them what it leaves open."""

from collections import defaultdict
from dataclasses import dataclass

from regrasp.engine.data import LOG, Source, Summary, not_in_the_key
from regrasp.engine.step import DatasetStep
from regrasp.engine.task import DatasetTask
from regrasp.ingest.decode import OTHER_COLUMNS
from regrasp.ingest.survey import choose_rate_hz
from regrasp.profile.dataset import DatasetSettings
from regrasp.profile.load import check_profile
from regrasp.profile.schema import Profile
from regrasp.storage.stored import content_key
from regrasp.storage.tables import STREAMS

SAMPLE_LOGS = 5


@dataclass(frozen=True)
class Grid:
    """The rate at which signals are held."""

    rate_hz: float


@dataclass(frozen=True)
class Fitted:
    """Hashes of the settings that were last held against the logs, and that chose the rate."""

    profile: str
    reading: str


GRID = Summary("grid", Grid, lasting=True)
FITTED = Summary("fitted", Fitted, lasting=True)
# Only an error names it.
PROFILE_PATH = Source("profile path", lambda run: str(run.folder.profile_file), not_in_the_key)


def _fit(task: DatasetTask[Profile]) -> None:
    """Names are checked and the rate is chosen when the profile is edited, not as logs change.

    A name that was right does not turn wrong when its logs are gone, and a new rate would change
    every log's signals.
    """
    profile, before, grid = task.settings, task.previous(FITTED), task.previous(GRID)
    reading = profile.logs.model_dump(exclude={"source"}), profile.roles, profile.align.rate_hz
    fitted = Fitted(content_key(profile), content_key(reading))
    if not before or before.profile != fitted.profile:
        check_profile(profile, _columns_held(task), task.get(PROFILE_PATH))
    if not (grid and before and before.reading == fitted.reading):
        samples = map(task.log, task.log_ids[:SAMPLE_LOGS])
        grid = Grid(profile.align.rate_hz or choose_rate_hz(list(samples)))
    task.put(FITTED, fitted)
    task.put(GRID, grid)


FIT = DatasetStep(
    "ingest.fit",
    version=1,
    asset="fitted_profile",
    description="Checks the profile's names against the logs, and settles the rate of the grid.",
    reads=(LOG, OTHER_COLUMNS, PROFILE_PATH),
    writes=(GRID, FITTED),
    settings=lambda profile: profile.model_copy(update={"dataset": DatasetSettings()}),
    work=_fit,
    blocking=True,
)


def with_rate(profile: Profile, grid: Grid) -> Profile:
    """The profile as if it stated the rate."""
    align = profile.align.model_copy(update={"rate_hz": grid.rate_hz})
    return profile.model_copy(update={"align": align})


def _columns_held(task: DatasetTask[Profile]) -> dict[str, list[str]]:
    """Each stream's columns in any log that was read, counting those dropped as personal."""
    held: defaultdict[str, set[str]] = defaultdict(set)
    for row in task.rows(STREAMS).select(["stream", "channels"]).to_pylist():
        held[row["stream"]].update(row["channels"])
    for streams in task.records(OTHER_COLUMNS).values():
        for other in streams:
            held[other.stream].update(other.columns)
    return {stream: sorted(columns) for stream, columns in held.items()}
