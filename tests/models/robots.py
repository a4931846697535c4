"""Generated robots whose failures are of other kinds than the arm's."""

import numpy as np
from scipy.signal import lfilter

from regrasp.core.records import Episode, Example, Label, Signals
from regrasp.profile.schema import Profile

S = 10**9
HITS = (None, "from_above", "from_below", "from_the_side", "scrape")


def profile_at(rate_hz, **model):
    return Profile.model_validate({"align": {"rate_hz": rate_hz}, "model": model})


def example_of(number, columns, rate_hz, failures=()):
    """A failure is a cause and its onset in seconds, or None for the whole log."""
    values = np.column_stack(list(columns.values())).astype(np.float32)
    time_ns = np.arange(len(values)) * round(S / rate_hz)
    signals = Signals(time_ns, tuple(columns), values, values, values, np.zeros_like(values))
    whole = 0, int(time_ns[-1])
    labels = [
        Label("failure", cause, *(whole if at_s is None else [round(at_s * S)] * 2))
        for cause, at_s in failures
    ]
    episode = Episode(
        str(number), str(number), f"log-{number}", *whole, f"day-{number % 6}", "train"
    )
    return Example(episode, signals, tuple(labels or [Label("failure", "none", *whole)]))


def wander(random, steps, smoothness=0.97):
    noise = random.normal(size=steps + 200)
    return lfilter([np.sqrt(1 - smoothness**2)], [1, -smoothness], noise)[200:]


def flight(number, fails=True):
    """From the onset on, the roll follows its command less and less, until the log ends."""
    random, rate_hz = np.random.default_rng(number), 10
    time_s = np.arange(random.integers(500, 700)) / rate_hz
    onset_s = random.uniform(15, 40) if fails else np.inf
    authority = 1 - 0.6 * np.clip((time_s - onset_s - 1.5) / 3, 0, 1)
    roll, pitch = 20 * wander(random, len(time_s)), 5 * wander(random, len(time_s))
    columns = {
        "/roll:commanded": roll,
        "/roll:measured": authority * roll + random.normal(0, 1, len(roll)),
        "/pitch:commanded": pitch,
        "/pitch:measured": pitch + random.normal(0, 1, len(roll)),
        "/air:speed": 15 + wander(random, len(roll)),
    }
    return example_of(number, columns, rate_hz, [("stuck_aileron", onset_s)] * fails)


def worn_run(number, fails):
    """A worn gear is a little rougher throughout, by much less than one second can show."""
    random, steps = np.random.default_rng(number), 250
    columns = {
        "/motor:current": np.sin(np.arange(steps) / 20)
        + random.normal(0, 0.2 + 0.05 * fails, steps),
        "/motor:speed": wander(random, steps),
    }
    return example_of(number, columns, 25, [("worn_gear", None)] * fails)


def hit(number):
    """Fifteen rows of a wrist sensor, with one of five classes for the whole log."""
    random, cause = np.random.default_rng(number), HITS[number % len(HITS)]
    force = random.normal(0, 1, (15, 3)) + random.normal(0, 2, 3)
    at, size = random.integers(2, 12), random.uniform(8, 40)
    if cause == "scrape":
        force[at:, 1] += size * random.normal(size=15 - at)
    elif cause:
        axis, sign = {"from_above": (2, -1), "from_below": (2, 1), "from_the_side": (0, 1)}[cause]
        force[at : at + 2, axis] += sign * size
    columns = {f"/wrench:force.{name}": force[:, axis] for axis, name in enumerate("xyz")}
    return example_of(number, columns, 48, [(cause, None)] * bool(cause))


def shift_of_work(number, hours=1):
    """One long log, in which the robot is bumped about every seven minutes and works on."""
    random, rate_hz = np.random.default_rng(number), 5
    steps = hours * 3600 * rate_hz
    force = np.sin(np.arange(steps) / 8) + random.normal(0, 0.1, steps)
    onsets = np.arange(1000, steps - 500, 2000) + random.integers(400, size=1)
    for onset in onsets:
        force[onset : onset + 3] += 1.5
    columns = {"/wrench:force.z": force, "/joints:velocity.a": wander(random, steps)}
    return example_of(number, columns, rate_hz, [("bump", onset / rate_hz) for onset in onsets])


def skin(number, taxels=2000):
    """Every other run has a slip, at some of the last hundred taxels and never twice the same."""
    random, steps, fails = np.random.default_rng(number), 60, number // 6 % 2
    pressure, onset = random.normal(1, 0.1, (steps, taxels)), random.integers(30, 45)
    first = taxels - 100 + number % 96
    pressure[onset:, first : first + 4] += 2 * fails
    columns = {f"/skin:taxel_{taxel}": pressure[:, taxel] for taxel in range(taxels)}
    return example_of(number, dict(sorted(columns.items())), 10, [("slip", onset / 10)] * fails)
