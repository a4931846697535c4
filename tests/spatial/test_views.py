import numpy as np

from regrasp_spatial.views import nearest_rows


def test_the_nearest_row_is_found_among_times_that_repeat_and_are_out_of_order():
    time_ns, wanted_ns = 2 * np.random.default_rng(0).integers(50, size=40), np.arange(-5, 110)
    apart_ns = np.abs(time_ns - wanted_ns[:, None])
    found_ns = np.abs(time_ns[nearest_rows(time_ns, wanted_ns)] - wanted_ns)
    assert found_ns.tolist() == apart_ns.min(axis=1).tolist()
