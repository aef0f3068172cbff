"""A text's words, and the text of some words, for files that give only one of the two."""

import itertools
import re
from collections.abc import Iterable, Sequence

import regex

from agreebase.ingest.languages.spelling import is_unspaced
from agreebase.records import Sentence, Token

_LANGUAGES_WITH_ELISION = ("fr", "it", "ca")
_WORD = regex.compile(r"[\w\p{M}]+(?:['’-][\w\p{M}]+)*|\.\.\.|\S")
_ELIDED_OR_WORD = regex.compile(r"(?i:[cdjlmnst]|\w*qu|un|\w+ll)['’](?=\w)|" + _WORD.pattern)
_NO_SPACE_BEFORE = re.compile(r"[,.…)\]”]+|-[^\W\d_][\w'’-]*|(?i:n['’]t|['’](s|re|ve|ll|d|m))")
_NO_SPACE_BEFORE_OUTSIDE_FRENCH = re.compile(r"[;:?!%»]+")
_NO_SPACE_AFTER = re.compile(r"[(\[“¿¡]|.*[^\W\d_]['’]")
_OPENS_WITH_PUNCTUATION = re.compile(r"[,.…)\]”]+(\s|$)|[。，、！？]")
_ENDS_IN_ELISION = re.compile(r"(?i)\b([cdjlmnst]|\w*qu|un|\w+ll)['’]$")


def plain_apostrophes(text: str) -> str:
    """Return the text with ' for ’, so that either apostrophe matches the other."""
    return text.replace("’", "'")


def same_text(text: str, other: str) -> bool:
    """Return whether two texts differ in nothing but the kind of their apostrophes."""
    return plain_apostrophes(text) == plain_apostrophes(other)


def count_words(text: str, limit: int) -> int:
    """Count a text's words and punctuation marks, and stop at `limit`."""
    return sum(1 for _ in itertools.islice(_WORD.finditer(text), limit))


def tokenise(source_id: str, text: str, language: str | None, cuts: Iterable[int] = ()) -> Sentence:
    """Split a text into words and punctuation.

    Args:
        source_id: The sentence's id in its file.
        text: The sentence as it is written.
        language: It decides whether an elided word, such as the French *l'*, stands alone.
        cuts: Offsets of characters, across which no word may run.
    """
    pattern = _ELIDED_OR_WORD if language in _LANGUAGES_WITH_ELISION else _WORD
    tokens: list[Token] = []
    for start, cut in itertools.pairwise(sorted({0, *cuts, len(text)})):
        # One character past the cut lets an elided word see the letter after it.
        for match in pattern.finditer(text, start, cut + 1):
            first = match.start()
            if first < cut:
                end = min(match.end(), cut)
                tokens.append(Token(len(tokens) + 1, text[first:end], first, end))
    return Sentence(source_id, text, tuple(tokens))


def split_at_spaces(source_id: str, text: str) -> Sentence:
    """Split a text as reading-time studies do, so that each word keeps its punctuation."""
    matches = enumerate(re.finditer(r"\S+", text), 1)
    tokens = tuple(Token(position, match[0], *match.span()) for position, match in matches)
    return Sentence(source_id, text, tokens)


def detokenise(
    source_id: str, words: Sequence[str], language: str | None, tags: Sequence[str] | None = None
) -> Sentence:
    """Join words into a sentence as it would be written.

    Args:
        source_id: The sentence's id in its file.
        words: Its words and punctuation marks.
        language: French keeps its space before `;`, `:`, `?` and `!`, and English after `boys'`.
        tags: Each word's part of speech, if known.
    """
    text = ""
    tokens = []
    is_joined = True  # Whether the next word follows with no space.
    is_quoting = False
    for index, word in enumerate(words):
        closes_quote = word == '"' and (is_quoting or index == len(words) - 1)
        if not (is_joined or closes_quote or _joins_previous(word, language)):
            text += " "
        tag = tags[index] if tags else None
        tokens.append(Token(index + 1, word, len(text), len(text) + len(word), upos=tag))
        text += word
        if word == '"':
            is_quoting = not closes_quote
            is_joined = is_quoting
        else:
            is_joined = _joins_next(word, language)
    return Sentence(source_id, text, tuple(tokens))


def with_written_spaces(tokenised: str, language: str | None) -> str:
    """Return a text that has a space between all its words, as it would be written."""
    return detokenise("", tokenised.split(), language).text


def joined(parts: Sequence[str], language: str | None) -> tuple[str, list[tuple[int, int]]]:
    """Return the text that some written parts make, and where each starts and ends in it.

    A space goes between two parts, except before a comma or a full stop, after an elided word, and
    in a script that has none.
    """
    text = ""
    spans = []
    for part in parts:
        if text and _needs_space(text[-30:], part, language):
            text += " "
        spans.append((len(text), len(text) + len(part)))
        text += part
    return text, spans


def _needs_space(before: str, after: str, language: str | None) -> bool:
    if _OPENS_WITH_PUNCTUATION.match(after) or _joins_previous(after, language):
        return False
    if language in _LANGUAGES_WITH_ELISION and _ENDS_IN_ELISION.search(before):
        return False
    return not (is_unspaced(before.rstrip("。，、！？")) and is_unspaced(after[0]))


def _joins_previous(word: str, language: str | None) -> bool:
    if _NO_SPACE_BEFORE.fullmatch(word):
        return True
    return language != "fr" and bool(_NO_SPACE_BEFORE_OUTSIDE_FRENCH.fullmatch(word))


def _joins_next(word: str, language: str | None) -> bool:
    if language == "en" and word.endswith(("'", "’")):
        return False
    return bool(_NO_SPACE_AFTER.fullmatch(word))


def positions_of(sentence: Sentence, start: int, end: int) -> list[int]:
    """Return the positions of the words that overlap the characters from `start` up to `end`."""
    return [
        word.position for word in sentence.tokens if word.char_start < end and word.char_end > start
    ]
