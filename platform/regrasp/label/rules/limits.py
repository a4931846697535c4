"""Where a log breaks the limits under `[safety]`."""

from collections.abc import Iterator

import numpy as np

from regrasp.core.records import Label
from regrasp.core.series import Series, merge, rate_of, spans_of, to_ns
from regrasp.label.rules.evidence import Evidence

SAME_VIOLATION_S = 0.5
SPEED_WINDOW_S = 0.1
CONFIDENCE = 0.9


def violations(evidence: Evidence) -> Iterator[Label]:
    """Force on a wrist or a foot, the speed of the tool or the base, and the base's tilt."""
    limits = evidence.profile.safety
    measured: list[tuple[str, float, Series]] = []
    if limits.max_force_n:
        weighing = (foot for foot in evidence.feet if foot.wrench is not None)
        feet = [Series(foot.time_ns, foot.load[:, None], ()) for foot in weighing]
        measured += [("force", limits.max_force_n, force) for force in (*evidence.forces, *feet)]
    if limits.max_speed_m_s:
        for path in filter(None, (evidence.base, evidence.tool)):
            velocity = rate_of(path.time_ns, path.values[:, :3], SPEED_WINDOW_S)
            speed = Series(path.time_ns, np.linalg.norm(velocity, axis=1, keepdims=True), ())
            measured.append(("speed", limits.max_speed_m_s, speed))
    if limits.max_tilt_deg and (base := evidence.base):
        measured.append(("tilt", limits.max_tilt_deg, Series(base.time_ns, base.values[:, 3:], ())))
    for name, limit, series in measured:
        beyond = spans_of(series.time_ns, series.values[:, 0] > limit)
        for span in merge(beyond, to_ns(SAME_VIOLATION_S)):
            yield Label("safety_violation", name, *span, confidence=CONFIDENCE)
