"""A profile as a pack has it. Its patterns may name folders, and a folder may name a person."""

import re
from collections.abc import Callable
from typing import Any

from regrasp.core.records import Label
from regrasp.privacy.scrub import Stated, filter_for, scrub_labels
from regrasp.privacy.stand_ins import STAND_IN
from regrasp.profile.schema import Profile
from regrasp.profile.shareable import PATH_KEYS, shareable

NO_NAME = re.compile(rf"(\{{[^}}]*\}}|\[[^]]*\]|[*?]|{STAND_IN.pattern})")
"""A pattern's fields and wildcards, and what an earlier pack has replaced."""
PATTERN_KEYS = ("pattern", "media", *PATH_KEYS)


def without_names(settings: dict[str, Any], secret: Callable[[], bytes]) -> dict[str, Any]:
    """With the stand-ins that the logs' stored names and the labels have."""
    profile, kept = Profile.model_validate(settings), shareable(settings)
    stated = Stated.of(profile)

    def scrubbed(pattern: str) -> str:
        text = filter_for(profile.privacy, secret(), stated)
        pieces = NO_NAME.split(pattern)
        pieces[::2] = map(text.file, pieces[::2])
        return "".join(pieces)

    def within(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            name_of = scrubbed if key == "tables" else str
            return {name_of(name): within(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [within(item, key) for item in value]
        return scrubbed(value) if key in PATTERN_KEYS and isinstance(value, str) else value

    kept |= {name: within(kept[name]) for name in kept.keys() & {"logs", "labels", "spatial"}}
    for kind, values in kept.get("labels", {}).get("vocabulary", {}).items():
        labels = [Label(kind, value) for value in values]
        values[:] = (
            label.value for label in scrub_labels(labels, profile.privacy, secret(), stated)
        )
    return kept
