"""From all of a profile's cycles to what is changing in its robots."""

from typing import Any

import dagster as dg

from regrasp_assets.links import Links
from regrasp_assets.metadata import records
from regrasp_assets.release import quality
from regrasp_assets.resources import HomeResource, profiles


@dg.asset(partitions_def=profiles, deps=[quality], group_name="watch", kinds={"ray", "deltalake"})
def fleet(context: dg.AssetExecutionContext, home: HomeResource) -> dg.MaterializeResult[Any]:
    """Late steps, strayed paths, wear, limps, heat and vibration, against each robot's own past."""
    from regrasp.flow.fleet import survey_fleet

    state = home.open(context.partition_key)
    survey = survey_fleet(state)
    return dg.MaterializeResult(
        metadata={
            "page": dg.MetadataValue.url(Links.of(home.home).file(survey.page)),
            "cycles": survey.cycles,
            "alerts": len(survey.alerts),
            "most urgent": records(survey.alerts),
            "delta table": dg.MetadataValue.path(str(state.folder.lake / "alerts")),
        }
    )
