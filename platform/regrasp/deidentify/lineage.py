"""What is recorded of a de-identification, for auditors."""

import json
from dataclasses import dataclass

from regrasp.profile.privacy import PrivacySettings

METHOD_VERSION = 3
"""Raised whenever a threshold, a margin or the tracking changes what is masked."""


@dataclass(frozen=True)
class Applied:
    """What was done to one media stream."""

    stream: str
    role: str
    treatment: str
    frames: int
    masked_share: float
    settings: str
    detectors: str = ""
    """The name and SHA-256 of each detector that ran."""


def describe(settings: PrivacySettings) -> str:
    """The settings that bear on media, and the method's version, as JSON."""
    unrelated = {"keep", "names", "words", "weights", "no_speech"}
    chosen = settings.model_dump(mode="json", exclude=unrelated)
    return json.dumps({**chosen, "method": METHOD_VERSION}, sort_keys=True)


def has_todays_method(lineage: str) -> bool:
    """Whether a log's lineage in a release, as JSON, shows that it was masked by this method."""
    applied = json.loads(lineage)["privacy"]
    return {json.loads(each["settings"]).get("method") for each in applied} == {METHOD_VERSION}
