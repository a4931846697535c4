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
from regrasp.engine.graph import AnyStep, Graph
from regrasp.releases.step import MAKE_RELEASE
from regrasp_assets.checks import check_results, check_specs
from regrasp_assets.metadata import column_schema, metadata_of
from regrasp_assets.naming import STEP_TAG, Naming
from regrasp_assets.resources import Services, profiles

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


def asset_of(step: AnyStep, graph: Graph, naming: Naming) -> dg.AssetsDefinition:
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

    is_of_a_model = MAKE_RELEASE.name in [other.name for other in graph.before(step)]

    # With `can_subset`, Dagster lets the check of a gate that has nothing to test be left out.
    @dg.multi_asset(
        name=naming(step.asset_name),
        specs=[spec],
        check_specs=check_specs(step, key),
        can_subset=True,
        config_schema=IntakeConfig.to_fields_dict() if ARRIVALS in step.writes else None,
        required_resource_keys=set(Services.keys(naming)),
        op_tags={STEP_TAG: step.name},
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[Any]:
        services = Services.of(context.resources, naming)
        run = services.home.run_on(services.open_home().existing(context.partition_key))
        training = services.run
        if key in context.selected_asset_keys:
            options = RunOptions(
                **(context.op_execution_context.op_config or {}),
                only_if_needed=training.only_if_needed,
                model_settings=training.model_dump(exclude={"only_if_needed"}, exclude_none=True),
            )
            with services.ray.in_use(), nullcontext() if is_of_a_model else _seldom_collecting():
                tally = run.step(step.name, options)
            if (
                tally.done
                and naming.key(VALIDATE.asset_name)
                in context.job_def.asset_layer.selected_asset_keys
            ):
                pool.warm_up(GREAT_EXPECTATIONS)
            if tally.skipped:
                context.log.warning(f"No {step.asset_name}: {tally.skipped}")
                reason = {f"no {step.asset_name}": tally.skipped}
                yield dg.AssetObservation(key, partition=context.partition_key, metadata=reason)
                return
            yield dg.MaterializeResult(
                asset_key=key,
                metadata=metadata_of(step, run.results, tally),
                data_version=dg.DataVersion(run.data_version(step.name)),
            )
        selected = {check.name for check in context.selected_asset_check_keys}
        yield from (
            result for result in check_results(step, run.results) if result.check_name in selected
        )

    return materialize


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Up to the release a step makes many records for each log, none of them in a cycle."""
    before = gc.get_threshold()
    gc.set_threshold(RECORDS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)
