"""Build the simulated world of a case."""

from functools import lru_cache

from regrasp_sim.scenarios import load_scenario
from regrasp_sim.seeding import Case, CasePool, ParameterSampler
from regrasp_sim.world import World

NOMINAL_PER_CAUSE = 0.5
"""So a third of the attempts for training are set up to go well."""
MOST_DRAWS = 50
REMEMBERED_CASES = 4096


def set_up(case: Case) -> tuple[World, dict[str, float]]:
    """A fresh world and its tags, the same for every policy."""
    return _build(case, 0 if case.pool is CasePool.TRAINING else _first_failing_draw(case))


def _build(case: Case, draw: int) -> tuple[World, dict[str, float]]:
    sampler = ParameterSampler(case.random("world", draw), case.pool)
    cause = _cause_of(case)
    world = load_scenario(case.scenario).build(cause, sampler)
    world.labels["condition"] = cause or "nominal"
    return world, sampler.tags


def _cause_of(case: Case) -> str | None:
    """Each round of attempts has every cause once, in shuffled order, so a few hold them all."""
    causes: list[str | None] = [*load_scenario(case.scenario).causes]
    if case.pool is CasePool.TRAINING:
        causes += [None] * round(NOMINAL_PER_CAUSE * len(causes))
    round_number, place = divmod(case.index, len(causes))
    shuffled = Case(case.scenario, case.seed, round_number, case.pool).random("deck")
    return causes[int(shuffled.permutation(len(causes))[place])]


@lru_cache(REMEMBERED_CASES)
def _first_failing_draw(case: Case) -> int:
    """Conditions only make a failure likely, so draw anew until a run with no policy fails."""
    for draw in range(MOST_DRAWS):
        world, _ = _build(case, draw)
        while world.tick():
            if world.failure:
                return draw
    raise RuntimeError(f"{case} met no failure in {MOST_DRAWS} draws")
