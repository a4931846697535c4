"""The round trip through a spreadsheet. Times count from each episode's start, in seconds."""

import csv
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from unicodedata import normalize

from regrasp.errors import LabelsError, UsageError, list_choices
from regrasp.labels.file import Row, read_rows
from regrasp.labels.force import STORY
from regrasp.labels.log_names import fold
from regrasp.labels.words import is_understood, not_understood
from regrasp.profile.schema import Profile
from regrasp.records import Episode, Label
from regrasp.review.verdicts import Review
from regrasp.units import NS_PER_S

HEADER = ("log", "start_s", "end_s", "kind", "value")
REVIEWER, UNSIGNED = "reviewer", "?"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
SLACK_NS = NS_PER_S // 2


def names_of(episodes: Sequence[Episode]) -> dict[str, str]:
    """By id: the log's name, and if it has several episodes `#` and the episode's number."""
    counts, numbers, names = Counter(each.log for each in episodes), Counter[str](), {}
    for each in sorted(episodes, key=lambda episode: episode.start_ns):
        numbers[each.log] += 1
        names[each.episode_id] = each.log + (f"#{numbers[each.log]}" * (counts[each.log] > 1))
    return names


def write_sheet(
    path: Path,
    chosen: Sequence[Episode],
    names: Mapping[str, str],
    labels: Mapping[str, Sequence[Label]],
) -> None:
    """Each episode begins with a row for its reviewer to sign."""
    if path.exists():
        raise UsageError(f"{path}: exists, and may hold someone's work. Name another with --csv.")
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(HEADER)
        for episode in chosen:
            story = (each for each in labels[episode.episode_id] if each.kind in STORY)
            for label in (Label(REVIEWER, UNSIGNED), *story):
                name, value = _as_text(names[episode.episode_id]), _as_text(label.value)
                writer.writerow([name, *_seconds(label, episode), label.kind, value])


def read_sheet(
    path: Path, episodes: Sequence[Episode], profile: Profile, by: str | None
) -> list[Review]:
    """The episodes that are signed, or with `by` all. A file that is wrong anywhere gives none."""
    names = names_of(episodes)
    rows: defaultdict[Episode, list[Row]] = defaultdict(list)
    called: defaultdict[str, list[Episode]] = defaultdict(list)
    for episode in episodes:
        called[fold(names[episode.episode_id])].append(episode)
    for row in read_rows(path, profile.labels, profile.logs):
        name = _from_text(row.log)
        fitting = called[fold(name)]
        if len(fitting) > 1:
            fitting = [x for x in fitting if normalize("NFC", names[x.episode_id]) == name]
        if len(fitting) != 1:
            choices = list_choices(row.log, names.values())
            raise LabelsError(
                f'{path}: line {row.line}: no episode "{row.log}". There are: {choices}.'
            )
        rows[fitting[0]].append(row)
    at, reviews = datetime.fromtimestamp(path.stat().st_mtime, UTC), []
    for episode, own in rows.items():
        signed = (row.label.value for row in own if row.label.kind == REVIEWER)
        labels = [_label(path, row, episode, profile) for row in own if row.label.kind != REVIEWER]
        if reviewer := next((each for each in signed if each != UNSIGNED), by):
            reviews.append(Review.of(episode, reviewer, at, labels))
    return reviews


def _label(path: Path, row: Row, episode: Episode, profile: Profile) -> Label:
    label = replace(row.label, value=_from_text(row.label.value))
    length_ns, mistake = episode.end_ns - episode.start_ns, None
    if label.kind not in STORY:
        mistake = f'a review has no "{label.kind}". It has: {", ".join((REVIEWER, *STORY))}.'
    elif not is_understood(label.kind, label.value, profile.labels):
        mistake = f'"{label.value}" {not_understood(label.kind)}'
    elif not 0 <= (label.start_ns or 0) <= (label.end_ns or 0) <= length_ns + SLACK_NS:
        mistake = f"the times must lie within the episode: 0 to {length_ns / NS_PER_S:.3f} s."
    if mistake:
        raise LabelsError(f"{path}: line {row.line}: {mistake}")
    if label.start_ns is None or label.end_ns is None:
        return label
    return replace(
        label, start_ns=episode.start_ns + label.start_ns, end_ns=episode.start_ns + label.end_ns
    )


def _seconds(label: Label, episode: Episode) -> tuple[str, str]:
    is_whole = (label.start_ns, label.end_ns) == (episode.start_ns, episode.end_ns)
    if label.start_ns is None or is_whole:
        return "", ""
    times_ns = label.start_ns, label.end_ns or label.start_ns
    start, end = (f"{(each - episode.start_ns) / NS_PER_S:.2f}" for each in times_ns)
    return start, "" if start == end else end


def _as_text(cell: str) -> str:
    """So that a spreadsheet takes nothing for a formula."""
    return f"'{cell}" if _needs_quote(cell) else cell


def _from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_quote(cell) else cell


def _needs_quote(cell: str) -> bool:
    """A text that already looks quoted is quoted again, so that it comes back as it was."""
    return cell.lstrip("'").startswith(FORMULA_STARTS)
