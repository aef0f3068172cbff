"""The words of many texts, where each distinct chunk between two spaces is cut into words only once."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agreebase.ingest.arrays import Ragged


def numbered_words(
    texts: Sequence[str], cut: Callable[[str], Sequence[str]]
) -> tuple[list[str], Ragged]:
    """The distinct words, and each text's words as places among them. `cut` gives the words of a chunk."""
    chunks = pc.split_pattern(pa.array(texts, pa.large_string()), " ")
    distinct = chunks.flatten().dictionary_encode()
    found = list(map(cut, distinct.dictionary.to_pylist()))
    words = pa.array(
        list(itertools.chain.from_iterable(found)), pa.large_string()
    ).dictionary_encode()
    of_distinct = Ragged.of_lengths(
        words.indices.to_numpy(), np.fromiter(map(len, found), np.int64)
    )
    of_chunks = of_distinct[distinct.indices.to_numpy()]
    return words.dictionary.to_pylist(), Ragged(
        of_chunks.values, of_chunks.offsets[chunks.offsets.to_numpy()]
    )
