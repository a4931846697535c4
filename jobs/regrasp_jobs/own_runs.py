"""Tell regrasp's runs from those of other teams on the same Dagster."""

import dagster as dg

from regrasp_assets import curate, fleet, label, learn, release

ASSETS = [
    each
    for each in dg.load_assets_from_modules([curate, label, release, learn, fleet])
    if isinstance(each, dg.AssetsDefinition)
]
HOME_RESOURCE = "home"


def is_ours(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Whether a run has a step that is named as one of ours, and works on a home.

    Others may use the same names for jobs, assets and partitions. And a run from the UI's asset
    graph has none of our jobs' tags, so the run's own definition is asked.
    """
    if not run.job_snapshot_id:
        return False
    names = {asset.op.name for asset in ASSETS}
    steps = instance.get_job_snapshot(run.job_snapshot_id).node_defs_snapshot.op_def_snaps
    return any(op.name in names and HOME_RESOURCE in op.required_resource_keys for op in steps)
