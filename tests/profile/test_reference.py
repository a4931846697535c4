import re

import pytest

from regrasp.profile.load import parse_profile
from tests.profile.reference import PAGE, current_page


def test_the_reference_is_current():
    is_current = PAGE.read_text("utf-8") == current_page()
    assert is_current, "The schema has changed. Run: python -m tests.profile.reference"


def test_every_key_has_a_meaning():
    assert re.findall(r"(?m)^\| `(\w+)` .*\|  \|$", current_page()) == []


@pytest.mark.parametrize("page", ["profile.md", "tables.md", "labels.md"])
def test_the_profiles_in_the_manual_are_valid(page):
    examples = re.findall(r"```toml\n(.*?)```", PAGE.with_name(page).read_text("utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        parse_profile(example, page)
