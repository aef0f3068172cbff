"""Training's fast parts, written in the obvious way."""

import re
import unicodedata
import zlib
from collections import Counter

import numpy as np
import torch

from agreebase.ingest.languages.text import split_sentences
from agreebase.ingest.training.vocabulary import END, SPECIAL, word_tokenizer


def overlaps(paragraph, excluded):
    """Return whether a paragraph has 8 words in a row of a sentence, or all of a shorter one."""
    text = f" {' '.join(_words(paragraph))} "
    for words in map(_words, excluded):
        for start in range(max(1, len(words) - 7)):
            if words and f" {' '.join(words[start : start + 8])} " in text:
                return True
    return False


def _words(text):
    return re.findall(r"[^\W\d_]+", unicodedata.normalize("NFC", text).lower().replace("œ", "oe"))


def split(paragraphs, language="fr"):
    """Return the training and the validation sentences."""
    sentences = []
    for paragraph in paragraphs:
        sentences += split_sentences(paragraph, language)
    one_in = max(20, len(" ".join(sentences).split()) // 60_000)
    training = []
    validation = []
    for sentence in sentences:
        side = validation if zlib.crc32(sentence.encode()) % one_in == 0 else training
        side.append(sentence)
    return training, validation


def tokenizer_of(sentences, preset):
    """Return the tokenizer that knows the commonest words of these sentences."""
    empty = word_tokenizer([], lower_case=preset.is_frugal)
    counts = Counter()
    for sentence in sentences:
        normalised = empty.normalizer.normalize_str(sentence)
        counts.update(word for word, _ in empty.pre_tokenizer.pre_tokenize_str(normalised))
    words = sorted(counts, key=lambda word: (-counts[word], word))
    return word_tokenizer(words[: preset.n_words - len(SPECIAL)], lower_case=preset.is_frugal)


def batches(sentences, repeats, n_rows, context, seed):
    """Yield the batches of one pass, each as rows of (input, target, position)."""
    drawn = np.repeat(np.arange(len(repeats)), repeats)
    queue = np.random.default_rng(seed).permutation(drawn).tolist()
    while queue:
        rows = [[] for _ in range(n_rows)]
        waiting = []
        while queue and len(waiting) < n_rows:
            sentence = queue.pop(0)
            ids = sentences[sentence][: context + 1]
            row = min(rows, key=len)
            if len(row) + len(ids) - 1 > context:
                waiting.append(sentence)
            else:
                row += zip(ids[:-1], ids[1:], range(len(ids) - 1), strict=True)
        queue = waiting + queue
        yield [row + [(END, -1, 0)] * (context - len(row)) for row in rows]


def losses(network, batch, word_shares=None):
    """Return each token's loss, from one sentence at a time and all its logits.

    With `word_shares`, the words that the batch lacks have no logit.
    """
    embeddings = network.vectors.weight[network.parts].sum(dim=1)
    is_real = batch.targets >= 0
    bias = torch.zeros(len(embeddings))
    if word_shares is not None:
        bias -= torch.inf
        for word in {*batch.inputs.flat, *batch.targets[is_real]}:
            bias[word] = -np.log(1 - np.exp(-is_real.sum() * word_shares[word]))

    starts = np.flatnonzero(batch.positions[is_real] == 0)[1:]
    all_inputs = np.split(batch.inputs[is_real], starts)
    all_targets = np.split(batch.targets[is_real], starts)
    by_sentence = []
    for inputs, targets in zip(all_inputs, all_targets, strict=True):
        states = network.body(inputs_embeds=embeddings[inputs][None]).last_hidden_state[0]
        log_probabilities = (states @ embeddings.T + bias).log_softmax(dim=1)
        by_sentence.append(-log_probabilities[range(len(targets)), targets])
    return torch.cat(by_sentence)
