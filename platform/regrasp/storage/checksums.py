"""The file SHA256SUMS, as `sha256sum` writes and checks it."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from regrasp.storage.stored import DamagedError

LINE = re.compile(r"([0-9a-f]{64}) [ *](.+)")


def as_listing(hashes: Mapping[str, str]) -> bytes:
    return "".join(f"{hashes[name]}  {name}\n" for name in sorted(hashes)).encode()


def listing_sha256(hashes: Mapping[str, str]) -> str:
    return hashlib.sha256(as_listing(hashes)).hexdigest()


def read_listing(path: Path) -> dict[str, str]:
    """Each file's hash, by its name."""
    try:
        lines = [LINE.fullmatch(line) for line in path.read_bytes().decode().splitlines()]
    except (FileNotFoundError, UnicodeError):
        raise DamagedError(path) from None
    if not (lines and all(lines)):
        raise DamagedError(path)
    return {line[2]: line[1] for line in filter(None, lines)}
