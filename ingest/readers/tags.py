"""The column `word_tags`, in which a file of stimuli gives its words' tags.

A cell has each word with its part of speech, and perhaps its lemma and its features:

    The/DET ladders/NOUN/ladder/Number=Plur are/AUX/be/Number=Plur rusty/ADJ ./PUNCT

A tag goes only to the word that it spells. So a word that has been edited in the sentence alone has
no tag, and never keeps that of the word that it replaced.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from agreebase.ingest.readers.rows import Row
from agreebase.ingest.readers.words import plain_apostrophes, same_text
from agreebase.records import UPOS, Entry, Sentence, Token

TAGS_COLUMN = "word_tags"
CHECKSUM_COLUMN = "agreebase_checksum"
"""The column by which a table says that `generate` wrote it."""

_FEATURE = r"[^\s/|=]+=[^\s/|=]+"
_TAGGED_WORD = re.compile(
    rf"(?P<form>\S+?)/(?P<upos>{UPOS.replace(' ', '|')})"
    rf"(?:/(?P<lemma>[^\s/=]*))?(?:/(?P<feats>{_FEATURE}(?:\|{_FEATURE})*))?"
)


def written_tags(words: Iterable[Token]) -> str:
    """Return the cell of `word_tags` for these words."""
    tagged = []
    for word in words:
        parts = filter(None, [word.form, word.upos, word.lemma, word.feats])
        tagged.append("/".join(parts))
    return " ".join(tagged)


def read_tags(row: Row) -> list[Token]:
    """Return the words of a row's `word_tags`, which have no place in a text yet."""
    words = []
    for position, written in enumerate((row.get(TAGS_COLUMN) or "").split(), 1):
        match = _TAGGED_WORD.fullmatch(written)
        if not match:
            raise row.error(
                f"{written!r} in {TAGS_COLUMN} is not written as cats/NOUN or as "
                f"cats/NOUN/cat/Number=Plur. The parts of speech are {UPOS}",
                code="bad-tag",
            )
        lemma = match["lemma"] or None
        words.append(Token(position, match["form"], 0, 0, lemma, match["upos"], match["feats"]))
    return words


def split_as_tagged(
    source_id: str, text: str, tags: Sequence[Token], cuts: Collection[int]
) -> Sentence | None:
    """Split a text into the words of its tags, if they spell it and none runs across a cut."""
    tokens = []
    end = 0
    for word in tags:
        start = len(text) - len(text[end:].lstrip())
        end = start + len(word.form)
        if not same_text(text[start:end], word.form) or any(start < cut < end for cut in cuts):
            return None
        tokens.append(Token(word.position, text[start:end], start, end))
    return None if text[end:].strip() else Sentence(source_id, text, tuple(tokens))


def with_tags(entry: Entry, tags: Sequence[Token]) -> Entry:
    """Return the entry with these tags on the words that they spell."""
    tokens = list(entry.sentence.tokens)
    matcher = SequenceMatcher(None, _plain_forms(tokens), _plain_forms(tags), autojunk=False)
    for first_word, first_tag, n_matched in matcher.get_matching_blocks():
        for offset in range(n_matched):
            tag = tags[first_tag + offset]
            word = tokens[first_word + offset]
            tagged = word._replace(lemma=tag.lemma, upos=tag.upos, feats=tag.feats)
            tokens[first_word + offset] = tagged
    return replace(entry, sentence=replace(entry.sentence, tokens=tuple(tokens)))


def _plain_forms(words: Iterable[Token]) -> list[str]:
    return [plain_apostrophes(word.form) for word in words]
