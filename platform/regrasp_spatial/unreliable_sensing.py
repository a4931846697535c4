"""Unreliable sensing: overexposure, and glass that only one of a laser and depth sees."""

from collections.abc import Callable, Iterator

import numpy as np

from regrasp.align.poses import TfPoses
from regrasp.core.arrays import Float64Array
from regrasp.core.records import Frames, Label
from regrasp.core.roles import Role
from regrasp.core.series import runs, spans_of
from regrasp_spatial.geometry import into_frame
from regrasp_spatial.views import DepthView, PlacedSensor, nearest_rows

WHITE, WHITE_SHARE = 0.97, 0.25
APART_M, APART_SHARE = 0.25, 0.1
FEWEST_BEAMS, NARROWEST = 3, np.radians(6)
CONFIDENCE = 0.7


def overexposed(camera: PlacedSensor, read: Frames) -> Iterator[Label]:
    """A quarter of the picture has a colour at the end of its range."""
    is_white = np.zeros(len(camera.rows), bool)
    for place, frame in camera.frames(read):
        if frame.data.dtype.kind == "u":
            brightest = np.atleast_3d(frame.data).max(axis=2)
            is_full = brightest >= WHITE * np.iinfo(brightest.dtype).max
            is_white[place] = is_full.mean() > WHITE_SHARE and np.median(frame.data[is_full]) > 0
    for span in spans_of(camera.log_time_ns, is_white):
        yield Label("overexposed", camera.stream, *span, confidence=CONFIDENCE)


class Laser:
    """A planar laser scanner, whose ranges are compared with depth."""

    def __init__(self, scene: TfPoses, stream: str) -> None:
        self._scene, self.stream = scene, stream
        self.time_ns = scene.log.times(stream)
        table = scene.log.streams[stream]
        beams = [name for name in table.column_names if name.startswith("ranges.")]
        ranges = np.array([table[name].to_numpy() for name in beams], np.float64).T
        first = table.slice(0, 1).to_pylist()[0]
        self.farthest_m = first.get("range_max") or np.inf
        self.ranges = np.where(ranges > (first.get("range_min") or 0), ranges, np.inf)
        self.step = first.get("angle_increment") or 0.0
        self.angles = (first.get("angle_min") or 0.0) + self.step * np.arange(len(beams))

    @classmethod
    def all_of(cls, scene: TfPoses) -> list["Laser"]:
        log = scene.log
        names = (name for name, role in log.roles.items() if role is Role.LASER_SCAN)
        lasers = (cls(scene, name) for name in names if len(log.streams[name]))
        return [laser for laser in lasers if laser.step and len(laser.angles)]

    def check_of(self, sensor: PlacedSensor) -> Callable[[DepthView], bool]:
        """A test of whether the scan nearest in time disagrees with one of a sensor's views."""
        scans_ns = self._scene.times[self.stream]
        rows = nearest_rows(scans_ns, sensor.time_ns)
        poses = self._scene.poses(self._scene.frame_of(self.stream), scans_ns[rows])
        return lambda view: self._disagrees(view, rows[view.place], poses[view.place])

    def _disagrees(self, view: DepthView, row: int, pose: Float64Array) -> bool:
        """Whether, over several beams, depth and the laser put the first surface far apart."""
        if np.isnan(pose).any():
            return False
        x, y, z = into_frame(pose, view.points).T
        ranges, beams = np.hypot(x, y), np.round((np.arctan2(y, x) - self.angles[0]) / self.step)
        is_level = np.abs(z) < ranges * view.spacing / 2
        is_level &= (beams >= 0) & (beams < len(self.angles))
        nearest, farthest = np.full((2, len(self.angles)), np.nan)
        np.fmin.at(nearest, beams[is_level].astype(int), ranges[is_level])
        np.fmax.at(farthest, beams[is_level].astype(int), ranges[is_level])
        measured = self.ranges[row].clip(max=self.farthest_m)
        apart_m = np.maximum(nearest.clip(max=self.farthest_m) - measured, measured - farthest)
        differs = apart_m > APART_M + APART_SHARE * np.minimum(measured, nearest)
        fewest = max(FEWEST_BEAMS, NARROWEST / abs(self.step))
        return any(last - first + 1 >= fewest for first, last in runs(differs))
