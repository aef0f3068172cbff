"""Writing a filled cell as a marked sentence for each target, as `readers.stimuli` reads it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agreebase.ingest.generator.templates.design import Cell
from agreebase.ingest.generator.templates.faults import TemplateError
from agreebase.ingest.generator.templates.filling import Filling
from agreebase.ingest.generator.templates.lexicon import Word
from agreebase.ingest.readers.tags import written_tags
from agreebase.records import NOUNS, Token

_BEFORE_NOUNS = ("DET", "ADJ", "NUM")
"""Without brackets, a controller's group takes in these just before it."""


class Stimulus(NamedTuple):
    """One item.

    Attributes:
        cell: Its cell.
        slot: Its target's slot.
        text: Its sentence, with no marks.
        marked: Its sentence, with them.
        value: Its controller's value.
        wrong_value: The value of its wrong form.
        tags: Its cell of the column `word_tags`.
    """

    cell: Cell
    slot: str
    text: str
    marked: str
    value: str
    wrong_value: str
    tags: str


def stimuli_of(filling: Filling) -> Iterator[Stimulus]:
    """Yield an item for each target of a filled cell."""
    construction = filling.cell.construction
    words = filling.words()
    text = _text(words)
    tags = written_tags(map(_token, words))
    for target in construction.targets:
        value, wrong_value = filling.tested_values(target)
        marked = _Marking(filling, words, target, value).written()
        slot = construction.parts[target].slot
        yield Stimulus(filling.cell, slot, text, marked, value, wrong_value, tags)


def _text(words: Sequence[Word]) -> str:
    return "".join(_space_before(word) + word.form for word in words).lstrip()


def _space_before(word: Word) -> str:
    return "" if word.is_joined else " "


def _token(word: Word) -> Token:
    feats = [f"{feature.capitalize()}={word.values[feature]}" for feature in sorted(word.values)]
    return Token(0, word.form, 0, 0, word.lemma, word.upos, "|".join(feats))


def _n_alike(words: Sequence[Word], others: Sequence[Word]) -> int:
    """Count the words that two lists start with alike."""
    n_alike = 0
    for word, other in zip(words, others, strict=False):
        if (word.form, word.is_joined) != (other.form, other.is_joined):
            break
        n_alike += 1
    return n_alike


class _Marking:
    """The marks of one target. Words go by their indexes in the sentence.

    Args:
        filling: The cell.
        words: Its sentence.
        target: The index of the target among the construction's parts.
        value: Its controller's value.
    """

    def __init__(self, filling: Filling, words: Sequence[Word], target: int, value: str) -> None:
        self._cell = filling.cell
        self._parts = filling.cell.construction.parts
        self._feature = filling.template.feature
        self._words = words
        self._value = value
        self._controller = filling.cell.construction.slots[self._parts[target].agrees_with]
        self._head = self._head_of(self._controller)
        self._span, self._wrong_form = self._differing(target, filling.wrong_words(target))

    def written(self) -> str:
        """Return the sentence with its marks."""
        forms = [word.form for word in self._words]
        group = self._group()
        if len(group) == 1 or self._head != group[-1]:
            forms[self._head] = f"[{forms[self._head]}]"
        forms[group[0]] = f"[{forms[group[0]]}"
        forms[group[-1]] += "]"
        for index, role in self._roles().items():
            if index not in group and index not in self._span:
                forms[index] = f"[{forms[index]}:{role}]"
        forms[self._span[0]] = "{" + forms[self._span[0]]
        forms[self._span[-1]] += "|" + self._wrong_form + "}"
        spaced = [_space_before(word) + form for word, form in zip(self._words, forms, strict=True)]
        return "".join(spaced).lstrip()

    def _fault(self, cause: str, code: str) -> TemplateError:
        return TemplateError(self._cell.place, f"in “{_text(self._words)}”, {cause}", code=code)

    def _indexes_of(self, part: int) -> list[int]:
        return [index for index, word in enumerate(self._words) if part in word.parts]

    def _head_of(self, part: int) -> int:
        heads = [index for index in self._indexes_of(part) if self._words[index].lemma]
        if not heads:
            raise self._fault(f"{self._parts[part].slot} has no word of its own", "empty-slot")
        return heads[-1]

    def _differing(self, target: int, wrong: Sequence[Word]) -> tuple[range, str]:
        """Return the target with the words that change with it, as *ne* does in *n'est|ne sont*."""
        words = self._words
        slot = self._parts[target].slot
        own = self._indexes_of(target)
        own_in_wrong = [index for index, word in enumerate(wrong) if target in word.parts]
        if not (own and own_in_wrong):
            raise self._fault(f"a form of the target {slot} is no word", "empty-slot")
        if _text(words) == _text(wrong):
            raise self._fault(f"the two forms of {slot} are spelt alike", "forms-spelt-alike")
        first = min(_n_alike(words, wrong), own[0], own_in_wrong[0])
        n_after = min(
            _n_alike(words[::-1], wrong[::-1]),
            len(words) - own[-1] - 1,
            len(wrong) - own_in_wrong[-1] - 1,
        )
        span = range(first, len(words) - n_after)
        if self._head in span:
            cause = f"the wrong form of {slot} changes how its controller is written or joined"
            raise self._fault(cause, "controller-changes")
        return span, _text(wrong[first : len(wrong) - n_after])

    def _group(self) -> range:
        """Return the controller's words. They stop at the target."""
        bracketed = self._parts[self._controller].group

        def belongs(index: int) -> bool:
            if not 0 <= index < len(self._words) or index in self._span:
                return False
            word = self._words[index]
            if bracketed:
                return bool(word.parts & bracketed) and word.form != ":"
            is_modifier = index < self._head and word.upos in _BEFORE_NOUNS
            return is_modifier or self._controller in word.parts

        first = self._head
        while belongs(first - 1):
            first -= 1
        last = self._head
        while belongs(last + 1):
            last += 1
        return range(first, last + 1)

    def _roles(self) -> dict[int, str]:
        """Return the attractors, and the first relativizer and the last auxiliary on the way."""
        between = range(min(self._head, self._span[0]) + 1, max(self._head, self._span[0]))
        roles = dict.fromkeys(self._attractors(between), "attractor")
        relativizers = [index for index in between if self._has_role(index, "relativizer")]
        auxiliaries = [index for index in between if self._has_role(index, "auxiliary")]
        roles.update(dict.fromkeys(relativizers[:1], "relativizer"))
        roles.update(dict.fromkeys(auxiliaries[-1:], "auxiliary"))
        return roles

    def _attractors(self, between: range) -> Iterator[int]:
        """Yield the words of another value: nouns on the way, and marked words that come before."""
        for index in range(max(self._head, self._span[0])):
            word = self._words[index]
            is_candidate = index in between and word.upos in NOUNS
            differs = word.value(self._feature) not in (None, self._value)
            if differs and (is_candidate or self._has_role(index, "attractor")):
                yield index

    def _has_role(self, index: int, role: str) -> bool:
        return any(self._parts[part].role == role for part in self._words[index].parts)
