"""Evaluate sensors as Dagster's daemon does, but launch nothing."""

import dagster as dg

from regrasp_jobs.definitions import definitions_for


class Sensors:
    def __init__(self, home, instance):
        self._definitions, self._instance, self._cursors = definitions_for(home), instance, {}

    def tick(self, name):
        definitions, instance = self._definitions, self._instance
        with (
            dg.partition_loading_context(dynamic_partitions_store=instance),
            dg.build_sensor_context(
                instance,
                self._cursors.get(name),
                resources=definitions.resources,
                definitions=definitions,
            ) as context,
        ):
            result = definitions.resolve_sensor_def(name).evaluate_tick(context)
        self._cursors[name] = result.cursor
        for event in result.asset_events:
            instance.report_runless_asset_event(event)
        return result

    def requested(self, name):
        return sorted(request.partition_key for request in self.tick(name).run_requests)
