"""A Great Expectations suite: a stroke that took too long was interrupted by the operator."""

from typing import TYPE_CHECKING

import regrasp

if TYPE_CHECKING:
    from great_expectations import ExpectationSuite


def expectations() -> "ExpectationSuite":
    import great_expectations as gx  # Here, because the import takes seconds.

    in_time = gx.expectations.ExpectColumnValuesToBeBetween(
        column="duration_s", min_value=3, max_value=6
    )
    return gx.ExpectationSuite("cycle_time", [in_time])


CYCLE_TIME = regrasp.Suite("cycle_time", "A stroke takes 3 to 6 s.", expectations, table="episodes")
