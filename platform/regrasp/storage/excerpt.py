"""The record as a pack has it: its own entries whole, and of the others what the chain needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from regrasp.storage import record
from regrasp.storage.home import Home
from regrasp.storage.record import Link, RecordEntry
from regrasp.storage.stored import load_intact

PACK, UNPACK = "pack", "unpack"
OF_A_RELEASE = frozenset({"release", "review", "retraction", "erasure", PACK, UNPACK})
OF_A_MODEL = OF_A_RELEASE | {"model", "gates", "approval"}
"""The kinds of entry that a pack shows, where they are about its name or one of its logs."""


@dataclass
class Chain:
    """An excerpt, recomputed from its first entry to its last."""

    hashes: dict[int, str] = field(default_factory=dict)
    """By the entry's number. Each was once the head."""
    gaps: list[int] = field(default_factory=list)
    """The withheld entries of format 1. Their hashes cannot be tied to those before them."""
    breaks: list[tuple[Path, str]] = field(default_factory=list)


def withheld_path(home: Home) -> Path:
    return record.head_path(home).with_name("withheld.json")


def sort_entries(
    home: Home, numbers: range, is_shown: Callable[[RecordEntry], bool]
) -> Iterator[tuple[Link, Path | None]]:
    """Each entry's link, with its file if it is to be shown."""
    for number in numbers:
        entry = load_intact(path := record.entry_path(home, number), RecordEntry)
        yield Link.of(entry, path), path if is_shown(entry) else None


def recompute(pack: Home, kinds: frozenset[str]) -> Chain:
    """No entry of these kinds may be withheld, if it is about the same as one that is shown."""
    chain = Chain()
    shown = {entry.number: entry for entry in record.entries(pack)}
    withheld = {link.number: link for link in load_intact(withheld_path(pack), list[Link])}
    topics = {entry.topic for entry in shown.values() if entry.topic}
    head, previous, has_topics = record.head(pack), "", False
    for number in range(1, head.number + 1):
        path = record.entry_path(pack, number)
        if entry := shown.pop(number, None):
            link = Link.of(entry, path)
            if entry.previous != previous or number in withheld:
                chain.breaks.append((path, "does not follow from the entries before it"))
        elif number in withheld:
            link = withheld[number]
            if link.kind in kinds and link.topic in topics:
                chain.breaks.append((path, f"is withheld, though it is this pack's {link.kind}"))
            elif has_topics and not link.topic:
                chain.breaks.append((path, "is withheld as one of format 1, and follows newer"))
            chain.gaps += [] if link.topic else [number]
        else:
            chain.breaks.append((path, "is missing or unreadable"))
            return chain
        has_topics |= bool(link.topic)
        chain.hashes[number] = previous = link.hash_after(previous)
    if not head.number or previous != head.sha256:
        chain.breaks.append((record.head_path(pack), "is not the hash that the entries give"))
    chain.breaks += [(record.entry_path(pack, number), "is beyond the head") for number in shown]
    return chain
