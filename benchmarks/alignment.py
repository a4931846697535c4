"""CPU time to hold a log on the grid, beside Polars `join_asof`, on one thread.

python -m benchmarks.alignment [--minutes 10] [--rate 50]
"""

import argparse
import os
import time
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa

from regrasp.align.grid import hold_signals
from regrasp.core.arrays import Int64Array
from regrasp.core.records import LOG_TIME, STAMP, Log
from regrasp.core.roles import Role
from regrasp.core.signals import TIME, to_wide
from regrasp.core.units import NS_PER_S
from regrasp.profile.align import AlignSettings
from regrasp.profile.schema import Profile

os.environ["POLARS_MAX_THREADS"] = "1"
import polars as pl

# stream: rate in Hz, channels
STREAMS = {
    "/wrench": (1000, 6),
    "/joint_states": (500, 21),
    "/imu": (200, 10),
    "/tactile": (100, 32),
    "/gripper": (30, 2),
}
ROUNDS = 7


def generated(minutes: float) -> Log:
    random = np.random.default_rng(0)
    tables = {}
    for stream, (rate_hz, channels) in STREAMS.items():
        count = round(minutes * 60 * rate_hz)
        time_s = np.sort(np.arange(count) / rate_hz + random.exponential(0.001, count))
        time_ns = (time_s * NS_PER_S).astype(np.int64) + 1_700_000_000 * NS_PER_S
        values = {f"x.{index}": random.standard_normal(count) for index in range(channels)}
        tables[stream] = pa.table({LOG_TIME: time_ns, STAMP: time_ns, **values})
    return Log("generated", "mcap", tables, {}, dict.fromkeys(tables, Role.SIGNAL))


def last_values(frame: pl.DataFrame, grid: pl.DataFrame) -> pl.DataFrame:
    return grid.join_asof(frame, left_on=TIME, right_on=LOG_TIME, coalesce=False)


def with_extremes(frame: pl.DataFrame, grid: pl.DataFrame) -> pl.DataFrame:
    """The fastest way found: number each sample's step, group on that, and join it as of."""
    names = [name for name in frame.columns if name != LOG_TIME]
    start_ns, step_ns = grid[TIME][0], grid[TIME][1] - grid[TIME][0]
    step_end = ((pl.col(LOG_TIME) - start_ns - 1) // step_ns + 1) * step_ns + start_ns
    steps = (
        frame.with_columns(step_end.set_sorted().alias("step"))
        .group_by("step", maintain_order=True)
        .agg(
            pl.col(LOG_TIME, *names).last(),
            pl.col(names).min().name.suffix(":min"),
            pl.col(names).max().name.suffix(":max"),
        )
    )
    is_news = pl.col("step") == pl.col(TIME)
    age_s = (pl.col(TIME) - pl.col(LOG_TIME)) / NS_PER_S
    return grid.join_asof(steps, left_on=TIME, right_on="step", coalesce=False).select(
        *names,
        *(
            pl.when(is_news).then(name + end).otherwise(name).alias(name + end)
            for name in names
            for end in (":min", ":max")
        ),
        *(age_s.alias(f"{name}:age_s") for name in names),
    )


def by_polars(
    frames: Mapping[str, pl.DataFrame],
    grid_ns: Int64Array,
    join: Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame],
) -> dict[str, pl.DataFrame]:
    grid = pl.DataFrame({TIME: grid_ns}).set_sorted(TIME)
    return {stream: join(frame, grid).cast(pl.Float32) for stream, frame in frames.items()}


def cpu_s(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=float, default=50, help="of the grid, in Hz")
    arguments = parser.parse_args()
    log = generated(arguments.minutes)
    profile = Profile(align=AlignSettings(rate_hz=arguments.rate))
    frames = {
        stream: pl.DataFrame(table).drop(STAMP).set_sorted(LOG_TIME)
        for stream, table in log.streams.items()
    }

    signals = hold_signals(log, profile)
    ours = to_wide(signals)
    for stream, frame in by_polars(frames, signals.time_ns, with_extremes).items():
        for name in frame.columns:
            np.testing.assert_allclose(ours[f"{stream}:{name}"], frame[name], rtol=1e-6)

    ways: dict[str, Callable[[], object]] = {
        "regrasp": lambda: hold_signals(log, profile),
        "Polars, the same result": lambda: by_polars(frames, signals.time_ns, with_extremes),
        "Polars, last values only": lambda: by_polars(frames, signals.time_ns, last_values),
    }
    times_s = np.median([[cpu_s(way) for way in ways.values()] for _ in range(ROUNDS)], axis=0)
    values = sum(len(table) * len(log.channels(name)) for name, table in log.streams.items())
    print(f"{values:,} values onto {len(signals.time_ns):,} steps; the results are equal")
    for name, time_s in zip(ways, times_s, strict=True):
        print(f"{name:26}{time_s * 1000:8.1f} ms   regrasp takes {times_s[0] / time_s:.2f}x")


if __name__ == "__main__":
    main()
