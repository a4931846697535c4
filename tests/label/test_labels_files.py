import json
import zipfile

import pytest

import regrasp
from regrasp.core.errors import LabelsError, UnreadableLogError
from regrasp.core.records import Label
from regrasp.ingest.labels.imports import import_labels
from regrasp.profile.load import parse_profile

HEADER = "log,start,end,kind,value\n"
SLIP = f"{HEADER}a.csv,2,,failure,slip\n"
EXPECTED = {"a.csv": (Label("failure", "slip", 2 * 10**9, 2 * 10**9),)}


@pytest.fixture
def imported(tmp_path):
    def run(files, profile="", log="a.csv"):
        for name, content in {log: "time,x\n0,1\n", **files}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        settings = parse_profile(profile, "regrasp.toml")
        sources = regrasp.find_logs(tmp_path, settings.logs)
        assert [source.name for source in sources] == [log]
        return import_labels(tmp_path, sources, settings.labels, settings.logs)

    return run


@pytest.mark.parametrize(
    "name",
    [
        *("labels.txt", "Labels.TSV", "labels (1).csv", "labels.csv.txt", "labels.csv.csv"),
        *("label.csv", "labels - Copy.csv", "Copy of labels.csv", "labels"),
    ],
)
def test_a_labels_file_is_read_under_the_names_that_it_is_given(imported, name):
    result = imported({name: SLIP})
    assert (result.by_log, result.warnings) == (EXPECTED, ())


def test_labels_may_be_an_open_document(imported, tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = ("".join(map(cell.format, line.split(","))) for line in SLIP.splitlines())
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "labels.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Sheet1">{body}</table:table>')
    assert imported({}).by_log == EXPECTED


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels.json": json.dumps([{"log": "a", "kind": "k", "value": "v"}])}, "Save it as"),
        ({"labels.xls": b"\xd0\xcf\x11\xe0"}, "Save it as"),
        ({"labels.txt": SLIP.encode("utf-16")}, "CSV UTF-8"),
        ({"labels.txt": SLIP, "labels (1).csv": SLIP}, "holds both"),
    ],
)
def test_labels_that_cannot_be_read_are_refused(imported, files, message):
    with pytest.raises(LabelsError, match=message):
        imported(files)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels.txt": "cup\nplate\n"}, "labels.txt is not read, because it is no table"),
        ({"label.csv": "time,label\n0,1\n"}, "label.csv is not read, because it is no table"),
        ({"labels.csv": SLIP, "labels (1).csv": SLIP}, "(1).csv is not read, because labels.csv"),
        ({"labels.csv.bak": SLIP}, "labels.csv.bak is not read"),
        ({"annotations_v2.csv": SLIP}, "annotations_v2.csv is not read"),
        ({"meta/labels.csv": SLIP}, "no log lies below"),
    ],
)
def test_a_file_that_looks_like_labels_and_is_not_read_is_named(imported, files, message):
    [warning] = imported(files).warnings
    assert message in warning


def test_a_log_may_have_the_word_label_in_its_name(imported):
    assert imported({}, log="label_printer_3.csv").warnings == ()


@pytest.mark.parametrize("kind", ["failure", "outcome", "group", "split", "phase"])
def test_a_word_that_stands_in_for_a_value_gives_no_label_and_is_counted(imported, kind):
    words = ["", "n/a", "N.A.", "-", "\N{EM DASH}", "?", "Unknown", "NaN", "null", "#N/A", "tbd"]
    words += ["not checked", "Not yet reviewed", "pending", "(blank)", "n/a (not checked)"]
    result = imported({"labels.csv": SLIP + "".join(f"a.csv,,,{kind},{x}\n" for x in words)})
    [warning] = result.warnings
    assert result.by_log == EXPECTED
    assert f"({len(words)}, from line 3)" in warning


@pytest.mark.parametrize("word", ["0.0", "no failures", "No fault found", "nothing", "clean"])
def test_a_word_for_no_failure_is_no_cause(imported, word):
    result = imported({"labels.csv": f"{HEADER}a.csv,,,failure,{word}\n"})
    assert result.by_log == {"a.csv": (Label("failure", "none"),)}


def test_a_last_word_below_none_needs_no_line_end(imported):
    result = imported({"labels.csv": f"{HEADER}a.csv,,,failure,none\na.csv,,,group,monday"})
    assert result.by_log == {"a.csv": (Label("failure", "none"), Label("group", "monday"))}


def test_a_folder_called_unknown_gives_no_cause(imported):
    result = imported({}, 'labels.folder = "failure"', log="unknown/a.csv")
    assert result.by_log == {}
    assert "unknown/a.csv" in result.warnings[0]


def test_the_vocabulary_makes_any_word_a_value(imported):
    files = {"labels.csv": f"{HEADER}a.csv,,,region,NA\n"}
    result = imported(files, 'labels.vocabulary = { region = ["NA", "EU"] }')
    assert result.by_log == {"a.csv": (Label("region", "NA"),)}


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("extra", ["", ",1"])
@pytest.mark.parametrize(
    "below",
    [
        ["a.csv,2,,failure,slip"],
        ["a.csv,2,,failure,slip", 'a.csv,,,note,"closed"'],
        ['a.csv,,,note,a gap of 5"'],
    ],
)
def test_a_note_that_opens_a_quote_swallows_no_row(imported, below, extra, end):
    rows = ["a.csv,,,group,monday", 'a.csv,,,note,"big cup', *below]
    lines = [HEADER.strip() + ",confidence" * bool(extra), *(row + extra for row in rows), ""]
    with pytest.raises(LabelsError, match="line 3 "):
        imported({"labels.csv": end.join(lines)})


@pytest.mark.parametrize(
    "remarks",
    [
        ['"odd', "ok", "ok"],
        ['"[WARN] slow', "ok", "ok"],
        ['"[WARN] slow', "ok", "[INFO]"],
        ['"', '"', "dry"],
    ],
    ids=["word", "bracket", "brackets", "ditto marks"],
)
def test_a_quote_swallows_no_row_of_a_log_either(tmp_path, remarks):
    rows = (f"{time},2,{remark}\n" for time, remark in enumerate(["ok", *remarks]))
    (tmp_path / "a.csv").write_text("time,x,remark\n" + "".join(rows))
    with pytest.raises(UnreadableLogError, match="line 3 opens a quote"):
        regrasp.read(tmp_path / "a.csv")


def test_a_quoted_note_may_have_several_lines(imported):
    note = "dusty\nwet, cold, and dark"
    result = imported({"labels.csv": f'{HEADER}a.csv,,,note,"{note}"\na.csv,2,,failure,slip\n'})
    assert result.by_log["a.csv"] == (Label("note", note), *EXPECTED["a.csv"])
