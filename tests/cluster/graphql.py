"""Ask the native stack's web server what Dagster's own pages ask it."""

import requests

from infra.stack import HOST, PORTS
from regrasp_assets.resources import profiles

LOCATION = {"repositoryName": "__repository__", "repositoryLocationName": "regrasp"}
RUN_ENDS = ("SUCCESS", "FAILURE", "CANCELED")


def ask(query, **variables):
    """The answer to a query of one field. Each type of error gives its message."""
    reply = requests.post(
        f"http://{HOST}:{PORTS['webserver']}/graphql", json={"query": query, "variables": variables}
    ).json()
    assert "errors" not in reply, reply
    [answer] = reply["data"].values()
    assert "message" not in answer, answer
    return answer


def _change(field, kind, argument, value, fields="__typename"):
    answer = f"{{ {fields} ... on PythonError {{ message }} }}"
    return ask(f"mutation($value: {kind}!) {{ {field}({argument}: $value) {answer} }}", value=value)


def start_sensor(name):
    _change("startSensor", "SensorSelector", "sensorSelector", {"sensorName": name, **LOCATION})


def reset_sensor(name):
    _change("resetSensor", "SensorSelector", "sensorSelector", {"sensorName": name, **LOCATION})


def _add_partition(name):
    """It spares the wait for the sensor new_profiles."""
    ask(
        """mutation($where: RepositorySelector!, $of: String!, $name: String!) {
        addDynamicPartition(repositorySelector: $where, partitionsDefName: $of, partitionKey: $name)
        { ... on PythonError { message } } }""",
        where=LOCATION,
        of=profiles.name,
        name=name,
    )


def launch(profile):
    """Queue a run of the flow, which the daemon then starts."""
    _add_partition(profile)
    tags = [{"key": "dagster/partition", "value": profile}]
    run = {"selector": {"jobName": "flow", **LOCATION}, "executionMetadata": {"tags": tags}}
    fields = "... on LaunchRunSuccess { run { id } }"
    return _change("launchRun", "ExecutionParams", "executionParams", run, fields)["run"]["id"]


def backfill(profile, up_to):
    """Of an asset and all before it, as the asset graph launches one: without a job."""
    _add_partition(profile)
    nodes = ask("{ assetNodes { assetKey { path } dependencyKeys { path } } }")
    parents = {node["assetKey"]["path"][0]: node["dependencyKeys"] for node in nodes}
    keys = [{"path": [up_to]}]
    for key in keys:
        keys += [parent for parent in parents[key["path"][0]] if parent not in keys]
    chosen = {"assetSelection": keys, "partitionNames": [profile]}
    fields = "... on LaunchBackfillSuccess { backfillId }"
    launched = _change(
        "launchPartitionBackfill", "LaunchBackfillParams", "backfillParams", chosen, fields
    )
    return launched["backfillId"]


def terminate(run):
    answer = _change("terminateRun", "String", "runId", run)
    assert answer == {"__typename": "TerminateRunSuccess"}


def runs_of(profile):
    query = """query($profile: String!) {
        runsOrError(filter: {tags: [{key: "dagster/partition", value: $profile}]})
        { ... on Runs { results { id } } } }"""
    return [run["id"] for run in ask(query, profile=profile)["results"]]


def outcome(run):
    """None until it has ended."""
    query = "query($run: ID!) { runOrError(runId: $run) { ... on Run { status } } }"
    status = ask(query, run=run)["status"]
    return status if status in RUN_ENDS else None


def backfill_outcome(backfill_id):
    query = """query($id: String!) {
        partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } } }"""
    status = ask(query, id=backfill_id)["status"]
    return None if status == "REQUESTED" else status


def retries(run):
    query = """query($run: ID!) {
        logsForRun(runId: $run) { ... on EventConnection { events { __typename } } } }"""
    return ask(query, run=run)["events"].count({"__typename": "ExecutionStepUpForRetryEvent"})


def links_of(asset):
    query = """query($asset: String!) { assetOrError(assetKey: {path: [$asset]}) { ... on Asset {
        assetMaterializations(limit: 1) {
        metadataEntries { label ... on UrlMetadataEntry { url } } } } } }"""
    [newest] = ask(query, asset=asset)["assetMaterializations"]
    return {entry["label"]: entry["url"] for entry in newest["metadataEntries"] if "url" in entry}
