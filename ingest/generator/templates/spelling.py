"""How words change with the words after them: *an owl*, *l'ami*, and *du* for *de le*."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agreebase.ingest.generator.templates.faults import (
    TemplateError,
    as_table,
    as_text,
    as_texts,
    require_known,
    required,
)
from agreebase.ingest.generator.templates.lexicon import Word
from agreebase.ingest.languages.spelling import match_case
from agreebase.records import NOUNS, UPOS

_APOSTROPHES = ("'", "’")
_KEEP_THEIR_SPACE = (*NOUNS, "PART", "PUNCT")
"""An apostrophe at the end of these is no elision, as in *the boys' toys*."""


@dataclass(frozen=True)
class Change:
    """Some words in a row, and the one word that is written for them.

    Attributes:
        old: Each word in lower case, with its tag, or with "" if any tag will do.
        new: What is written.
    """

    old: Sequence[tuple[str, str]]
    new: str

    def applies_to(self, words: Sequence[Word]) -> bool:
        """Return whether these words start with the old ones."""
        return len(words) >= len(self.old) and all(
            word.form.lower() == form and upos in ("", word.upos)
            for word, (form, upos) in zip(words, self.old, strict=False)
        )

    def merged(self, words: Sequence[Word]) -> Word:
        """Return the new word. It has the first one's tag, and the values and parts of all."""
        merged = replace(words[0], form=match_case(self.new, words[0].form))
        for word in words[1:]:
            values = {**merged.values, **word.values}
            merged = replace(merged, values=values, parts=merged.parts | word.parts)
        return merged


@dataclass(frozen=True)
class Rule:
    """A `[[spelling]]` table.

    Attributes:
        changes: At each place, the first that applies is made.
        before: How the next word must begin. With none, any word may follow.
        not_before: How it must not. Of two beginnings that fit, the longer decides.
    """

    changes: Sequence[Change]
    before: Sequence[str]
    not_before: Sequence[str]

    def applied(self, words: Sequence[Word]) -> list[Word]:
        """Return the words with these changes, made from the last word to the first."""
        changed = list(words)
        for start in reversed(range(len(changed))):
            for change in self.changes:
                end = start + len(change.old)
                following = changed[end].form.lower() if end < len(changed) else ""
                if change.applies_to(changed[start:end]) and self._holds_before(following):
                    changed[start:end] = [change.merged(changed[start:end])]
                    break
        return changed

    def _holds_before(self, following: str) -> bool:
        def longest(beginnings: Sequence[str]) -> int:
            return max((len(one) for one in beginnings if following.startswith(one)), default=-1)

        return longest(self.before or [""]) > longest(self.not_before)


@dataclass(frozen=True)
class Spelling:
    """A template's rules, and whether its sentences start with a capital."""

    rules: Sequence[Rule]
    capitalize: bool

    def spelt(self, words: Sequence[Word]) -> list[Word]:
        """Return a sentence's words as they are written. An elided word is joined to the next."""
        spelt = list(words)
        for rule in self.rules:
            spelt = rule.applied(spelt)
        for index, word in enumerate(spelt[:-1]):
            if word.form.endswith(_APOSTROPHES) and word.upos not in _KEEP_THEIR_SPACE:
                spelt[index + 1] = replace(spelt[index + 1], is_joined=True)
        for index, word in enumerate(spelt):
            if self.capitalize and word.upos != "PUNCT":
                spelt[index] = replace(word, form=word.form[0].title() + word.form[1:])
                break
        return spelt


def read_spelling(tables: object, capitalize: object) -> Spelling:
    """Read a template's keys `spelling` and `capitalize`."""
    if not isinstance(tables, list):
        cause = "each rule starts with [[spelling]], in double brackets"
        raise TemplateError("spelling", cause, code="wrong-type")
    if not isinstance(capitalize, bool):
        raise TemplateError("capitalize", "this must be true or false", code="wrong-type")
    rules = [_rule(table, f"spelling rule {number}") for number, table in enumerate(tables, 1)]
    return Spelling(rules, capitalize)


def _rule(stated: object, place: str) -> Rule:
    table = as_table(stated, place, ("change", "before", "not_before"))

    def beginnings(key: str) -> list[str]:
        return [text.lower() for text in as_texts(table[key], place)] if key in table else []

    changes = []
    for old, new in as_table(required(table, "change", place), place).items():
        changes.append(_change(as_text(old, place), as_text(new, place), place))
    return Rule(changes, beginnings("before"), beginnings("not_before"))


def _change(old: str, new: str, place: str) -> Change:
    if set(new) & set(" []{}|:/"):
        cause = f"{old!r} must change into one word with no tag, not into {new!r}"
        raise TemplateError(place, cause, code="bad-word")
    words = []
    for written in old.split():
        form, _, upos = written.partition("/")
        if upos:
            require_known(upos, UPOS.split(), "tag", place)
        words.append((form.lower(), upos))
    return Change(words, new)
