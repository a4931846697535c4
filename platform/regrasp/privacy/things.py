"""The words of a task that name a thing, though the dictionary lacks them or calls them names."""

import re
from collections.abc import Iterator

from regrasp.privacy.lexicon import WordClass, word_class_of

GOODS = frozenset(
    [
        "aaa",
        "activia",
        "advil",
        "airfryer",
        "airpods",
        "ajax",
        "aquafina",
        "arduino",
        "aspirin",
        "bbq",
        "bic",
        "bok",
        "brownie",
        "brownies",
        "carabiner",
        "cheerios",
        "cheetos",
        "cheez",
        "cheezit",
        "choy",
        "ciabatta",
        "clorox",
        "coca",
        "cola",
        "colgate",
        "countertop",
        "crayola",
        "cuboid",
        "daikon",
        "dasani",
        "dimm",
        "dishrack",
        "dishwasher",
        "dixie",
        "doritos",
        "dremel",
        "duckie",
        "duplo",
        "duracell",
        "dvd",
        "earbud",
        "earbuds",
        "edamame",
        "energizer",
        "eppendorf",
        "erlenmeyer",
        "evian",
        "expo",
        "fanta",
        "febreze",
        "ferrero",
        "fiji",
        "focaccia",
        "fritos",
        "gamepad",
        "gatorade",
        "gyoza",
        "haribo",
        "hdmi",
        "hoodie",
        "ikea",
        "ipad",
        "iphone",
        "jalapeno",
        "jello",
        "jenga",
        "kcup",
        "keycap",
        "kimchi",
        "kinder",
        "kitkat",
        "kleenex",
        "lacroix",
        "lcd",
        "legos",
        "lipton",
        "listerine",
        "lysol",
        "macbook",
        "mandarins",
        "matcha",
        "mayo",
        "mentos",
        "miso",
        "mochi",
        "moka",
        "mousepad",
        "nerf",
        "nescafe",
        "nespresso",
        "nesquik",
        "nigiri",
        "nintendo",
        "nist",
        "nutella",
        "onigiri",
        "orangina",
        "oreo",
        "oreos",
        "panini",
        "pcb",
        "pcie",
        "pepsi",
        "perrier",
        "petri",
        "playdoh",
        "plushie",
        "plushies",
        "plushy",
        "pocky",
        "pokemon",
        "postit",
        "pringles",
        "pyrex",
        "ramen",
        "redbull",
        "rubik",
        "rubiks",
        "rxbar",
        "sashimi",
        "schweppes",
        "sharpie",
        "skittles",
        "smoothie",
        "snapple",
        "snickers",
        "soba",
        "sprite",
        "sriracha",
        "ssd",
        "starbucks",
        "stovetop",
        "styrofoam",
        "tabasco",
        "tetris",
        "tiramisu",
        "torx",
        "tropicana",
        "tshirt",
        "tupperware",
        "twix",
        "tylenol",
        "udon",
        "velcro",
        "vga",
        "wasabi",
        "windex",
        "xbox",
        "yakult",
        "ycb",
        "ziploc",
        "ziplock",
        "ziptie",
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
AFTER_A_NOUN = (
    "and|or|then|in|into|inside|on|onto|to|towards?|from|off|out|of|with|at|by|for|under|over"
    "|above|below|behind|beside|between|near|next|up|down|back|away|upright|that|which|using"
)
AFTER_AN_ARTICLE = re.compile(
    rf"\b(?:[Tt]he|[Aa]n?(?= (?:{MODIFIERS}) )) (?:(?:{MODIFIERS}) ){{0,3}}(?P<noun>[a-z]+)"
    rf"(?= *$|[.,;!](?: |$)| (?:{AFTER_A_NOUN})\b)"
)
"""English puts no article before a person's name, unless another noun follows: "the smith order".

A bare `a` or `an` does not count, since those mean "to" in Spanish, Italian and German.
"""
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
    """Nouns in lower case after an article, unless the dictionary knows them only as names."""
    for found in AFTER_AN_ARTICLE.finditer(task):
        if word_class_of(found["noun"]) is not WordClass.NAME:
            yield found.span("noun")
