"""A pin or a model leaves its home, and is opened, checked and taken in elsewhere."""

import hashlib
import json
import re
import shutil
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import regrasp
from regrasp.audit.verify_pack import vouched_for
from regrasp.storage import record
from regrasp.storage.bucket import Store
from regrasp.storage.checksums import as_listing
from regrasp.storage.home import Home
from tests.audit.history import PRIVATE, contents, files_in, flip_byte, replace_in
from tests.cell import run_name, write_cell, write_run
from tests.releases.faulty_s3 import serving
from tests.releases.outsider import as_regrasp_reads, read_pin
from tests.shell import answer

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """Leaves the home for a machine that has none, and returns where one would be."""

    def leave():
        (desk := tmp_path / "desk").mkdir(exist_ok=True)
        monkeypatch.chdir(desk)
        monkeypatch.delenv("REGRASP_HOME")
        return desk / ".regrasp"

    return leave


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def readable_bytes(folder):
    """All that can be read in a folder, with each Parquet file's text uncompressed."""
    tables = (pq.read_table(path) for path in folder.glob("profiles/*/releases/parts/*"))
    files = files_in(folder)
    return b"".join(
        [
            *map(str.encode, files),
            *files.values(),
            *(repr(table.to_pylist()).encode() for table in tables),
        ]
    )


def write_sums_anew(pack):
    hashes = {name: sha256(data) for name, data in files_in(pack).items() if name != "SHA256SUMS"}
    (pack / "SHA256SUMS").write_bytes(as_listing(hashes))


def seal_anew(pack, subject):
    """As a forger can, who adds to the record."""
    last = record.head(Home(pack)).number
    hashes = {name: sha256(data) for name, data in files_in(pack).items() if name != "SHA256SUMS"}
    record.append(
        Home(pack), "pack", subject, {"files": vouched_for(hashes, last), "entries": last}
    )
    (pack / "record/topics.key").unlink()
    write_sums_anew(pack)


def problems(*arguments):
    found = answer("verify", *arguments, status=1)["problems"]
    return [(problem["what"], Path(problem["path"]).name, problem["state"]) for problem in found]


def test_a_pack_opens_in_place_and_in_another_home_as_it_did_in_its_own(
    history, tmp_path, elsewhere
):
    packed = answer("pack", "cell@1", pack := tmp_path / "pack")
    assert packed["path"] == str(pack)
    assert str(pack) in answer("erase", PRIVATE, "--dry-run")["exports"]
    home, before = elsewhere(), files_in(pack)
    assert contents(pack) == contents(str(pack)) == history.first_contents
    assert len(regrasp.dataset(pack).windows(split="train", frames=True, size=16)[0].signals)
    assert answer("query", "SELECT count(*) AS n FROM episodes", "--in", pack)["rows"] == [
        {"n": 13}
    ]
    assert answer("dataset", "show", pack)["digest"] == packed["digest"]
    answer("dataset", "export", pack, tmp_path / "export")
    assert "regrasp unpack" in answer("dataset", "create", "some", pack, status=2)["error"]
    assert (files_in(pack), home.exists()) == (before, False)
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=pack, check=True)

    assert answer("unpack", pack)["release"] == "cell@1"
    assert contents("cell@1") == history.first_contents
    assert answer("verify", "cell@1")["delta_versions"]
    assert read_pin(home / "profiles/cell/lake", "cell@1") == as_regrasp_reads("cell@1")
    answer("gc")
    assert contents("cell@1") == history.first_contents


def test_only_what_is_new_is_copied_and_a_pin_opens_by_its_digest(history, tmp_path, elsewhere):
    first, second = (answer("pack", f"cell@{n}", tmp_path / str(n)) for n in (1, 2))
    names = [{path.name for path in tmp_path.glob(f"{n}/profiles/*/lake/*/*")} for n in (1, 2)]
    home = elsewhere()
    assert answer("unpack", second["path"])["copied"] == len(names[1])
    later = answer("unpack", first["path"])
    assert (later["release"], later["copied"]) == ("cell@2", len(names[0] - names[1]))
    assert 0 < later["copied"] < len(names[0])
    digest = first["digest"]
    for spelling in digest, digest[:12].upper(), f"sha256:{digest}", f"cell@{digest[:16]}":
        assert regrasp.dataset(spelling).name == "cell@2"
    assert answer("verify", digest)["subject"] == "cell@2"
    assert "has the digest" in answer("dataset", "show", "0" * 64, status=2)["error"]

    next(home.glob(f"profiles/cell/lake/*/{min(names[0])}")).unlink()
    again = answer("unpack", first["path"])
    assert (again["release"], again["copied"]) == ("cell@2", 1)
    assert answer("verify", "cell@2")["ok"]


def test_a_pack_has_nothing_of_another_robot_no_path_and_no_key(trained, tmp_path):
    home = Home.at()
    record.append(home, "approval", "twin/1", {"reason": "for the other customer"})
    answer("dataset", "export", "cell@2", tmp_path / "for-the-press")
    answer("pack", "cell/1", pack := tmp_path / "pack")
    held = readable_bytes(pack)
    twin = regrasp.dataset("twin@1")
    secrets = [home.secret(), home.secret().hex(), (home.path / "record/topics.key").read_bytes()]
    secrets += [trained.root, "twin@", "twin/", twin.digest, "other customer", "for-the-press"]
    secrets += [*twin.episodes["log_id"].to_pylist(), "So that the marker is stored"]
    for secret in secrets:
        assert (secret if isinstance(secret, bytes) else str(secret).encode()) not in held


def test_a_name_in_a_logs_path_stays_behind_and_the_log_is_found_without_it(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    (shift := tmp_path / "cell/ottoline").mkdir(parents=True)
    for index in range(3):
        write_run(shift, index)
    (tmp_path / "cell/regrasp.toml").write_text(
        '[logs.tables."ottoline/*"]\ntime_unit = "s"\n[labels]\nrename = { Zebedee = "left" }\n'
        'vocabulary = { operator = ["Philomena"] }\n'
    )
    answer("run", tmp_path / "cell", "--until", "release")
    answer("pack", "cell", pack := tmp_path / "pack")
    assert not re.search(rb"(?i)ottoline|zebedee|philomena", readable_bytes(pack))
    assert answer("verify", pack, "--logs", tmp_path / "cell")["checked"]["raw log"] == 3
    flip_byte(shift / run_name(1))
    assert problems(pack, "--logs", tmp_path / "cell") == [("raw log", run_name(1), "missing")]


def test_raw_logs_are_found_under_any_name_and_a_changed_part_is_named(
    history, tmp_path, elsewhere
):
    answer("pack", "cell@2", pack := tmp_path / "pack")
    raw = shutil.copytree(history.cell, tmp_path / "archive/2026/cell")
    home = elsewhere()
    unread = answer("verify", pack)
    assert "raw log" not in unread["checked"]
    assert any("13 in all, were not read" in gap for gap in unread["not_checked"])
    for file in raw.glob("run-000.*"):
        file.rename(file.with_stem("renamed"))
    (raw / run_name(4)).rename(raw / "kept.orig")
    (pack / "profiles/Thumbs.db").touch()
    assert answer("verify", pack, "--logs", tmp_path / "archive")["checked"]["raw log"] == 13
    flip_byte(raw / "run-002.mp4")
    for file in raw.glob("run-003.*"):
        file.unlink()
    assert sorted(problems(pack, "--logs", raw)) == [
        ("raw log", "run-002.mp4", "altered"),
        ("raw log", "run-003.csv", "missing"),
    ]
    assert (
        answer("verify", pack, "--logs", tmp_path / "desk", status=1)["checked"].get("raw log")
        is None
    )
    assert "within the pack" in answer("unpack", pack, "--home", pack / "home", status=2)["error"]
    assert not home.exists()


def test_no_file_of_a_pack_changes_or_goes_unnoticed(trained, tmp_path, elsewhere):
    answer("pack", "cell/1", pack := tmp_path / "pack")
    home = elsewhere()
    paths = [pack / name for name in files_in(pack)]
    for path in {(path.parent, path.suffix): path for path in paths}.values():
        flip_byte(path)
        assert path.name in [name for _, name, _ in problems(pack)]
        answer("unpack", pack, status=1)
        flip_byte(path)
        kept = path.rename(tmp_path / "kept")
        assert path.name in [name for _, name, _ in problems(pack)]
        kept.rename(path)
    assert not list(home.glob("profiles/*"))
    replace_in(manifest := pack / "profiles/cell/releases/1.json", "rate_hz = 20", "rate_hz = 40")
    assert "not what `pack` wrote" in answer("dataset", "show", pack, status=1)["error"]
    replace_in(manifest, "rate_hz = 40", "rate_hz = 20")
    shutil.copy(pack / "profiles/cell/releases/1.json", pack / "profiles/cell/releases/2.json")
    assert problems(pack) == [("file", "2.json", "altered")]


def test_a_published_head_shows_what_new_checksums_would_hide(trained, tmp_path, elsewhere):
    too_early = record.head_at(Home.at(), record.entries(Home.at())[0]).sha256
    on_the_page = answer("audit", "cell/1")["record_head"]["sha256"]
    record.append(Home.at(), "approval", "twin/1")
    rollback = record.append(Home.at(), "approval", "cell/2")
    printed = answer("pack", "cell/1", pack := tmp_path / "pack")["head"]["sha256"]
    assert answer("verify", "cell@2", "--head", on_the_page)["published_entry"]
    elsewhere()
    assert "No published head" in answer("verify", pack)["not_checked"][0]
    assert "vouches for the data" in answer("verify", pack, "--head", on_the_page)["not_checked"][0]
    assert len(answer("verify", pack, "--head", printed.upper())["not_checked"]) == 1
    assert problems(pack, "--head", too_early) == [("published head", too_early, "missing")]
    assert problems(pack, "--head", "0" * 64) == [("published head", "0" * 64, "altered")]
    assert recomputed_as_the_manual_says(pack)[-1] == printed

    for name in "README.md", "model/evaluation.json":
        forged = shutil.copytree(pack, tmp_path / Path(name).stem)
        (forged / name).write_text("{}")
        write_sums_anew(forged)
        assert ("file", "SHA256SUMS", "altered") in problems(forged)
    assert ("model file", "evaluation.json", "altered") in problems(forged)

    resealed = shutil.copytree(pack, tmp_path / "resealed")
    (resealed / "README.md").write_text("Licence: any")
    seal_anew(resealed, "cell/1")
    assert answer("verify", resealed)["ok"]
    assert problems(resealed, "--head", printed) == [("published head", printed, "altered")]
    record.append(Home(resealed), "approval", "cell/1", by="forger")
    seal_anew(resealed, "cell/1")
    page = Path(answer("audit", resealed, "--head", on_the_page)["page"]).read_text()
    assert "which the published head does not vouch for" in page

    hidden = record.entry_path(Home(pack), rollback.number)
    link = {"number": rollback.number, "kind": "approval", "topic": rollback.topic}
    link["sha256"] = sha256(hidden.read_bytes())
    hidden.unlink()
    replace_in(pack / "record/withheld.json", "[", f"[{json.dumps(link)}, ")
    write_sums_anew(pack)
    assert ("record entry", hidden.name, "altered") in problems(pack, "--head", printed)


def test_an_entry_added_after_the_published_head_cannot_vouch_for_other_weights(trained, tmp_path):
    published = answer("verify", "cell/1")["head"]["sha256"]
    [entry] = record.entries(Home.at(), "model")
    [card] = trained.home.glob("mlflow/**/artifacts/card.json")
    card.write_text(card.read_text() + " ")
    files = entry.details["files"] | {"card.json": sha256(card.read_bytes())}
    record.append(Home.at(), "model", "cell/1", entry.details | {"files": files})
    answer("pack", "cell/1", pack := tmp_path / "pack")
    for subject in "cell/1", pack:
        assert problems(subject, "--head", published) == [("published head", published, "missing")]


def recomputed_as_the_manual_says(pack):
    links = json.loads((pack / "record/withheld.json").read_text())["content"]
    for path in pack.glob("record/0*.json"):
        entry = json.loads(path.read_text())["content"]
        links.append(entry | {"sha256": sha256(path.read_bytes())})
    hashes = [""]
    for link in sorted(links, key=lambda link: link["number"]):
        hashes.append(
            sha256(" ".join([hashes[-1], link["kind"], link["topic"], link["sha256"]]).encode())
        )
    return hashes


def test_a_model_travels_with_its_release_and_is_trained_again_with_the_same_scores(
    trained, tmp_path, elsewhere
):
    log = regrasp.read(trained.cell / run_name(6))
    scores = regrasp.model("cell/1").predict(log).score.tolist()
    answer("approve", "cell/1", "--by", "safety-lead", "--reason", "an example")
    answer("pack", "cell/champion", pack := tmp_path / "pack")
    elsewhere()
    assert regrasp.model(pack).predict(log).score.tolist() == scores
    assert answer("trace", pack)["release"] == "cell@1"
    audit = answer("audit", pack)
    assert (audit["approval"]["by"], Path(audit["page"]).parent) == ("safety-lead", Path.cwd())
    assert "None of the 13 raw recordings was at hand" in Path(audit["page"]).read_text()

    for _ in range(2):
        unpacked = answer("unpack", pack, "--name", "theirs")
        assert (unpacked["release"], unpacked["model"]) == ("theirs@1", "theirs/1")
    assert regrasp.model("theirs/1").predict(log).score.tolist() == scores
    assert answer("verify", "theirs/1")["ok"]
    assert "No model" in answer("trace", "theirs/champion", status=2)["error"]
    assert answer("train", "theirs/1")["repeats"]["same_scores"]


def test_the_statement_names_each_raw_file_the_commit_and_the_libraries(trained, tmp_path):
    answer("pack", "cell/1", pack := tmp_path / "pack")
    statement = json.loads((pack / "provenance.intoto.json").read_text())
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    for subject in statement["subject"]:
        assert sha256((pack / subject["name"]).read_bytes()) == subject["digest"]["sha256"]
    inputs = statement["predicate"]["buildDefinition"]["resolvedDependencies"]
    digests = {resource["name"]: resource.get("digest") for resource in inputs}
    for file in trained.cell.glob("run-000.*"):
        assert digests[file.name] == {"sha256": sha256(file.read_bytes())}
    assert f"pkg:pypi/pyarrow@{pq.core.pa.__version__}" in [
        resource.get("uri") for resource in inputs
    ]
    if (ROOT / ".git").exists():
        short = answer("trace", "cell/1")["code_version"].partition("+")[2].partition(".")[0]
        found = subprocess.check_output(["git", "rev-parse", short], cwd=ROOT, text=True)
        assert digests["regrasp"]["gitCommit"] == found.strip()


def test_a_profile_of_the_same_name_keeps_its_own_releases(history, tmp_path, monkeypatch):
    answer("dataset", "create", "both", "cell@1", "twin@1")
    merged = contents("both@1")
    for name, pin in {"same": "cell@1", "merged": "both@1"}.items():
        answer("pack", pin, tmp_path / name)
    assert answer("unpack", tmp_path / "same")["copied"] == 0
    assert (
        "is a profile" in answer("unpack", tmp_path / "same", "--name", "twin", status=2)["error"]
    )

    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "theirs"))
    cell = write_cell(tmp_path / "cell", 3)
    (cell / "regrasp.toml").write_text("[align]\nrate_hz = 20\n")
    own = answer("run", cell, "--until", "release")["release"]
    assert answer("unpack", tmp_path / "same")["release"] == "cell-unpacked@1"
    assert answer("unpack", tmp_path / "merged")["release"] == "both@1"
    assert (contents("cell-unpacked"), contents("both")) == (history.first_contents, merged)
    assert regrasp.dataset("cell").name == own
    assert all(answer("verify", pin)["ok"] for pin in (own, "cell-unpacked@1", "both@1"))


def test_an_erasure_reaches_what_was_unpacked_and_keeps_it_from_coming_back(
    history, tmp_path, elsewhere
):
    answer("pack", "cell@2", pack := tmp_path / "pack")
    answer("erase", PRIVATE, "--reason", "a request")
    assert "no longer whole" in answer("pack", "cell@2", tmp_path / "rest", status=1)["error"]
    answer("pack", "cell@2", rest := tmp_path / "rest", "--without-erased")
    home = elsewhere()
    assert len(answer("verify", rest)["erased"]) == 1
    with pytest.raises(regrasp.RegraspError, match="no longer whole"):
        regrasp.dataset(rest)
    assert "no longer whole" in answer("unpack", rest, status=1)["error"]

    answer("unpack", pack)
    assert answer("erase", history.cell / PRIVATE, "--reason", "a request")["releases"] == [
        "cell@1"
    ]
    tables = (pq.read_table(path).to_pylist() for path in home.rglob("*.parquet"))
    assert "ottoline" not in repr(list(tables))
    assert all(b"ottoline-session" not in data for data in files_in(home).values())
    assert answer("verify", "cell@1")["ok"]
    assert "erased in this home" in answer("unpack", pack, status=1)["error"]


def test_a_pin_narrowed_to_one_robot_has_only_its_profile_and_erase_lists_it_for_the_other(
    history, tmp_path
):
    answer("dataset", "create", "one", "cell@1", "twin@1", "--where", "origin=simulated")
    answer("pack", "one", pack := tmp_path / "pack")
    assert [path.name for path in sorted(pack.glob("profiles/*"))] == ["one", "twin"]
    assert "no_people" not in (pack / "profiles/one/releases/1.json").read_text()
    assert str(pack) in answer("erase", PRIVATE, "--dry-run")["exports"]


def test_a_pack_in_a_bucket_is_finished_opened_checked_and_unpacked(
    history, monkeypatch, elsewhere
):
    monkeypatch.setattr("regrasp.storage.outages.RETRY_WAITS_S", ())
    with serving() as (bucket, settings):
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        Store.clear_instance_cache()
        bucket.fail("InternalError", where="PUT.*/lake/", spared=5)
        answer("pack", "cell@1", pack := "s3://robots/packs/cell", status=1)
        bucket.mend()
        assert "not written or copied to the end" in answer("unpack", pack, status=2)["error"]
        assert "already holds" in answer("pack", "cell@2", pack, status=2)["error"]
        answer("pack", "cell@1", pack)
        assert "already holds" in answer("pack", "cell@1", pack, status=2)["error"]
        assert pack in answer("erase", PRIVATE, "--dry-run")["exports"]
        elsewhere()
        assert contents(pack) == history.first_contents
        assert answer("verify", pack)["ok"]
        assert answer("unpack", pack)["digest"] == history.first_contents["digest"]
        Store.clear_instance_cache()


def test_a_pack_is_never_taken_for_logs_and_a_wrong_place_is_refused(history, tmp_path):
    before = [log.name for log in regrasp.find_logs(history.cell)]
    answer("pack", "twin@1", pack := history.cell / "shared")
    assert [log.name for log in regrasp.find_logs(history.cell)] == before
    assert "regrasp unpack" in answer("run", pack, status=1)["error"]
    assert "already holds" in answer("pack", "twin@1", history.cell, status=2)["error"]
    assert "inside the home" in answer("pack", "twin@1", history.home / "x", status=2)["error"]
    assert "is no pack" in answer("verify", history.cell, status=2)["error"]
    assert "no such folder" in answer("unpack", tmp_path / "absent", status=2)["error"]
    flip_byte(next(history.home.glob("profiles/twin/lake/signals/*.parquet")))
    assert "was changed" in answer("pack", "twin@1", tmp_path / "pack", status=1)["error"]
