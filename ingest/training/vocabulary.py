"""A word-level tokenizer in the Hugging Face format, and the parts that its words share."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache

import numpy as np
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

from agreebase.ingest.arrays import Integers

SPECIAL = ("<unk>", "<bos>", "<eos>")
UNKNOWN, START, END = range(3)
"""The ids of the special tokens."""

_WORD = r"[\p{L}\p{M}]+'?|\p{N}+|\.\.\.|[^\s\p{L}\p{M}\p{N}]"
"""An elided word keeps its apostrophe (qu', l'), and a hyphen is a word of its own."""
_PLAIN_SPELLINGS = {
    "[’ʼ]": "'",
    "œ": "oe",
    "Œ": "Oe",
    "…": "...",
    "[«»“”]": '"',
    "--|–": "—",
    "\u00ad": "",  # The soft hyphen.
}
_INFLECTION = re.compile(r"(?<=...)(?:e?s?|x)$")


def word_tokenizer(words: Sequence[str], *, lower_case: bool) -> Tokenizer:
    """Return a tokenizer that knows the special tokens and then `words`, in that order.

    It puts the start token before a text, and with `lower_case` it ignores capitals.
    """
    ids = {word: index for index, word in enumerate([*SPECIAL, *words])}
    steps: list[normalizers.Normalizer] = [normalizers.NFC()]
    for pattern, plain in _PLAIN_SPELLINGS.items():
        steps.append(normalizers.Replace(Regex(pattern), plain))
    if lower_case:
        steps.append(normalizers.Lowercase())

    tokenizer = Tokenizer(models.WordLevel(ids, unk_token=SPECIAL[UNKNOWN]))
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_WORD), "removed", invert=True)
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{SPECIAL[START]} $A", special_tokens=[(SPECIAL[START], START)]
    )
    return tokenizer


@cache
def word_cutter(lower_case: bool) -> Callable[[str], tuple[str, ...]]:
    """Return a function that cuts what stands between two spaces into the tokenizer's words.

    None of the tokenizer's rules reaches across a space, so its answers can be remembered.
    """
    tokenizer = word_tokenizer([], lower_case=lower_case)
    normalise = tokenizer.normalizer.normalize_str
    cut = tokenizer.pre_tokenizer.pre_tokenize_str

    @lru_cache(maxsize=2**19)
    def words(chunk: str) -> tuple[str, ...]:
        return tuple(sys.intern(word) for word, _ in cut(normalise(chunk)))

    return words


def commonest(counts: Mapping[str, int], size: int) -> list[str]:
    """Return the words that, with the special tokens, fill a vocabulary of `size`.

    Ties go by spelling, so that the result is repeatable.
    """
    words = [word for word, count in counts.items() if count and word not in SPECIAL]
    words.sort(key=lambda word: (-counts[word], word))
    return words[: size - len(SPECIAL)]


def word_parts(tokenizer: Tokenizer, *, shared: bool) -> Integers:
    """Return the ids of the vectors that sum to each word's embedding, as (words, parts).

    With `shared`, the parts are the word, its last one, two and three letters, and its stem, so
    that a rare plural borrows from the other plurals and from its singular. Without it, the word is
    its only part.
    """
    ids: dict[tuple[int, str], int] = {}  # By the kind of part, and its letters.
    rows = []
    for word_id in range(tokenizer.get_vocab_size()):
        word = tokenizer.id_to_token(word_id) or ""
        parts = [word]
        if shared:
            parts += [word[-1:], word[-2:], word[-3:], _INFLECTION.sub("", word, count=1)]
        rows.append([ids.setdefault(part, len(ids)) for part in enumerate(parts)])
    return np.array(rows, dtype=np.int64)
