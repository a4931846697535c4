import pytest

from regrasp.core.errors import ProfileError
from regrasp.profile.load import parse_profile


def stated(lines):
    return parse_profile(f"[dataset]\n{lines}", "regrasp.toml").dataset


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ('"Ada Byron"', [("Ada", "Byron")]),
        ('["Byron, Ada", "van Beek, Jan Willem"]', [("Ada", "Byron"), ("Jan Willem", "van Beek")]),
        (
            '"Ada Byron, Jan van Beek and Li Na"',
            [("Ada", "Byron"), ("Jan", "van Beek"), ("Li", "Na")],
        ),
        ('"Byron, A. and Li, Na"', [("A.", "Byron"), ("Na", "Li")]),
        ('"Ada Byron <ada@example.org>; Acme, Inc."', [("Ada", "Byron"), "Acme, Inc."]),
        ('"Ada Byron (Science and Art, Leeds)"', [("Ada", "Byron")]),
        (
            '["Acme", "Acme Robotics GmbH", "{Blue Sky}"]',
            ["Acme", "Acme Robotics GmbH", "Blue Sky"],
        ),
        ('["Ruiz Gil, Ana Paula", "Li Na"]', [("Ana Paula", "Ruiz Gil"), ("Li", "Na")]),
        ('"Ruiz Gil, Ana Paula; Li Na"', [("Ana Paula", "Ruiz Gil"), ("Li", "Na")]),
        ('"""\nAda Byron,\nLi Na\n"""', [("Ada", "Byron"), ("Li", "Na")]),
        ('"Byron A, Li N"', [("A", "Byron"), ("N", "Li")]),
        (
            '["Ada Byron ada@example.org", "Li Na (li@example.org)"]',
            [("Ada", "Byron"), ("Li", "Na")],
        ),
        ('"Institute for Man and Machine"', ["Institute for Man and Machine"]),
        ('[{ name = "Ada Byron", affiliation = "Acme" }]', [("Ada", "Byron")]),
        ('[{ given-names = "Ana", family-names = "Ruiz Gil" }]', [("Ana", "Ruiz Gil")]),
        ('{ organization = "Blue Sky" }', ["Blue Sky"]),
    ],
)
def test_authors_are_read_as_people_type_them(typed, expected):
    authors = stated(f"authors = {typed}").authors
    assert [one.organisation or (one.given_names, one.family_names) for one in authors] == expected


@pytest.mark.parametrize("before", ["", "doi:", "DOI: ", "https://doi.org/", "http://dx.doi.org/"])
def test_a_doi_is_taken_with_or_without_its_address(before):
    assert stated(f'doi = "{before}10.5281/zenodo.12"').doi == "10.5281/zenodo.12"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("cc by 4.0", "CC-BY-4.0"),
        ("https://creativecommons.org/licenses/by-nc/4.0/", "CC-BY-NC-4.0"),
        ("Apache License, Version 2.0", "Apache-2.0"),
        ("CC BY", "CC BY"),
        ("Internal use only", "Internal use only"),
    ],
)
def test_a_licence_gets_its_identifier_only_where_it_names_one(typed, expected):
    assert stated(f'licence = "{typed}"').license == expected


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('doi = "zenodo.12"', "should be a DOI"),
        ('url = "our wiki"', "should be a URL"),
        ('authors = [{ given_names = "Ada" }]', "family_names"),
        ('authors = [{ name = "Ada Byron", orcid = "12" }]', "ORCID"),
        ('authors = "Byron, A., Li, N."', "one person"),
        ('authors = "Ada Byron et al."', "one person"),
        ("authors = 3", "dataset.authors"),
    ],
)
def test_a_mistake_names_its_key(line, said):
    with pytest.raises(ProfileError, match=said):
        stated(line)
