"""Tell regrasp's runs from those of other teams on the same Dagster, and see how they went."""

from collections.abc import Sequence
from dataclasses import dataclass

import dagster as dg

from regrasp.engine.step import FLOW
from regrasp.flow.steps import STEPS
from regrasp_assets.failures import UNFINISHED_TAG
from regrasp_assets.naming import STEP_TAG, Naming

PARTITION_TAG = "dagster/partition"
SOURCE_TAG = "regrasp/source"
"""The fingerprint that the source had before a run of the whole flow began."""
MOST_RESTARTS = 3
UNTAGGED = {"fleet", *(step.asset_name for step in STEPS)}
"""The runs that format 1 stored are known by these names, with the resource `home`."""


def is_ours(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Whether a run has one of our steps.

    Others may use the same names for jobs, assets and partitions. And a run from the UI's asset
    graph has none of our jobs' tags, so the run's own definition is asked.
    """
    if not run.job_snapshot_id:
        return False
    ops = instance.get_job_snapshot(run.job_snapshot_id).node_defs_snapshot.op_def_snaps
    return any(
        STEP_TAG in op.tags or (op.name in UNTAGGED and "home" in op.required_resource_keys)
        for op in ops
    )


@dataclass(frozen=True)
class ProfileRuns:
    """A profile's last few runs of the flow, the newest first."""

    runs: Sequence[dg.DagsterRun]

    @classmethod
    def of(cls, instance: dg.DagsterInstance, naming: Naming, profile: str) -> "ProfileRuns":
        chosen = dg.RunsFilter(job_name=naming(FLOW), tags={PARTITION_TAG: profile})
        return cls(instance.get_runs(chosen, limit=MOST_RESTARTS + 1))

    @property
    def is_busy(self) -> bool:
        return bool(self.runs) and not self.runs[0].is_finished

    @property
    def is_queued(self) -> bool:
        """Whether a sensor's or a schedule's run is waiting to begin."""
        waiting = (run for run in self.runs if run.status == dg.DagsterRunStatus.QUEUED)
        return any(not run.asset_selection for run in waiting)

    @property
    def source_taken_in(self) -> str | None:
        """The source's fingerprint, if the newest run took all of it in."""
        return self.runs[0].tags.get(SOURCE_TAG) if self.runs and self.runs[0].is_success else None

    @property
    def should_start_again(self) -> bool:
        """Whether the newest died or met an outage, unless a few restarts have too."""
        are_unfinished = [UNFINISHED_TAG in run.tags for run in self.runs]
        return any(are_unfinished[:1]) and sum(are_unfinished) <= MOST_RESTARTS
