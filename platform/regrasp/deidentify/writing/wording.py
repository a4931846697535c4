"""What the words of a line tell of the thing that bears them."""

import re
import unicodedata
from itertools import pairwise

from regrasp.privacy.lexicon import WordClass, word_class_of


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


PERSONAL_WORDS = _words(
    """
    invoice receipt payslip salary statement contract passport patient diagnosis prescription
    password passwort username login visitor guest staff employee contractor badge name surname
    signature birth dob iban confidential dear sincerely regards recipient sender attn consignee
    rechnung besucher empfanger absender facture visiteur destinataire factura nombre
    """
)
FOOD_LABEL_WORDS = _words(
    """
    ingredients nutrition nutritional calories kcal serving servings carbohydrate carbohydrates
    saturated saturates sugars refrigerate zutaten nahrwerte ingredientes ingredienti
    """
)
GOODS_WORDS = FOOD_LABEL_WORDS | _words(
    """
    sodium protein fat net wt flavor flavour flavored original organic natural fresh classic
    premium recipe taste brand recyclable recycle directions pack bags made china
    soup sauce ketchup mustard mayonnaise tomato chicken beef tuna noodle noodles pasta spaghetti
    beans corn flakes oats cereal crackers cookies biscuits chips chocolate sugar flour salt oil
    milk yogurt cheese butter cream juice soda cola sparkling tea soap detergent cleaner shampoo
    bleach wipes toothpaste batteries screws bolts washers
    fragile handle upright stack dry qty quantity pcs carton ctn gross meas sku upc ean lot batch
    caution warning danger emergency hazard voltage exit model serial rev part
    """
)
"""Those of packets, cartons, rating plates and safety signs."""
TASK_WORDS = _words(
    """
    pick put place move open close push pull pour fold wipe lift grasp insert flip stack knock
    task instruction episode step frame fps speed autonomous teleop policy rollout success failure
    cam camera wrist view reward action gripper robot start stop reset bin zone aisle station
    shift enter ctrl alt tab esc backspace caps
    """
)
"""Those of captions, of the labels in a cell, and of keys."""
LINKING_WORDS = _words(
    """
    the to of and is are was be for you your we our i my me he she it that have has will would not
    at about please der die das und ist sie wir ich nicht zu le les et est vous nous je pour
    el los que por una con il che per non het een van
    """
)

WORD = re.compile(r"[^\W\d_]+(?:['\u2019][^\W\d_]+)?")
IDEOGRAPHS = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]{1,2}")
CONTACT = re.compile(
    r"""
    \w@\w                                                       # mail, or a shell's prompt
    | \b(ship|deliver|bill|sold)\ ?to\b | \b(to|from|tel|phone|subject|id)\ ?:
    | \b(call|ring|phone)\ (?-i:[A-Z][a-z]{2})
    | \b(mr|mrs|ms|prof|herr|frau|mme)\b\.?\ [^\W\d]{3}
    | \+\d[\d\ ()-]{8} | \(\d{3}\)\ ?\d{3} | \b\d{3}[-.\ ]\d{3}[-.\ ]\d{4}\b | \b0\d{2,4}\ \d{6}
    | \b(\d{4}\ ){3}\d{4}\b                                     # a bank card
    | \d\ ?[^\W\d].*\b(street|st|road|rd|avenue|ave|lane|drive|blvd|way|court)\b
    | \d,?\ (rue|avenue|calle)\b | (strasse|straße|str\.|weg|platz|straat|gatan)\ ?\d
    | \b(via|calle|rua)\ \D+\d | ,\ ?[a-z]{2}\ \d{5}\b | \bp\.?o\.?\ box
    | 姓名 | 收件 | 寄件 | 电话 | 住所 | 氏名
    """,
    re.VERBOSE | re.IGNORECASE,
)
GOODS_PHRASE = re.compile(
    r"""
    (^|[\ (]|\b[dm]?\d+x)\d+([.,]\d+)?\ ?(kg|g|mg|ml|cl|l|litres?|liters?|fl|oz|lbs?|mm|cm|v|vdc|vac
    |w|kw|hz|mah|bar|psi|nm|rpm|pcs|kcal)\b(?![\ -]?\d{2}) (?<![\ -]\d[a-z])
    | \d% | \bm\d+\ ?[x\xd7]\ ?\d | \b[ps]/n\b | \b(pn|sn|ref|no)\ ?[:.\#]
    | this\ ?(side|way|end)\ ?up | do\ ?not | best\ ?before
    | \b\d{12,13}\b | \b[bx]0[0-9a-z]{8}\b                      # under a product's barcode
    """,
    re.VERBOSE | re.IGNORECASE,
)
KEYS = re.compile(
    "qwert|azert|asdf|dfgh|ghjk|zxcv|xcvb|cvbn|uiop|shiftenter|ctrlalt", re.IGNORECASE
)
CLOCK_OR_DATE = re.compile(r"\d\d:\d\d:\d\d|^\d\d?:\d\d$|\b(19|20)\d\d[-/.]\d\d[-/.]\d\d")
PLATE_CHARACTERS = range(4, 11)
USUAL_PLATE = re.compile(
    r"(?=.{6,8}$)\d?[A-Z]{1,4}\d{2,5}[A-Z]{0,3}|\d{3,4}[A-Z]{3}|[A-Z]{2}\d\d[A-Z]{1,2}\d{4}"
    r"|\d\d[A-Z]{2,3}\d{2,4}"
)
MOST_LOWER_CASE_SHARE = 0.3
"""The recogniser takes a plate's seal or bolt for a small letter."""
NAME_WORDS = (2, 3)
LONGEST_CHOSEN_PLATE = 8
SHORTEST_NAME = 3
KNOWN_NAMES = (WordClass.NAME, WordClass.EITHER, WordClass.FORENAME)


def words_of(text: str) -> list[str]:
    """Its words in lower case and without accents. Two ideographs count as a word."""
    spaced = IDEOGRAPHS.sub(r" \g<0> ", unicodedata.normalize("NFKD", text))
    plain = "".join(sign for sign in spaced if not unicodedata.combining(sign))
    return [word.lower() for word in WORD.findall(plain) if len(word) > 1]


def is_personal(text: str) -> bool:
    """Whether it holds an address, a phone number, or a word of letters, bills and badges."""
    return bool(CONTACT.search(text)) or not PERSONAL_WORDS.isdisjoint(words_of(text))


def names_someone(text: str) -> bool:
    """Whether it has two capitalised words in a row that are surely a person's name."""
    classes = _classes_of_capitalised(text)
    return any(
        first in KNOWN_NAMES and second in (*KNOWN_NAMES, WordClass.SURNAME, WordClass.UNKNOWN)
        for first, second in pairwise(classes)
    )


def has_name(text: str) -> bool:
    """Whether one of its capitalised words is a name, of a person or as well of a brand."""
    classes = _classes_of_capitalised(text)
    return WordClass.NAME in classes or WordClass.EITHER in classes[1:]


def may_be_full_name(text: str) -> bool:
    """Whether it is just two or three capitalised words that are not everyday English ones."""
    classes = _classes_of_capitalised(text)
    return len(classes) in NAME_WORDS and WordClass.COMMON not in classes


def _classes_of_capitalised(text: str) -> list[WordClass]:
    words = [word for word in WORD.findall(text) if len(word) >= SHORTEST_NAME]
    return [
        word_class_of(plain) if word[0].isupper() and plain.isalpha() else WordClass.COMMON
        for word in words
        for plain in words_of(word)
    ]


def goods_terms(text: str) -> int:
    """How many of its words and quantities are those of a product or a machine."""
    return sum(word in GOODS_WORDS for word in words_of(text)) + len(GOODS_PHRASE.findall(text))


def only_looks_like_page(text: str) -> bool:
    """Whether it is from a food label or a keyboard."""
    return bool(KEYS.search(text.replace(" ", ""))) or not FOOD_LABEL_WORDS.isdisjoint(
        words_of(text)
    )


def task_terms(text: str) -> int:
    """How many of its words and times are those of a caption."""
    return sum(word in TASK_WORDS for word in words_of(text)) + len(CLOCK_OR_DATE.findall(text))


def linking_words(text: str) -> int:
    """How many of its words are those that only sentences have."""
    return sum(word in LINKING_WORDS for word in words_of(text))


def lower_case_words(text: str) -> int:
    """How many of its words have no capital, as in a sentence and unlike in a brand or a sign."""
    return sum(word.islower() and len(word) > 1 for word in WORD.findall(text))


def may_be_chosen_plate(text: str) -> bool:
    """Whether it is a few capitals, as on a plate that its owner chose, but no everyday word."""
    classes = {word_class_of(word) for word in words_of(text)}
    is_short = 0 < len(plate_characters(text)) <= LONGEST_CHOSEN_PLATE
    return is_short and text.isascii() and classes != {WordClass.COMMON}


def plate_characters(text: str) -> str:
    """Its letters and digits if they are as many and as large as a plate's, else nothing."""
    signs = "".join(filter(str.isalnum, text))
    is_capitals = sum(map(str.islower, signs)) <= MOST_LOWER_CASE_SHARE * len(signs)
    if not is_capitals or len(signs) not in PLATE_CHARACTERS:
        return ""
    is_other = goods_terms(text) or task_terms(text)
    return "" if is_other and not USUAL_PLATE.fullmatch(signs) else signs.upper()
