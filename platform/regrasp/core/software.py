"""Name the code that is running, so that others can find it and install the same."""

import hashlib
import json
import platform
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

HASH_DIGITS = 12
PACKAGE = Path(__file__).parents[1]
SOURCE_FOLDERS = (PACKAGE, PACKAGE.with_name("regrasp_runtime"))
CODE_FOLDERS = (":/platform", ":/assets", ":/jobs")
FOR_DEVELOPERS = re.compile(r"extra == .(dev|benchmarks)")
GIT_TIMEOUT_S = 30


@dataclass(frozen=True)
class Software:
    """regrasp, and what it ran on."""

    version: str
    source_sha256: str
    """Of its Python files. It is the same in a checkout and in a wheel."""
    commit: str | None
    """None unless it ran from a git checkout, or was installed from a git URL."""
    is_modified: bool
    """Whether the checkout had changes that the commit lacks."""
    python: str
    libraries: dict[str, str]
    """The version of each package that regrasp requires."""

    @property
    def code_version(self) -> str:
        """A short form. A bare hash after the `+` is one that `git show` takes."""
        if not self.commit:
            return f"{self.version}+source.{self.source_sha256[:HASH_DIGITS]}"
        return f"{self.version}+{self.commit[:HASH_DIGITS]}" + ".modified" * self.is_modified

    def __str__(self) -> str:
        source = f"source hash {self.source_sha256[:HASH_DIGITS]}"
        if not self.commit:
            return f"regrasp {self.version}, of no known commit ({source})"
        changes = f" with uncommitted changes ({source})" if self.is_modified else ""
        return f"regrasp {self.version} at commit {self.commit}{changes}"


def described(software: Software | None, code_version: str) -> str:
    """Earlier models have only a `code_version`, whose hash looks like a commit and is none."""
    version, _, source = code_version.partition("+")
    return str(software or f"regrasp {version}, of no recorded commit (source hash {source})")


@cache
def running_software() -> Software:
    sources = [path for folder in SOURCE_FOLDERS for path in sorted(folder.rglob("*.py"))]
    source_sha256 = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    installed = metadata.distribution("regrasp")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    commit, is_modified = origin.get("vcs_info", {}).get("commit_id"), False
    # An installed copy may lie within another project's checkout, which does not track it.
    if _git("ls-files", "__init__.py"):
        commit = _git("rev-parse", "HEAD") or None
        is_modified = bool(_git("status", "--porcelain", "--", *CODE_FOLDERS))
    python, libraries = platform.python_version(), _versions(installed.requires or [])
    return Software(installed.version, source_sha256, commit, is_modified, python, libraries)


def _versions(requirements: list[str]) -> dict[str, str]:
    versions = {}
    for requirement in requirements:
        name = re.split(r"[^\w.-]", requirement)[0]
        if not FOR_DEVELOPERS.search(requirement):
            with suppress(metadata.PackageNotFoundError):
                versions[name] = metadata.version(name)
    return dict(sorted(versions.items()))


def _git(*arguments: str) -> str:
    """Git's answer within the package. Empty without git, or outside a checkout."""
    command = ["git", "--no-optional-locks", "-C", str(PACKAGE), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, timeout=GIT_TIMEOUT_S, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").strip()
