"""Tell regrasp's runs from those of other teams on the same Dagster."""

import dagster as dg

from regrasp.flow.steps import STEPS
from regrasp_assets.naming import STEP_TAG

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
