"""Apply the registered rules, and those that a profile names, to a log."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

from regrasp.core.errors import ProfileError, RegraspError, list_choices
from regrasp.core.records import Label, Log
from regrasp.core.series import Span
from regrasp.engine.extensions import Extension, naming_errors
from regrasp.engine.plugins import HASH_DIGITS, Plugin
from regrasp.label.rules.evidence import Evidence
from regrasp.label.rules.extension import RULES, EvidenceRule, Rule
from regrasp.profile.labels import RuleSettings
from regrasp.profile.schema import Profile

VERSION = "1"
"""Of the labels that regrasp's own rules give."""


def chosen_rules(settings: RuleSettings) -> list[Extension[Rule]]:
    """The built-in rules under `use` and all others that are registered, less `skip`."""
    registered = RULES.extensions()
    for name in settings.skip:
        if name not in registered:
            raise ProfileError(
                f'`skip` under [rules] names "{name}", and no such rule is registered. Remove it, '
                f"or choose from: {list_choices(name, registered)}."
            )
    unskipped = (rule for name, rule in registered.items() if name not in settings.skip)
    return [rule for rule in unskipped if rule.code or rule.value.name in settings.use]


def apply_rules(log: Log, episodes: Sequence[Span], profile: Profile) -> list[Label]:
    """What the rules say of a log whose episodes are the given spans. They may look ahead."""
    evidence = Evidence(log, list(episodes), profile)
    labels: list[Label] = []
    for chosen in chosen_rules(profile.rules):
        rule, code = chosen.value, chosen.code
        version = f"{rule.name} {code.sha256[:HASH_DIGITS]}" if code else VERSION
        given = (evidence,) if isinstance(rule, EvidenceRule) else (log, list(episodes))
        with naming_errors(code, f'the rule "{rule.name}"'):
            labels += _checked_labels(rule.function(*given), version)
    return labels


def _checked_labels(given: Iterable[object] | None, version: str) -> Iterator[Label]:
    """What a rule gave, as labels of source `rule`. One without an end is an instant."""
    for label in given or ():
        if not isinstance(label, Label) or not _has_whole_times(label):
            raise RegraspError(
                f"The rule {version} gave {label!r}. It must give regrasp.Label, with "
                "times in whole nanoseconds."
            )
        end_ns = label.start_ns if label.end_ns is None else label.end_ns
        yield replace(label, value=str(label.value), end_ns=end_ns, source="rule", version=version)


def _has_whole_times(label: Label) -> bool:
    times_ns = label.start_ns, label.end_ns
    return all(time_ns is None or isinstance(time_ns, Integral) for time_ns in times_ns)


@dataclass(frozen=True)
class CustomRule:
    """A function in the home's `rules` folder, which a profile names under `custom`.

    Its version holds the hash of its file, so an edit labels every log again.
    """

    plugin: Plugin

    @classmethod
    def load(cls, folder: Path, reference: str) -> "CustomRule":
        plugin = Plugin.named_by_profile(reference, folder)
        plugin.load()
        return cls(plugin)

    @property
    def version(self) -> str:
        return f"{self.plugin.reference} {self.plugin.sha256[:HASH_DIGITS]}"

    def apply(self, log: Log, episodes: Sequence[Span]) -> Iterator[Label]:
        return _checked_labels(self.plugin.load()(log, list(episodes)), self.version)
