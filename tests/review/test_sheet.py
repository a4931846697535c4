import csv

import openpyxl
import pytest

from regrasp.core.errors import LabelsError
from regrasp.core.records import Episode, Label
from regrasp.profile.schema import Profile
from regrasp.review.placement import EpisodeIndex, names_of
from regrasp.review.sheet import SheetReader, write_sheet
from regrasp.review.verdicts import span_of

S = 10**9
START_NS = 1_767_261_600_123_456_789


def episode(log, number=0, log_id="0" * 64):
    start_ns = START_NS + number * 20 * S
    return Episode(f"episode-{number}", log_id, log, start_ns, start_ns + 10 * S, "", "train")


EPISODES = [episode("run.csv", number) for number in range(3)]
LABELS = {
    each.episode_id: [
        Label("failure", "slip", each.start_ns + 2_504_999_999, each.start_ns + 3 * S),
        Label("outcome", "failure", each.start_ns, each.end_ns),
    ]
    for each in EPISODES
}


def read(path, by=None, episodes=EPISODES, labels=LABELS):
    recordings = EpisodeIndex({each.log_id: [] for each in episodes}, episodes)
    names = names_of(episodes)
    meanings = {names[each.episode_id]: {span_of(each)} for each in episodes}
    return SheetReader(path, Profile(), recordings, names, labels, lambda: meanings).reviews(by)


def save(path, rows, **dialect):
    with path.open("w", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


@pytest.fixture
def rows(tmp_path):
    """Those of a sheet of three episodes, of which the first is signed."""
    write_sheet(path := tmp_path / "sent.csv", EPISODES, names_of(EPISODES), LABELS, Profile())
    return list(csv.reader(path.read_text("utf-8-sig").replace("?", "Ann", 1).splitlines()))


@pytest.mark.parametrize(
    "logs", [["run.csv", "Run.csv"], ["pru\u0308fung.csv"], ["=a.csv", "'=a.csv"]], ids=ascii
)
def test_each_review_comes_back_to_its_own_episode(tmp_path, logs):
    episodes = [episode(log, number, str(number) * 64) for number, log in enumerate(logs)]
    causes = {each.episode_id: f"cause{number}" for number, each in enumerate(episodes)}
    labels = {key: [Label("failure", cause)] for key, cause in causes.items()}
    write_sheet(tmp_path / "sheet.csv", episodes, names_of(episodes), labels, Profile())
    reviews = read(tmp_path / "sheet.csv", "Ann", episodes, labels)
    assert {each.episode_id: each.failures[0].value for each in reviews} == causes


def test_a_spreadsheet_may_sort_the_rows_and_write_the_times_its_own_way(tmp_path, rows):
    header, *body = rows
    typed = [
        [log, *(float(time) if time else None for time in (a, b)), *rest]
        for log, a, b, *rest in body
    ]
    workbook = openpyxl.Workbook()
    for row in [header, *reversed(typed)]:
        workbook.active.append(row)
    workbook.save(tmp_path / "saved.xlsx")
    commas = [[row[0], row[1].rstrip("0").replace(".", ","), row[2][:1], *row[3:]] for row in body]
    save(tmp_path / "saved.csv", [header, *sorted(commas, key=lambda x: x[3])], delimiter=";")
    for name in "saved.xlsx", "saved.csv":
        [review] = read(tmp_path / name, episodes=EPISODES[::2])
        assert span_of(review) == span_of(EPISODES[0])
        assert review.failures == LABELS["episode-0"][:1]


@pytest.mark.parametrize(("mark", "signs"), [("-", False), ("N/A", False), ("Nat", True)])
def test_a_mark_for_an_episode_that_was_passed_over_signs_nothing(tmp_path, rows, mark, signs):
    marked = [[cell.replace("?", mark) for cell in row] for row in rows]
    assert len(read(save(tmp_path / "sheet.csv", marked))) == (3 if signs else 1)


def test_times_come_back_exactly_though_the_labels_have_changed_since(tmp_path, rows):
    [review] = read(save(tmp_path / "sheet.csv", rows), labels={key: [] for key in LABELS})
    assert set(review.labels) == set(LABELS["episode-0"])


@pytest.mark.parametrize(
    ("typed", "since_ns"),
    [
        *((rounded, 2_504_999_999) for rounded in ("2.50", "2.505", "2.5050000")),
        *(("2.504", 2_504_000_000), ("2.51", 2_510_000_000), ("3", 3 * S)),
    ],
)
def test_a_time_that_was_only_rounded_is_not_moved(tmp_path, rows, typed, since_ns):
    retyped = [[typed if cell == "2.504999999" else cell for cell in row] for row in rows[:5]]
    [review] = read(save(tmp_path / "sheet.csv", retyped))
    assert review.failures == [Label("failure", "slip", START_NS + since_ns, START_NS + 3 * S)]


def test_only_a_reviewer_who_was_shown_phases_can_strike_them_out(tmp_path):
    labels = LABELS | {"episode-0": [Label("phase", "lift", START_NS, START_NS + S)]}
    write_sheet(path := tmp_path / "sent.csv", EPISODES[:2], names_of(EPISODES), labels, Profile())
    rows = [
        row for row in csv.reader(path.read_text("utf-8-sig").splitlines()) if row[3] != "phase"
    ]
    reviews = read(save(path, [*rows, ["run.csv#3", "2", "", "failure", "jam"]]), "Ann")
    assert [review.keeps_phases for review in reviews] == [False, True, True]


@pytest.mark.parametrize("is_tied", [True, False])
@pytest.mark.parametrize(
    "correct",
    [
        lambda row: [[*row[:4], "jam"]],
        lambda row: [[row[0], "2.6", *row[2:]]],
        lambda row: [row, [row[0], "4", "", "recovery", "retry"]],
        lambda row: [],
    ],
    ids=["word", "time", "added", "deleted"],
)
def test_a_correction_without_a_signature_refuses_the_file(tmp_path, rows, correct, is_tied):
    rows = [row for row in rows if is_tied or row[3] != "episode"]
    assert len(read(save(tmp_path / "sheet.csv", rows))) == 1
    rows.remove(slip := next(row for row in rows if (row[0], row[3]) == ("run.csv#3", "failure")))
    path = save(tmp_path / "sheet.csv", [*rows, *correct(slip)])
    with pytest.raises(LabelsError, match=r"corrected but not signed: run\.csv#3\."):
        read(path)
    assert len(read(path, "Ann")) == 3


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (["run.csv#1", "", "", "reviewer", "Bo"], "two people"),
        (["run.csv#1", "", "", "episode", "log 0 from 1"], "was changed"),
        (["run.csv#1", "", "", "episode", f"log {'0' * 16} from 1 to 2"], "two episodes"),
        (["run.csv#1", "4", "", "failure", "?"], r'"\?"'),
    ],
)
def test_a_row_that_leaves_a_review_in_doubt_refuses_the_file(tmp_path, rows, row, cause):
    with pytest.raises(LabelsError, match=f"line {len(rows) + 1}: .*{cause}"):
        read(save(tmp_path / "sheet.csv", [*rows, row]))
