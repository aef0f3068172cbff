"""A word-level tokenizer in the Hugging Face format, and the parts that its words share."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache

import numpy as np
import numpy.typing as npt
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

SPECIAL = ("<unk>", "<bos>", "<eos>")
UNKNOWN, START, END = range(3)

# An elided word keeps its apostrophe (qu', l'); a hyphen is a word of its own.
_WORD = r"[\p{L}\p{M}]+'?|\p{N}+|\.\.\.|[^\s\p{L}\p{M}\p{N}]"
_FOLDED = {"[’ʼ]": "'", "œ": "oe", "Œ": "Oe", "…": "...", "[«»“”]": '"', "--|–": "—", "\u00ad": ""}
_INFLECTION = re.compile(r"(?<=...)(?:e?s?|x)$")


def word_tokenizer(words: Sequence[str], *, lower_case: bool) -> Tokenizer:
    """A tokenizer that knows `words`, and puts the start token first."""
    ids = {word: index for index, word in enumerate([*SPECIAL, *words])}
    tokenizer = Tokenizer(models.WordLevel(ids, unk_token=SPECIAL[UNKNOWN]))
    folds = [normalizers.Replace(Regex(pattern), plain) for pattern, plain in _FOLDED.items()]
    case = [normalizers.Lowercase()] if lower_case else []
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), *folds, *case])
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_WORD), "removed", invert=True)
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{SPECIAL[START]} $A", special_tokens=[(SPECIAL[START], START)]
    )
    return tokenizer


@cache
def word_cutter(lower_case: bool) -> Callable[[str], tuple[str, ...]]:
    """A function from what stands between two spaces to the tokenizer's words. No rule reaches across a space."""
    tokenizer = word_tokenizer([], lower_case=lower_case)
    normalise, cut = tokenizer.normalizer.normalize_str, tokenizer.pre_tokenizer.pre_tokenize_str

    @lru_cache(maxsize=2**19)
    def words(chunk: str) -> tuple[str, ...]:
        return tuple(sys.intern(word) for word, _ in cut(normalise(chunk)))

    return words


def commonest(counts: Mapping[str, int], size: int) -> list[str]:
    """The words that fill a vocabulary of `size`. Ties go by spelling, so that the result is repeatable."""
    words = (word for word, n in counts.items() if n and word not in SPECIAL)
    return sorted(words, key=lambda word: (-counts[word], word))[: size - len(SPECIAL)]


def word_parts(tokenizer: Tokenizer, *, shared: bool) -> npt.NDArray[np.int64]:
    """For each word, the ids of the vectors that sum to its embedding: (words, parts).

    With `shared`, these are the word, its last one, two and three letters and its stem, so that a rare
    plural borrows from the other plurals and from its singular.
    """
    ids: dict[tuple[int, str], int] = {}
    rows = []
    for index in range(tokenizer.get_vocab_size()):
        word = tokenizer.id_to_token(index) or ""
        parts = [word, word[-1:], word[-2:], word[-3:], _INFLECTION.sub("", word, count=1)]
        rows.append(
            [ids.setdefault(part, len(ids)) for part in enumerate(parts if shared else parts[:1])]
        )
    return np.array(rows, dtype=np.int64)
