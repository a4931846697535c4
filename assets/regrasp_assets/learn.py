"""From a release to a registered model, and on to a candidate."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from regrasp.evaluation.summary import comparison_table, summary
from regrasp.flow.gate import last_screening, screen
from regrasp.flow.retraining_policy import reason_to_retrain
from regrasp_assets.links import Links
from regrasp_assets.metadata import Metadata, preview
from regrasp_assets.release import release
from regrasp_assets.resources import HomeResource, TrainingResource, profiles

Result = dg.MaterializeResult[Any]


@dg.asset(
    partitions_def=profiles,
    deps=[release],
    group_name="learn",
    kinds={"ray", "pytorch"},
    output_required=False,
)
def model(
    context: dg.AssetExecutionContext, home: HomeResource, run: TrainingResource
) -> Iterator[Result | dg.AssetObservation]:
    """Notices a failure, names its cause and chooses a recovery. Too few episodes give none."""
    state = home.open(context.partition_key)
    training = run.of(state)
    if why := reason_to_retrain(state, training) if run.only_if_needed else "It was asked for.":
        training.train()
    metadata: Metadata = {
        "release": training.release.pin,
        "why": why,
        **training.settings.model_dump(mode="json"),
    }
    if reason := training.why_no_model() if why else "Too little has changed since the last one.":
        context.log.warning(f"No model: {reason}")
        yield dg.AssetObservation(
            context.asset_key, partition=context.partition_key, metadata={"no model": reason}
        )
    else:
        table = comparison_table(training.card())
        metadata["compared"] = preview(
            [dict(zip(table.header, row, strict=True)) for row in table.rows]
        )
        yield dg.MaterializeResult(metadata=metadata, data_version=dg.DataVersion(training.key))


@dg.asset(partitions_def=profiles, deps=[model], group_name="learn", kinds={"scikitlearn"})
def evaluation(
    context: dg.AssetExecutionContext, home: HomeResource, run: TrainingResource
) -> Result:
    """Scores on held-out groups, beside a random forest and a model that sees only elapsed time."""
    scores = run.of(home.open(context.partition_key)).evaluate()
    headline = scores.model_dump(include={"auroc", "caught", "named", "false_alarms_per_hour"})
    metadata: Metadata = {name: value for name, value in headline.items() if value is not None}
    for table in summary(scores):
        rows = [dict(zip(table.header, row, strict=True)) for row in table.rows]
        metadata[table.title] = preview(rows)
    metadata["warnings"] = preview([{"warning": each} for each in scores.warnings])
    return dg.MaterializeResult(metadata=metadata)


@dg.asset(partitions_def=profiles, deps=[evaluation], group_name="learn", kinds={"mlflow"})
def registration(
    context: dg.AssetExecutionContext, home: HomeResource, run: TrainingResource
) -> Result:
    """The model in MLflow, with its signature, scores, release digest, profile, code and seed."""
    entry = run.of(home.open(context.partition_key)).register()
    mlflow = Links.of(home.home).mlflow
    return dg.MaterializeResult(
        metadata={
            "model": entry.reference,
            "release": entry.release,
            "digest": entry.digest,
            "code version": entry.code_version,
            "MLflow run": dg.MetadataValue.url(
                f"{mlflow}/#/experiments/{entry.experiment_id}/runs/{entry.run_id}"
            ),
            "MLflow model": dg.MetadataValue.url(
                f"{mlflow}/#/models/{entry.name}/versions/{entry.version}"
            ),
        }
    )


@dg.asset(partitions_def=profiles, deps=[registration], group_name="learn", kinds={"mlflow"})
def candidate(
    context: dg.AssetExecutionContext, home: HomeResource, run: TrainingResource
) -> Result:
    """A model that beats chance, is safe and is no worse than the champion awaits approval."""
    entry = run.of(home.open(context.partition_key)).register()
    screening = last_screening(home.home, entry) or screen(home.home, entry)
    gates = [
        {"gate": gate.name, "result": gate.verdict, "detail": gate.detail}
        for gate in screening.gates
    ]
    return dg.MaterializeResult(
        metadata={
            "model": entry.reference,
            "candidate": screening.is_candidate,
            "gates": preview(gates),
        }
    )
