"""The tables that tell readers of the lake what regrasp decided. No step reads them.

Their files hold many logs each, so that a question about all logs opens few.
"""

from collections.abc import Iterable
from functools import partial

import pyarrow as pa

from regrasp.core import schemas
from regrasp.core.roles import MOST_CHANNELS
from regrasp.core.schemas import FLAG, INTEGER, TEXT, column
from regrasp.storage.tables import CHANNEL, LABELS, Table, described

_Published = partial(Table, released=False)

VERDICT_COLUMNS = [
    column("failed", FLAG, "Whether a failure occurred. Null if nobody has judged the episode."),
    column("cause", TEXT, "That of its first failure, or else none, unknown or unlabelled."),
    column("outcome", TEXT, "How the task ended, by the last outcome label in force."),
]
REASON = column("reason", TEXT, "Why it is left out.")

MARKED_LABELS = _Published(
    LABELS.name,
    [
        *LABELS.schema,
        (
            "in_force",
            FLAG,
            "False if it is overruled or touches no episode. Null until that is decided.",
        ),
    ],
    f"{LABELS.description} episode_labels has those in force.",
)
EPISODE_LABELS = _Published(
    "episode_labels", schemas.LABELS, "The labels in force, each cut to an episode."
)
LABELLED_EPISODES = _Published(
    "labelled_episodes",
    [*schemas.EPISODES, *VERDICT_COLUMNS],
    "Each episode with what its labels in force say, the quarantined among them.",
)
LOGS = _Published(
    "logs",
    [*schemas.LOGS, ("refused", TEXT, "Why it was set aside. Null if it was not.")],
    "The logs that are in the source now.",
)
FINAL_FINDINGS = _Published(
    "final_findings",
    [*schemas.FINDINGS, schemas.LOG_NAME],
    "The findings of all checks, with the profile's severities. One about the dataset has no log.",
)
QUARANTINE = _Published(
    "quarantine", [*schemas.EPISODES, REASON], "The episodes that the next release leaves out."
)
EXTREMES = _Published(
    "extremes",
    [schemas.EPISODE_ID, schemas.LOG_ID, CHANNEL, *schemas.EXTREMES],
    "The least and the greatest reading of each channel in each episode. A row with the channel "
    f"stream:* says that some are missing: the stream is ignored, or has over {MOST_CHANNELS}.",
)
PUBLISHED = {
    table.name: table.schema
    for table in (
        *(MARKED_LABELS, EPISODE_LABELS, LABELLED_EPISODES),
        *(LOGS, FINAL_FINDINGS, QUARANTINE, EXTREMES),
    )
}
"""The profile as it is now. A step across logs writes each whole."""


def _appended_to(columns: Iterable[pa.Field], description: str) -> pa.Schema:
    """A file for each release or model is the best layout, so OPTIMIZE is told to leave it."""
    schema = described(columns, description)
    return schema.with_metadata(schema.metadata | {"delta.targetFileSize": "1024"})


RELEASE = column("release", TEXT, "The pin, as name@N.")
RELEASE_EPISODES, RELEASE_LABELS = "release_episodes", "release_labels"
RELEASE_FINDINGS, RELEASE_EXCLUSIONS = "release_findings", "release_exclusions"
OF_RELEASES = {
    RELEASE_EPISODES: _appended_to(
        [RELEASE, *LABELLED_EPISODES.schema], "The episodes of each release, with their splits."
    ),
    RELEASE_LABELS: _appended_to(
        [RELEASE, *EPISODE_LABELS.schema], "The labels of each release, each cut to an episode."
    ),
    RELEASE_FINDINGS: _appended_to(
        [RELEASE, *FINAL_FINDINGS.schema], "The findings when each release was made."
    ),
    RELEASE_EXCLUSIONS: _appended_to(
        [RELEASE, *schemas.OF_EPISODE, REASON],
        "What each release left out: episodes that were quarantined or not selected, and logs "
        "that were refused, which have no episode_id.",
    ),
}
"""Each release adds its rows to these."""

RELEASES, MODEL_EPISODES = "releases", "model_episodes"
RELEASES_SCHEMA = described(
    [
        RELEASE,
        column("digest", TEXT, "The SHA-256 that stands for its data, labels and splits."),
        column("table_name", TEXT, "The table's folder, from this lake."),
        column("version", INTEGER, "The Delta version of that table which holds the release."),
        column("created_at", TEXT, "When the release was made, in ISO 8601."),
        column("recipe", TEXT, "How it was made from other releases, with any query."),
        column("failed_checks", TEXT, "The blocking suites that it failed. Null if none."),
        column("erased_logs", INTEGER, "How many of its logs have been erased since."),
    ],
    "Each release's version of each table.",
)
MODEL_EPISODES_SCHEMA = _appended_to(
    [column("model", TEXT, "The registered model, as name/N."), RELEASE, *schemas.EPISODES],
    "The episodes behind each model. It learned from train and validation, and was scored on test.",
)

RESERVED_NAMES = (
    (PUBLISHED.keys() - {LABELS.name}) | OF_RELEASES.keys() | {RELEASES, MODEL_EPISODES}
)
