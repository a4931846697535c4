"""A model: envelope monitoring, which compares the force with the usual one at that position."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import regrasp

POSITION, FORCE = "ram:position_mm", "ram:force_kn"
POINTS_ON_THE_CURVE = 30


class Envelope:
    def fit(self, data: regrasp.Dataset) -> None:
        """Learn the usual curve. It is made of medians, which the failed strokes hardly move."""
        samples = data.signals().select([POSITION, FORCE]).sort_by(POSITION)
        bands = np.array_split(np.column_stack(samples.columns), POINTS_ON_THE_CURVE)
        self.position_mm, self.force_kn = np.transpose([np.median(band, axis=0) for band in bands])

    def score(self, signals: pa.Table) -> NDArray[np.float64]:
        """For each row of one log, how many kN its force lies from the curve."""
        usual_kn = np.interp(signals[POSITION], self.position_mm, self.force_kn)
        distance_kn: NDArray[np.float64] = np.abs(signals[FORCE].to_numpy() - usual_kn)
        return distance_kn
