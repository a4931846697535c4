"""Hold a record against a head that was published elsewhere, which no forger can reach."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain

from regrasp.audit.verification import Problem, Verification
from regrasp.core.errors import UsageError
from regrasp.storage.record import RecordEntry

HEAD = "published head"


def as_head(typed: str | None) -> str | None:
    """The hash in what was pasted, such as the audit page's `Number 12, 3f2a...`."""
    if typed is None:
        return None
    if not (found := re.search(r"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])", typed.lower())):
        raise UsageError(
            f'"{typed}" is no head. Give all 64 digits, as `pack`, `verify` or the audit page '
            "printed them."
        )
    return found[0]


def sealing_entry(entries: Iterable[RecordEntry], subject: str, digest: str | None) -> int:
    """The number of the entry that a model or a release is held against, or else 0.

    A forger could add another after the published head. That would be a model's last, and a
    release's first with its digest: an erasure seals a release anew, and keeps the digest.
    """
    own = [entry for entry in entries if entry.subject == subject]
    of_model = (entry for entry in reversed(own) if entry.kind == "model")
    of_release = (entry for entry in own if entry.details.get("digest") == digest)
    return next((entry.number for entry in chain(of_model, of_release)), 0)


def verify_head(head: str, hashes: Mapping[int, str], least: int, result: Verification) -> None:
    """`hashes` has each entry's. A head from before the entry `least` does not vouch for it."""
    number = next((number for number, sha256 in hashes.items() if sha256 == head), None)
    if number is None:
        message = (
            "No entry has this hash. The record was rewritten, or the head is another home's, or "
            "it is newer than the last entry here."
        )
        result.add(HEAD, Problem(HEAD, head, "altered", message))
    elif number < least:
        message = (
            f"It is that of entry {number}, and so does not vouch for {result.subject}. That takes "
            f"a head from entry {least} on."
        )
        result.add(HEAD, Problem(HEAD, head, "missing", message))
    else:
        result.add(HEAD, None)
        result.published_entry = number
