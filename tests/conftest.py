import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from regrasp_jobs.cli.app import OBJECTS_BETWEEN_COLLECTIONS

# No test downloads a backbone, or finds one in the hub's cache, unless its profile names one.
os.environ["REGRASP_BACKBONE"] = "none"
gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def public_data():
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public data is not in ../shared/data")
    return PUBLIC_DATA


def pytest_collection_finish():
    """What the test modules imported lives on, and need not be searched for cycles again."""
    gc.freeze()
