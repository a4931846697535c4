"""The `[labels]` and `[rules]` sections."""

from typing import Literal, get_args

from pydantic import Field

from regrasp.profile.section import Section

RuleKind = Literal["contact", "slip", "failure", "outcome", "state", "action", "safety", "teleop"]

INTERVENTION_NAMES = ("intervention", "is_intervention")


def is_intervention(name: str) -> bool:
    """Whether a stream or column is LeRobot's flag for the steps in which a person had control."""
    return name.rpartition(".")[2].rpartition("/")[2].lower() in INTERVENTION_NAMES


class LabelSettings(Section):
    """Where labels come from, and which words they may use.

    A column is named as `"column"`, as `"stream:column"`, or by its stream if that has only one.
    """

    file: str | None = None
    """The labels file, absolute or relative to the logs. Left out, `labels.csv` beside them."""
    folder: str | None = None
    """The kind of label that the name of each log's folder states, such as `"outcome"`."""
    folders: tuple[str, ...] = ()
    """The kind of label that the folders at each depth state, from the source down, such as
    `["outcome", "", "group"]`. A labels file overrules them."""
    failures: dict[str, str] = {}
    """Flag columns, each with the cause of the failure that begins when it turns on, such as
    `{ grip_lost = "slip" }`."""
    success: str | None = None
    """A flag column that is on at some time in each log that succeeded, and in no other."""
    columns: dict[str, str] = {}
    """For each kind of label the column or topic that states it, such as `{ phase = "/state" }`."""
    takeover: str | None = None
    """A flag column that is on while an operator has control. Or a topic without a flag, such as a
    joystick's, which has readings other than 0 only then. Left out, a column `intervention`."""
    runs: dict[str, str] = {}
    """For each kind of label the column of `run_table` that states it, such as
    `{ outcome = "result" }`. Left out, the column that plainly holds outcomes."""
    rename: dict[str, str] = {}
    """Values to replace on import, such as `{ 3 = "collision", dropped = "failure" }`."""
    vocabulary: dict[str, tuple[str, ...]] = {}
    """The values allowed for each kind. A kind that is left out allows any."""
    by_example: bool = True
    """Whether a model learns from the labelled episodes, and labels the others."""

    @property
    def answer_columns(self) -> tuple[str, ...]:
        """The columns that labels are taken from, which models therefore never see.

        Each is as the profile names it: `column`, `stream:column`, or a whole stream.
        """
        flags = filter(None, (self.success, self.takeover))
        return (*self.failures, *flags, *self.columns.values())


class RuleSettings(Section):
    """The rules that label without examples."""

    use: tuple[RuleKind, ...] = get_args(RuleKind)
    """The built-in rules to apply. With tactile pads they expect a grasp, a carry and a release."""
    skip: tuple[str, ...] = ()
    """Rules to switch off, by name. One that your team registered runs unless it is listed here."""
    custom: tuple[str, ...] = ()
    """Your own, as `"file:function"`, for a function in the home's `rules/file.py`."""
    contact_sigmas: float = Field(default=12.0, gt=0)
    """How far touch must rise above rest to be a contact, in standard deviations of its noise."""
    shortest_contact_s: float = Field(default=0.1, gt=0, le=60)
    """Briefer contacts are dropped, and briefer interruptions of a contact are bridged."""
    slip_share: float = Field(default=0.06, gt=0, lt=1)
    """The share of a tactile pad's load that must move to other taxels to count as a slip."""
    unexpected_force_n: float = Field(default=15.0, gt=0)
    """A force on the wrist that the task never needs."""
    clearance_m: float = Field(default=1.1, gt=0)
    """How far to either side of a driving robot nothing may step in."""
    teleoperated: tuple[str, ...] = ("action", "actions", "*teleop*", "*leader*")
    """The streams that a person's hand commands, with `*` as a wildcard."""
