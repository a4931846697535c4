from tests.promises.surface import declared, surface


def test_no_declared_name_flag_or_key_has_gone():
    assert not declared() - surface()


def test_all_that_is_public_is_declared():
    assert not surface() - declared(), "Keep it private, or run: python -m tests.promises.surface"
