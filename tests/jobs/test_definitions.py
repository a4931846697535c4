import time
from functools import partial

import dagster as dg
import pytest
from dagster import partition_loading_context

from regrasp.engine.results import Results
from regrasp.flow.profiles import set_up_profile
from regrasp.storage.home import Home
from regrasp_jobs import automation
from regrasp_jobs.definitions import definitions_for
from regrasp_jobs.instance import open_instance
from tests.cell import run_name, write_cell, write_run
from tests.engine.driving import run_steps
from tests.jobs.ticking import Sensors

SETTLE_S = 1.0
RELEASED_ASSETS = [
    "logs",
    "imported_labels",
    "streams",
    "episodes",
    "redacted_media",
    "reviewed_labels",
    "labeller",
    "labels",
    "quality",
    "release",
    "model",
    "evaluation",
    "registration",
    "candidate",
]


@pytest.fixture
def home(tmp_path):
    home = Home.at(tmp_path / "home")
    set_up_profile(home.folder("cell"), write_cell(tmp_path / "cell", 2))
    return home


def test_the_graph_runs_forward_through_every_step(home):
    definitions = definitions_for(home)
    dg.Definitions.validate_loadable(definitions)
    graph = definitions.resolve_asset_graph()
    order = [key.path[-1] for key in graph.toposorted_asset_keys]
    assert [name for name in order if name in RELEASED_ASSETS] == RELEASED_ASSETS
    sources = graph.get(dg.AssetKey("labeller")).parent_keys
    assert sources >= {dg.AssetKey("episodes"), dg.AssetKey("reviewed_labels")}
    assert all(node.description and node.partitions_def for node in graph.asset_nodes)
    assert all(defined.description for defined in (*definitions.sensors, *definitions.schedules))


def test_the_sensor_waits_for_a_log_to_stop_growing(home, tmp_path, monkeypatch):
    monkeypatch.setattr(automation, "SETTLE_S", SETTLE_S)
    with open_instance(home) as instance:
        tick = partial(Sensors(home, instance).requested, "new_logs")
        time.sleep(SETTLE_S)
        assert (tick(), tick()) == (["cell"], [])
        monkeypatch.setattr(automation, "SETTLE_S", 3600)
        write_run(tmp_path / "cell", 2)
        assert tick() == []
        monkeypatch.setattr(automation, "SETTLE_S", SETTLE_S)
        time.sleep(SETTLE_S)
        assert (tick(), tick()) == (["cell"], [])
        home.model_classes.mkdir()
        (home.model_classes / "mine.py").write_text("class Mine: ...")
        assert (tick(), tick()) == (["cell"], [])


def test_an_unattended_run_leaves_a_growing_log_for_later(home, tmp_path):
    folder = home.folder("cell")
    run_steps(folder, "ingest.scan")
    before = Results(folder).intake
    write_run(tmp_path / "cell", 2)
    with (tmp_path / "cell" / run_name(0)).open("a") as growing:
        growing.write("1767261608.00,1,2")
    run_steps(folder, "ingest.scan", settle_s=3600)
    assert Results(folder).intake == before


def test_a_new_profile_becomes_a_partition_and_is_scheduled(home):
    definitions = definitions_for(home)
    resources = definitions.resources
    with dg.instance_for_test() as instance:
        [request] = Sensors(home, instance).tick("new_profiles").dynamic_partitions_requests
        instance.add_dynamic_partitions(request.partitions_def_name, request.partition_keys)
        with (
            partition_loading_context(dynamic_partitions_store=instance),
            dg.build_schedule_context(
                instance, resources=resources, repository_def=definitions.get_repository_def()
            ) as context,
        ):
            assert [
                run.partition_key
                for run in definitions.resolve_schedule_def("nightly")
                .evaluate_tick(context)
                .run_requests
            ] == ["cell"]
