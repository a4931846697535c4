"""A cart that must hold its place, under loads that call for different answers.

Its servo gives 100 N/m, so a load of F newtons moves it by F / 100 m, or a quarter of that once it
is stiffened. So stiffening once works below 8 N, and twice below 32 N. Shaking breaks the limit.
"""

from pathlib import Path

from regrasp_sim.toolkit import Controller, Limits, ModelFile, Variation, faults, make_scenario

NEAR_M, STIFFER = 0.02, 4
SAME = Variation((1, 1), (1, 1), (1, 1), (1, 1))


class Hold(Controller):
    gain, is_clamped = 1, False

    def act(self):
        return [(1 - self.gain) * self.sim.data.qpos[0]]

    def in_trouble(self):
        return abs(self.sim.data.qpos[0]) > NEAR_M and not self.is_clamped

    def is_done(self):
        return self.sim.time_s > 1.5 and not self.in_trouble()


def stiffen(cart):
    cart.gain *= STIFFER


def call_for_help(cart):
    cart.is_clamped = True
    yield from cart.carry_on(2)


def shake(cart):
    for _ in cart.steps(0.2):
        yield [5]


def load(low_n, high_n, **options):
    return faults.Push("cart", (low_n, high_n), (9, 9), (1, 0, 0), after_s=(0.2, 0.4), **options)


SCENARIO = make_scenario(
    "cart",
    plant=ModelFile(Path(__file__).with_name("cart.xml")),
    controller=Hold,
    faults={"light": load(4, 7, odds=2), "heavy": load(12, 20)},
    recoveries=[stiffen, call_for_help, shake],
    limits=Limits(max_speed_m_s=3),
    time_limit_s=3,
    variation=SAME,
)
