"""How often the paired intervals of `regrasp compare` hold the true difference, in simulation."""

from collections import Counter

import numpy as np

from regrasp.evaluation.paired import beyond_luck, deciding, difference
from tests.models.rivals import Rivals

DRAWS = 1000
EQUAL, APART, NEARLY_PERFECT = (2.0, 2.0), (1.5, 2.5), (3.0, 4.0)
CASES = {
    "equal, 20 episodes": Rivals(20, 2, EQUAL),
    "equal, 200 episodes": Rivals(200, 2, EQUAL),
    "apart, 20 episodes": Rivals(20, 2, APART),
    "apart, 60 episodes": Rivals(60, 2, APART),
    "nearly perfect, 20 episodes": Rivals(20, 2, NEARLY_PERFECT),
    "nearly perfect, 60 episodes": Rivals(60, 2, NEARLY_PERFECT),
    "equal, 120 episodes in 20 unlike groups": Rivals(120, 20, EQUAL, 0.15),
    "apart, 120 episodes in 5 unlike groups": Rivals(120, 5, APART, 0.15),
    "equal, 120 episodes in 2 unlike groups": Rivals(120, 2, EQUAL, 0.15),
}


def main() -> None:
    random = np.random.default_rng(0)
    names = list(Rivals(0, 0, EQUAL).true_differences())
    print("| models |", " | ".join(names), "| differ beyond luck |")
    for case, rivals in CASES.items():
        given, held, verdicts = Counter[str](), Counter[str](), 0
        truths = rivals.true_differences()
        for _ in range(DRAWS):
            a, b = rivals.draw(random)
            found = {name: gain for name in names if (gain := difference(name, a, b))}
            given.update(found.keys())
            held.update(name for name, own in found.items() if own.low <= truths[name] <= own.high)
            verdicts += bool(beyond_luck({name: found[name] for name in deciding(found)}))
        shares = (f"{held[name] / given[name]:.1%}" for name in names)
        print(f"| {case} |", " | ".join(shares), f"| {verdicts / DRAWS:.1%} |", flush=True)


if __name__ == "__main__":
    main()
