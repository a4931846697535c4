"""The `[labels]` section."""

from regrasp.profile.section import Section


class LabelSettings(Section):
    """Where labels come from, and which words they may use.

    A column is named as `"column"`, as `"stream:column"`, or by its stream if that has only one.
    """

    file: str | None = None
    """The labels file, absolute or relative to the logs. Left out, `labels.csv` beside them."""
    folder: str | None = None
    """The kind of label that the name of each log's folder states, such as `"outcome"`."""
    failures: dict[str, str] = {}
    """Flag columns, each with the cause of the failure that begins when it turns on, such as
    `{ grip_lost = "slip" }`."""
    success: str | None = None
    """A flag column that is on at some time in each log that succeeded, and in no other."""
    columns: dict[str, str] = {}
    """For each kind of label the column or topic that states it, such as `{ phase = "/state" }`."""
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
        success = [self.success] if self.success else []
        return (*self.failures, *success, *self.columns.values())
