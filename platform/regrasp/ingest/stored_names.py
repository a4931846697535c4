"""The names under which logs are stored, since a path may say who recorded it."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Any

from regrasp.engine.data import ARRIVALS, SECRET, Arrival, Records, Source
from regrasp.engine.task import DatasetTask
from regrasp.ingest.formats import FORMATS
from regrasp.ingest.media.tracks import SOUND_SUFFIXES, VIDEO_SUFFIXES
from regrasp.privacy.scrub import Stated, filter_for
from regrasp.privacy.text_filter import TextFilter
from regrasp.storage.places import readable

QUOTED = re.compile(r"""(?<=")[^"\s][^"]*(?=")|(?<=\W')[^'\s][^']*(?='(?!\w))""")
PEOPLE_IN_LOGS = Records("people_in_logs", str)
PEOPLE_IN_LABELS = Records("people_in_labels", str)
"""These two hold pseudonyms, so that a name in a path gets the one that it has elsewhere."""
WORDING = Source("wording", lambda run: (run.profile.privacy, Stated.of(run.profile)))
NAMES = (ARRIVALS, PEOPLE_IN_LOGS, PEOPLE_IN_LABELS, WORDING, SECRET)
"""What a step reads to make `StoredNames`."""


class StoredNames:
    """What the lake, reports and exports call the logs. The terminal may use the real names."""

    def __init__(self, task: DatasetTask[Any]) -> None:
        self._task = task
        self._suffixes = [known.suffix.lower() for known in FORMATS.values() if known.suffix]
        self._suffixes += [*VIDEO_SUFFIXES, *SOUND_SUFFIXES]

    def of(self, name: str) -> str:
        """`jane_doe/run6.csv` as `withheld-1a2b3c4d5e/run6.csv`."""
        for suffix in self._suffixes:
            if name.lower().endswith(suffix):
                return self._text.path(name[: -len(suffix)]) + name[-len(suffix) :]
        return self._text.path(name)

    def of_file(self, name: str) -> str:
        """For a file that a message or a list names. It keeps more endings than a log's name."""
        is_log_ending = name.lower().endswith(tuple(self._suffixes))
        return self.of(name) if is_log_ending else self._text.file(name)

    def within(self, message: str, name: str) -> str:
        """A message about a log, without its real name, its place or a name that it quotes."""
        files = self._by_name[name].paths
        real = {name: self.of(name)}
        for file in files:
            path, folder, last = (readable(str(part)) for part in (file, file.parent, file.name))
            own = self.of_file(name if len(files) == 1 and name.endswith(last) else last)
            real |= {path: own, last: self.of_file(last), f"{folder}/": ""}
        longest_first = "|".join(map(re.escape, sorted(real, key=len, reverse=True)))
        message = re.sub(rf"(?<!\w)(?:{longest_first})", lambda found: real[found[0]], message)
        return QUOTED.sub(lambda found: self._text.words(found[0]), message)

    @cached_property
    def _text(self) -> TextFilter:
        task = self._task
        named = (task.records(table).values() for table in (PEOPLE_IN_LOGS, PEOPLE_IN_LABELS))
        people = {person: person for table in named for of_log in table for person in of_log}
        privacy, stated = task.get(WORDING)
        return replace(filter_for(privacy, task.get(SECRET), stated), people=people)

    @cached_property
    def _by_name(self) -> dict[str, Arrival]:
        return {arrival.name: arrival for arrival in self._task.intake.arrivals}
