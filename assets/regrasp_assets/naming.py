"""What regrasp's definitions are called among another team's."""

from dataclasses import dataclass

import dagster as dg

STEP_TAG = "regrasp/step"


@dataclass(frozen=True)
class Naming:
    """With a key prefix, the names of ops, groups, jobs, sensors and resources begin with it too."""

    key_prefix: tuple[str, ...] = ()

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([*self.key_prefix, asset])

    def __call__(self, name: str) -> str:
        return "__".join([*self.key_prefix, name]).replace("-", "_").replace(".", "_")
