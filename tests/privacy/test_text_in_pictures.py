"""Personal text is masked, and the text of the task is spared."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from pydantic import ValidationError
from scipy import ndimage

from regrasp.deidentify import weights
from regrasp.deidentify.paint import mask_of
from regrasp.deidentify.pictures import PixelBox
from regrasp.deidentify.redact import fingerprint
from regrasp.deidentify.text import TextFinder
from regrasp.deidentify.weights import READER
from regrasp.deidentify.writing import wording
from regrasp.deidentify.writing.blocks import View
from regrasp.deidentify.writing.lines import TextLine
from regrasp.deidentify.writing.reading import Reading
from regrasp.profile.privacy import PrivacySettings
from tests.privacy.scenes import room

SIDE = 224
WHOLE = PixelBox(0, 0, SIDE, SIDE)
YELLOW, RED, BLUE, BROWN = (250, 240, 130), (200, 25, 35), (30, 60, 140), (150, 112, 70)
ORANGE = (250, 130, 20)
LETTER = "Thank you for your letter.\nWe would like to see you\nagain before the end of\nthe month."
SHOP = "Hoje nada foi decidido\nsobre aquele assunto\nnem sobre outras coisas\ndesta semana inteira"


def card(text, ground="white", ink="black", size=14, margin=12, degrees=0):
    """A wall with a card on it, and which pixels are its letters."""
    font, centre = ImageFont.load_default(size), (SIDE / 2, SIDE / 2)
    image, letters = Image.fromarray(room(SIDE, SIDE)), Image.new("L", (SIDE, SIDE))
    draw = ImageDraw.Draw(image)
    box = PixelBox(*draw.textbbox(centre, text, font, "mm")).grown(pixels=margin)
    draw.rectangle((0, 0, SIDE, 8), "white")
    draw.rectangle(box, ground)
    draw.text(centre, text, ink, font, "mm")
    ImageDraw.Draw(letters).text(centre, text, 255, font, "mm")
    image = image.rotate(degrees, Image.Resampling.BICUBIC)
    return np.asarray(image), np.asarray(letters.rotate(degrees)) > 0


def mask(picture, region=WHOLE, faces=(), **settings):
    found = TextFinder(PrivacySettings(**settings)).find(picture, [region], faces)
    return mask_of(picture.shape, [seen.box for seen in found])


PERSONAL = {
    "letter": card(LETTER),
    "letter on its side": card(LETTER, degrees=90),
    "letter upside down": card(LETTER, degrees=180),
    "page in another language": card(SHOP, degrees=25),
    "address on a carton": card("12 Elm Street", BROWN),
    "sticky note": card("dentist on\nFriday at 3", YELLOW, BLUE, degrees=8),
    "note of a number": card("call Tunde\n555 0142", YELLOW, size=20, degrees=170),
    "note on a strong colour": card("Kofi is\nsick until\nMonday", ORANGE, degrees=5),
    "badge": card("Laura Okafor", BLUE, "white", degrees=180),
    "terminal": card("ines@lab:~$ ls\nnotes taxes", "black", "lime"),
    "plate": card("KT19 XRB", size=20, margin=4),
    "plate of two rows": card("NVQ\n5978", YELLOW, size=18, margin=4, degrees=90),
}
HARMLESS = {
    "brand": card("Fizzo", RED, "white", size=30),
    "packet": card("Crunchy Oats\nNET WT 500 g"),
    "carton": card("THIS SIDE UP\nHANDLE WITH CARE", BROWN),
    "part number": card("P/N 4471-220"),
    "caption": card("put the carrot on the plate", "black", "white"),
    "clock": card("2024-03-11 14:02:57", "black", "white"),
    "keyboard": card("1234567890\nQWERTYUIOP\nASDFGHJKL\nZXCVBNM", "black", "white"),
}


@pytest.mark.parametrize("name", PERSONAL)
def test_personal_text_is_masked(name):
    picture, letters = PERSONAL[name]
    assert mask(picture)[letters].mean() > 0.98


@pytest.mark.parametrize("name", HARMLESS)
def test_text_of_the_task_is_spared_unless_all_text_is_asked_for(name):
    picture, letters = HARMLESS[name]
    assert not mask(picture).any()
    assert mask(picture, text="all")[letters].mean() > 0.9


def test_blurred_line_that_is_found_only_in_its_middle_is_grown_to_its_ground():
    picture, letters = card("THANK YOU FOR YOUR LETTER", margin=20)
    rows, columns = np.nonzero(letters)
    middle = TextLine(SIDE / 2, rows.mean(), np.ptp(columns), 0.6 * np.ptp(rows), 0, score=0.3)
    view = View(ndimage.uniform_filter1d(picture, 5, axis=1), READER.path())
    [as_given], [found] = view.writings([middle]), view.found([middle])
    assert (as_given.is_clear, found.is_clear) == (False, True)
    assert mask_of(picture.shape, found.line.cover(WHOLE))[letters].all()


def test_board_of_fiducials_is_spared():
    tags = np.pad(
        np.random.default_rng(0).integers(0, 2, (3, 5, 4, 4)), [(0, 0)] * 2 + [(1, 1)] * 2
    )
    tags = np.pad(tags, [(0, 0)] * 2 + [(1, 1)] * 2, constant_values=1)
    board = 255 * np.block([list(row) for row in tags]).repeat(3, 0).repeat(3, 1)
    picture = room(SIDE, SIDE)
    picture[60:132, 50:170] = board[..., None]
    assert not mask(picture).any()


def test_any_word_below_a_face_is_a_badge():
    picture, letters = card("Quality", BLUE, "white")
    assert not mask(picture).any()
    assert mask(picture, faces=[PixelBox(80, 0, 144, 64)])[letters].all()


def test_region_that_cuts_a_page_is_widened():
    picture, letters = card(SHOP)
    top = int(np.nonzero(letters)[0].min())
    assert mask(picture, PixelBox(0, 0, SIDE, top + 16))[letters].all()


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (500, 3)])
def test_sliver_of_a_picture_has_no_text(shape):
    picture = np.random.default_rng(0).integers(0, 255, (*shape, 3), np.uint8)
    assert not mask(picture, PixelBox.of_picture(shape)).any()


@pytest.mark.parametrize(
    "text", ["B-MW 1234", "7ABC123", "YG9-X2G", "MH12AB1234", "12 V 3456", "YG9X2G", "34 ABC 123"]
)
def test_plate_is_not_taken_for_a_quantity(text):
    assert wording.plate_characters(text)


@pytest.mark.parametrize("text", ["330 ML", "M8x20", "24V DC", "LOT 20240311", "CAM 01"])
def test_quantity_or_marking_is_no_plate(text):
    assert not wording.plate_characters(text)


def test_what_was_read_is_not_shown_in_a_traceback():
    assert "Laura" not in repr(Reading("Laura Okafor", 1))


def test_recogniser_and_choice_of_text_are_in_the_fingerprint():
    assert weights.READER.sha256() in weights.detector_hashes(PrivacySettings()).values()
    assert fingerprint(PrivacySettings(text="all")) != fingerprint(PrivacySettings())


def test_text_cannot_be_both_shown_and_all_masked():
    with pytest.raises(ValidationError, match="remove one of them"):
        PrivacySettings(text="all", show=("text",))
