"""What each suite expects, generated from the profile.

Great Expectations pays by the expectation and hardly by the row,
so a rule is one expectation on a table of figures, with a row for each thing to check.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.check.dataset import CheckedDataset
from regrasp.check.figures import FEWEST_FOR_A_RATE
from regrasp.check.subject import matches
from regrasp.core.errors import ProfileError, list_choices
from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.roles import Role
from regrasp.core.units import NS_PER_S
from regrasp.profile.checks import Expectation

BETWEEN = "expect_column_values_to_be_between"
LATCHED_ROLES = (Role.CALIBRATION, Role.TF)
CHANNEL_COLUMNS = ["count", "min", "max", "mean", "std", "baseline"]

Row = Mapping[str, Any]


@dataclass(frozen=True)
class SuiteRule:
    """An expectation on a table. A row that fails it becomes a finding of `kind`, if one is given.

    The finding takes its episode, stream, span and value from the row's columns of those names.
    """

    description: str
    table: pa.Table
    type: str
    arguments: Mapping[str, Any]
    explain: Callable[[Row], str]
    kind: str | None = None
    blocking: bool = False


def schema_rules(dataset: CheckedDataset) -> Iterator[SuiteRule]:
    """Each required stream has messages in each episode."""
    for name, settings in dataset.profile.streams.items():
        if not settings.required or settings.role is Role.IGNORE:
            continue
        figures = dataset.stream_figures.filter(pc.field("stream") == name)
        counts = dict(
            zip(*figures.select(["episode_id", "count"]).to_pydict().values(), strict=True)
        )
        streams = dataset.curated.streams.filter(pc.field("stream") == name).to_pylist()
        latched = {row["log_id"]: row["count"] for row in streams if row["role"] in LATCHED_ROLES}
        rows = [
            {
                "episode_id": episode_id,
                "stream": name,
                "value": latched.get(episode.log_id, counts.get(episode_id, 0)),
            }
            for episode_id, episode in dataset.episodes.items()
        ]
        yield SuiteRule(
            f"Every episode has messages on {name}.",
            pa.Table.from_pylist(rows),
            BETWEEN,
            {"column": "value", "min_value": 1},
            lambda row: f"No message on {row['stream']}, which the profile requires. Record it.",
            "missing_stream",
        )


def range_rules(dataset: CheckedDataset) -> Iterator[SuiteRule]:
    """The extremes of each channel in each episode are within its declared range."""
    for limits in dataset.profile.checks.ranges:
        where = {"stream": limits.stream, "channel": limits.channel}
        figures = _select(dataset.channel_figures, where, "checks.ranges")
        for side, limit in ("min", limits.min), ("max", limits.max):
            if limit is None:
                continue
            columns = {name: figures[name] for name in ("episode_id", "stream", "channel")}
            time_ns = figures[f"{side}_ns"]
            bound = f"{'at least' if side == 'min' else 'at most'} {limit:g}"
            table = pa.table(
                columns | {"value": figures[side], "start_ns": time_ns, "end_ns": time_ns}
            )
            yield SuiteRule(
                f"{limits.channel} of {limits.stream} is {bound}.",
                table.append_column("bound", pa.repeat(bound, len(table))),
                BETWEEN,
                {"column": "value", f"{side}_value": limit},
                lambda row: (
                    f"{row['channel']} reads {row['value']:.4g}, and should be {row['bound']}. "
                    "Look at the sensor, or widen the range in the profile."
                ),
                "out_of_range",
            )


def rate_rules(dataset: CheckedDataset) -> Iterator[SuiteRule]:
    """Each stream with a declared rate comes near it in each episode."""
    declared = {
        name: each.rate_hz for name, each in dataset.profile.streams.items() if each.rate_hz
    }
    if not declared:
        return
    judged = pc.field("stream").isin(list(declared)) & (pc.field("count") >= FEWEST_FOR_A_RATE)
    figures = dataset.stream_figures.filter(judged)
    expected = pa.array([declared[name] for name in figures["stream"].to_pylist()], pa.float64())
    least = 1 - dataset.profile.checks.rate_tolerance
    columns = {"episode_id": figures["episode_id"], "stream": figures["stream"]}
    rates = {"value": figures["rate_hz"], "declared_hz": expected}
    yield SuiteRule(
        f"Every stream reaches {least:.0%} of its declared rate.",
        pa.table(columns | rates | {"share": pc.divide(figures["rate_hz"], expected)}),
        BETWEEN,
        {"column": "share", "min_value": least},
        lambda row: (
            f"{row['stream']} runs at {row['value']:.3g} Hz, not the {row['declared_hz']:g} Hz "
            "of the profile. Look at the driver and the recorder's load, or correct `rate_hz`."
        ),
        "gap",
    )


def vocabulary_rules(dataset: CheckedDataset) -> Iterator[SuiteRule]:
    """Each kind of label with a vocabulary keeps to it. "No failure" is always allowed."""
    vocabulary = dataset.profile.labels.vocabulary
    for kind, words in vocabulary.items():
        labels = dataset.curated.labels.filter(
            (pc.field("kind") == kind) & (pc.field("source") != "rule")
        )
        table = labels.select(["episode_id", "start_ns", "end_ns", "kind", "value"])
        allowed = [*words, NO_FAILURE] if kind == "failure" else list(words)
        yield SuiteRule(
            f"Every {kind} is one of: {', '.join(words)}.",
            table.rename_columns({"value": "word"}),
            "expect_column_values_to_be_in_set",
            {"column": "word", "value_set": allowed},
            lambda row: (
                f'The {row["kind"]} "{row["word"]}" is not in the profile\'s vocabulary. '
                f"Add it there, or use: {list_choices(row['word'], vocabulary[row['kind']])}."
            ),
            "label_conflict",
        )


def custom_rules(dataset: CheckedDataset) -> Iterator[SuiteRule]:
    """The profile's own expectations."""
    for expectation in dataset.profile.checks.expect:
        yield _custom_rule(dataset, expectation)


def _custom_rule(dataset: CheckedDataset, expectation: Expectation) -> SuiteRule:
    table = _select(_user_table(dataset, expectation.table), expectation.where, "checks.expect")
    arguments = expectation.arguments
    columns = [
        str(arguments[key]) for key in ("column", "column_A", "column_B") if key in arguments
    ]
    for column in columns:
        _require_column(table, column, "checks.expect")
    settings = ", ".join(f"{key}={value}" for key, value in (expectation.where | arguments).items())
    description = f"{expectation.type}({settings})"

    def explain(row: Row) -> str:
        found = ", ".join(f"{column} is {row[column]}" for column in columns) or "a row"
        return f"{found}, which fails {description}. Correct the episode or the expectation."

    return SuiteRule(
        description,
        table,
        expectation.type,
        arguments,
        explain,
        "expectation",
        expectation.blocking,
    )


def _user_table(dataset: CheckedDataset, name: str) -> pa.Table:
    if name == "streams":
        return dataset.stream_figures.select(["episode_id", "stream", "count", "rate_hz"])
    if name == "channels":
        return dataset.channel_figures.select(["episode_id", "stream", "channel", *CHANNEL_COLUMNS])
    table = dataset.curated.labels if name == "labels" else dataset.curated.episodes
    duration_s = pc.divide(
        pc.subtract(table["end_ns"], table["start_ns"]).cast(pa.float64(), safe=False), NS_PER_S
    )
    return table.append_column("duration_s", duration_s)


def _select(table: pa.Table, where: Mapping[str, str], key: str) -> pa.Table:
    """The rows that fit every pattern. A pattern that fits none is a slip of the pen."""
    for column, pattern in where.items():
        _require_column(table, column, key)
        text = table[column].cast(pa.string())
        values = sorted(text.drop_null().unique().to_pylist())
        fitting = [value for value in values if matches(value, [pattern])]
        if values and not fitting:
            raise ProfileError(
                f'regrasp.toml: {key}: no {column} fits "{pattern}". '
                f"The logs have: {list_choices(pattern, values)}."
            )
        table = table.filter(pc.is_in(text, pa.array(fitting, pa.string())))
    return table


def _require_column(table: pa.Table, column: str, key: str) -> None:
    if column not in table.column_names:
        choices = list_choices(column, table.column_names)
        raise ProfileError(f'regrasp.toml: {key}: no column "{column}". The table has: {choices}.')


DECLARED: Mapping[str, Callable[[CheckedDataset], Iterator[SuiteRule]]] = {
    "schema": schema_rules,
    "ranges": range_rules,
    "rates": rate_rules,
    "vocabulary": vocabulary_rules,
    "custom": custom_rules,
}
