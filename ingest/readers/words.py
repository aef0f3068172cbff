"""Between a sentence as written and its words, for sources that give only one of the two."""

import itertools
import re
from collections.abc import Iterable, Sequence

import regex

from agreebase.records import Sentence, Token

_ELIDING = ("fr", "it", "ca")
_WORD = r"[\w\p{M}]+(?:['’-][\w\p{M}]+)*|\.\.\.|\S"
_ELIDED = r"(?i:[cdjlmnst]|\w*qu|un|\w+ll)['’](?=\w)"
_PATTERNS = {False: regex.compile(_WORD), True: regex.compile(f"{_ELIDED}|{_WORD}")}
_NO_SPACE_BEFORE = re.compile(r"[,.…)\]”]+|-[^\W\d_][\w'’-]*|(?i:n['’]t|['’](s|re|ve|ll|d|m))")
_NO_SPACE_BEFORE_OUTSIDE_FRENCH = re.compile(r"[;:?!%»]+")
_NO_SPACE_AFTER = re.compile(r"[(\[“¿¡]|.*[^\W\d_]['’]")


def plain_apostrophes(text: str) -> str:
    """For comparing: either apostrophe matches the other."""
    return text.replace("’", "'")


def count_words(text: str, limit: int) -> int:
    """Words and punctuation, of which no more than `limit` are looked at."""
    return sum(1 for _ in itertools.islice(_PATTERNS[False].finditer(text), limit))


def tokenise(source_id: str, text: str, language: str | None, cuts: Iterable[int] = ()) -> Sentence:
    """Split into words and punctuation. No word runs across one of the character offsets in `cuts`."""
    pattern = _PATTERNS[language in _ELIDING]
    bounds = sorted({0, *cuts, len(text)})
    spans = []
    for start, end in itertools.pairwise(bounds):
        # One character past the cut lets an elided word see the letter after it.
        spans += [
            (m.start(), min(m.end(), end))
            for m in pattern.finditer(text, start, end + 1)
            if m.start() < end
        ]
    tokens = (
        Token(position, text[start:end], start, end)
        for position, (start, end) in enumerate(spans, 1)
    )
    return Sentence(source_id, text, tuple(tokens))


def between_spaces(source_id: str, text: str) -> Sentence:
    """Words as reading-time studies have them, with their punctuation."""
    words = enumerate(re.finditer(r"\S+", text), 1)
    return Sentence(
        source_id, text, tuple(Token(position, word[0], *word.span()) for position, word in words)
    )


def detokenise(
    source_id: str, words: Sequence[str], language: str | None, tags: Sequence[str] | None = None
) -> Sentence:
    """Join words as they are written. French keeps its space before `;`, `:`, `?` and `!`."""
    text, is_joined, is_quoting = "", True, False
    tokens = []
    for index, word in enumerate(words):
        is_closing = word == '"' and (is_quoting or index == len(words) - 1)
        if not (
            is_joined
            or is_closing
            or _NO_SPACE_BEFORE.fullmatch(word)
            or (language != "fr" and _NO_SPACE_BEFORE_OUTSIDE_FRENCH.fullmatch(word))
        ):
            text += " "
        tokens.append(
            Token(
                index + 1,
                word,
                len(text),
                len(text) + len(word),
                upos=tags[index] if tags else None,
            )
        )
        text += word
        if word == '"':
            is_quoting = is_joined = not is_closing
        else:
            is_joined = bool(_NO_SPACE_AFTER.fullmatch(word)) and not (
                language == "en" and word[-1] in "'’"
            )
    return Sentence(source_id, text, tuple(tokens))


def positions_of(sentence: Sentence, start: int, end: int) -> list[int]:
    """The words that overlap a span of characters."""
    return [
        word.position for word in sentence.tokens if word.char_start < end and word.char_end > start
    ]
