"""Run every comparison on a fleet's cycles."""

from collections import defaultdict
from collections.abc import Iterable

from regrasp.profile.fleet import FleetSettings
from regrasp_fleet.changes import compare_measures
from regrasp_fleet.cycles import Cycle, FleetComparison
from regrasp_fleet.heat import compare_heat
from regrasp_fleet.programs import by_payload, by_program
from regrasp_fleet.trajectories import compare_trajectories


def compare(cycles: Iterable[Cycle], settings: FleetSettings) -> FleetComparison:
    """Failed cycles are known to differ, so they are checked only for overheating."""
    by_robot, found = defaultdict(list), FleetComparison()
    for cycle in sorted(cycles, key=lambda cycle: (cycle.episode.start_ns, cycle.episode.log)):
        by_robot[cycle.robot].append(cycle)
    for own in by_robot.values():
        compare_heat(own, found)
        for program in by_program([cycle for cycle in own if cycle.is_good]):
            compare_trajectories(program, settings, found)
            for alike in by_payload(program):
                compare_measures(alike, settings, found)
    return found
