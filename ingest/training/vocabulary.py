"""A word-level tokenizer in the Hugging Face format, and the parts that its words share."""

import re
from collections import Counter
from collections.abc import Sequence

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


def learn_vocabulary(sentences: Sequence[str], size: int, *, lower_case: bool) -> Tokenizer:
    """Keep the `size` commonest words. Ties go by spelling, so that the result is repeatable."""
    splitter = word_tokenizer([], lower_case=lower_case)
    chunks = Counter(chunk for sentence in sentences for chunk in sentence.split())
    counts: Counter[str] = Counter()
    for chunk, n in chunks.items():
        for word, _ in splitter.pre_tokenizer.pre_tokenize_str(splitter.normalizer.normalize_str(chunk)):
            counts[word] += n
    words = sorted(counts, key=lambda word: (-counts[word], word))
    return word_tokenizer(words[: size - len(SPECIAL)], lower_case=lower_case)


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
        rows.append([ids.setdefault(part, len(ids)) for part in enumerate(parts if shared else parts[:1])])
    return np.array(rows, dtype=np.int64)
