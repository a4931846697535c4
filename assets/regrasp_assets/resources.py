"""What every asset is given: a home, and a profile of it as the partition."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import dagster as dg
from pydantic import Field, PrivateAttr

from regrasp.flow.state import State
from regrasp.flow.train import Training
from regrasp.storage.home import Home, ProfileFolder

profiles = dg.DynamicPartitionsDefinition(name="regrasp_profiles")
"""All code locations of a Dagster instance share the partitions of one name."""


class TrainingResource(dg.ConfigurableResource["TrainingResource"]):
    """Settings of one run, for the launchpad. What is left out is the profile's."""

    seed: int | None = None
    workers: int | None = None
    gpus: float | None = Field(
        default=None, description="The share of a GPU that each worker takes."
    )
    only_if_needed: bool = Field(
        default=False, description="Train only on enough new data, or on drift."
    )

    def of(self, state: State) -> Training:
        changes = self.model_dump(include={"seed", "workers", "gpus"}, exclude_none=True)
        return Training.newest(state, **changes)


class HomeResource(dg.ConfigurableResource["HomeResource"]):
    """The home that holds the profiles. A run keeps its profile locked until it ends."""

    path: str
    on_trial: str | None = Field(default=None, description="Set by `--profile`, for one command.")
    _locks: ExitStack = PrivateAttr(default_factory=ExitStack)
    _states: dict[str, State] = PrivateAttr(default_factory=dict)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["HomeResource"]:
        with self._locks:
            try:
                yield self
            finally:
                self._states.clear()

    @property
    def home(self) -> Home:
        return replace(Home.at(self.path), on_trial=self.on_trial)

    def lock(self, name: str) -> ProfileFolder:
        """A profile's folder, once no other run is writing to it."""
        folder = self.home.existing(name)
        self._locks.enter_context(folder.lock())
        return folder

    def open(self, name: str) -> State:
        """The profile's state, which the assets of a run share."""
        if name not in self._states:
            self._states[name] = State(self.lock(name))
        return self._states[name]
