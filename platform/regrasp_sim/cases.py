"""From the name of an attempt to the world in which it takes place."""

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
    cause = _dealt_cause(case)
    world = load_scenario(case.scenario).build(cause, sampler)
    world.labels["condition"] = cause or "nominal"
    return world, sampler.tags


def _dealt_cause(case: Case) -> str | None:
    """Causes are dealt from a shuffled deck, so that even a few attempts hold each."""
    deck: list[str | None] = [*load_scenario(case.scenario).causes]
    if case.pool is CasePool.TRAINING:
        deck += [None] * round(NOMINAL_PER_CAUSE * len(deck))
    deal, card = divmod(case.index, len(deck))
    shuffled = Case(case.scenario, case.seed, deal, case.pool).random("deck")
    return deck[int(shuffled.permutation(len(deck))[card])]


@lru_cache(REMEMBERED_CASES)
def _first_failing_draw(case: Case) -> int:
    """A set-up makes a failure likely, not certain. So draw until one comes, with no policy."""
    for draw in range(MOST_DRAWS):
        world, _ = _build(case, draw)
        while world.tick():
            if world.failure:
                return draw
    raise RuntimeError(f"{case} met no failure in {MOST_DRAWS} draws")
