"""The services that the assets use. What is left unset is taken from the environment."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, fields
from typing import Any

import dagster as dg
from pydantic import Field, PrivateAttr

from regrasp.engine import ray_cluster
from regrasp.engine.run import Run
from regrasp.review.studio import Studio
from regrasp.storage.home import Home, ProfileFolder
from regrasp_assets.liveness import shown_alive
from regrasp_assets.naming import Naming

profiles = dg.DynamicPartitionsDefinition(name="regrasp_profiles")
"""All code locations of a Dagster instance share the partitions of one name."""


class RayResource(dg.ConfigurableResource["RayResource"]):
    """Where the work on each log runs. Without an address, in worker processes of this machine."""

    address: str | None = Field(default=None, description="In place of RAY_ADDRESS.")

    def in_use(self) -> AbstractContextManager[None]:
        named = {ray_cluster.ADDRESS: self.address} if self.address else {}
        return ray_cluster.environment(**named)


class LakeResource(dg.ConfigurableResource["LakeResource"]):
    """Where the Delta tables lie. Without a place, in the home."""

    uri: str | None = Field(default=None, description="In place of REGRASP_LAKE.")


class MlflowResource(dg.ConfigurableResource["MlflowResource"]):
    """The model registry. Without an address, on SQLite in the home."""

    tracking_uri: str | None = Field(default=None, description="In place of MLFLOW_TRACKING_URI.")


class LabelStudioResource(dg.ConfigurableResource["LabelStudioResource"]):
    """The server from which reviews are pulled, if there is one."""

    url: str | None = Field(default=None, description="In place of LABEL_STUDIO_URL.")
    api_key: str | None = Field(default=None, description="Give it as a dagster.EnvVar.")

    def studio(self) -> Studio | None:
        return Studio.from_environment(self.url, self.api_key)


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


class HomeResource(dg.ConfigurableResource["HomeResource"]):
    """The home that holds the profiles. A run keeps its profile locked until it ends."""

    path: str
    on_trial: str | None = Field(default=None, description="Set by `--profile`, for one command.")
    _locks: ExitStack = PrivateAttr(default_factory=ExitStack)
    _runs: dict[str, Run] = PrivateAttr(default_factory=dict)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["HomeResource"]:
        with self._locks:
            if context.instance and context.run:
                alive = shown_alive(Home.at(self.path), context.instance, context.run.run_id)
                self._locks.enter_context(alive)
            try:
                yield self
            finally:
                self._runs.clear()

    def run_on(self, folder: ProfileFolder) -> Run:
        """A profile's run, which its assets share, once no other run is writing to it."""
        if folder.name not in self._runs:
            self._locks.enter_context(folder.lock())
            self._runs[folder.name] = Run(folder)
        return self._runs[folder.name]


@dataclass(frozen=True)
class Services:
    """All the resources. Each one's key in Dagster is the name of its field."""

    home: HomeResource
    ray: RayResource
    lake: LakeResource
    mlflow: MlflowResource
    label_studio: LabelStudioResource
    run: TrainingResource

    @classmethod
    def keys(cls, naming: Naming) -> list[str]:
        return [naming(field.name) for field in fields(cls)]

    @classmethod
    def of(cls, resources: Any, naming: Naming) -> "Services":
        return cls(*(getattr(resources, key) for key in cls.keys(naming)))

    def open_home(self) -> Home:
        path = Home.at(self.home.path).path
        return Home(path, self.home.on_trial, self.lake.uri, self.mlflow.tracking_uri)
