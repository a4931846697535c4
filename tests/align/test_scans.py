import math

import numpy as np
import pytest

from regrasp_runtime.scans import nearest_returns


def scan(returns, otherwise=math.inf):
    beams = {f"ranges.{beam}": returns.get(beam, otherwise) for beam in range(24)}
    return {"range_min": 0.1, "range_max": 8.0, **beams}


@pytest.mark.parametrize("nothing", [math.inf, math.nan, 0, 8, 9])
def test_each_sector_has_its_nearest_return_however_an_empty_beam_is_reported(nothing):
    assert nearest_returns(scan({1: 1, 5: 2, 17: 3}, nothing)) == {
        "nearest_m.all": 1,
        "nearest_m.right": 1,
        "nearest_m.left": 3,
        "nearest_m.middle": 3,
        "nearest_m.middle_right": 2,
        "nearest_m.middle_left": 3,
        "nearest_m.ahead": 8,
    }


def test_many_scans_at_once_give_what_each_gives():
    scans = [scan({11: 2}), scan({2: 1})]
    together = nearest_returns({key: np.array([each[key] for each in scans]) for key in scans[0]})
    assert together["nearest_m.ahead"].tolist() == [2, 8]
