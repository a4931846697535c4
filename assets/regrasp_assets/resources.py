"""What every asset is given: a home, and a profile of it as the partition."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dagster as dg
from pydantic import PrivateAttr

from regrasp.flow.state import State
from regrasp.home import Home, ProfileFolder

profiles = dg.DynamicPartitionsDefinition(name="profiles")


class HomeResource(dg.ConfigurableResource["HomeResource"]):
    """The home that holds the profiles. A run keeps its profile locked until it ends."""

    path: str
    _locks: ExitStack = PrivateAttr(default_factory=ExitStack)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["HomeResource"]:
        with self._locks:
            yield self

    @property
    def home(self) -> Home:
        return Home.at(self.path)

    def lock(self, name: str) -> ProfileFolder:
        """A profile's folder, once no other run is writing to it."""
        folder = self.home.existing(name)
        self._locks.enter_context(folder.lock())
        return folder

    def open(self, name: str) -> State:
        return State(self.lock(name))
