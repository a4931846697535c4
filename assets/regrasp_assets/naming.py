"""What regrasp's definitions are called among another team's."""

from dataclasses import dataclass

import dagster as dg

STEP_TAG = "regrasp/step"


@dataclass(frozen=True)
class Naming:
    """A key prefix also begins the names of ops, groups, jobs, sensors and resources."""

    key_prefix: tuple[str, ...] = ()

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([*self.key_prefix, asset])

    def __call__(self, name: str) -> str:
        return "__".join([*self.key_prefix, name]).replace("-", "_").replace(".", "_")
