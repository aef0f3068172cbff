"""Training's fast parts, written in the obvious way."""

import re
import unicodedata
import zlib
from collections import Counter

import numpy as np
import torch

from agreebase.ingest.languages.sentences import split_sentences
from agreebase.ingest.training.vocabulary import END, SPECIAL, word_tokenizer


def overlaps(paragraph, excluded):
    def words(text):
        return re.findall(
            r"[^\W\d_]+", unicodedata.normalize("NFC", text).lower().replace("œ", "oe")
        )

    runs = (
        own[at : at + 8]
        for own in map(words, excluded)
        if own
        for at in range(max(1, len(own) - 7))
    )
    return any(" ".join(["", *run, ""]) in " ".join(["", *words(paragraph), ""]) for run in runs)


def split(paragraphs, language="fr"):
    """The training and the validation sentences."""
    sentences = [own for paragraph in paragraphs for own in split_sentences(paragraph, language)]
    one_in = max(20, len(" ".join(sentences).split()) // 60_000)
    held_out = {own for own in sentences if zlib.crc32(own.encode()) % one_in == 0}
    return [own for own in sentences if own not in held_out], [
        own for own in sentences if own in held_out
    ]


def tokenizer_of(sentences, preset):
    cutter = word_tokenizer([], lower_case=preset.is_frugal)
    normal = map(cutter.normalizer.normalize_str, sentences)
    counts = Counter(
        word for own in normal for word, _ in cutter.pre_tokenizer.pre_tokenize_str(own)
    )
    words = sorted(counts, key=lambda word: (-counts[word], word))
    return word_tokenizer(words[: preset.n_words - len(SPECIAL)], lower_case=preset.is_frugal)


def batches(sentences, repeats, n_rows, context, seed):
    """Each is a list of rows, and a row is a list of (input, target, position)."""
    queue = (
        np.random.default_rng(seed)
        .permutation(np.repeat(np.arange(len(repeats)), repeats))
        .tolist()
    )
    while queue:
        rows, waiting = [[] for _ in range(n_rows)], []
        while queue and len(waiting) < n_rows:
            ids, row = sentences[sentence := queue.pop(0)][: context + 1], min(rows, key=len)
            if len(row) + len(ids) - 1 > context:
                waiting.append(sentence)
            else:
                row += zip(ids[:-1], ids[1:], range(len(ids) - 1), strict=True)
        queue = waiting + queue
        yield [row + [(END, -1, 0)] * (context - len(row)) for row in rows]


def losses(network, batch, word_shares=None):
    """One sentence at a time, with all its logits. With `word_shares`, the words that the batch lacks have none."""
    embeddings = network.vectors.weight[network.parts].sum(dim=1)
    is_real, bias = batch.targets >= 0, torch.zeros(len(embeddings))
    if word_shares is not None:
        bias -= torch.inf
        for word in {*batch.inputs.flat, *batch.targets[is_real]}:
            bias[word] = -np.log(1 - np.exp(-is_real.sum() * word_shares[word]))
    starts = np.flatnonzero(batch.positions[is_real] == 0)[1:]
    found = []
    for inputs, targets in zip(
        *(np.split(own[is_real], starts) for own in (batch.inputs, batch.targets)), strict=True
    ):
        states = network.body(inputs_embeds=embeddings[inputs][None]).last_hidden_state[0]
        found.append(
            -(states @ embeddings.T + bias).log_softmax(dim=1)[range(len(targets)), targets]
        )
    return torch.cat(found)
