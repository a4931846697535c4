import pytest

import regrasp
from regrasp.profile.logs import LogSettings


@pytest.fixture
def read_text(tmp_path):
    """Saves a text as a log and reads it, with these keys under [logs]."""

    def read(content, /, **settings):
        path = tmp_path / "run.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return regrasp.read(path, LogSettings(**settings))

    return read


@pytest.fixture
def columns_of(read_text):
    return lambda content, **settings: read_text(content, **settings).streams["table"].to_pydict()
