"""Draft what a folder of video and sound files needs: their layout, and what its folders mean."""

from collections.abc import Iterator, Sequence

from regrasp.core.roles import words_of
from regrasp.core.spelling import plain_word, toml_text
from regrasp.ingest.draft.guesses import toml_value
from regrasp.ingest.media.layout import Layout
from regrasp.ingest.media.names import DEFECTS
from regrasp.ingest.media.recordings import EACH_FILE
from regrasp.ingest.source import LogSource
from regrasp.profile.vocabulary import GOOD, OUTCOMES, SPELLINGS

FEWEST_GROUPS = 5
FEWEST_LOGS_IN_A_GROUP = 2


def media_keys(layout: Layout) -> Iterator[str]:
    """The lines for `[logs]`."""
    if layout.sensors:
        yield "# Video and sound files that differ only in {stream} are the sensors of one log."
    elif layout.pattern == EACH_FILE:
        yield "# Each video or sound file is one log."
    else:
        yield "# Each folder with such a file is one log."
    yield f"media = {toml_text(layout.pattern)}"
    if layout.rival:
        meaning = "each file is an attempt" if layout.sensors else "these are recorded together"
        yield f"# In doubt: the files' names and lengths do not show it. If {meaning}, write:"
        yield f"# media = {toml_text(layout.rival)}"


def folders_keys(sources: Sequence[LogSource]) -> Iterator[str]:
    """The lines for `[labels]`, if the names of the folders at some depth plainly mean a kind."""
    paths = [source.name.split("/")[:-1] for source in sources]
    kinds: list[str] = []
    for depth in range(min(map(len, paths), default=0)):
        kind = _kind_of([plain_word(path[depth]) for path in paths])
        is_said = kind in kinds or (kind == "group" and "split" in kinds)
        kinds.append("" if is_said else kind)
    if "split" in kinds:
        kinds = ["" if kind == "group" else kind for kind in kinds]
    while kinds and not kinds[-1]:
        kinds.pop()
    if kinds:
        yield "# What the names of the folders state, from the source down. Correct what is wrong."
        yield f"folders = {toml_value(kinds)}"


def _kind_of(folders: Sequence[str]) -> str:
    """What the folders of the logs at one depth are, or the empty text."""
    names = set(folders)
    if len(names) > 1 and names <= SPELLINGS["split"].keys():
        return "split"
    outcomes = {name for name in names if name in OUTCOMES and words_of(name) - {"yes", "no"}}
    outcomes -= {"true", "false"}
    if outcomes == names:
        return "outcome" if len({OUTCOMES[name] for name in names}) > 1 else ""
    clean = names & set(GOOD.split())
    if clean and any(words_of(name) & DEFECTS for name in names - clean):
        return "failure"
    are_many = FEWEST_GROUPS <= len(names) <= len(folders) / FEWEST_LOGS_IN_A_GROUP
    return "group" if are_many and not outcomes else ""
