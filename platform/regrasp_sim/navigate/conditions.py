"""The randomised conditions of one drive. A cart and a person are always about."""

from dataclasses import dataclass, replace

from regrasp_sim.seeding import Drives, ParameterSampler

FAR_M = 20.0


@dataclass(frozen=True)
class MovingObstacle:
    """Waits beside the aisle. If it is to cross, it sets off when the robot is `notice_m` away."""

    x: float
    y: float
    speed_m_s: float = 0
    notice_m: float = 0
    stays_s: float = 0
    """How long it stands in the robot's way."""


@dataclass(frozen=True)
class NavigateConditions:
    """The truth about an attempt. The robot drives along x."""

    drives: Drives
    mass_kg: float
    friction: float
    cart: MovingObstacle
    cart_half_m: float
    person: MovingObstacle
    low_obstacle_m: tuple[float, float] = (FAR_M, 0)
    low_stiffness: float = 100
    spill_x: float = FAR_M
    spill_half_m: float = 0.5
    spill_friction: float = 1


def draw_conditions(cause: str | None, sampler: ParameterSampler) -> NavigateConditions:
    """Nominal conditions, changed so that a failure of this cause is likely."""
    random, side = sampler.random, sampler.side()
    nominal = NavigateConditions(
        drives=Drives.draw(sampler),
        mass_kg=sampler.draw("mass", 12, 16),
        friction=sampler.draw("friction", 0.8, 1.1),
        cart=MovingObstacle(random.uniform(2.4, 2.8), side * 1.6),
        cart_half_m=sampler.draw("cart_half_m", 0.28, 0.36),
        person=MovingObstacle(random.uniform(2.2, 2.8), -side * 1.7),
    )
    match cause:
        case "sudden_obstacle":
            speed, notice = sampler.draw("cart_m_s", 2.6, 3.2), sampler.draw("notice_m", 1.9, 2.1)
            return replace(
                nominal, cart=MovingObstacle(nominal.cart.x, nominal.cart.y, speed, notice, FAR_M)
            )
        case "person_crossing":
            speed, notice = sampler.draw("person_m_s", 1.1, 1.4), sampler.draw("notice_m", 1.9, 2.1)
            walk = MovingObstacle(
                nominal.person.x, nominal.person.y, speed, notice, sampler.draw("stays_s", 1, 1.5)
            )
            return replace(nominal, person=walk)
        case "low_obstacle":
            place = random.uniform(1.3, 2.0), random.uniform(-0.04, 0.04)
            return replace(
                nominal, low_obstacle_m=place, low_stiffness=sampler.draw("low_stiffness", 80, 130)
            )
        case "wheel_slip":
            return replace(
                nominal,
                spill_x=random.uniform(1.6, 2.2),
                spill_half_m=sampler.draw("spill_half_m", 0.45, 0.55),
                spill_friction=sampler.draw("spill_friction", 0.28, 0.36),
            )
    return nominal
