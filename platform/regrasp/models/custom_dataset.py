"""The release as a user's `fit` gets it: with the channels of cameras that `score` will get."""

from regrasp.core.records import Example
from regrasp.models.examples import ReleaseExamples
from regrasp.releases.dataset import Dataset
from regrasp.storage.release import Release


class TrainingDataset(Dataset):
    """Its signals, statistics and windows end with the channels of the cameras' embeddings."""

    def __init__(self, release: Release, examples: ReleaseExamples) -> None:
        super().__init__(release)
        self._seen = examples
        self.channels = examples.channels

    def _completed(self, example: Example) -> Example:
        return self._seen.with_cameras(example)
