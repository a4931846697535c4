"""One recording of a container as it is stored: arrays with a row for each step."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from regrasp.core.arrays import Int64Array
from regrasp.core.records import Finding
from regrasp.core.roles import IMAGE_ROLES, Role, camera_role
from regrasp.ingest.containers.arrays import (
    as_picture,
    as_points,
    decoded,
    holds_colours,
    holds_sound,
    is_colour_picture,
    media_role,
)
from regrasp.ingest.errors import DamageError, UndecodableError
from regrasp.ingest.limits import MOST_ARRAY_COLUMNS, MOST_COLUMNS, MOST_PIXELS, MOST_VALUES
from regrasp.ingest.pictures import Picture
from regrasp.profile.logs import LogSettings, TimeUnit, not_media_advice

SAMPLE_ROWS = 8


class Rows(Protocol):
    """An array, which may still be on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, rows: Any, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class StepTimes:
    """The time of each step, as the file states it."""

    name: str
    values: NDArray[Any]
    unit: TimeUnit | None = None


@dataclass(frozen=True)
class Steps:
    """The steps at which a stream has a row. Without a clock they are evenly spaced."""

    numbers: Int64Array
    clock: StepTimes | None = None


@dataclass(frozen=True)
class StepValues:
    """Steps x channels, of numbers or of text."""

    steps: Steps
    values: NDArray[Any]
    names: Sequence[str] = ()

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind == "O"

    def digest(self) -> bytes:
        return hashlib.sha256(self.values.tobytes()).digest()


@dataclass(frozen=True)
class Media:
    """Pictures or clouds, which are read one at a time and only on demand."""

    steps: Steps
    role: Role
    contents: Callable[[], Iterator[Picture]]
    digest: Callable[[], bytes]
    is_withheld: bool = False
    """Whether it has neither frames nor figures. It is still part of the recording's id."""


@dataclass
class LogBuilder:
    """Collects the streams of one recording, and what is amiss with it."""

    settings: LogSettings
    rate_hz: float | None = None
    """The steps per second, if the container states them."""
    usual_rate_hz: float = 10
    streams: dict[str, StepValues | Media] = field(default_factory=dict)
    warnings: list[Finding] = field(default_factory=list)
    _values: int = 0
    _columns: int = 0

    def add(self, name: str, rows: Rows, steps: Steps, names: Sequence[str] = ()) -> None:
        """Add an array as pictures, clouds or channels, as its shape and name suggest."""
        count, width = len(steps.numbers), prod(rows.shape[1:])
        try:
            if rows.dtype.kind not in "biuf":
                raise UndecodableError(f"its type {rows.dtype} is no number")
            if width > 4 * MOST_PIXELS:
                raise UndecodableError(f"it has more than the limit of {MOST_PIXELS:,} pixels")
            role = self._role(name, rows, count)
            if role is None and width > MOST_ARRAY_COLUMNS:
                raise UndecodableError(f"it has over {MOST_ARRAY_COLUMNS:,} columns, the limit")
        except UndecodableError as error:
            self.leave_out(name, str(error))
            return
        if role is not None:
            convert = as_picture if role in IMAGE_ROLES else as_points
            self.streams[name] = Media(
                steps,
                role,
                lambda: (convert(rows[row]) for row in range(count)),
                lambda: digest_all(rows[row].tobytes() for row in range(count)),
                is_withheld=role is Role.IGNORE,
            )
        elif width:
            self._count(count, width)
            self.streams[name] = StepValues(steps, rows[:count].reshape(count, width), names)

    def add_text(self, name: str, texts: Iterable[str | bytes], steps: Steps) -> None:
        self._count(len(steps.numbers), 1)
        plain = [text if isinstance(text, str) else text.decode(errors="replace") for text in texts]
        self.streams[name] = StepValues(steps, np.array(plain, object).reshape(-1, 1))

    def add_images(
        self,
        name: str,
        files: Callable[[], Iterable[bytes]],
        steps: Steps,
        decode: Callable[[bytes], Picture] = decoded,
    ) -> None:
        """Add a camera whose pictures are each a JPEG, a PNG or the like."""
        self.streams[name] = Media(
            steps, camera_role(name), lambda: map(decode, files()), lambda: digest_all(files())
        )

    def leave_out(self, name: str, cause: str) -> None:
        message = f"{name} is left out: {cause}. The rest of the log is used."
        self.warnings.append(Finding("left_out", "info", message, name))

    def count_frames(self, name: str, frames: int, rows: int) -> None:
        """Report a camera that has not exactly one frame for each row."""
        if frames != rows:
            message = (
                f"{name} has {frames:,} frames for {rows:,} rows. Each frame is kept with its own "
                "row, and none is repeated. Check how the recorder stops its cameras."
            )
            self.warnings.append(
                Finding("frame_count", "warning", message, name, value=rows - frames)
            )

    def _role(self, name: str, rows: Rows, count: int) -> Role | None:
        """A name may make an array a cloud only if its values cannot be colours."""
        shape, is_declared = rows.shape[1:], self.settings.is_not_media(name)
        try:
            role = media_role(name, shape, rows.dtype)
        except UndecodableError as error:
            if is_declared:
                return None
            raise UndecodableError(f"{error}. {not_media_advice(name)[:-1]}") from error
        if is_declared:
            return role if role is Role.POINT_CLOUD else None
        samples = (rows[row] for row in range(0, count, count // SAMPLE_ROWS + 1))
        if role is Role.POINT_CLOUD and holds_colours(samples):
            if is_colour_picture(shape):
                return Role.RGB
        elif role not in IMAGE_ROLES or not holds_sound(shape, samples):
            return role
        message = f"{name} could hold colours or sound, and is not stored. "
        self.warnings.append(Finding("withheld", "warning", message + not_media_advice(name), name))
        return Role.IGNORE

    def _count(self, rows: int, columns: int) -> None:
        self._values += rows * columns
        self._columns += columns
        if self._values > MOST_VALUES or self._columns > MOST_COLUMNS:
            raise DamageError(
                f"holds more than the limit of {MOST_VALUES:,} values or {MOST_COLUMNS:,} columns "
                "in one recording. Split it."
            )


def digest_all(items: Iterable[bytes]) -> bytes:
    """The SHA-256 of the items' hashes, in order."""
    return hashlib.sha256(b"".join(hashlib.sha256(item).digest() for item in items)).digest()
