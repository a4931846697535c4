"""The release as a user's `fit` gets it: with the channels of cameras that `score` will get."""

import hashlib

from regrasp.core.records import Example
from regrasp.models.examples import ReleaseExamples
from regrasp.releases.dataset import Dataset
from regrasp.storage.release import Release
from regrasp_runtime.camera_channels import pack_components


class TrainingDataset(Dataset):
    """Its signals, statistics and windows end with the channels of the cameras' embeddings."""

    def __init__(self, release: Release, examples: ReleaseExamples) -> None:
        super().__init__(release)
        self._seen = examples
        self.channels = examples.channels

    def _completed(self, example: Example) -> Example:
        return self._seen.with_cameras(example)

    def _completion_key(self) -> str | None:
        if self.channels == self._release.manifest.channels:
            return None
        components = self._seen.vision.encoder.components if self._seen.vision else {}
        return hashlib.sha256(pack_components(components)).hexdigest()
