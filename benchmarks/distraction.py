"""What does a camera cost a model when it shows nothing of the failure?

python -m benchmarks.distraction HOME PIN

A made-up arm has six channels, one of which rises a little for a second in a failure. Each episode
also gets the channels of the wrist camera of one lift from a release of `benchmarks.vision`, slowed
to its length. The 80 episodes that score a model have lifts that it did not learn from.
"""

import sys
from itertools import product

import numpy as np
from sklearn.metrics import roc_auc_score

from regrasp.core.records import Episode, Example, Label, Signals
from regrasp.core.signals import select
from regrasp.models.examples import ReleaseExamples
from regrasp.models.training import train_model
from regrasp.profile.schema import Profile
from regrasp.storage.home import Home
from regrasp.storage.release import open_release

S, RATE_HZ, STEPS, LEARNED, SCORED = 10**9, 20, 160, 36, 80
TIME_NS = np.arange(STEPS) * S // RATE_HZ
FORCES = tuple(f"/wrench:f.{axis}" for axis in range(6))


def episode(seed, lift, fails, is_labelled=True):
    random, time_s = np.random.default_rng(seed), TIME_NS / S
    values = np.sin(np.outer(time_s, np.arange(1, 7) / 3) + np.arange(6))
    values += random.normal(0, 0.05, 6) + random.normal(0, 0.1, values.shape)
    onset_s, channels = random.uniform(3, 6.5), FORCES
    label = Label("failure", "none", 0, int(TIME_NS[-1]))
    if fails:
        is_failing = (time_s >= onset_s) & (time_s < onset_s + 1)
        values[is_failing, 2] += random.normal(0.45, 0.2, is_failing.sum())
        label = Label("failure", "jam", int(onset_s * S), int((onset_s + 1) * S))
    if lift:
        rows = np.linspace(0, time_s[-1], len(lift.last))
        seen = np.column_stack([np.interp(time_s, rows, own) for own in np.nan_to_num(lift.last).T])
        seen += random.normal(0, 0.03, seen.shape) * seen.std(0)
        values, channels = np.hstack([values, seen]), (*FORCES, *lift.channels)
    signals = Signals(TIME_NS, channels, values, values, values, np.zeros_like(values, np.float32))
    own = Episode(*[f"run{seed}"] * 3, 0, int(TIME_NS[-1]), f"day{seed % 4}", "train")
    return Example(own, signals, (label,) * is_labelled)


def main():
    release = open_release(Home.at(sys.argv[1]), sys.argv[2])
    examples = ReleaseExamples.of(release, ["train", "test"]).with_fitted_vision(None)
    names = [name for name in examples.channels if name.startswith("external:")]
    lifts = [select(example.signals, names) for example in examples]
    np.random.default_rng(0).shuffle(lifts)
    profile = Profile.model_validate({"align": {"rate_hz": RATE_HZ}})
    for is_labelled, seen in product((True, False), ([None] * len(lifts), lifts)):
        failing = {seed for seed in range(LEARNED) if is_labelled and seed // 4 % 3 == 0}
        learned = [
            episode(seed, seen[seed], seed in failing, is_labelled) for seed in range(LEARNED)
        ]
        model, others, fails = train_model(learned, profile), seen[LEARNED:], np.arange(SCORED) % 2
        scored = (episode(1000 + at, others[at % len(others)], fails[at]) for at in range(SCORED))
        peaks = np.array([model.replay(example.signals).score.max() for example in scored])
        alarmed = peaks > model.card.threshold.score
        noticed, false_alarms = alarmed[fails == 1].mean(), alarmed[fails == 0].mean()
        print(f"labels: {is_labelled}, camera: {seen is lifts}", end=", ")
        print(f"AUROC {roc_auc_score(fails, peaks):.2f}, noticed {noticed:.0%}", end=", ")
        print(f"false alarms {false_alarms:.0%}", flush=True)


if __name__ == "__main__":
    main()
