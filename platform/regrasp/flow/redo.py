"""Have some logs worked on again, whatever the receipts say: those of a day, or of a name."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase

from regrasp.core.errors import UsageError, list_choices, name_some
from regrasp.core.units import NS_PER_S, counted
from regrasp.engine.data import Arrival
from regrasp.engine.results import Results
from regrasp.ingest.decode import EXTENTS, Extent
from regrasp.storage.places import is_remote, written

DAYS = re.compile(r"(\d{4}-\d\d-\d\d)(?:\.\.(\d{4}-\d\d-\d\d))?")
YEAR_2000_NS = 946_684_800 * NS_PER_S
"""A clock that shows less counts from boot, and tells no date."""


def mark_for_redoing(results: Results, choices: Sequence[str]) -> str:
    """Make every step due for the chosen logs, and name them. The caller holds the lock."""
    log_ids = chosen_logs(results, choices)
    results.ledger.make_due(log_ids)
    names = sorted(map(results.intake.name_of, log_ids))
    return f"Redoing {counted(len(names), 'log')}: {name_some(names)}."


def chosen_logs(results: Results, choices: Sequence[str]) -> set[str]:
    """A choice is a day in UTC, a range such as `2026-03-01..2026-03-07`, or a pattern of names."""
    logs, extents = results.intake.logs, results.records(EXTENTS)
    days = {log_id: _days_of(log, extents.get(log_id, [])) for log_id, log in logs.items()}
    chosen = set[str]()
    for choice in map(str.strip, choices):
        named = {log_id for log_id, log in logs.items() if _is_named(log, choice)}
        if not (found := set(_on_days(days, choice)) if DAYS.fullmatch(choice) else named):
            known = sorted({str(day) for span in days.values() for day in span or ()})
            raise UsageError(
                f'{results.folder.name}: no log to redo is of "{choice}". Give a pattern of '
                f"names, or a day as YYYY-MM-DD. Its logs are of: {list_choices(choice, known)}."
            )
        chosen |= found
    return chosen


def _is_named(log: Arrival, pattern: str) -> bool:
    is_below = log.name.startswith(f"{pattern.rstrip('/')}/")
    return log.name == pattern or is_below or fnmatchcase(log.name, pattern)


def _on_days(days: dict[str, tuple[date, date] | None], choice: str) -> Iterator[str]:
    """The logs that recorded anything on those days."""
    first, _, last = choice.partition("..")
    for log_id, span in days.items():
        if span and str(span[0]) <= (last or first) and first <= str(span[1]):
            yield log_id


def _days_of(log: Arrival, extents: Sequence[Extent]) -> tuple[date, date] | None:
    """The first and last day by the log's own clock. If that tells none, the date of its file."""
    if extents and extents[0].start_ns > YEAR_2000_NS:
        return _day(extents[0].start_ns), _day(extents[0].end_ns)
    if not (file := log.paths[0]).exists():
        return None
    day = _day(written(file)[1] if is_remote(file) else file.stat().st_mtime_ns)
    return day, day


def _day(time_ns: int) -> date:
    return datetime.fromtimestamp(time_ns // NS_PER_S, UTC).date()
