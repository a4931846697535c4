"""What a profile says of the text in its logs, outside `[privacy]`."""

from dataclasses import dataclass

from regrasp.core.spelling import plain_name, plain_word
from regrasp.privacy.lexicon import WordClass, word_class_of
from regrasp.privacy.text_filter import words_in
from regrasp.profile.schema import Profile


@dataclass(frozen=True)
class Stated:
    """The settings that change stored text, and no others, so that other edits decode no log."""

    columns: tuple[tuple[str, str], ...] = ()
    """Each column that labels are taken from, as the profile names it, with their kind."""
    words: tuple[str, ...] = ()
    """The words of vocabularies and of values to rename, which must stay as they are."""

    @classmethod
    def of(cls, profile: Profile) -> "Stated":
        labels, episodes = profile.labels, profile.episodes
        columns = [(column, plain_word(kind)) for kind, column in labels.columns.items()]
        columns += [(column, "failure") for column in labels.failures]
        columns += [(labels.success, "outcome")] if labels.success else []
        values = [*labels.rename, *labels.rename.values(), *episodes.start_at, *episodes.end_at]
        values += [value for listed in labels.vocabulary.values() for value in listed]
        words = words_in(map(str, values))
        doubtful = (word for word in words if word_class_of(word) is not WordClass.COMMON)
        return cls(tuple(sorted(columns)), tuple(sorted(doubtful)))

    def kind_of(self, stream: str, column: str, *, or_stream: bool = True) -> str | None:
        """The kind of the labels that a column gives, if any. It may be named by its stream."""
        if not self.columns:
            return None
        names = {plain_name(column), plain_name(f"{stream}:{column}")}
        if or_stream:
            names.add(plain_name(stream))
        return next((kind for named, kind in self.columns if plain_name(named) in names), None)


NOTHING_STATED = Stated()
