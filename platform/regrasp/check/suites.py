"""The suites of Great Expectations that every run validates, and what comes of each."""

from collections.abc import Mapping
from dataclasses import dataclass

SUITES: Mapping[str, str] = {
    "defects": "No check found an error in an episode's sensors, clocks or labels.",
    "schema": "Every episode holds the streams that the profile requires.",
    "ranges": "Channels stay within the ranges that the profile declares.",
    "rates": "Streams reach the rates that the profile declares.",
    "vocabulary": "Labels use only the words that the profile allows.",
    "custom": "The profile's own expectations hold.",
    "leakage": "No group, recording, moment of one robot or ungrouped day is in two splits.",
    "retention": "Enough of the episodes pass the other checks.",
}


@dataclass(frozen=True)
class SuiteResult:
    """How a suite fared. One that is blocking and did not pass stops training."""

    name: str
    passed: bool
    blocking: bool
    expectations: int
    failures: tuple[str, ...]
