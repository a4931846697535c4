"""The journal: what a node says of a model in service, in the logs that it records.

Each event is one flat JSON message on `JOURNAL`. Times are on the clock of the log's receive times.
A session is one run of the node. Its clips never overlap, and one may speak of an alarm in another.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

FORMAT = 1
NAMESPACE = "/regrasp/"
"""Streams below it hold a model's own answers or the reactions to them, and are never inputs."""
JOURNAL, SCORE = f"{NAMESPACE}journal", f"{NAMESPACE}score"
LONGEST_TEXT = 200

Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
Reason = Literal["alarm", "takeover", "recovery", "verdict", "alert", "quiet"]
Judgement = Literal["confirmed", "rejected", "missed"]


class _Event(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    time_ns: int
    model: Text
    """The model that was in service, `name/N`."""


class ClipBegan(_Event):
    """The first event of each clip."""

    event: Literal["clip"] = "clip"
    format: int = FORMAT
    session: Text
    robot: Text
    reason: Reason
    """What made the node keep this stretch of time. Later events may have lengthened it."""


class ModelLoaded(_Event):
    """Follows `ClipBegan`, and marks each swap."""

    event: Literal["model"] = "model"
    release: Text
    digest: Text
    export_sha256: Text
    """The hash of the exported folder's manifest, which lists those of its other files."""
    threshold: float
    shadow: bool
    """Whether the robot was told nothing, so that no recovery was this model's doing."""


class Alarmed(_Event):
    event: Literal["alarm"] = "alarm"
    incident_ns: int
    """The time of the first of the alarms that followed each other without a pause."""
    score: float
    cause: Text
    recovery: Text | None = None
    channels: str = ""
    """Those that drove it, with commas between them."""


class RecoveryChosen(_Event):
    """What the model asked for, which may be `give_up`. The robot need not have done it."""

    event: Literal["choice"] = "choice"
    recovery: Text


class RecoveryBegan(_Event):
    """As the robot's controller reported it, whoever chose it."""

    event: Literal["recovery_began"] = "recovery_began"
    recovery: Text


class RecoveryEnded(_Event):
    event: Literal["recovery_ended"] = "recovery_ended"
    recovery: Text
    began_ns: int


class RecoveryOutcome(_Event):
    """Whether the latest recovery worked, as the controller reported it. It may never come."""

    event: Literal["outcome"] = "outcome"
    recovery: Text
    began_ns: int
    worked: bool


class Takeover(_Event):
    """An operator took control, or gave it back."""

    event: Literal["takeover"] = "takeover"
    on: bool


class Verdict(_Event):
    """An engineer's word. Of several about one time, the latest stands."""

    event: Literal["verdict"] = "verdict"
    judgement: Judgement
    about_ns: int
    """The `incident_ns` of the alarms, or when the missed failure began."""
    cause: Text | None = None
    """Only if the engineer named one."""
    by: Text = ""


class Blindness(_Event):
    event: Literal["blind"] = "blind"
    streams: str
    """With commas between them. Empty once the model has all that it needs again."""


class ZoneEntered(_Event):
    event: Literal["alert"] = "alert"
    zone: Text
    what: Text


class Tally(_Event):
    """One model's service since the session began, recorded or not.

    Each clip ends with one for every model of the session, so the largest counts, and a lost clip
    costs nothing.
    """

    event: Literal["tally"] = "tally"
    served_s: float
    """Time in which the model had its inputs."""
    blind_s: float
    incidents: int
    takeovers: int
    recoveries: int


Event = (
    ClipBegan
    | ModelLoaded
    | Alarmed
    | RecoveryChosen
    | RecoveryBegan
    | RecoveryEnded
    | RecoveryOutcome
    | Takeover
    | Verdict
    | Blindness
    | ZoneEntered
    | Tally
)
EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="event")])
