"""What can be wrong with a file, from what costs the whole log to what costs one message."""

COPY_AGAIN = "Copy it from the robot again."
MID_RECORD = "ends in the middle of a record"


class DamageError(Exception):
    """The file cannot be trusted, so the log is refused. The message follows the file's name."""


class CutOffError(Exception):
    """The file ends early. A scan raises this after it has yielded every whole message."""

    def __init__(self, cause: str = "ends before its recorder closed it") -> None:
        super().__init__(cause)


class UndecodableError(ValueError):
    """Messages are whole, but their content cannot be made out. They keep their times."""
