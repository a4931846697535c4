import sys

import pytest

from tests.jobs.tracing import skip_without_tracer, traced

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def tracer():
    skip_without_tracer()


def test_the_trace_would_show_a_call_to_a_name_server(tmp_path):
    call = "import socket; socket.socket().connect_ex(('127.0.0.1', 53))"
    assert len(traced([sys.executable, "-c", call], tmp_path)[1]) == 1


def test_a_whole_run_from_simulation_to_registry_contacts_no_other_host(trained_lab):
    assert trained_lab[1]["model"] == "insert/1"
    assert trained_lab[2] == [[], []]
