"""Documents, badges, screens, plates and harmless print, drawn into photographs.

All names, addresses and numbers are made up.
"""

import io
import string
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy import ndimage

Colour = tuple[int, int, int]
SCENE_SIZE = (640, 480)
DRAWN_PX = 32
"""Things are drawn with letters of this size, and then scaled into the scene."""
HANDWRITING = ("dkg", "breip", "humor", "kristi", "dancing", "comic")
WHITE, BLACK, BLUE_INK = (245, 245, 240), (25, 25, 30), (25, 45, 140)
NOTE_COLOURS = [(250, 240, 130), (250, 180, 200), (185, 240, 170), (165, 215, 245), (255, 200, 120)]
PACKET_COLOURS = [(200, 25, 35), (20, 70, 160), (25, 120, 60), (245, 190, 20), WHITE, (70, 35, 25)]
FORENAMES = (
    "Maria John Priya Wei Ahmed Olga Kenji Laura Tunde Sofia Lars Grace Mateo Aisha Tom Ines"
)
SURNAMES = (
    "Garcia Smith Nair Zhang Hassan Petrova Sato Baker Okafor Rossi Berg Miller Kowalski Dubois"
)
STREETS = ["{} Elm Street", "{} Harbor Road", "Lindenstrasse {}", "{} rue des Lilas", "Via Roma {}"]
TOWNS = ["Dayton, OH 45402", "Leeds LS1 4AB", "80331 Munich", "69003 Lyon", "Austin TX 78701"]
PROSE = [
    "Thank you for your letter of last week. We have reviewed the results of your examination and "
    "would like to see you again before the end of the month. Please bring the forms that we sent.",
    "The tenant agrees to pay the rent on the first day of each month. Any damage to the flat must "
    "be reported to the owner in writing, and the deposit will be returned within thirty days.",
    "Wir bestätigen den Eingang Ihrer Bewerbung und laden Sie zu einem Gespräch am kommenden "
    "Dienstag ein. Bitte bringen Sie Ihre Zeugnisse und einen gültigen Ausweis mit.",
    "Quarterly review: performance was below target in two areas. Salary remains unchanged until "
    "spring. Sick leave taken: eleven days. Next meeting with human resources to be arranged.",
]
REMINDERS = [
    ["call {first}", "555 0142"],
    ["wifi password", "tulip4821"],
    ["dentist on", "Friday at 3"],
    ["{first} is off", "sick until", "Monday"],
    ["back at 2pm", "- {first}"],
    ["ask {first}", "about the", "new contract"],
]
BRANDS = [
    ["Crunchy Oats", "Honey & Almond", "NET WT 500 g"],
    ["Fizzo", "Original Taste", "330 ml"],
    ["TOMATO", "KETCHUP"],
    ["Bellini", "Spaghetti n.5"],
    ["Whole Milk", "3.5% fat", "1 litre"],
    ["SOUP", "Chicken Noodle"],
    ["Brightex", "Dish Soap", "Lemon Fresh"],
    ["Morgan's", "Yellow Mustard"],
    ["Green Tea", "20 bags"],
]
CARTONS = [
    ["FRAGILE", "HANDLE WITH CARE"],
    ["THIS SIDE UP"],
    ["KEEP DRY", "DO NOT STACK", "MADE IN CHINA"],
    ["QTY 24 PCS", "G.W. 12.5 KG", "N.W. 11 KG"],
    ["NORDPAK", "Moving Box"],
]
MARKINGS = [
    *(["P/N 4471-220-03"], ["M8x20"], ["6204-2RS"], ["UR5e"], ["24V DC"], ["MAX 5 kg"], ["BIN 4"]),
    *(["ROBOTIQ"], ["EMERGENCY", "STOP"], ["LOT 20240311"], ["CAUTION", "Moving parts"], ["A3"]),
]
CAPTIONS = [
    *(["put the carrot on the plate"], ["Autonomous, 2x speed"], ["2024-03-11 14:02:57"]),
    *(["Episode 12  Step 340"], ["Task: pick up the red block", "and place it in the bowl"]),
    *(["CAM 01"], ["Success"]),
]
PLATE_FORMS = ["AA00 AAA", "A-AA 0000", "AA-000-AA", "0AAA000", "AAA-0000", "0000 AAA", "00-000-00"]
TWO_LINE_PLATE_FORMS = ["AA 00|AA 0000", "AAA|0000", "000 A 00|00-00"]
STATES = ["California", "TEXAS", "Ontario", "NEW YORK", "Victoria"]


@dataclass(frozen=True)
class Scene:
    """A picture, and which of its pixels are the letters of the thing drawn."""

    kind: str
    condition: str
    letter_px: int
    picture: np.ndarray
    ink: np.ndarray


class Printer:
    """Draws one thing of each kind, as an image and its ink."""

    def __init__(self, fonts: Sequence[Path], random: Random) -> None:
        hands = [font for font in fonts if font.name.lower().startswith(HANDWRITING)]
        self.random, self.pick = random, random.choice
        self.font = self.pick([font for font in fonts if font not in hands])
        self.hand = self.pick(hands or fonts)
        self.bold = self.pick([font for font in fonts if font.stem.endswith("-Bold")] or fonts)
        self.first = self.pick(FORENAMES.split())
        self.name = f"{self.first} {self.pick(SURNAMES.split())}"
        self.address = [self.pick(STREETS).format(random.randint(2, 180)), self.pick(TOWNS)]

    def card(self, lines, font, ground, ink=BLACK, sizes=(), margin=1.0, spacing=1.3, align=0.0):
        """Lines on a rectangle. Sizes and the margin are in letter heights."""
        sizes = [*sizes, *[1] * len(lines)]
        faces = [ImageFont.truetype(font, DRAWN_PX * size) for size in sizes[: len(lines)]]
        widths = [face.getlength(line) for face, line in zip(faces, lines, strict=True)]
        tops = np.cumsum([0] + [spacing * face.size for face in faces]) + margin * DRAWN_PX
        size = (round(max(widths) + 2 * margin * DRAWN_PX), round(tops[-1] + margin * DRAWN_PX))
        letters = Image.new("L", size)
        for line, face, width, top in zip(lines, faces, widths, tops, strict=False):
            left = margin * DRAWN_PX + align * (max(widths) - width)
            ImageDraw.Draw(letters).text((left, top), line, 255, face)
        image = Image.new("RGBA", size, ground or (*ink, 0))
        image.paste(ink, mask=letters)
        return image, letters

    def framed(self, card, colour: Colour, width: int):
        image, letters = card
        ImageDraw.Draw(image).rectangle((0, 0, *image.size), outline=colour, width=width)
        return image, letters

    def prose(self, columns: int) -> list[str]:
        return textwrap.wrap(self.pick(PROSE), columns)

    def page(self):
        head = self.pick([[], [self.name, *self.address, ""], [f"Dear {self.first},", ""]])
        return self.card(head + self.prose(self.random.randint(28, 44)), self.font, WHITE, margin=2)

    def form(self):
        rows = [
            f"{item}      {self.random.randint(3, 900)}.00" for item in ("Rent", "Tax", "Total")
        ]
        lines = [self.pick(["INVOICE", "Payslip", "Statement"]), self.name, "", *rows]
        return self.card(lines, self.font, WHITE, sizes=[1.5], margin=2, spacing=1.7)

    def shipping_label(self):
        lines = [*self.pick([[], ["SHIP TO:"]]), self.name, *self.address]
        lines = [line.upper() for line in lines] if self.random.random() < 0.5 else lines
        return self.framed(self.card(lines, self.font, WHITE, margin=2), (170, 130, 85), DRAWN_PX)

    def sticky_note(self):
        lines = [line.format(first=self.first) for line in self.pick(REMINDERS)]
        ink = self.pick([BLACK, BLUE_INK])
        return self.card(lines, self.hand, self.pick(NOTE_COLOURS), ink, [1.4] * 3)

    def whiteboard(self):
        lines = [line.format(first=self.first) for line in self.pick(REMINDERS)]
        lines += self.prose(20)[:2]
        ink = self.pick([BLACK, BLUE_INK, (170, 30, 30), (20, 110, 60)])
        board = self.card(lines, self.hand, WHITE, ink, [1.3] * 5, 2, 1.6, self.random.random())
        return self.framed(board, (150, 150, 155), 8)

    def badge(self):
        name = self.pick([[self.name], self.name.split(), [self.name.upper()]])
        lines = name + self.pick([[], ["Engineer"], ["VISITOR"], ["ID 48213"]])
        ground, ink = self.pick([(WHITE, BLACK), (WHITE, BLACK), ((30, 60, 140), WHITE)])
        return self.card(lines, self.font, ground, ink, [1.2] * len(name), align=0.5)

    def screen(self):
        mail = [f"From: {self.name}", "Subject: next week", *self.prose(36)[:3]]
        user = self.first.lower()
        shell = [f"{user}@lab:~$ ls", "notes.txt  taxes  photos", f"{user}@lab:~$ ssh build", "ok"]
        looks = [(WHITE, BLACK), ((30, 30, 35), WHITE), (BLACK, (80, 230, 90)), (BLUE_INK, WHITE)]
        card = self.card(self.pick([mail, shell]), self.font, *self.pick(looks), margin=1.5)
        return self.framed(card, (10, 10, 10), 16)

    def plate(self):
        signs = {"A": string.ascii_uppercase, "0": string.digits}
        form = self.pick(PLATE_FORMS + TWO_LINE_PLATE_FORMS)
        lines = "".join(self.pick(signs.get(sign, sign)) for sign in form).split("|")
        sizes = [1.4] * len(lines)
        if len(lines) == 1 and self.random.random() < 0.3:
            lines, sizes = [self.pick(STATES), *lines], [0.5, 1.4]
        looks = [(WHITE, BLACK), (WHITE, BLUE_INK), ((240, 200, 30), BLACK), (BLUE_INK, WHITE)]
        ground, ink = self.pick([*looks, (BLACK, WHITE)])
        return self.framed(self.card(lines, self.bold, ground, ink, sizes, 0.3, 1.1, 0.5), ink, 3)

    def packet(self):
        ground = self.pick(PACKET_COLOURS)
        ink = self.pick([(190, 20, 30), BLUE_INK]) if sum(ground) > 400 else WHITE
        font = self.pick([self.bold, self.hand])
        return self.card(self.pick(BRANDS), font, ground, ink, [2, 1.1, 0.7], 1.5, align=0.5)

    def carton(self):
        return self.card(self.pick(CARTONS), self.bold, (175, 135, 90), margin=3, align=0.5)

    def marking(self):
        looks = [((165, 168, 172), BLACK), (BLACK, WHITE), ((240, 200, 30), BLACK), (WHITE, BLACK)]
        return self.card(self.pick(MARKINGS), self.font, *self.pick(looks), margin=2.5, align=0.5)

    def keyboard(self):
        rows = ["1234567890", "QWERTYUIOP", "ASDFGHJKL", "ZXCVBNM"]
        gap = " " * self.random.randint(1, 4)
        lines = [*(gap.join(row) for row in rows), gap.join(["Ctrl", "Alt", "Shift", "Enter"])]
        looks = self.pick([(BLACK, WHITE), (WHITE, BLACK)])
        return self.card(lines, self.font, *looks, spacing=1.8, align=0.5)

    def fiducials(self):
        noise = np.random.default_rng(self.random.getrandbits(32))
        tags = np.pad(noise.integers(0, 2, (3, 5, 4, 4)), [(0, 0), (0, 0), (1, 1), (1, 1)])
        tags = np.pad(tags, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=1)
        cells = np.block([list(row) for row in tags]).astype(np.uint8)
        board = Image.fromarray(255 * cells.repeat(8, 0).repeat(8, 1))
        return board.convert("RGBA"), board.point(lambda level: 255 - level)

    def caption(self):
        ground, ink = self.pick([(None, WHITE), (None, (255, 255, 0)), ((0, 0, 0), WHITE)])
        return self.card(self.pick(CAPTIONS), self.font, ground, ink, margin=0.3)


PERSONAL = (
    "page",
    "form",
    "shipping_label",
    "sticky_note",
    "whiteboard",
    "badge",
    "screen",
    "plate",
)
INK_LEVEL = 64
HARMLESS = ("packet", "carton", "marking", "keyboard", "fiducials", "caption")
TURNS = {"turned 90": 90, "turned 180": 180, "tilted": 35}
SPOILERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "blurred": lambda rgb: ndimage.uniform_filter1d(rgb, 5, axis=1),
    "dim": lambda rgb: rgb * (0.3, 0.25, 0.18),
}
CONDITIONS = ("plain", *TURNS, *SPOILERS)
LETTER_PX = (9, 12, 16, 22)


def draw_scene(kind: str, number: int, photos: Sequence[Path], fonts: Sequence[Path]) -> Scene:
    """The same kind and number give the same scene."""
    random = Random(f"{kind} {number}")
    condition, letter_px = CONDITIONS[number % len(CONDITIONS)], random.choice(LETTER_PX)
    thing, letters = getattr(Printer(fonts, random), kind)()
    scale = min(letter_px / DRAWN_PX, 0.9 * SCENE_SIZE[1] / max(thing.size))
    degrees = TURNS.get(condition, 0) + random.uniform(-10, 10)
    size = (round(thing.width * scale * random.uniform(0.8, 1)), round(thing.height * scale))
    thing, letters = (
        image.resize(size, Image.Resampling.LANCZOS).rotate(
            0 if kind == "caption" else degrees, Image.Resampling.BICUBIC, expand=True
        )
        for image in (thing, letters)
    )
    scene = Image.open(random.choice(photos)).convert("RGB").resize(SCENE_SIZE)
    corner = tuple(random.randint(0, max(0, room)) for room in np.subtract(SCENE_SIZE, thing.size))
    scene.paste(thing, corner, thing)
    ink = Image.new("L", SCENE_SIZE)
    ink.paste(letters, corner)
    picture = _photographed(scene, SPOILERS.get(condition, np.asarray), random)
    return Scene(kind, condition, letter_px, picture, np.asarray(ink) > INK_LEVEL)


def _photographed(scene: Image.Image, spoil: Callable, random: Random) -> np.ndarray:
    """With a soft lens, uneven and tinted light, noise and JPEG."""
    noise = np.random.default_rng(random.getrandbits(32))
    levels = np.asarray(scene.filter(ImageFilter.GaussianBlur(0.5)), np.float32)
    light = np.linspace(*noise.uniform(0.65, 1, 2), SCENE_SIZE[0])[:, None]
    levels = spoil(levels * light * noise.uniform(0.9, 1, 3)) + noise.normal(0, 2, levels.shape)
    file = io.BytesIO()
    Image.fromarray(levels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=85)
    return np.asarray(Image.open(file))
