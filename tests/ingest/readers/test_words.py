"""Between a text and its words."""

from hypothesis import given
from hypothesis import strategies as st

from agreebase.ingest.readers.words import detokenise, tokenise

from support.reading import SEEDED, WORDS


@SEEDED
@given(st.lists(WORDS, min_size=1, max_size=8), st.sampled_from(["fr", "en", None]))
def test_words_always_point_at_their_characters(words, language):
    joined = detokenise("1", words, language)
    assert characters_of_words(joined) == words
    split = tokenise("1", joined.text, language)
    assert "".join(characters_of_words(split)) == "".join(words)


def characters_of_words(sentence):
    return [sentence.text[word.char_start : word.char_end] for word in sentence.tokens]
