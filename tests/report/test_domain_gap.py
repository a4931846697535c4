import numpy as np
import pytest

from tests.shell import answer

pytestmark = pytest.mark.slow


def release(folder, stream, force_noise):
    folder.mkdir()
    for index in range(3):
        random, t = np.random.default_rng(index), np.arange(600) / 50
        force = np.sin(t) + random.normal(0, force_noise, len(t))
        speed = np.cos(t) + random.normal(0, 0.01, len(t))
        rows = np.column_stack([t, force, speed])
        header = f"time,{stream},speed"
        np.savetxt(folder / f"{index}.csv", rows, "%.5f", ",", header=header, comments="")
    return answer("run", folder, "--until", "release")["release"]


def test_the_noisier_channel_ranks_first_with_its_factor(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    pins = release(tmp_path / "sim", "force", 0.01), release(tmp_path / "real", "<fz>", 0.08)
    assert answer("dataset", "compare", *pins)["only_in_a"] == ["table:force"]
    found = answer("dataset", "compare", *pins, "--match", "table:force=table:<fz>")
    force, speed = found["channels"]
    assert (force["widest"], force["factor"]) == ("noise", pytest.approx(8, rel=0.05))
    assert force["b"]["noise"] == pytest.approx(0.08, rel=0.1)
    assert speed["factor"] == pytest.approx(1)
    assert "&lt;fz&gt;" in (tmp_path / found["report"]).read_text()
    assert "table:force" in answer("dataset", "compare", *pins, "--match", "x=y", status=2)["error"]
