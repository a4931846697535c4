"""The names under which logs are stored, since a path may say who recorded it."""

import re
from dataclasses import replace

from regrasp.flow.state import State
from regrasp.privacy.scrub_labels import filter_for
from regrasp.privacy.stated import Stated

QUOTED = re.compile(r"""(?<=")[^"\s][^"]*(?=")|(?<=\W')[^'\s][^']*(?='(?!\w))""")


class StoredNames:
    """What the lake, reports and exports call the logs. The terminal may use the real names."""

    def __init__(self, state: State) -> None:
        steps = (state.ledger.receipts(step).values() for step in ("ingest", "import"))
        people = {x: x for step in steps for each in step for x in each.details.get("people", ())}
        profile = state.profile
        text = filter_for(profile.privacy, state.folder.home.secret(), Stated.of(profile))
        self._text = replace(text, people=people)
        self._state = state
        self._sources = {arrival.source.name: arrival.source for arrival in state.arrivals}

    def of(self, name: str) -> str:
        """`jane_doe/run6.csv` as `withheld-1a2b3c4d5e/run6.csv`."""
        return self._text.path(name)

    def of_log(self, log_id: str) -> str:
        """The same for the file that stands for a recording."""
        return self.of(self._state.name_of(log_id))

    def within(self, message: str, name: str) -> str:
        """A message about a log, without its real name, its place or a name that it quotes."""
        files = self._sources[name].files
        real = {name: self.of(name)}
        for file in files:
            own = self.of(name if len(files) == 1 and name.endswith(file.name) else file.name)
            real |= {str(file): own, file.name: self.of(file.name), f"{file.parent}/": ""}
        longest_first = "|".join(map(re.escape, sorted(real, key=len, reverse=True)))
        message = re.sub(rf"(?<!\w)(?:{longest_first})", lambda found: real[found[0]], message)
        return QUOTED.sub(lambda found: self._text.words(found[0]), message)
