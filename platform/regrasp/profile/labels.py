"""The `[labels]` section."""

from regrasp.profile.section import Section


class LabelSettings(Section):
    """Where labels come from, and which words they may use."""

    vocabulary: dict[str, tuple[str, ...]] = {}
    """The values allowed for each kind. A kind that is left out allows any."""

    @property
    def answer_columns(self) -> tuple[str, ...]:
        """The columns that labels are taken from, which models therefore never see."""
        return ()

    @property
    def answer_streams(self) -> tuple[str, ...]:
        """The streams that labels are taken from as a whole, which models therefore never see."""
        return ()
