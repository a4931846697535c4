"""Takes names, places and free text out of labels, whoever gave them."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from regrasp.core.records import Label
from regrasp.privacy.personal import is_person, says_private, says_prose
from regrasp.privacy.stated import NOTHING_STATED, Stated
from regrasp.privacy.text_filter import TextFilter, words_in
from regrasp.profile.privacy import PrivacySettings, is_listed

TERM_KINDS = {
    *("failure", "phase", "recovery", "recovery_outcome", "outcome", "split", "severity"),
    *("action", "object", "condition", "robot", "program", "payload"),
}
"""Their values are classes, which models learn and reports count."""
WORDED_KINDS = {"task", "intent", "instruction"}
"""Their values are needed however long they are."""
BOX_KINDS = {"box_2d", "box_3d", "person"}
BOX_REFERENCES = {"stream", "frame", "part"}


def scrub_labels(
    labels: Sequence[Label],
    settings: PrivacySettings,
    secret: bytes,
    stated: Stated = NOTHING_STATED,
) -> list[Label]:
    """The labels in their order, with stand-ins. A name in one is sought in all the others."""
    distinct = {(label.kind, label.value) for label in labels}
    names = {value for kind, value in distinct if _is_person(kind, value, settings)}
    text = filter_for(settings, secret, stated).knowing(sorted(names))
    cleaned = {pair: cleaned_value(settings, text, *pair) for pair in distinct}

    def scrubbed(label: Label) -> Label:
        value = cleaned[label.kind, label.value]
        return label if value == label.value else replace(label, value=value)

    return list(map(scrubbed, labels))


def filter_for(settings: PrivacySettings, secret: bytes, stated: Stated) -> TextFilter:
    """The filter that trusts the words of a profile."""
    return TextFilter(secret, words_in([*settings.words, *stated.words]))


def cleaned_value(settings: PrivacySettings, text: TextFilter, kind: str, value: str) -> str:
    """What may be stored of a label's value."""
    clean = text.person if _is_person(kind, value, settings) else _cleaner_of(kind, settings, text)
    return clean(value)


def _cleaner_of(kind: str, settings: PrivacySettings, text: TextFilter) -> Callable[[str], str]:
    if is_listed(kind, settings.keep):
        return text.kept
    if kind in BOX_KINDS:
        return partial(_box, text, text.person if kind == "person" else text.remark)
    if kind in TERM_KINDS:
        return text.term
    if kind == "group":
        return text.tag
    if kind in WORDED_KINDS:
        return text.words
    return text.hidden if says_private(kind) and not says_prose(kind) else text.remark


def _is_person(kind: str, value: str, settings: PrivacySettings) -> bool:
    is_said = is_person(kind, value) and kind not in (*BOX_KINDS, *settings.keep)
    return is_said or is_listed(kind, settings.names)


def _box(text: TextFilter, otherwise: Callable[[str], str], value: str) -> str:
    """A box keeps its numbers and what it refers to. It may be named after who is in it."""
    try:
        box = json.loads(value)
    except ValueError:
        return otherwise(value)
    if not isinstance(box, dict):
        return otherwise(value)
    if re.search(r"\d{6}", re.sub(r"\.\d+", "", str(box.get("centre")))):
        return text.hidden(value)  # So far from its frame's origin, it is a place on the Earth.
    texts = {key: value for key, value in box.items() if isinstance(value, str)}
    cleaned = {
        key: text.term(value) if key == "name" and otherwise != text.person else text.remark(value)
        for key, value in texts.items()
        if key not in BOX_REFERENCES
    }
    return value if box | cleaned == box else json.dumps(box | cleaned)
