"""A step: it measures each stroke into a table of its own, and labels the bearing's fit."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, PositiveFloat

import regrasp

STROKES = regrasp.Table(
    "strokes",
    [("episode_id", pa.string()), ("peak_kn", pa.float64()), ("work_j", pa.float64())],
    "The peak force and the work of each stroke.",
)


class StrokeSettings(BaseModel):
    """The section `[steps.strokes]` of a profile."""

    min_peak_kn: PositiveFloat = 5.0
    """A bearing that went in with less force sits loosely."""


def measure_strokes(task: regrasp.LogTask[StrokeSettings]) -> None:
    """It is called in a worker, for each log that is new or whose inputs have changed."""
    log = task.log()
    if "ram" not in log.streams:
        return
    time_ns = log.times("ram")
    for episode in task.episodes():
        ram = log.streams["ram"].filter((episode.start_ns <= time_ns) & (time_ns <= episode.end_ns))
        force_kn, position_mm = ram["force_kn"].to_numpy(), ram["position_mm"].to_numpy()
        peak_kn, work_j = force_kn.max(), np.trapezoid(force_kn, position_mm)
        fit = "firm" if peak_kn >= task.settings.min_peak_kn else "loose"
        row = {"episode_id": episode.episode_id, "peak_kn": peak_kn, "work_j": work_j}
        task.write(STROKES, [row])
        task.write(regrasp.LABELS, [regrasp.Label("fit", fit, episode.start_ns, episode.end_ns)])


MEASURE_STROKES = regrasp.Step(
    "strokes",
    version=1,
    description="The force and work of each stroke, and whether its bearing sits firmly.",
    reads=(regrasp.LOG, regrasp.EPISODES),
    writes=(STROKES, regrasp.LABELS),
    settings=StrokeSettings,
    work=measure_strokes,
)
