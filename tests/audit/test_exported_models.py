import hashlib
import json

import pytest

from tests.audit.history import flip_byte, replace_in
from tests.cell import run_name
from tests.shell import answer

pytestmark = pytest.mark.slow


def problems(folder, *options):
    found = answer("verify", folder, *options, status=1)["problems"]
    return [(problem["what"], problem["path"].rpartition("/")[2]) for problem in found]


def test_an_exported_folder_is_traced_and_verified_as_its_model_is(trained, tmp_path):
    exported = answer("export", "cell/1", folder := tmp_path / "exported")
    manifest = json.loads((folder / "manifest.json").read_bytes())
    trace = answer("trace", "cell/1")
    for key in "model", "release", "digest":
        assert manifest[key] == exported[key] == trace[key]
    assert manifest["files"] == {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in folder.rglob("*.*")
        if path.name != "manifest.json"
    }
    assert str(trained.root) not in (folder / "profile.json").read_text()
    assert answer("trace", "--log", trained.cell / run_name(3))["exports"] == [str(folder)]

    folder = folder.rename(tmp_path / "on the robot")
    assert answer("trace", folder) == trace
    checked = answer("verify", folder)["checked"]
    assert (checked["exported file"], checked["raw log"]) == (len(manifest["files"]), 12)
    assert problems(folder, "--home", tmp_path / "other") == [("export entry", "manifest.json")]

    flip_byte(trained.cell / run_name(3))
    (folder / "regrasp_runtime/mine.py").touch()
    assert problems(folder) == [("raw log", run_name(3)), ("exported file", "mine.py")]
    flip_byte(trained.cell / run_name(3))
    (folder / "regrasp_runtime/mine.py").unlink()

    flip_byte(folder / "model.onnx")
    assert problems(folder) == [("exported file", "model.onnx")]
    assert "model.onnx: does not have the hash" in answer("trace", folder, status=1)["error"]
    mended = hashlib.sha256((folder / "model.onnx").read_bytes()).hexdigest()
    replace_in(folder / "manifest.json", manifest["files"]["model.onnx"], mended)
    assert problems(folder) == [("export entry", "manifest.json")]
    assert "has no such export" in answer("trace", folder, status=1)["error"]
