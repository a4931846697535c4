"""The labeller's examples, with the channels of the cameras' embeddings beside their signals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import overload

from regrasp.align.examples import Examples
from regrasp.core.records import Example, Signals
from regrasp.embed.channels import CameraEncoder, with_series
from regrasp.storage.embeddings import read_embeddings
from regrasp.storage.files import DataFile


@dataclass(frozen=True)
class ExamplesWithCameras(Sequence[Example]):
    """Read one at a time. Without an encoder they are the stored examples."""

    stored: Examples
    encoder: CameraEncoder | None

    @classmethod
    def of(cls, stored: Examples) -> "ExamplesWithCameras":
        """The components are those of these episodes, and the cameras those that models may see."""
        parts = (name.rpartition(":") for name in stored.channels)
        cameras = {stream for stream, _, channel in parts if channel == "brightness"}
        return cls(stored, CameraEncoder.fit(stored.lake, stored.episodes, stored.files, cameras))

    def __len__(self) -> int:
        return len(self.stored)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> "ExamplesWithCameras": ...
    def __getitem__(self, index: int | slice) -> "Example | ExamplesWithCameras":
        if isinstance(index, slice):
            return replace(self, stored=self.stored[index])
        example = self.stored[index]
        files = self.stored.files[example.episode.log_id]
        signals = with_cameras(example.signals, self.encoder, self.stored.lake, files)
        return replace(example, signals=signals)


def with_cameras(
    signals: Signals, encoder: CameraEncoder | None, lake: Path, files: Sequence[DataFile]
) -> Signals:
    """An episode's signals with its cameras' channels, which are empty if the log lacks them."""
    if encoder is None:
        return signals
    span_ns = signals.time_ns[[0, -1]].tolist() if len(signals.time_ns) else (0, 0)
    added = [
        encoder.series(stream, read_embeddings(lake, files, stream, *span_ns))
        for stream in encoder.components
    ]
    return with_series(signals, added)
