from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import regrasp
from regrasp.core.errors import UnreadableLogError

SECOND = 10**9
MORNING_NS = int(datetime(2024, 3, 14, 8, 15, tzinfo=UTC).timestamp()) * SECOND


@pytest.fixture
def times_of(columns_of):
    def times(*cells, name="time", **settings):
        text = f"{name}\tx\n" + "".join(f"{cell}\t1\n" for cell in cells)
        return columns_of(text, **settings)["log_time_ns"]

    return times


@given(st.integers(10**18, 4 * 10**18), st.sampled_from([0, 3, 6, 9]))
def test_19_digit_times_keep_every_digit_in_any_unit(tmp_path_factory, time_ns, digits):
    path = tmp_path_factory.mktemp("times") / "run.csv"
    cells = [Decimal(each).scaleb(-digits) for each in (time_ns, time_ns + 1)]
    path.write_text("timestamp,x\n" + "".join(f"{cell},1\n" for cell in cells))
    assert regrasp.read(path).times("table").tolist() == [time_ns, time_ns + 1]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-14T08:15:00Z",
        "2024-03-14 08:15:00",
        "2024-03-14 08:15:00 UTC",
        "2024-03-14T13:45:00+05:30",
        "2024-03-14 09:15:00 +0100",
        "2024/3/14 8:15:00",
        "14.03.2024 08:15:00,000",
        "14/03/2024 08:15",
        "3/14/2024 8:15:00 AM",
        "14-Mar-2024 08:15:00",
        "March 14, 2024 08:15:00",
        '"""2024-03-14T08:15:00.000Z"""',
        "1710404100",
        "1710404100000",
        "1.7104041e9",
    ],
)
def test_every_spelling_of_an_instant_is_that_instant(times_of, cell):
    assert times_of(cell) == [MORNING_NS]


def test_dates_keep_their_nanoseconds(times_of):
    assert times_of("2024-03-14 08:15:00.123456789") == [MORNING_NS + 123456789]


def test_noon_and_midnight_on_a_twelve_hour_clock(times_of):
    midnight, noon = times_of("3/14/2024 12:00:00 AM", "3/14/2024 12:00:00 PM")
    assert (MORNING_NS - midnight, noon - midnight) == (29_700 * SECOND, 43_200 * SECOND)


@pytest.mark.parametrize("name", ["time_ms", "Time [ms]", "timeMs", "millis", "Elapsed (msec)"])
def test_the_unit_is_taken_from_the_name(times_of, name):
    assert times_of(10, 20, name=name) == [10**7, 2 * 10**7]


def test_the_unit_is_taken_from_a_row_of_units(columns_of):
    assert columns_of("time,x\nms,N\n10,1\n20,2\n")["log_time_ns"] == [10**7, 2 * 10**7]


def test_the_profile_settles_column_unit_order_and_zone(times_of):
    assert times_of(10, 20, name="Tick", time_column="tick", time_unit="us") == [10_000, 20_000]
    assert times_of("02/01/1970 00:00:00", date_order="day_first") == [86_400 * SECOND]
    assert times_of("2024-03-14 09:15:00", timezone="Europe/Berlin") == [MORNING_NS]


def test_a_table_without_times_is_counted_at_the_profiles_rate(columns_of):
    table = columns_of(",a,b\n0,1,2\n1,3,4\n2,5,6\n", rate_hz=30)
    assert table["log_time_ns"] == [0, 33_333_333, 66_666_667]


def test_date_and_time_in_two_columns_are_joined(columns_of):
    assert columns_of("Date,Time,x\n2024-03-14,08:15:00,1\n")["log_time_ns"] == [MORNING_NS]


def test_seconds_and_nanoseconds_in_two_columns_are_joined(columns_of):
    table = columns_of("header.stamp.sec,header.stamp.nanosec,x\n1710404100,7,1\n")
    assert table == {"log_time_ns": [MORNING_NS + 7], "stamp_ns": [MORNING_NS + 7], "x": [1]}


def test_times_of_day_run_on_past_midnight(times_of):
    before, after = times_of("23:59:59.5", "00:00:00.5")
    assert after - before == SECOND


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (["01/02/2024 08:00:00"], {}, "`date_order`"),
        ([0, 10, 20], {}, "`time_unit`"),
        ([45365.34375, 45365.343761574], {}, "day numbers"),
        (["2024-10-27 02:30:00"], {"timezone": "Europe/Berlin"}, "skips or repeats"),
        (["2024-02-30 08:00:00"], {}, "line 2"),
        ([1, "soon"], {}, 'line 3: "soon"'),
        ([1, "inf"], {}, 'line 3: "inf"'),
        (["1e30"], {}, "out of range"),
        ([1], {"time_column": "clock"}, 'no column "clock". It has: time, x'),
    ],
)
def test_a_time_in_doubt_is_refused(times_of, cells, settings, message):
    with pytest.raises(UnreadableLogError, match=message):
        times_of(*cells, **settings)
