"""Run every comparison on a fleet's cycles."""

from collections import defaultdict
from collections.abc import Iterable

from regrasp.fleet.changes import compare_measures
from regrasp.fleet.course import compare_courses
from regrasp.fleet.cycles import Comparison, Cycle
from regrasp.fleet.heat import compare_heat
from regrasp.fleet.programs import by_payload, by_program
from regrasp.profile.fleet import FleetSettings


def compare(cycles: Iterable[Cycle], settings: FleetSettings) -> Comparison:
    """A cycle that failed is already known to differ, so only its heat is judged."""
    by_robot, found = defaultdict(list), Comparison()
    for cycle in sorted(cycles, key=lambda each: (each.episode.start_ns, each.episode.log)):
        by_robot[cycle.robot].append(cycle)
    for own in by_robot.values():
        compare_heat(own, found)
        for program in by_program([each for each in own if each.is_good]):
            compare_courses(program, settings, found)
            for alike in by_payload(program):
                compare_measures(alike, settings, found)
    return found
