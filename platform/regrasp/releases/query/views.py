"""The views that one query needs, each over no more files than can matter to it."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from regrasp.privacy.stand_ins import STAND_IN
from regrasp.releases.query import notices, sql
from regrasp.releases.query.sources import Queried
from regrasp.releases.query.stored import StoredTables, literal, literals
from regrasp.releases.query.syntax import Node, ViewUse, compared_texts, fixed_texts, uses_of
from regrasp.storage.tables import EMBEDDINGS

OF_SAMPLES = ("readings", "extremes", "channels")
FIRST = ("episodes", "labels", "findings", *OF_SAMPLES)
EMBEDDED_FRAMES = "embedded_frames"
LISTS_TABLES = re.compile(r"^\s*show\b|information_schema|duckdb_(views|columns)", re.IGNORECASE)


def view_names(queried: Queried) -> list[str]:
    held = {*queried.tables, *OF_SAMPLES} - queried.hidden
    if EMBEDDINGS.name in held:
        held.add(EMBEDDED_FRAMES)
    return [*(name for name in FIRST if name in held), *sorted(held.difference(FIRST))]


class Views:
    """Only those that the query names are made, since each costs the reading of a Delta log."""

    def __init__(self, stored: StoredTables, queried: Queried, query: str) -> None:
        self._stored, self._queried, self._query = stored, queried, query
        [tree] = stored.column(f"SELECT json_serialize_sql({literal(query)})")
        self._tree: Node = json.loads(tree)
        words, lists_all = set(re.findall(r"\w+", query.lower())), LISTS_TABLES.search(query)
        self._named = [name for name in view_names(queried) if name in words or lists_all]

    def create(self) -> None:
        for name in self._named:
            self._stored.execute(f'CREATE VIEW "{name}" AS {self._definition(name)}')

    def notices(self) -> Iterator[str]:
        """A sentence on each channel and phase that the query asks for, and that does not exist."""
        if asked := self._asked_for("channel"):
            known = self._stored.column(self._channels(asked))
            if not asked.issubset(known):
                yield from notices.unknown(
                    "channel", asked, self._stored.column(self._channels(set()))
                )
        if asked := self._asked_for("phase"):
            self._stored.add("labels")
            yield from notices.unknown("phase", asked, self._stored.column(sql.PHASES))

    def real_names(self, *, everywhere: bool) -> dict[str, str]:
        """The names in the query that the tables which it reads, or all, hold a stand-in for."""
        texts = notices.texts_in(self._query) - compared_texts(self._tree, "channel")
        tables = [name for name in sql.MAY_HAVE_STAND_INS if everywhere or self._stored.has(name)]
        if not (texts and tables):
            return {}
        self._stored.add(*tables)
        held = " UNION ".join(sql.MAY_HAVE_STAND_INS[name] for name in tables)
        found = self._stored.column(
            sql.STAND_INS.format(pattern=literal(STAND_IN.pattern), texts=held)
        )
        return notices.real_names(texts, set(found), self._queried.secret) if found else {}

    def _asked_for(self, column: str) -> set[str]:
        """Another table may have a column of the same name, with other values."""
        views = [view for view in ("readings", "extremes") if view in self._named]
        if views and set(FIRST).issuperset(self._named):
            return compared_texts(self._tree, column)
        uses = (use for view in views for use in uses_of(self._tree, view))
        return {text for use in uses for text in use.texts(column)}

    def _definition(self, name: str) -> str:
        if name == "episodes":
            return self._episodes()
        if name == "readings":
            return self._readings(name, _streams_of(fixed_texts(self._tree, name, "channel")))
        if name == "extremes":
            return self._extremes()
        if name == "channels":
            return self._channels(set())
        if name == EMBEDDED_FRAMES:
            self._stored.add("episodes", EMBEDDINGS.name)
            return sql.EMBEDDED_FRAMES
        self._stored.add(name)
        if name in self._queried.of_all_logs:
            return f'FROM stored."{name}" WHERE log_id IN (SELECT log_id FROM stored.episodes)'
        return f'FROM stored."{name}"'

    def _episodes(self) -> str:
        self._stored.add("episodes")
        if self._queried.is_release:
            return sql.EPISODES.format(quarantined="false")
        self._stored.add("quarantine")
        return sql.EPISODES.format(quarantined=sql.IS_QUARANTINED)

    def _extremes(self) -> str:
        """What is not stored is worked out from the readings."""
        channels = fixed_texts(self._tree, "extremes", "channel")
        if (streams := self._unmeasured(channels)) is None:
            return sql.COMPUTED_EXTREMES.format(
                readings=self._readings("extremes", _streams_of(channels))
            )
        if not streams:
            return sql.STORED_EXTREMES
        computed = sql.COMPUTED_EXTREMES.format(readings=self._readings("extremes", streams))
        is_computed = " OR ".join(
            f"starts_with(channel, {literal(f'{stream}:')})" for stream in streams
        )
        return f"FROM ({sql.STORED_EXTREMES}) WHERE NOT ({is_computed}) UNION ALL {computed}"

    def _channels(self, wanted: set[str]) -> str:
        """A query for all channels, or for at least those of some that exist."""
        if (streams := self._unmeasured(wanted)) == set():
            return sql.STORED_CHANNELS
        self._stored.add("episodes", "samples")
        samples = _of_streams("stored.samples", streams or _streams_of(wanted))
        computed = sql.COMPUTED_CHANNELS.format(samples=samples)
        return computed if streams is None else f"{sql.STORED_CHANNELS} UNION {computed}"

    def _readings(self, view: str, streams: set[str]) -> str:
        """Of some streams or all, and of only those logs that can meet the conditions on a view."""
        self._stored.add("episodes", "labels")
        uses = uses_of(self._tree, view)
        conditions = [" AND ".join(self._conditions_on_episodes(use, view)) for use in uses]
        self._stored.add_part(
            "samples", f"samples_for_{view}", " OR ".join(conditions) if all(conditions) else None
        )
        return sql.READINGS.format(samples=_of_streams(f"stored.samples_for_{view}", streams))

    def _conditions_on_episodes(self, use: ViewUse, view: str) -> Iterator[str]:
        for column in "episode_id", "log":
            if texts := use.texts(column):
                yield f"{column} IN ({literals(texts)})"
        channels, limits = use.texts("channel"), list(use.limits("value"))
        # A profile's samples may be newer than its extremes.
        can_skip = view == "readings" and self._queried.is_release and channels and limits
        for operator, number in limits if can_skip and self._unmeasured(channels) == set() else ():
            extreme = "max" if ">" in operator else "min"
            yield (
                "episode_id IN (SELECT episode_id FROM stored.extremes WHERE "
                f"channel IN ({literals(channels)}) AND {extreme} {operator} {number})"
            )

    def _unmeasured(self, channels: set[str]) -> set[str] | None:
        """The streams, of some channels or all, that `extremes` lacks. None without that table."""
        if "extremes" not in self._queried.tables:
            return None
        streams = self._unmeasured_streams
        return streams & _streams_of(channels) if channels else streams

    @cached_property
    def _unmeasured_streams(self) -> set[str]:
        self._stored.add("episodes", "extremes")
        return set(self._stored.column(sql.UNMEASURED_STREAMS))


def _streams_of(channels: Iterable[str]) -> set[str]:
    """A stream's own name may have a colon, so each part before one may be it."""
    return {name[: colon.start()] for name in channels for colon in re.finditer(":|$", name)}


def _of_streams(samples: str, streams: set[str]) -> str:
    """Each stream has row groups of its own, so the others are not read."""
    return f"(FROM {samples} WHERE stream IN ({literals(streams)}))" if streams else samples
