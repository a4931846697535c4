"""A scenario: the press in MuJoCo, so that models can be gated in closed loop."""

from collections.abc import Iterator

from regrasp_sim.toolkit import Controller, Limits, ModelFile, faults, make_scenario, sensors

SEATED_M, FEED_M_S, LAGGING_M = 0.03, 0.01, 0.002
DWELL_S = 1.5


class Stroke(Controller):
    """Feeds the ram at a steady rate. The action is the cylinder's target."""

    target_m, boost_m = 0.0, 0.0

    def lag_m(self) -> float:
        return self.target_m - float(self.sim.data.joint("stroke").qpos[0])

    def act(self) -> list[float]:
        self.target_m = min(self.target_m + FEED_M_S * self.sim.step_s, SEATED_M)
        return [self.target_m + self.boost_m]

    def in_trouble(self) -> bool:
        return abs(self.lag_m()) > LAGGING_M

    def is_done(self) -> bool:
        return self.target_m == SEATED_M and not self.in_trouble()


def press_harder(stroke: Stroke) -> None:
    stroke.boost_m += stroke.lag_m()


def dwell(stroke: Stroke) -> Iterator[list[float]]:
    """Stop the feed where the ram is, so that it cannot lunge when it comes free."""
    stroke.target_m -= stroke.lag_m()
    for _ in stroke.steps(DWELL_S):
        yield [stroke.target_m]


PRESS_FIT = make_scenario(
    "press_fit",
    plant=ModelFile("press.xml"),
    controller=Stroke,
    faults={
        "tight_fit": faults.StuckActuator("cylinder", friction=(2000, 3000)),
        "stuck_valve": faults.StuckActuator("cylinder", duration_s=(1.0, 1.4)),
    },
    recoveries=[press_harder, dwell],
    sensors=[sensors.Joints(), sensors.Actions()],
    limits=Limits(max_speed_m_s=0.15),
    time_limit_s=6,
)
