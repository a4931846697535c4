"""regrasp's own expectations, and the tables that a user's own read.

Some are generated from the profile. Those on the release as a whole are validated once quarantine
is settled. The cost of Great Expectations grows with the expectations and hardly with the rows, so
a rule is one expectation on a table of figures, with a row for each thing to check.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.check.across_logs.presence import EVENT_DRIVEN
from regrasp.check.dataset import FEWEST_FOR_A_RATE, CheckedDataset
from regrasp.check.extension import Suite
from regrasp.check.leakage import find_leaks, shared_with_other_splits
from regrasp.check.log import matches
from regrasp.check.suites import Row, SuiteRule
from regrasp.core.errors import ProfileError, list_choices
from regrasp.core.labels.kinds import AT_THE_ROBOT, CLIP, NO_FAILURE, is_of_clip
from regrasp.core.records import Episode
from regrasp.core.roles import Role
from regrasp.core.units import NS_PER_S
from regrasp.privacy.microphones import keeps_rows
from regrasp.profile.checks import Expectation
from regrasp.storage.rows import among, without

LATCHED_ROLES = (Role.CALIBRATION, Role.TF)
"""These streams are often sent once, and then count for every episode of the log."""
CHANNEL_COLUMNS = ["count", "min", "max", "mean", "std", "baseline"]
COLUMN_ARGUMENTS = ("column", "column_A", "column_B")


def schema_rules(dataset: CheckedDataset) -> Iterator[SuiteRule]:
    """Every episode holds the streams that the profile requires. A clip may lack a seldom one."""
    clips = among(dataset.curated.labels, "kind", [CLIP])["log_id"]
    for name, settings in dataset.profile.streams.items():
        if not settings.required or settings.role is Role.IGNORE:
            continue
        is_own = (pc.field("stream") == name) | pc.starts_with(pc.field("stream"), f"{name}@")
        figures = dataset.stream_figures.filter(is_own & (pc.field("count") > 0))
        is_latched = is_own & pc.field("role").isin(list(LATCHED_ROLES))
        latched = dataset.curated.streams.filter(is_latched)
        episodes = dataset.episode_table
        if _sends_seldom(dataset, name):
            episodes = without(episodes, "log_id", clips)
        in_log = latched["count"].take(pc.index_in(episodes["log_id"], latched["log_id"]))
        own = figures["count"].take(pc.index_in(episodes["episode_id"], figures["episode_id"]))
        columns = {"episode_id": episodes["episode_id"], "stream": pa.repeat(name, len(episodes))}
        yield SuiteRule(
            f"Every episode has messages on {name}.",
            pa.table(columns | {"value": pc.coalesce(in_log, own, 0)}),
            {"column": "value", "min_value": 1},
            lambda row: f"No message on {row['stream']}, which the profile requires. Record it.",
            "missing_stream",
        )


def _sends_seldom(dataset: CheckedDataset, stream: str) -> bool:
    roles = among(dataset.curated.streams, "stream", [stream])["role"].unique().to_pylist()
    stated = dataset.profile.stream(stream).role
    return any((stated or role) in (*LATCHED_ROLES, *EVENT_DRIVEN) for role in roles)


def range_rules(dataset: CheckedDataset) -> Iterator[SuiteRule]:
    """Channels stay within the ranges that the profile declares."""
    for limits in dataset.profile.checks.ranges:
        where = {"stream": limits.stream, "channel": limits.channel}
        figures = _select(dataset.channel_figures, where, "regrasp.toml: checks.ranges")
        for side, limit in ("min", limits.min), ("max", limits.max):
            if limit is None:
                continue
            columns = {name: figures[name] for name in ("episode_id", "stream", "channel")}
            columns |= {"value": figures[side]}
            columns |= dict.fromkeys(("start_ns", "end_ns"), figures[f"{side}_ns"])
            bound = f"{'at least' if side == 'min' else 'at most'} {limit:g}"
            yield SuiteRule(
                f"{limits.channel} of {limits.stream} is {bound}.",
                pa.table(columns | {"bound": pa.repeat(bound, len(figures))}),
                {"column": "value", f"{side}_value": limit},
                lambda row: (
                    f"{row['channel']} reads {row['value']:.4g}, and should be {row['bound']}. "
                    "Look at the sensor, or widen the range in the profile."
                ),
                "out_of_range",
            )


def rate_rules(dataset: CheckedDataset) -> Iterator[SuiteRule]:
    """Streams reach the rates that the profile declares."""
    streams = dataset.profile.streams.items()
    stated = {name: settings.rate_hz for name, settings in streams if settings.rate_hz}
    declared = {name: hz for name, hz in stated.items() if keeps_rows(name, hz, dataset.profile)}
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
        {"column": "share", "min_value": least},
        lambda row: (
            f"{row['stream']} runs at {row['value']:.3g} Hz, not the {row['declared_hz']:g} Hz "
            "of the profile. Look at the driver and the recorder's load, or correct `rate_hz`."
        ),
        "gap",
    )


def vocabulary_rules(dataset: CheckedDataset) -> Iterator[SuiteRule]:
    """Labels use only the words that the profile allows."""
    vocabulary = dataset.profile.labels.vocabulary
    for kind, words in vocabulary.items():
        labels = dataset.curated.labels
        labels = labels.filter((pc.field("kind") == kind) & (pc.field("source") != "rule"))
        # A failure that was confirmed at the robot need not have a cause.
        labels = labels.filter(~pc.ends_with(pc.field("version"), AT_THE_ROBOT))
        table = labels.select(["episode_id", "start_ns", "end_ns", "kind", "value"])
        allowed = [*words, NO_FAILURE] if kind == "failure" else list(words)
        yield SuiteRule(
            f"Every {kind} is one of: {', '.join(words)}.",
            table.rename_columns({"value": "word"}),
            {"column": "word", "value_set": allowed},
            lambda row: (
                f'The {row["kind"]} "{row["word"]}" is not in the profile\'s vocabulary. '
                f"Add it there, or use: {list_choices(row['word'], vocabulary[row['kind']])}."
            ),
            "label_conflict",
            type="expect_column_values_to_be_in_set",
        )


def custom_rules(dataset: CheckedDataset) -> Iterator[SuiteRule]:
    """The profile's own expectations hold."""
    origin = "regrasp.toml: checks.expect"
    for expect in dataset.profile.checks.expect:
        table = user_table(dataset, expect.table, expect.where, origin)
        yield user_rule(expect, origin, table, expect.type, expect.arguments)


def user_rule(
    stated_in: Expectation | Suite,
    origin: str,
    table: pa.Table,
    name: str,
    arguments: Mapping[str, Any],
    expectation: Any = None,
) -> SuiteRule:
    """An expectation of the profile or of a team's suite, whose failures are findings."""
    columns = [str(arguments[key]) for key in COLUMN_ARGUMENTS if key in arguments]
    for column in columns:
        _require_column(table, column, origin)
    settings = {**stated_in.where, **arguments}.items()
    description = f"{name}({', '.join(f'{key}={value}' for key, value in settings)})"
    if expectation is not None and expectation.description:
        description = f'"{expectation.description}"'

    def explain(row: Row) -> str:
        found = ", ".join(f"{column} is {row[column]}" for column in columns) or "a row"
        return f"{found}, which fails {description}. Correct the episode or the expectation."

    rule = SuiteRule(description, table, arguments, explain, kind="expectation", type=name)
    return replace(rule, blocking=stated_in.blocking, origin=origin, expectation=expectation)


def user_table(
    dataset: CheckedDataset, name: str, where: Mapping[str, str], origin: str
) -> pa.Table:
    """The rows that fit `where`, of one of the tables that docs/checks.md describes."""
    return _select(_whole_table(dataset, name), where, origin)


def _whole_table(dataset: CheckedDataset, name: str) -> pa.Table:
    if name == "streams":
        return dataset.stream_figures.select(["episode_id", "stream", "count", "rate_hz"])
    if name == "channels":
        return dataset.channel_figures.select(["episode_id", "stream", "channel", *CHANNEL_COLUMNS])
    table = dataset.curated.labels if name == "labels" else dataset.curated.episodes
    duration_ns = pc.subtract(table["end_ns"], table["start_ns"]).cast(pa.float64(), safe=False)
    return table.append_column("duration_s", pc.divide(duration_ns, NS_PER_S))


def _select(table: pa.Table, where: Mapping[str, str], origin: str) -> pa.Table:
    """The rows that fit every pattern. A pattern that fits none is refused as a typo."""
    for column, pattern in where.items():
        _require_column(table, column, origin)
        text = table[column].cast(pa.string())
        values = sorted(text.drop_null().unique().to_pylist())
        fitting = [value for value in values if matches(value, [pattern])]
        if values and not fitting:
            raise ProfileError(
                f'{origin}: no {column} fits "{pattern}". '
                f"The logs have: {list_choices(pattern, values)}."
            )
        table = table.filter(pc.is_in(text, pa.array(fitting, pa.string())))
    return table


def _require_column(table: pa.Table, column: str, origin: str) -> None:
    if column not in table.column_names:
        choices = list_choices(column, table.column_names)
        raise ProfileError(f'{origin}: no column "{column}". The table has: {choices}.')


@dataclass(frozen=True)
class Quarantine:
    """The errors that touch each episode, by its id. An episode without any is kept."""

    dataset: CheckedDataset
    errors: Mapping[str, list[str]]
    defects: Mapping[str, list[str]]
    """The errors that checks found, without those of the suites."""

    @cached_property
    def kept(self) -> list[Episode]:
        episodes = self.dataset.episodes.values()
        return [episode for episode in episodes if episode.episode_id not in self.errors]

    @cached_property
    def leaks(self) -> dict[str, str]:
        """The kept episodes that leak from one split into another, with the reason, by id."""
        dataset, by = self.dataset, self.dataset.profile.split.by
        return find_leaks(self.kept, dataset.labels, dataset.curated.twins, by)


def defect_rules(quarantine: Quarantine) -> Iterator[SuiteRule]:
    """No check found an error in an episode's sensors, clocks or labels."""
    episode_ids, defects = list(quarantine.dataset.episodes), quarantine.defects
    counts = [len(defects.get(episode_id, ())) for episode_id in episode_ids]
    yield SuiteRule(
        "No episode has a finding of severity error.",
        pa.table({"episode_id": episode_ids, "errors": counts}),
        {"column": "errors", "max_value": 0},
        lambda row: defects[row["episode_id"]][0],
    )


def leakage_rules(quarantine: Quarantine) -> Iterator[SuiteRule]:
    """No group, recording, moment of one robot or ungrouped day is in two splits."""
    splits: dict[str, set[str]] = defaultdict(set)
    for episode in quarantine.kept:
        splits[episode.group].add(episode.split)
    groups = sorted(splits)
    yield SuiteRule(
        "Each group is in one split.",
        pa.table({"group": groups, "value": [len(splits[group]) for group in groups]}),
        {"column": "value", "max_value": 1},
        lambda row: (
            f'Group "{row["group"]}" is in {" and ".join(sorted(splits[row["group"]]))}, so '
            "held-out scores would be too high. Give its logs the same `split` label, or none."
        ),
        "leakage",
        blocking=True,
    )
    shared = shared_with_other_splits(quarantine.kept)
    shared_s = {episode.episode_id: shared_ns / NS_PER_S for episode, shared_ns in shared}
    leaks = [int(episode_id in quarantine.leaks) for episode_id in shared_s]
    columns = {"episode_id": list(shared_s), "value": list(shared_s.values()), "leaks": leaks}
    episodes = pa.table(columns)
    yield SuiteRule(
        "Episodes of different splits share no recorded time.",
        episodes,
        {"column": "value", "max_value": 0},
        lambda row: (
            f"{row['value']:.3g} s of the episode are also in an episode of another split. "
            "Put the two in one group, or cut them apart."
        ),
        "leakage",
        blocking=True,
    )
    yield SuiteRule(
        "No recording, no moment of one robot and no day without groups is in two splits.",
        episodes,
        {"column": "leaks", "max_value": 0},
        lambda row: quarantine.leaks[row["episode_id"]],
        blocking=True,
    )


def retention_rules(quarantine: Quarantine) -> Iterator[SuiteRule]:
    """Enough of the episodes pass the other checks."""
    # If most episodes are quarantined, the set-up or the profile is probably at fault.
    most = quarantine.dataset.profile.checks.most_quarantined
    # Clips do not count: all of them are duplicates where a recorder ran beside the node.
    episodes, labels = quarantine.dataset.episodes, quarantine.dataset.labels
    counted = {key for key in episodes if not is_of_clip(labels[key])} or set(episodes)
    lost, total = len(counted.intersection(quarantine.errors)), len(counted)
    yield SuiteRule(
        f"At most {most:.0%} of the episodes are quarantined.",
        pa.table({"share": [lost / total] if total else []}),
        {"column": "share", "max_value": most},
        lambda _: (
            f"{lost} of {total} episodes are quarantined, more than {most:.0%}. Mend the "
            "cause, lower its `checks.severity`, or raise `checks.most_quarantined`."
        ),
        blocking=True,
    )
