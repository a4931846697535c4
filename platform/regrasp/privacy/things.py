"""The words of a task that name a thing, though the dictionary lacks them or calls them names."""

import re
from collections.abc import Iterator

from regrasp.privacy.lexicon import WordClass, word_class_of

GOODS = frozenset(
    [
        "activia",
        "advil",
        "airpods",
        "ajax",
        "aquafina",
        "arduino",
        "aspirin",
        "bic",
        "cheerios",
        "cheetos",
        "cheez",
        "cheezit",
        "clorox",
        "coca",
        "cola",
        "colgate",
        "crayola",
        "dasani",
        "dixie",
        "doritos",
        "dremel",
        "duplo",
        "duracell",
        "energizer",
        "evian",
        "expo",
        "fanta",
        "febreze",
        "ferrero",
        "fiji",
        "fritos",
        "gatorade",
        "haribo",
        "ikea",
        "ipad",
        "iphone",
        "jello",
        "jenga",
        "kinder",
        "kitkat",
        "kleenex",
        "lacroix",
        "legos",
        "lipton",
        "listerine",
        "lysol",
        "macbook",
        "mentos",
        "nerf",
        "nescafe",
        "nespresso",
        "nesquik",
        "nintendo",
        "nutella",
        "orangina",
        "oreo",
        "oreos",
        "pepsi",
        "perrier",
        "playdoh",
        "pocky",
        "pokemon",
        "postit",
        "pringles",
        "pyrex",
        "redbull",
        "rubik",
        "rubiks",
        "rxbar",
        "schweppes",
        "sharpie",
        "skittles",
        "snapple",
        "snickers",
        "sprite",
        "sriracha",
        "starbucks",
        "styrofoam",
        "tabasco",
        "tetris",
        "torx",
        "tropicana",
        "tupperware",
        "twix",
        "tylenol",
        "velcro",
        "windex",
        "xbox",
        "yakult",
        "ziploc",
        "ziplock",
        "bbq",
        "bok",
        "choy",
        "brownie",
        "brownies",
        "ciabatta",
        "daikon",
        "edamame",
        "focaccia",
        "gyoza",
        "jalapeno",
        "kimchi",
        "mandarins",
        "matcha",
        "miso",
        "mochi",
        "moka",
        "nigiri",
        "onigiri",
        "panini",
        "ramen",
        "sashimi",
        "smoothie",
        "soba",
        "tiramisu",
        "udon",
        "wasabi",
        "airfryer",
        "carabiner",
        "countertop",
        "cuboid",
        "dishrack",
        "dishwasher",
        "duckie",
        "earbud",
        "earbuds",
        "eppendorf",
        "erlenmeyer",
        "hoodie",
        "keycap",
        "petri",
        "plushie",
        "plushies",
        "plushy",
        "tshirt",
        "ziptie",
        "aaa",
        "dimm",
        "dvd",
        "hdmi",
        "lcd",
        "nist",
        "pcb",
        "pcie",
        "ssd",
        "vga",
        "ycb",
    ]
)
"""Brands, foods and tools that nobody is called."""
NAMED_AFTER_PEOPLE = re.compile(
    r"""\b(?:allen(?=[ _-](?:key|wrench|bolt|screw|head))|phillips(?=[ _-](?:screw|head|bit))
    |teddy(?=[ _-]bear)|(?<=the[ ])teddy|mason(?=[ _-]jar)|bunsen(?=[ _-]burner)|granny[ ]smith
    |(?:campbell|heinz|hershey|kellogg|lay|reese)(?:'?s)?
        (?=[ ](?:soup|can|tomato|ketchup|bottle|bar|chocolate|cereal|box|chip|potato))
    |dr\.?[ ]pepper(?=[ ](?:can|bottle))|french(?=[ ](?:press|fries|fry|toast|door|bread))
    |dutch(?=[ ]oven)|swiss(?=[ ](?:cheese|army|roll))|brussels(?=[ ]sprout)|chinese(?=[ ]cabbage)
    |(?<=of[ ])hanoi|hanoi(?=[ ]tower)|christmas(?=[ ])|mickey(?=[ ]mouse))(?![^\W_])""",
    re.IGNORECASE | re.VERBOSE,
)
MODIFIERS = (
    "red|orange|yellow|green|blue|purple|pink|brown|black|white|gr[ae]y|big|large|small|little"
    "|left|right|top|bottom|middle|front|back|empty|full|plastic|metal|wooden|toy"
)
AFTER_AN_ARTICLE = re.compile(
    rf"\b(?:[Tt]he|[Aa]n?) (?:(?:{MODIFIERS}) ){{0,3}}(?P<noun>[a-z]+)\b(?!['\u2019])"
)
"""English puts no article before a person's name."""
WORD = re.compile(r"[^\W\d_]+")


def things_in(task: str) -> frozenset[str]:
    """The words, in lower case, that name a thing wherever the sentence has them.

    So `Allen` is none in "Give the Allen key to Allen".
    """
    spans = [*_noun_spans(task), *(found.span() for found in NAMED_AFTER_PEOPLE.finditer(task))]
    things, others = set(), set()
    for found in WORD.finditer(task):
        word = found[0].casefold()
        if word in GOODS or any(start <= found.start() < end for start, end in spans):
            things.add(word)
        else:
            others.add(word)
    return frozenset(things - others)


def _noun_spans(task: str) -> Iterator[tuple[int, int]]:
    """Words in lower case after an article, unless the dictionary knows them only as names."""
    for found in AFTER_AN_ARTICLE.finditer(task):
        if word_class_of(found["noun"]) is not WordClass.NAME:
            yield found.span("noun")
