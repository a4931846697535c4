"""A small change of a large reading is stored, and seen by every way of running a model."""

import cloudpickle
import numpy as np
import pyarrow as pa
import pytest
from deltalake import DeltaTable
from onnx import TensorProto, helper

from regrasp.align.grid import hold_signals
from regrasp.core.precision import Levels
from regrasp.core.records import LOG_TIME, STAMP, Episode, Example, Label, Log
from regrasp.core.roles import Role
from regrasp.core.signals import to_wide
from regrasp.engine.plugins import Plugin
from regrasp.models.custom import CustomDetector
from regrasp.models.export import export_files
from regrasp.models.model import Model
from regrasp.models.training import train_model
from regrasp.registry.pyfunc import TableModel
from regrasp.releases.windows import Windows
from regrasp.storage.delta import DeltaFolder
from regrasp.storage.files import LogWriter
from regrasp.storage.signals import read_signals, write_signals
from regrasp.storage.tables import SIGNALS, TABLES
from regrasp_runtime import Runtime
from regrasp_runtime.graphs import STEP_GRAPH, Graphs
from tests.models.examples import messages_of
from tests.models.robots import S, profile_at

PROFILE = profile_at(10)
LEVEL = 5_334_754.0
TIME_NS = np.arange(200) * S // 10
ONSET_NS = 12 * S


def log_with(**columns):
    table = pa.table({LOG_TIME: TIME_NS, STAMP: TIME_NS, **columns})
    return Log("gauge", "csv", {"/gauge": table}, {"/gauge": "table"}, {"/gauge": Role.SIGNAL})


def gauge(number, fails):
    """A jam moves the strain by 0.05, and float32 counts in halves there."""
    noise = np.random.default_rng(number).normal(0, 0.002, (2, len(TIME_NS)))
    return log_with(strain=LEVEL + noise[0] + 0.05 * fails * (TIME_NS >= ONSET_NS), hum=noise[1])


def example(number):
    fails, span = number // 6 % 2, (0, int(TIME_NS[-1]))
    label = Label("failure", "jam", ONSET_NS, span[1]) if fails else Label("failure", "none", *span)
    episode = Episode(str(number), str(number), "gauge", *span, f"day-{number % 6}", "train")
    return Example(episode, hold_signals(gauge(number, fails), PROFILE), (label,))


def stored(lake, signals):
    writer = LogWriter(lake, "a" * 64)
    write_signals(writer, signals)
    return writer.finish()


@pytest.mark.parametrize(
    "readings",
    [
        LEVEL + 0.015 * np.arange(200),
        2**52 + np.arange(200),
        np.arange(200, dtype=np.uint32) + 2**31,
        1.7e9 + 1e-6 * np.arange(200),
        np.linspace(0, 1, 200, dtype=np.float32),
    ],
)
def test_the_lake_and_its_wide_tables_keep_every_reading(readings, tmp_path):
    files = stored(tmp_path, hold_signals(log_with(strain=readings), PROFILE))
    wide = to_wide(read_signals(tmp_path, files, 0, 20 * S, ["/gauge:strain"]))
    for suffix in ("", ":min", ":max"):
        assert wide[f"/gauge:strain{suffix}"].to_pylist() == readings.tolist()


def test_a_table_of_float32_signals_takes_float64_ones(tmp_path, monkeypatch):
    signals, narrow = example(0).signals, SIGNALS.schema
    for name in ("last", "low", "high"):
        narrow = narrow.set(narrow.get_field_index(name), pa.field(name, pa.list_(pa.float32())))
    with monkeypatch.context() as earlier:
        earlier.setitem(TABLES, "signals", narrow)
        commit(tmp_path, stored(tmp_path, signals), narrow)
    commit(tmp_path, stored(tmp_path, signals), SIGNALS.schema)
    rows = DeltaTable(tmp_path / "signals").to_pyarrow_dataset().to_table()
    assert rows["last"].to_pylist() == signals.last.T.tolist()


def test_only_a_channel_that_float32_would_spoil_is_too_fine():
    noise = np.random.default_rng(0).normal(size=200)
    fine = [LEVEL + 0.01 * noise, np.r_[0, 0, LEVEL + 0.01 * noise[2:]], 2.0**25 + np.arange(200)]
    usual = [9.81 + 0.01 * noise, 101_325 + 5 * noise, np.full(200, LEVEL), noise * np.nan]
    levels = Levels.of(7, [np.column_stack([*fine, *usual])] * 600)
    assert levels.is_too_fine.tolist() == [True] * 3 + [False] * 4


def test_windows_hold_the_readings_less_offsets_that_all_splits_share(tmp_path):
    train = Windows([example(0)], 20, tmp_path / "train")
    test = Windows([example(6)], 20, tmp_path / "test", usual=[example(0)])
    assert test.offsets.tolist() == train.offsets.tolist() == [pytest.approx(LEVEL), 0]
    assert test[0].signals + test.offsets == pytest.approx(example(6).signals.last, abs=1e-8, rel=0)


@pytest.mark.slow
def test_a_model_sees_it_in_predict_in_mlflow_and_on_the_robot(tmp_path):
    train_model([example(number) for number in range(24)], PROFILE).save(tmp_path)
    model, log = Model.load(tmp_path), gauge(100, fails=True)
    expected = model.predict(log)
    first = expected.alarms[0]
    assert (first.cause, first.channels[0]) == ("jam", "/gauge:strain")
    assert 0 <= first.time_ns - ONSET_NS <= S
    assert sum(bool(model.predict(gauge(n, fails=False)).alarms) for n in range(101, 111)) <= 2

    rows = to_wide(hold_signals(log, PROFILE)).to_pandas()
    assert TableModel(model).predict(rows)["score"].tolist() == expected.score.tolist()
    runtime = Runtime(export_files(model))
    alarms = [alarm for message in messages_of(log) for alarm in runtime.receive(*message)]
    assert [x.time_ns for x in alarms + runtime.finish()] == [x.time_ns for x in expected.alarms]


@pytest.mark.parametrize(("stated", "distinct"), [((np.float64,), 200), ((), 1)])
def test_a_users_stored_model_gets_readings_of_the_type_that_it_learned_from(stated, distinct):
    class Own:
        def score(self, signals):
            return signals["/gauge:strain"].to_numpy() - LEVEL

    plugin = Plugin("own.py:Own", b"class Own: ...")
    detector = CustomDetector(plugin, cloudpickle.dumps((Own(), (), *stated)))
    [output] = detector.read(example(0).signals, np.zeros((3, 200, 2), np.float32))
    assert len(np.unique(output.scores)) == distinct


def test_a_users_graph_that_takes_doubles_gets_the_readings_on_the_robot():
    level = helper.make_tensor("level", TensorProto.DOUBLE, [], [LEVEL])
    ends = [[helper.make_tensor_value_info(x, TensorProto.DOUBLE, None)] for x in ("signals", "y")]
    graph = helper.make_graph(
        [helper.make_node("Sub", ["signals", "level"], ["y"])], "own", *ends, [level]
    )
    onnx = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    graphs = Graphs({STEP_GRAPH: onnx.SerializeToString()}, (), window=1)
    scores, *_ = graphs.step(np.zeros((3, 1, 1), np.float32), np.array([[LEVEL + 0.05]]))
    assert scores.item() == pytest.approx(0.05)


def commit(lake, files, schema):
    DeltaFolder(lake / "signals").commit(lambda: [file.name for file in files], schema)
