"""A model's standing follows from the record."""

from dataclasses import asdict

from regrasp.evaluation.gates import SKILL, Gate
from regrasp.flow.standings import standing_of
from regrasp.registry.history import APPROVAL, GATES, MODEL, history_of
from regrasp.registry.provenance import Registered
from regrasp.storage import record
from regrasp.storage.home import Home


def test_each_standing(tmp_path):
    home = Home.at(tmp_path)
    skills = {1: True, 2: True, 3: True, 4: True, 5: False, 6: None, 7: True}
    for version in range(1, 9):
        entry = Registered("cell", version, str(version), "", "cell@1", "", str(version), "", 0)
        record.append(home, MODEL, entry.reference, {"entry": asdict(entry)})
        if version in skills:
            record.append(home, GATES, entry.reference, {"gates": [Gate(SKILL, skills[version])]})
    for version in 1, 2, 3, 2:
        record.append(home, APPROVAL, f"cell/{version}")
    history = history_of(home.folder("cell"))
    assert [standing_of(history, model, model == "cell/7") for model in history.models] == [
        *("replaced", "champion", "rolled back", "earlier candidate"),
        *("failed gates", "skill not shown", "candidate", "not screened"),
    ]
