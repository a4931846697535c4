"""Fill a folder with simulated logs and their labels."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from regrasp.errors import UsageError, list_choices
from regrasp.records import Label
from regrasp.sim.folder import LogFolder, log_name
from regrasp.sim.scenarios import SCENARIOS, Recording, record

MOST_EPISODES = 10_000

Spread = Callable[[Callable[[int], Recording], Iterable[int]], Iterable[Recording]]


@dataclass(frozen=True)
class Summary:
    """What happened in the simulated logs. `failures` counts them by cause."""

    logs: int
    failures: Mapping[str, int]
    recoveries_worked: int
    recoveries_failed: int


def simulate(scenario: str, out: Path, episodes: int, seed: int, spread: Spread = map) -> Summary:
    """Write one MCAP log for each episode into `out`, and their rows into its labels.csv.

    `spread` is a map that keeps the order. An episode depends on the seed and its own number
    alone, so asking again for more episodes, or with another seed, only adds logs.
    """
    _check_request(scenario, episodes, seed)
    labels: list[Label] = []
    folder = LogFolder(out)
    for index, recording in enumerate(spread(partial(record, scenario, seed), range(episodes))):
        folder.add(log_name(scenario, seed, index), recording)
        labels += recording.labels
    causes = Counter(label.value for label in labels if label.kind == "failure")
    recoveries = Counter(label.value for label in labels if label.kind == "recovery_outcome")
    return Summary(
        logs=episodes,
        failures=dict(sorted(causes.items())),
        recoveries_worked=recoveries["success"],
        recoveries_failed=recoveries["failure"],
    )


def _check_request(scenario: str, episodes: int, seed: int) -> None:
    if scenario not in SCENARIOS:
        choices = list_choices(scenario, SCENARIOS)
        raise UsageError(f'There is no scenario "{scenario}". Choose from: {choices}.')
    if not 1 <= episodes <= MOST_EPISODES:
        raise UsageError(
            f"Cannot simulate {episodes} episodes. Ask for 1 to {MOST_EPISODES:,}; "
            "another seed adds more to the same folder."
        )
    if not 0 <= seed < 2**64:
        raise UsageError(f"Cannot use {seed} as a seed. Give a whole number from 0 to 2^64 - 1.")
