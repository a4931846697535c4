"""An asset for each step, made from the step's own declaration."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import dagster as dg
from pydantic import Field

from regrasp.check.steps import GREAT_EXPECTATIONS, VALIDATE
from regrasp.engine import pool
from regrasp.engine.data import ARRIVALS, RunOptions
from regrasp.engine.execution import Tally
from regrasp.engine.graph import AnyStep, Graph
from regrasp.engine.run import Run
from regrasp.flow.redo import mark_for_redoing
from regrasp.ingest.decode import DECODE
from regrasp.releases.step import MAKE_RELEASE
from regrasp_assets.checks import check_results, check_specs
from regrasp_assets.failures import reporting_failure, stop_if_terminated
from regrasp_assets.metadata import column_schema, metadata_of, refusals
from regrasp_assets.naming import STEP_TAG, Naming
from regrasp_assets.resources import Services, profiles

POOL = "regrasp"
"""A limit on this pool is a limit on regrasp's runs, and on no other team's."""
RECORDS_BETWEEN_COLLECTIONS = 1_000_000
KINDS = {
    "check.suites": {"greatexpectations", "deltalake"},
    "release": {"deltalake"},
    "train": {"pytorch"},
    "evaluate": {"scikitlearn"},
    "register": {"mlflow"},
    "gate": {"mlflow"},
}


class IntakeConfig(dg.Config):
    settle_s: float = Field(0, description="A log written to more recently than this must wait.")
    accept_missing: bool = Field(
        default=False, description="Go on however many logs or labels went."
    )
    redo: list[str] = Field(
        default=[],
        description="Logs to work on again: days in UTC, as 2026-03-14 or 2026-03-01..2026-03-07, "
        "or patterns of names.",
    )


def asset_of(
    step: AnyStep, graph: Graph, naming: Naming, retries: dg.RetryPolicy | None
) -> dg.AssetsDefinition:
    key = naming.key(step.asset_name)
    spec = dg.AssetSpec(
        key,
        deps=[naming.key(parent.asset_name) for parent in graph.parents(step)],
        description=step.description or None,
        group_name=naming(step.stage),
        code_version=graph.code_version(step),
        kinds=KINDS.get(step.name, {"deltalake"} if step.delta_tables else set()),
        metadata={"step": step.name, **column_schema(step)},
        partitions_def=profiles,
        skippable=True,
    )

    # With `can_subset`, Dagster lets the check of a gate that has nothing to test be left out.
    @dg.multi_asset(
        name=naming(step.asset_name),
        specs=[spec],
        check_specs=check_specs(step, key),
        can_subset=True,
        config_schema=IntakeConfig.to_fields_dict() if ARRIVALS in step.writes else None,
        required_resource_keys=set(Services.keys(naming)),
        op_tags={STEP_TAG: step.name},
        pool=POOL,
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[Any]:
        yield from reporting_failure(lambda: list(_events(step, naming, context)), context, retries)

    return materialize


def _events(step: AnyStep, naming: Naming, context: dg.AssetExecutionContext) -> Iterator[Any]:
    """Do a step, if its asset is selected, and tell of it and of its checks."""
    services, key = Services.of(context.resources, naming), naming.key(step.asset_name)
    run = services.home.run_on(services.open_home().existing(context.partition_key))
    stop_if_terminated(context)
    selected = {check.name for check in context.selected_asset_check_keys}
    skipped = None
    if key in context.selected_asset_keys:
        tally = _work(step, run, naming, context)
        if skipped := tally.skipped:
            context.log.warning(f"No {step.asset_name}: {skipped}")
            reason = {f"no {step.asset_name}": skipped}
            yield dg.AssetObservation(key, skipped, reason, context.partition_key)
        else:
            yield dg.MaterializeResult(
                asset_key=key,
                metadata=metadata_of(step, run.results, tally),
                data_version=dg.DataVersion(run.data_version(step.name)),
            )
        # People look for refused logs on the asset that reads them, whichever step refused them.
        if step.blocking and tally.failed and step.name != DECODE.name:
            streams, refused = naming.key(DECODE.asset_name), refusals(run.results)
            yield dg.AssetObservation(streams, None, refused, context.partition_key)
    results = check_results(step, run.results, skipped)
    yield from (result for result in results if result.check_name in selected)


def _work(step: AnyStep, run: Run, naming: Naming, context: dg.AssetExecutionContext) -> Tally:
    services = Services.of(context.resources, naming)
    config = dict(context.op_execution_context.op_config or {})
    if choices := config.pop("redo", None):
        context.log.info(mark_for_redoing(run.results, choices))
    options = RunOptions(
        **config,
        only_if_needed=services.run.only_if_needed,
        model_settings=services.run.model_dump(exclude={"only_if_needed"}, exclude_none=True),
    )
    is_of_a_model = MAKE_RELEASE.name in [other.name for other in run.graph.before(step)]
    with services.ray.in_use(), nullcontext() if is_of_a_model else _seldom_collecting():
        tally = run.step(step.name, options)
    in_this_run = context.job_def.asset_layer.selected_asset_keys
    if tally.done and naming.key(VALIDATE.asset_name) in in_this_run:
        pool.warm_up(GREAT_EXPECTATIONS)
    return tally


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Up to the release a step makes many records for each log, none of them in a cycle."""
    before = gc.get_threshold()
    gc.set_threshold(RECORDS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)
