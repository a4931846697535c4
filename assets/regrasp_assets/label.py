"""From episodes to labels: by people, by example, by rules and in space."""

from collections import Counter
from typing import Any

import dagster as dg

from regrasp.flow.label import RULES, label
from regrasp.flow.labeller import LABELLER, label_by_example
from regrasp.flow.review import REVIEW, placement_of, store_reviews
from regrasp.flow.spatial import SPATIAL, label_in_space
from regrasp.review.verdicts import agreement_of
from regrasp_assets.curate import episodes, redacted_media
from regrasp_assets.metadata import counts, preview, records, version_of, work_done
from regrasp_assets.resources import HomeResource, profiles

Result = dg.MaterializeResult[Any]


@dg.asset(
    partitions_def=profiles,
    deps=[episodes],
    code_version=version_of(REVIEW),
    group_name="curate",
    kinds={"deltalake"},
)
def reviewed_labels(context: dg.AssetExecutionContext, home: HomeResource) -> Result:
    """What reviewers said, in Label Studio or a spreadsheet. It overrules every other source."""
    state = home.open(context.partition_key)
    tally, placement = store_reviews(state), placement_of(state)
    return dg.MaterializeResult(
        metadata=work_done(state, tally, "labels")
        | {
            "reviews": len(placement.reviews),
            "agreement": records([agreement_of(placement.reviews)]),
            "warnings": preview([{"warning": each} for each in placement.warnings()]),
        }
    )


@dg.asset(
    partitions_def=profiles,
    deps=[episodes, reviewed_labels],
    code_version=version_of(LABELLER),
    group_name="curate",
    kinds={"ray", "scikitlearn"},
)
def labeller(context: dg.AssetExecutionContext, home: HomeResource) -> Result:
    """Learns from what people labelled outside the test split, and labels the other episodes."""
    state = home.open(context.partition_key)
    tally, examples = label_by_example(state)
    rows = state.read("labels", state.passed("cut"), ["labeller"])
    return dg.MaterializeResult(
        metadata=work_done(state, tally, "labels")
        | {"learned from episodes": examples, "by kind": counts(rows, "kind", "version")}
    )


@dg.asset(
    partitions_def=profiles,
    deps=[redacted_media, labeller],
    code_version=version_of(RULES, SPATIAL),
    group_name="curate",
    kinds={"ray", "deltalake"},
)
def labels(context: dg.AssetExecutionContext, home: HomeResource) -> Result:
    """Adds what the robot's own topics and physical rules say, and the labels in space."""
    state = home.open(context.partition_key)
    tally, spatial = label(state), label_in_space(state)
    rows = state.read("labels", state.passed("rules"))
    receipts = state.ledger.receipts("spatial").values()
    missing = Counter(why for each in receipts for why in each.details.get("missing", [each.error]))
    return dg.MaterializeResult(
        metadata=work_done(state, tally, "labels")
        | {
            "labels": len(rows),
            "by kind and source": counts(rows, "kind", "source"),
            "logs labelled in space": spatial.done + spatial.cached,
            "missing in space": preview([{"why": why, "logs": n} for why, n in missing.items()]),
        }
    )
