"""What `verify` has found, and the comparison of hashes that most of it comes from."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from regrasp.storage.record import Head
from regrasp.storage.stored import file_sha256

HASHING_THREADS = 4
ProblemState = Literal["altered", "missing", "absent", "unfinished"]


@dataclass(frozen=True)
class Problem:
    """A link of the chain that does not hold, or for a raw log one that cannot be tested."""

    what: str
    path: str
    state: ProblemState
    message: str
    log: str | None = None
    """Of a raw log, its stored name."""


@dataclass
class Verification:
    """A raw log that is no longer where it lay is absent. That breaks no chain."""

    subject: str
    ok: bool = True
    problems: list[Problem] = field(default_factory=list)
    absent: list[Problem] = field(default_factory=list)
    erased: list[str] = field(default_factory=list)
    delta_versions: dict[str, int] = field(default_factory=dict)
    """Those that were held against the manifest, by table."""
    not_checked: list[str] = field(default_factory=list)
    checked: Counter[str] = field(default_factory=Counter)
    raw_logs: int = 0
    """How many the release has. `checked` counts those that were read."""
    head: Head = field(default_factory=Head)
    published_entry: int | None = None
    """The number of the entry whose hash is the published head, if one was given."""

    def add(self, what: str, problem: Problem | None) -> None:
        if problem and problem.state == "absent":
            self.absent.append(problem)
            return
        self.checked[what] += 1
        if problem:
            self.problems.append(problem)

    def compare(self, what: str, path: Path, sha256: str | None) -> bool:
        self.add(what, problem := compare_file(what, path, sha256))
        return problem is None


def compare_file(what: str, path: Path, sha256: str | None) -> Problem | None:
    return compare_hashes(what, str(path), file_sha256(path) if path.exists() else None, sha256)


def compare_hashes(what: str, path: str, found: str | None, expected: str | None) -> Problem | None:
    if found is None:
        return Problem(what, path, "missing", "It is gone. Restore it from a backup.")
    if expected is None:
        return Problem(what, path, "altered", "It is unreadable, or the record does not hold it.")
    if found != expected:
        return Problem(what, path, "altered", f"Its SHA-256 is {found}, and should be {expected}.")
    return None
