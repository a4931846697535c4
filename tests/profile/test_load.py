import pytest

from regrasp.core.errors import ProfileError
from regrasp.profile.load import check_profile, load_profile, parse_profile, set_key
from regrasp.profile.schema import Profile

CLEAN = '[align]\nrate_hz = 20\n\n[streams."/ft"]\nrole = "foot_contact"\nexclude = ["seq"]\n'
HELD = {"/wrench": ["force.x", "force.z"], "/task": ["cycle", "grip_lost"]}


def test_an_empty_file_is_a_profile():
    assert parse_profile("", "regrasp.toml") == Profile()


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("[align]", "[Align]").replace("rate_hz", "Rate-Hz"),
        CLEAN.replace("foot_contact", "Foot Contact"),
        CLEAN.replace('["seq"]', '"seq"'),
        CLEAN.replace("20", '"20"'),
    ],
)
def test_a_profile_means_the_same_however_it_was_typed(tmp_path, typed):
    (tmp_path / "regrasp.toml").write_bytes(typed.encode())
    profile = load_profile(tmp_path / "regrasp.toml")
    assert profile.align.rate_hz == 20
    assert (profile.roles, profile.stream("/ft").exclude) == ({"/ft": "foot_contact"}, ("seq",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[algin]", 'has no key "algin". It has: align, '),
        ("[align]\nrate = 5", '[align] has no key "rate". It has: rate_hz, '),
        ("[align]\ntimezone = 'UTC'", "belongs under [logs]"),
        ("[align]\nrate_hz = 5\nRate_Hz = 6", "twice"),
        ("[align]\nrate_hz = -5", "align.rate_hz = -5: should be greater"),
        ("[align]\nrate_hz = nan", "align.rate_hz"),
        ("[align]\nrate_hz = true", "align.rate_hz"),
        ("[streams.'/a']\nrole = 'wrnech'", 'streams."/a".role is "wrnech". It can be: "wrench", '),
        ("[episodes]\nby = 'column'", 'such as column = "cycle"'),
        ("[[checks.ranges]]\nmin = 2\nmax = 1", "checks.ranges #1: min (2) is above max (1)"),
        ("[logs]\ntimezone = 'Mars/Olympus'", "is no time zone"),
        ("[logs]\nencoding = 'rot13'", "is no encoding"),
        ("[logs]\npattern = '{log.csv'", "is no pattern"),
        ("align = 5", "should be a section"),
        ("format = 2", "Upgrade regrasp"),
        ("[streams./wrench]", "Quote a name that holds a slash"),
        ("[align]\nrate_hz = 12,5", "line 2 is not valid TOML: rate_hz = 12,5\nWrite a decimal"),
        ("[episodes]\nby = column", "Put text in quotes"),
        ("[episodes]\nby = \u201ccolumn\u201d", "curly quotes"),
        ('[logs]\nsource = "C:\\logs"', "backslashes"),
        ("[align]\n[align]", "already given"),
        pytest.param("a = " + "[" * 5000, "too deeply", id="deep"),
        pytest.param("a = " + "9" * 5000, "number", id="long number"),
        pytest.param("#" * 2**21, "over 1 MiB", id="huge"),
    ],
)
def test_a_mistake_is_named_with_the_way_out(text, message):
    with pytest.raises(ProfileError, match=r"^cell4/regrasp\.toml: ") as refusal:
        parse_profile(text, "cell4/regrasp.toml")
    assert message in str(refusal.value)


def test_all_mistakes_are_reported_at_once():
    with pytest.raises(ProfileError) as refusal:
        parse_profile("[algin]\n[split]\ntest = 2", "regrasp.toml")
    assert len(str(refusal.value).splitlines()) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[streams."/wrnech"]', '"/wrnech", which no log holds. They have: /wrench, /task'),
        ('streams."/wrench".exclude = ["force.y"]', 'no column "force.y". It has: force.'),
        ('labels.failures = { griplost = "slip" }', "They have: grip_lost"),
        ('episodes = { by = "column", column = "cylce" }', "They have: cycle"),
        ("privacy.zones.wrench = [[0, 0, 1, 1]]", '[privacy] names the stream "wrench"'),
        ('privacy.registered."/wr*" = ""', '[privacy] names the stream "/wr*"'),
        ('privacy.no_people = ["/cam"]', '[privacy] names the stream "/cam"'),
        ('episodes.by = "idle"\nlabels.success = "cycle"', 'columns = { outcome = "cycle" }'),
    ],
)
def test_a_profile_that_does_not_fit_the_logs_is_refused(text, message):
    with pytest.raises(ProfileError) as refusal:
        check_profile(parse_profile(text, ""), HELD, "regrasp.toml")
    assert message in str(refusal.value)


def test_setting_a_key_keeps_comments_and_spelling():
    text = "# Cell 4\n[Align]\nRate-Hz = 20  # fast enough\n"
    assert set_key(text, "align", "rate_hz", 30) == text.replace("20", "30")
    source = 'C:\\logs\n"x"'
    assert parse_profile(set_key(text, "logs", "source", source), "").logs.source == source
