from collections import Counter

import openpyxl
import pytest

import regrasp
from regrasp.core.errors import LabelsError
from regrasp.core.records import Label
from regrasp.ingest.labels.imports import import_labels
from regrasp.profile.load import parse_profile

HEADER = "log,start,end,kind,value\n"
CLEAN = f"{HEADER}a.csv,1.5,2.25,phase,lift\na.csv,2,,failure,slip\na.csv,,,outcome,failure\n"
EXPECTED = (
    Label("phase", "lift", 1_500_000_000, 2_250_000_000),
    Label("failure", "slip", 2 * 10**9, 2 * 10**9),
    Label("outcome", "failure"),
)
SPELLINGS = {
    "clean": CLEAN,
    "German Excel": "\ufeff"
    + CLEAN.replace(",", ";").replace("1.5", "1,5").replace("2.25", "2,25"),
    "title and empty rows": "Labels of cell 4\n\n" + CLEAN.replace("\n", "\r\n,,,,\r\n"),
    "headings as words": CLEAN.replace(HEADER, "Log file,Start time (s),End [s],KIND,Value\n"),
    "other order": "".join(f"{','.join(row.split(',')[::-1])}\n" for row in CLEAN.splitlines()),
    "column of remarks": CLEAN.replace("\n", ",seen\n"),
    "typed kinds": CLEAN.replace(",failure,", ", Failure. ,").replace("phase", "\uff50hase"),
    "typed outcome": CLEAN.replace("outcome,failure", "outcome,FAILED"),
    "name without suffix": CLEAN.replace("a.csv", "A"),
    "Windows path": CLEAN.replace("a.csv", ".\\a.csv"),
    "row twice": CLEAN + "a.csv,2,2,failure,slip\n",
}


@pytest.fixture
def imported(tmp_path):
    def run(labels=None, logs=("a.csv",), profile=""):
        for name in logs:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("time,x\n0,1\n")
        if labels is not None:
            (tmp_path / "labels.csv").write_bytes(labels.encode())
        settings = parse_profile(profile, "regrasp.toml")
        sources = regrasp.find_logs(tmp_path, settings.logs)
        return import_labels(tmp_path, sources, settings.labels, settings.logs)

    return run


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_labels_read_the_same_however_they_were_typed(imported, spelling):
    result = imported(SPELLINGS[spelling])
    assert (result.by_log, result.warnings) == ({"a.csv": EXPECTED}, ())


def test_labels_may_be_a_workbook(imported, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(HEADER.strip().split(","))
    book.active.append(["a.csv", 1.5, 2.25, "phase", "lift"])
    book.save(tmp_path / "labels.xlsx")
    assert imported().by_log == {"a.csv": EXPECTED[:1]}
    with pytest.raises(LabelsError, match="holds both"):
        imported(CLEAN)


def test_each_time_keeps_its_digits_and_its_own_unit(imported):
    cells = {
        "1486559106.139796569": 1486559106139796569,
        "1486559106139796570": 1486559106139796570,
        "1486559106139796571": 1486559106139796571,
        "2017-02-08T13:05:06.139796572Z": 1486559106139796572,
        "2017-02-08 14:05:06": 1486559106000000000,
        "2.5": 2_500_000_000,
    }
    rows = "".join(f"a.csv,{cell},,failure,slip\n" for cell in cells)
    labels = imported(HEADER + rows, profile='logs.timezone = "Europe/Berlin"').by_log["a.csv"]
    assert [label.start_ns for label in labels] == list(cells.values())


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.csv,2,1,phase,lift", "before the start"),
        ("a.csv,,1,phase,lift", "has no start"),
        ("a.csv,soon,,failure,slip", "is no time"),
        ("a.csv,#REF!,,failure,slip", "is no time"),
        ("a.csv,nan,,failure,slip", "is no time"),
        ("a.csv,01/02/2024 08:00,,failure,slip", "day or the month"),
        ("a.csv,1,,failiure,slip", "Write one of failure"),
        ("a.csv,1,,fault,slip", "is no kind"),
        ("a.csv,1,,,slip", "has no kind"),
        ("a.csv,,,split,holdout", "train, validation, test"),
        ("a.csv,,,note,dusty, wet", "has 6 cells"),
        ("a.csv,1", "lacks some cells"),
    ],
)
def test_a_row_in_doubt_refuses_the_file_by_its_line(imported, row, message):
    with pytest.raises(LabelsError, match=rf"labels\.csv: line 5.*{message}"):
        imported(f"{CLEAN}{row}\n")


@pytest.mark.parametrize("times", ["45365.34375,45365.3437849", "45365.3437731481,"])
def test_a_spreadsheets_day_numbers_are_not_taken_for_seconds(imported, times):
    with pytest.raises(LabelsError, match=r"line 2.*day number.*start_s"):
        imported(f"{HEADER}a.csv,{times},phase,lift\n")
    (label,) = imported(f"log,start_s,end,kind,value\na.csv,{times},phase,lift\n").by_log["a.csv"]
    assert label.start_ns // 10**9 == 45365


@pytest.mark.parametrize("times", ["45365.25,45367.5", "45365.25,", "45365.123456789,"])
def test_seconds_since_boot_are_not_taken_for_day_numbers(imported, times):
    (label,) = imported(f"{HEADER}a.csv,{times},phase,lift\n").by_log["a.csv"]
    assert label.start_ns // 10**9 == 45365


def test_times_under_an_unknown_heading_are_not_taken_for_none(imported):
    with pytest.raises(LabelsError, match='no column "start"'):
        imported("log,onset,kind,value\na.csv,2,failure,slip\n")


def test_a_name_that_fits_two_logs_is_an_error_until_its_folder_is_given(imported):
    logs = ("monday/a.csv", "tuesday/a.csv")
    with pytest.raises(LabelsError, match="fits 2 logs"):
        imported(CLEAN, logs)
    assert imported(CLEAN.replace("a.csv", logs[1]), logs).by_log == {logs[1]: EXPECTED}


def test_a_labels_file_speaks_of_the_logs_below_it(imported, tmp_path):
    (tmp_path / "monday").mkdir()
    (tmp_path / "monday/labels.csv").write_text(CLEAN)
    assert imported(logs=("monday/a.csv", "tuesday/a.csv")).by_log == {"monday/a.csv": EXPECTED}


def test_what_cannot_be_used_is_reported(imported):
    result = imported(f"{HEADER}b.csv,1,,failure,slip\na.csv,,,outcome,partly\n")
    assert "no log is named b.csv" in result.warnings[0]
    assert '"partly" is no outcome' in result.warnings[1]


def test_values_take_one_spelling(imported):
    rows = ["1,,failure,Jam", "2,,failure,jam", "3,,failure,jam", "4,,failure,7", "5,,failure,OK"]
    text = HEADER + "".join(f"a.csv,{row}\n" for row in rows)
    labels = imported(text, profile='labels.rename = { 7 = "slip" }').by_log["a.csv"]
    assert [label.value for label in labels] == ["jam", "jam", "jam", "slip", "none"]


def test_a_confidence_is_kept(imported):
    text = "log,kind,value,confidence\na.csv,failure,slip,0.75\n"
    assert imported(text).by_log["a.csv"][0].confidence == 0.75


@pytest.mark.parametrize("profile", ['labels.folder = "outcome"', 'logs.pattern = "{outcome}/*"'])
def test_a_folders_name_is_a_label(imported, profile):
    assert imported(logs=("Failed/a.csv", "ok/b.csv"), profile=profile).by_log == {
        "Failed/a.csv": (Label("outcome", "failure"),),
        "ok/b.csv": (Label("outcome", "success"),),
    }


def test_every_row_of_the_kitting_labels_finds_its_log(public_data):
    folder = public_data / "failures/kitting"
    profile = parse_profile("", "")
    result = import_labels(folder, regrasp.find_logs(folder), profile.labels)
    rows = set((folder / "labels.csv").read_text().splitlines()[1:])
    kinds = Counter(label.kind for labels in result.by_log.values() for label in labels)
    assert kinds == Counter(row.split(",")[3] for row in rows)
    [warning] = result.warnings
    assert "(16, such as" in warning
