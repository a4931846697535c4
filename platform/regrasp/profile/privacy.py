"""The `[privacy]` section."""

from typing import Literal

from regrasp.profile.section import Section


class PrivacySettings(Section):
    """What is masked, dropped or renamed before anything is stored."""

    level: Literal["standard", "strict"] = "standard"
    """Which detectors run."""
    no_people: tuple[str, ...] = ()
    """Cameras declared never to see people. They are stored unmasked, and auditors are told."""
    keep: tuple[str, ...] = ()
    """GPS and free-text streams or columns to store all the same."""
    names: tuple[str, ...] = ()
    """Columns, streams and label kinds that hold people's names, beyond those that say so."""
