"""A write that is cut short leaves nothing that a later command trusts, or trips over."""

import errno
import resource
import signal
from contextlib import contextmanager

import pytest

from regrasp.core.errors import RegraspError
from regrasp.registry.lookup import open_registry
from regrasp.storage.home import Home
from regrasp_sim import simulate


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.slow
def test_a_registry_whose_making_was_cut_short_is_made_again(tmp_path):
    home = Home.at(tmp_path)
    with pytest.raises(RegraspError), files_of_at_most(100_000):
        open_registry(home)
    assert not open_registry(home).versions("cell")


def test_labels_that_did_not_all_fit_are_taken_back(tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text("log\n")
    with pytest.raises(OSError) as failed, files_of_at_most(10):  # noqa: PT011
        simulate.append_whole({tmp_path / "truth": "fits\n", labels: "too,long,to,fit\n"})
    assert failed.value.errno == errno.EFBIG
    assert (labels.read_text(), (tmp_path / "truth").read_text()) == ("log\n", "")
