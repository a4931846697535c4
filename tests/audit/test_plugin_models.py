"""A team's package, or a file of the home, adds a model class or a family under a short name."""

import sys
from importlib import invalidate_caches
from pathlib import Path

import pytest
from mlflow import MlflowClient

import regrasp
from regrasp.core.errors import ProfileError, UsageError
from regrasp.engine import extensions
from regrasp.flow.train import Training
from regrasp.models.model import Model
from regrasp.models.plugins import class_named_by_profile, families_named
from regrasp.models.training import train_model
from regrasp.profile.model import ModelSettings
from regrasp.profile.schema import Profile
from regrasp.storage.home import Home
from regrasp.storage.release import open_release
from tests.models.examples import example
from tests.shell import answer

pytestmark = pytest.mark.slow

CLASS = """
class Pressure:
    def fit(self, data):
        pass

    def score(self, signals):
        return GAIN * signals["table:force_z"].to_numpy()
"""
FAMILIES = """
from dataclasses import dataclass
from regrasp.models.family import Family, FittedFamily, DataclassScorer, ScorerOutput

@dataclass(frozen=True)
class Loudest(DataclassScorer):
    def read(self, view):
        sizes = view.features.abs()
        return ScorerOutput(sizes.amax(1), lambda step: view.by_input(sizes[step]))

    def only(self, member):
        return self

class Ahead(Loudest):
    def read(self, view):
        output = super().read(view)
        return output._replace(score=output.score.flip(0))

def family(scorer):
    def fit(data, _):
        return FittedFamily(scorer(data.memory, data.standardiser.median.numel()))

    return Family(fit, scorer.restore, needs_labels=False)

LOUDEST, AHEAD = family(Loudest), family(Ahead)
"""
ENTRY_POINTS = """
[regrasp.models]
pressure = arm_models.pressure:Pressure
loudest = arm_models.families:LOUDEST
ahead = arm_models.families:AHEAD
broken = arm_models.absent:Model
"""


def forget_installed():
    """As a new process would."""
    invalidate_caches()
    extensions._all_entry_points.cache_clear()
    extensions.hash_of_package.cache_clear()
    for name in [name for name in sys.modules if name.startswith("arm_models")]:
        del sys.modules[name]


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder in which the package arm-models 1.2 is installed."""
    files = {
        "arm_models/__init__.py": "",
        "arm_models/gains.py": "GAIN = 3",
        "arm_models/pressure.py": f"from .gains import GAIN{CLASS}",
        "arm_models/families.py": FAMILIES,
        "arm_models-1.2.dist-info/METADATA": "Name: arm-models\nVersion: 1.2\n",
        "arm_models-1.2.dist-info/entry_points.txt": ENTRY_POINTS,
    }
    for name, text in files.items():
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "site")
    forget_installed()
    yield tmp_path / "site"
    forget_installed()


def trained_with(*families):
    profile = Profile.model_validate({"align": {"rate_hz": 20}, "model": {"families": families}})
    return train_model([example(index) for index in range(12)], profile)


def test_a_packages_class_is_trained_by_its_name_and_its_hash_is_in_the_lineage(history, site):
    assert answer("train", "cell@1", "--model", "pressure")["model"] == "cell/1"
    [code] = answer("trace", "cell/1")["plugins"]
    assert (code["kind"], code["name"], code["origin"]) == ("models", "pressure", "arm-models 1.2")
    assert code["sha256"] in Path(answer("audit", "cell/1")["page"]).read_text()
    tags = MlflowClient(Home.at().tracking_uri).get_model_version("cell", "1").tags
    assert tags["plugin.models.pressure"] == f"arm-models 1.2 {code['sha256']}"
    [requirements] = (history.home / "mlflow").rglob("requirements.txt")
    assert "arm-models==1.2" in requirements.read_text().splitlines()


def test_an_edit_to_any_file_of_the_package_calls_for_a_new_training(history, site):
    release = open_release(Home.at(), "cell@1")
    both = ModelSettings(model="pressure"), ModelSettings(families=("loudest",))
    before = {Training.of(release, settings).key for settings in both}
    (site / "arm_models/gains.py").write_text("GAIN = 40")
    forget_installed()
    assert before.isdisjoint(Training.of(release, settings).key for settings in both)


def test_a_class_among_the_homes_plugins_is_found_by_its_name_or_its_file(tmp_path):
    home = Home.at(tmp_path)
    home.plugins.mkdir()
    (home.plugins / "arm.py").write_text(CLASS)
    for reference in ("Pressure", "arm.py:Pressure"):
        assert class_named_by_profile(home, reference).source == CLASS.encode()
    (home.plugins / "other.py").write_text(f"{CLASS}\nGAIN = 1")
    with pytest.raises(ProfileError, match=r"in plugins/arm.py:Pressure and in plugins/other.py"):
        class_named_by_profile(home, "Pressure")


def test_a_wrong_name_is_told_the_way_out(site, tmp_path):
    for name, message in {
        "presure": "Registered are: pressure",
        "forest": r'families = \["forest"\]',
        "broken": "arm_models.absent: importing it failed",
    }.items():
        with pytest.raises(ProfileError, match=message):
            class_named_by_profile(Home.at(tmp_path), name)
    for name, message in {"forrest": "Registered are: forest", "pressure": "no family"}.items():
        with pytest.raises(ProfileError, match=message):
            families_named([name])


def test_a_packages_family_is_compared_only_when_the_profile_names_it(site):
    assert "loudest" not in families_named(())
    compared = trained_with("Loudest", "linear").card.candidates
    assert [row.name for row in compared][:2] == ["linear", "loudest"]


def test_a_family_that_looks_ahead_is_refused(site):
    with pytest.raises(UsageError, match='"ahead" looks ahead'):
        trained_with("ahead")


def test_a_stored_model_says_which_package_its_family_needs(site, tmp_path):
    model, signals = trained_with("loudest"), example(30).signals
    model.save(saved := tmp_path / "model")
    assert (Model.load(saved).replay(signals).score == model.replay(signals).score).all()

    (site / "arm_models/gains.py").write_text("GAIN = 40")
    forget_installed()
    with pytest.warns(UserWarning, match="has changed since this model was trained"):
        Model.load(saved)

    (site / "arm_models-1.2.dist-info/entry_points.txt").unlink()
    forget_installed()
    with pytest.raises(regrasp.RegraspError, match=r'"loudest" from the package arm-models 1\.2'):
        Model.load(saved)
