"""A sentence with some other words, and its item. Every word keeps its position."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

from agreebase.ingest.derived.base import CannotDeriveError, Stimulus
from agreebase.ingest.derived.knowledge import Knowledge
from agreebase.ingest.languages.elision import before_word, in_full, onset
from agreebase.ingest.languages.spelling import match_case, written_prefix
from agreebase.records import Sentence, Token, parse_feats

UNSURE_SPELLING = "the spelling of a neighbour or a contraction is not sure"
_APOSTROPHES = ("'", "’")


def with_value(word: Token, feature: str, value: str) -> Token:
    """Return a word with another value in its features, if they have one of this feature."""
    if feature not in parse_feats(word.feats):
        return word
    pairs = []
    for pair in (word.feats or "").split("|"):
        name = pair.partition("=")[0]
        pairs.append(f"{name}={value}" if name.lower() == feature else pair)
    return word._replace(feats="|".join(pairs))


def with_form(word: Token, form: str) -> Token:
    """Return a word with another form, which is given in lower case, and takes its capitals."""
    return word._replace(form=match_case(form, word.form))


def with_target(source: Stimulus, sentence: Sentence, wrong_form: str) -> Stimulus:
    """Return an item in a rewritten sentence, with this wrong form. A pair stays a pair."""
    first = source.item.target_position or 0
    last = source.item.target_end_position or first
    start, end = sentence.span(first, last)
    item = replace(
        source.item,
        correct_form=sentence.text[start:end],
        wrong_form=wrong_form,
        wrong_text=source.item.wrong_text and sentence.replaced(first, last, wrong_form),
    )
    return Stimulus(sentence, item, source.is_mirrored)


def fitted(
    sentence: Sentence, changed: Mapping[int, Token], language: str | None
) -> dict[int, Token]:
    """Return changed words, and those before them, each in the form that its next word calls for.

    Args:
        sentence: The sentence as it was.
        changed: The new words by position, in their full forms.
        language: The language's code.
    """
    words = dict(changed)
    apostrophe = "’" if "’" in sentence.text else "'"
    for old, old_next in reversed(list(itertools.pairwise(sentence.tokens))):
        word = words.get(old.position, old)
        following = words.get(old_next.position, old_next).form.lower()
        if word == old and onset(language, following) == onset(language, old_next.form):
            continue
        if " " in word.form:  # Two words in one, which were fitted as they were made.
            continue
        is_modifier = word.upos == "ADJ" or word.relation == "det"
        is_before_noun = word.head is None or word.head > word.position
        if is_modifier and (not is_before_noun or word.value("number") == "Plur"):
            continue
        full = in_full(language, word.form)
        if language in ("it", "ca") and word.upos not in ("DET", "ADP", "PRON", "ADJ"):
            continue
        form = full and before_word(language, full, following)
        if not form:
            raise CannotDeriveError(UNSURE_SPELLING, old)
        if form != word.form.lower().replace("’", "'"):
            words[old.position] = with_form(word, form.replace("'", apostrophe))
    return words


def rewritten(sentence: Sentence, changed: Mapping[int, Token], knowledge: Knowledge) -> Sentence:
    """Return a sentence with these words, by position, and with the contractions that they make."""
    text = ""
    tokens: list[Token] = []
    end_of_last = 0
    ends_elided = False
    for old_words in _written_units(sentence, changed, knowledge):
        words = [changed.get(word.position, word) for word in old_words]
        start = old_words[0].char_start
        end = old_words[-1].char_end
        if not ends_elided:
            gap = sentence.text[end_of_last:start]
            was_elided = sentence.text[:end_of_last].endswith(_APOSTROPHES)
            is_restored = was_elided and not text.endswith(_APOSTROPHES)
            text += gap or (" " if is_restored else "")

        old_text = sentence.text[start:end]
        if [word.form for word in words] == [word.form for word in old_words]:
            spelling = old_text
        else:
            spelling = _spelling(sentence, old_words, words, knowledge)
        tokens += _placed(words, spelling, len(text))
        text += spelling
        ends_elided = spelling != old_text and spelling.endswith(_APOSTROPHES)
        end_of_last = end
    return replace(sentence, text=text + sentence.text[end_of_last:], tokens=tuple(tokens))


def _written_units(
    sentence: Sentence, changed: Mapping[int, Token], knowledge: Knowledge
) -> list[list[Token]]:
    """Group the words that are written as one, or will be."""
    units: list[list[Token]] = []
    for word in sentence.tokens:
        previous = units[-1][-1] if units else None
        is_joined = previous is not None and previous.char_end > word.char_start
        if previous and word.position in changed and word.upos in ("DET", "PRON"):
            preposition = changed.get(previous.position, previous).form.lower()
            writing = knowledge.writing(preposition, changed[word.position].form.lower())
            is_joined |= previous.upos == "ADP" and _is_contraction(writing)
        if is_joined:
            units[-1].append(word)
        else:
            units.append([word])
    return units


def _is_contraction(writing: str | None) -> bool:
    return writing is not None and writing.isalpha()


def _spelling(
    sentence: Sentence, old_words: list[Token], words: list[Token], knowledge: Knowledge
) -> str:
    """Return how the words of a unit are written, now that one of them has changed."""
    prefix = written_prefix(knowledge.language, sentence, old_words[-1])
    has_same_start = [word.form for word in words[:-1]] == [word.form for word in old_words[:-1]]
    if prefix is not None and (len(words) == 1 or (prefix and has_same_start)):
        return prefix + words[-1].form
    if len(words) == 2 and words[0].upos == "ADP":
        writing = knowledge.writing(words[0].form.lower(), words[1].form.lower())
        if writing:
            return match_case(writing, sentence.text[old_words[0].char_start])
    raise CannotDeriveError(UNSURE_SPELLING, old_words[-1])


def _placed(words: list[Token], spelling: str, start: int) -> list[Token]:
    """Give a unit's words their spans. They share one, unless a contraction has come apart."""
    end = start + len(spelling)
    if len(words) != 2 or " " not in spelling:
        return [word._replace(char_start=start, char_end=end) for word in words]
    first, _, second = spelling.partition(" ")
    return [
        words[0]._replace(form=first, char_start=start, char_end=start + len(first)),
        words[1]._replace(form=second, char_start=end - len(second), char_end=end),
    ]
