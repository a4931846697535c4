"""Labels that are one word in two spellings, and would be learned as two classes."""

import re
from collections import defaultdict
from collections.abc import Iterator

from regrasp.check.dataset import CheckedDataset, Located
from regrasp.core.labels.precedence import BY_PEOPLE
from regrasp.core.records import Finding, Label

FREE_TEXT = ("note", "group", "split", "task", "intent", "operator")
SHORTEST_FOR_A_TYPO = 4
LONGEST_FOR_A_TYPO = 64
RARER = 2


def find_spellings(dataset: CheckedDataset) -> Iterator[Located]:
    """Values that differ from a commoner one in case, in separators, or by a typo."""
    uses: dict[str, dict[str, list[tuple[str, Label]]]] = defaultdict(lambda: defaultdict(list))
    for episode_id, labels in dataset.labels.items():
        for label in labels:
            if label.kind not in FREE_TEXT and label.source in BY_PEOPLE:
                uses[label.kind][label.value].append((episode_id, label))
    for kind, of_value in uses.items():
        allowed = dataset.profile.labels.vocabulary.get(kind, ())
        counts = {value: len(used) for value, used in of_value.items()}
        for value, proper in _misspelt(counts).items():
            if value in allowed:
                continue
            episode_id, label = of_value[value][0]
            message = (
                f'The {kind} "{value}" ({counts[value]} labels) looks like "{proper}" '
                f"({counts[proper]}). Spell them alike, or list both in the profile's vocabulary."
            )
            span = label.start_ns, label.end_ns
            finding = Finding("label_conflict", "warning", message, None, *span, counts[value])
            yield dataset.episodes[episode_id].log_id, finding


def _misspelt(counts: dict[str, int]) -> dict[str, str]:
    """The commoner spelling of each value that has one.

    Two words are one typo apart if dropping at most one letter from each makes them equal.
    """
    by_letters: dict[str, str] = {}
    by_shortening: dict[str, str] = {}
    proper: dict[str, str] = {}
    for value in sorted(counts, key=lambda value: (-counts[value], value != value.lower(), value)):
        letters = re.sub(r"(?<=[^\W\d])[\W_]+|[\W_]+(?=[^\W\d])|\s+", "", value.casefold())
        shortenings = _shortenings(value, letters)
        near = [by_shortening[short] for short in shortenings if short in by_shortening]
        commoner = [other for other in near if counts[other] >= RARER * counts[value]]
        if letters in by_letters or commoner:
            proper[value] = by_letters.get(letters) or commoner[0]
            continue
        by_letters[letters] = value
        for shortening in shortenings:
            by_shortening.setdefault(shortening, value)
    return proper


def _shortenings(value: str, letters: str) -> list[str]:
    """Numbers and single letters, as in `bin_2` and `slip_x`, tell values apart on purpose."""
    is_numbered = re.search(r"\d|(?<![^\W_])[^\W_](?![^\W_])", value)
    if is_numbered or not SHORTEST_FOR_A_TYPO - 1 <= len(letters) <= LONGEST_FOR_A_TYPO:
        return []
    if len(letters) < SHORTEST_FOR_A_TYPO:
        return [letters]
    return [letters, *(letters[:index] + letters[index + 1 :] for index in range(1, len(letters)))]
