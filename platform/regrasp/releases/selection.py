"""Conditions on episodes, such as `cause=slip,jam`, `day=2026-01-05..` or `force.z > 40`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath

import pyarrow as pa

from regrasp.align.grouping import day_of
from regrasp.core.errors import UsageError, list_choices, name_some
from regrasp.core.labels.columns import UNLABELLED
from regrasp.core.labels.truth import causes_of
from regrasp.core.records import Episode, Label
from regrasp.core.spelling import plain_word
from regrasp.privacy.lexicon import word_class_of
from regrasp.privacy.stand_ins import STAND_IN
from regrasp.privacy.text_filter import EVERYDAY, words_in
from regrasp.releases.query.comparisons import Comparison, channels_of, is_comparison
from regrasp.releases.query.database import ask
from regrasp.releases.query.notices import texts_in
from regrasp.releases.query.sources import Queried

RANGE = ".."
HASH = re.compile(r"\b[0-9a-f]{8,}\b")
STORED_TEXTS = """
SELECT concat_ws(' ', kind, value, version) FROM labels
UNION SELECT concat_ws(' ', kind, stream, message) FROM findings UNION FROM channels
"""
EPISODE_KEYS = ("episode_id", "log_id", "log")
WILDCARDS = frozenset("*?[")


class Selector:
    """Finds the episodes that meet a condition. One that none can meet is taken for a typo."""

    def __init__(self, restore: Callable[[str, str], str], queried: Callable[[], Queried]) -> None:
        """`restore` gives a stored value with the stand-ins that a typed one explains put back.

        `queried` gives the episodes' readings, which only a comparison needs.
        """
        self._restore = restore
        self._queried = queried
        self._real_names: dict[str, str] = {}
        self._holders: defaultdict[str, defaultdict[str, set[str]]]
        self._holders = defaultdict(lambda: defaultdict(set))

    def add(
        self, episode: Episode, labels: Sequence[Label], profile: str, real_name: str | None = None
    ) -> None:
        """A log is found by its stored name, and by its real one."""
        self._real_names[episode.log] = real_name or episode.log
        for key, values in _facts(episode, labels, profile).items():
            for value in values:
                self._holders[plain_word(key)][value].add(episode.episode_id)

    def meeting(self, condition: str) -> set[str]:
        """The ids of the episodes that meet a comparison, or have any of the values listed."""
        if is_comparison(condition):
            comparison = Comparison.parse(condition)
            channels = comparison.channels_among(self._channels)
            return comparison.episodes(self._queried(), channels, list(self._phases(comparison)))
        key, values = self._values(condition)
        return set().union(*(self._holders[key][value] for value in values))

    def as_stored(self, condition: str) -> str:
        """The condition as it may be stored, with any real name replaced by its pseudonyms."""
        if is_comparison(condition):
            comparison = Comparison.parse(condition)
            if not any((phases := self._phases(comparison)).values()):
                return condition
            return name_some(phases).join(condition.rsplit(comparison.phase, 1))
        key, values = self._values(condition)
        return f"{key}={name_some(list(values))}" if any(values.values()) else condition

    @cached_property
    def _channels(self) -> list[str]:
        return channels_of(self._queried())

    def _phases(self, comparison: Comparison) -> dict[str, bool]:
        if comparison.phase and "phase" not in self._holders:
            raise UsageError(f'No episode has phases, so none has the phase "{comparison.phase}".')
        return self._values(f"phase={comparison.phase}")[1] if comparison.phase else {}

    def _values(self, condition: str) -> tuple[str, dict[str, bool]]:
        """The key and the stored values meant, each with whether it took a real name to find it."""
        typed_key, _, listed = (part.strip() for part in condition.partition("="))
        key = plain_word(typed_key)
        if key not in self._holders or not listed:
            raise UsageError(
                f'"{condition}" is no condition on these episodes. Write KEY=VALUE, with one of '
                f"these keys: {list_choices(key, sorted(self._holders))}. Or compare a "
                'channel, as in "force.z > 40 during insertion".'
            )
        holders = self._holders[key]
        found: dict[str, bool] = {}
        for wanted in [listed] if listed in holders else map(str.strip, listed.split(",")):
            readable = {self._restore(value, wanted): value for value in holders}
            if key == "log":
                readable |= {real: stored for stored, real in self._real_names.items()}
            else:
                _require_no_blind_pattern(key, wanted, readable)
            as_stored = set(_fitting(key, wanted, holders))
            values = as_stored | {readable[value] for value in _fitting(key, wanted, readable)}
            if not values:
                choices = list_choices(wanted, sorted(holders))
                raise UsageError(f'No episode has the {key} "{wanted}". They have: {choices}.')
            found |= {value: value not in as_stored for value in sorted(values)}
        return key, found


def listed_by(
    sql: str, queried: Queried, episodes: Sequence[Episode], real_names: Mapping[str, str]
) -> set[str]:
    """The ids of the episodes in a query's answer, or of all those of the logs in it."""
    _require_no_name(sql, queried, episodes, real_names)
    answer = ask(queried, sql, is_stored=True)
    texts = [column.name for column in answer.schema if column.type == pa.string()]
    key = next((name for name in EPISODE_KEYS if name in texts), None)
    if key is None:
        raise UsageError(
            f"The query's answer has the columns {', '.join(answer.column_names)}. To choose "
            f"episodes it needs one of these, as text: {', '.join(EPISODE_KEYS)}."
        )
    listed = set(answer.column(answer.column_names.index(key)).unique().to_pylist())
    return {episode.episode_id for episode in episodes if getattr(episode, key) in listed}


def _require_no_name(
    sql: str, queried: Queried, episodes: Sequence[Episode], real_names: Mapping[str, str]
) -> None:
    """The lake keeps the query, and a word of a name would meet no row there."""
    stored = words_in({text for episode in episodes for text in (episode.log, episode.group)})
    # A text with a colon is a channel, and a single letter is an initial.
    texts = (HASH.sub("", text) for text in texts_in(sql) if ":" not in text)
    typed = {word for word in words_in(texts) - stored if len(word) > 1}
    if named := sorted(typed & words_in(real_names.values())):
        raise UsageError(
            f'SQL does not see "{named[0]}", since the logs\' names have a stand-in for it. Use '
            f'--where or --exclude, which take real names, as in "log=*{named[0]}*".'
        )
    if rare := sorted(word for word in typed if word_class_of(word) not in EVERYDAY):
        held = " ".join([*stored, *words_in(ask(queried, STORED_TEXTS).column(0).to_pylist())])
        if named := [word for word in rare if word not in held]:
            raise UsageError(
                f'"{named[0]}" is nowhere in the data and may be a name, which the lake would keep '
                "with the query. Leave it out, or use --where and --exclude, which take real names."
            )


def _require_no_blind_pattern(key: str, wanted: str, values: Iterable[str]) -> None:
    """Refuse a pattern that a pseudonym might hide a match from."""
    if WILDCARDS.isdisjoint(wanted) or wanted in values:
        return
    for value in values:
        if (hidden := STAND_IN.search(value)) and not _fitting(key, wanted, {value: None}):
            seen, fixed = value[: hidden.start()], re.split(r"[*?[]", wanted)[0]
            if seen.casefold()[: len(fixed)] == fixed.casefold()[: len(seen)]:
                raise UsageError(
                    f'"{wanted}" may or may not fit the {key} "{value}", which is stored without '
                    "its personal words. List the values in full, with commas between them."
                )


def _facts(episode: Episode, labels: Sequence[Label], profile: str) -> Mapping[str, Iterable[str]]:
    stated = defaultdict(set)
    for label in labels:
        stated[label.kind].add(label.value)
    unless_stated = {"day": [day_of(episode.start_ns)], "robot": [profile], "origin": ["real"]}
    return {
        **unless_stated,
        **stated,
        "cause": causes_of(labels) or [UNLABELLED],
        "source": {label.source for label in labels},
        "episode": [episode.episode_id],
        "log": [episode.log],
        "group": [episode.group],
        "split": [episode.split],
    }


def _fitting(key: str, wanted: str, values: Mapping[str, object]) -> list[str]:
    """The value itself, else those that differ from it in spelling, or fit it as a pattern."""
    if wanted in values:
        return [wanted]
    if key == "day" and RANGE in wanted:
        first, _, last = wanted.partition(RANGE)
        first, last = _day(first, date.min), _day(last, date.max)
        return [value for value in values if first <= value <= last]
    return [
        value
        for value in values
        if plain_word(value) == plain_word(wanted)
        or fnmatchcase(value.casefold(), wanted.casefold())
        or (key == "log" and wanted in (PurePosixPath(value).name, PurePosixPath(value).stem))
    ]


def _day(text: str, if_empty: date) -> str:
    try:
        return (date.fromisoformat(text.strip()) if text.strip() else if_empty).isoformat()
    except ValueError:
        raise UsageError(f'"{text}" is no day. Write the year first: 2026-01-31.') from None
