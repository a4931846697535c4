"""Errors that a user can act on. Each message names the file, the cause and the way out."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

MOST_CHOICES_SHOWN, MOST_NAMES_SHOWN = 30, 3


class RegraspError(Exception):
    """The answer is no. The command line prints the message and exits with status 1."""


class UsageError(RegraspError):
    """What was asked for is wrong or does not exist. The command line exits with status 2."""


class ProfileError(UsageError):
    """A profile is malformed, or names what the logs do not hold."""


class LabelsError(UsageError):
    """A labels file is malformed or ambiguous."""


class ForeignModelError(UsageError):
    """A version in MLflow was registered by another tool."""


class DeletedModelError(RegraspError):
    """A version that the record holds was deleted in MLflow."""


class NotExportableError(UsageError):
    """A user's own model offers no ONNX."""


class OutageError(RegraspError):
    """A service or the machine failed, and no input is at fault. Another try may succeed."""


class UnreadableLogError(RegraspError):
    """A file is no log that can be read. The message is the reason for refusing it."""


class TooLittleDataError(RegraspError):
    """A release cannot support a model. The message says what is lacking."""


def list_choices(wrong: str, choices: Iterable[str]) -> str:
    """The valid choices as a phrase, those most like the wrong one first."""
    valid = list(dict.fromkeys(choices))
    ordered = list(dict.fromkeys([*get_close_matches(wrong, valid), *valid]))
    return first_few(ordered, MOST_CHOICES_SHOWN) or "none"


def first_few(names: Sequence[str], most: int) -> str:
    """The first names as a phrase, and how many more there are."""
    shown, unshown = ", ".join(names[:most]), len(names) - most
    return f"{shown} and {unshown} more" if unshown > 0 else shown


def name_some(names: Iterable[str]) -> str:
    """The first few names, and how many more there are."""
    return first_few(list(dict.fromkeys(names)), MOST_NAMES_SHOWN)
