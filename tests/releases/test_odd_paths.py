import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from regrasp.storage.delta import DeltaFolder

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["cell%20two", "cell [2]", "a|b\\c"])
def test_a_delta_table_is_written_and_rewritten_in_its_own_folder(tmp_path, name):
    (folder := tmp_path / name / "labels").mkdir(parents=True)
    rows = pa.table({"log_id": ["erased", "kept"]})
    pq.write_table(rows, folder / "first.parquet")
    DeltaFolder(folder).commit(lambda: ["first.parquet"], rows.schema)
    DeltaFolder(folder).delete_rows("log_id", "erased")
    (rewritten,) = DeltaFolder(folder).files()
    assert pq.read_table(folder / rewritten).to_pydict() == {"log_id": ["kept"]}
    assert DeltaFolder(folder, 0).files() == {"first.parquet"}
    assert [path.name for path in tmp_path.iterdir()] == [name]
