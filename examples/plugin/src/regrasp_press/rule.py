"""A labelling rule: the controller's alarms say when a stroke failed, and why."""

from collections.abc import Iterator, Sequence

import regrasp

CAUSES = {"E41": "tilted_bearing", "E42": "cracked_housing"}


def label_alarms(log: regrasp.Log, episodes: Sequence[tuple[int, int]]) -> Iterator[regrasp.Label]:
    """A rule is given the logs of every profile, so it passes over those of other robots."""
    if "ram" not in log.streams:
        return
    if "alarms" not in log.streams:
        yield regrasp.Label("failure", "none")
        return
    first = log.streams["alarms"].to_pylist()[0]
    yield regrasp.Label("failure", CAUSES.get(first["alarm"], "other"), first["log_time_ns"])


PRESS_ALARMS = regrasp.Rule("press_alarms", label_alarms)
