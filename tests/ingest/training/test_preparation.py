"""The fast ways of cutting, excluding and packing text, against the obvious ones."""

import hashlib
import random
import re

import numpy as np
import pytest

from agreebase.ingest.languages.text import split_sentences
from agreebase.ingest.training import corpus, preparation
from agreebase.ingest.training.cutting import cut_sentences
from agreebase.ingest.training.preparation import Exclusions, prepare
from agreebase.ingest.training.vocabulary import END

from support import slow_training


def awkward_paragraphs(n):
    """Return paragraphs of abbreviations, quotation marks and odd letters, in any order."""
    abbreviations = ["M", "Mme", "No", "no", "etc", "U.S.A", "J.-C", "p", "Art"]
    words = ["12", "3", "mot", "Paul", "Été", "qu’il", "cœur"]
    oddities = ["ΟΔΟΣ", "İ", "Ⅳ", "中", "e\u0301", "<eos>", "_", "\u00ad"]
    marks = [*".. ...!?…»«\"'()[]—–-%¿“”,", "...", "--"]
    spaces = [*" " * 25, "\u00a0", "\t"]
    pieces = abbreviations + words + oddities + marks + spaces
    draw = random.Random(0)
    return ["".join(draw.choices(pieces, k=draw.randint(0, 40))) for _ in range(n)]


@pytest.mark.parametrize("language", ["fr", "en"])
def test_remembered_junctions_cut_as_the_splitter_does(language):
    long = ["Il dort. M. Paul aussi ! " * 500, "Ici. " + "Sans fin " * 1500 + "là. Oui."]
    for paragraph in [*awkward_paragraphs(3000), *long]:
        assert cut_sentences(paragraph, language) == list(split_sentences(paragraph, language))


def test_hashed_ngrams_find_what_a_search_does():
    draw = random.Random(0)
    words = ["le", "Œuf,", "oeuf", "là", "1"]
    texts = [" ".join(draw.choices(words, k=draw.randint(0, 16))) for _ in range(400)]
    long_texts = [text for text in texts if len(text) > 35]
    excluded = ["", "12", "là le là", *long_texts[:12]]
    overlaps = Exclusions(excluded).overlap(texts)
    assert overlaps.tolist() == [slow_training.overlaps(text, excluded) for text in texts]
    assert 0.1 < overlaps.mean() < 0.9
    assert not Exclusions(excluded).overlap(["", "là le", "là"]).any()


def assert_holds(found, rows, repeats):
    """Assert that a corpus has these sentences of ids, each repeated so often."""
    lengths = [len(row) for row in rows]
    ids = np.concatenate(rows, dtype=np.int32)
    assert found.sentences.lengths.tolist() == lengths
    content = ids.tobytes() + np.array(repeats).tobytes()
    assert found.fingerprint() == hashlib.sha256(content).hexdigest()
    one_pass = np.concatenate([row * n for row, n in zip(rows, repeats, strict=True)])
    counts = np.bincount(one_pass, minlength=found.n_words)
    np.testing.assert_allclose(found.word_shares(), counts / counts.sum())


def times_read(sentence):
    if "que" in sentence:
        return 3
    return 2 if "ont" in sentence else 1


@pytest.mark.parametrize(
    ("name", "block_size"), [pytest.param("small", 9000, marks=pytest.mark.slow), ("paper", 10**6)]
)
def test_text_read_in_blocks_gives_the_tokenizers_own_stream(
    sentences, tiny_presets, monkeypatch, name, block_size
):
    monkeypatch.setattr(preparation, "_BLOCK_CHARACTERS", block_size)
    monkeypatch.setattr(corpus, "_SENTENCES_AT_ONCE", 100)
    preset = tiny_presets[name]
    paragraphs = sentences + awkward_paragraphs(300)
    excluded = sentences[:3]
    upsampling = [(re.compile("que"), 3), (re.compile("ont"), 2)]
    text = prepare(paragraphs, preset, Exclusions(excluded), upsampling)

    kept = [
        paragraph for paragraph in paragraphs if not slow_training.overlaps(paragraph, excluded)
    ]
    training, validation = slow_training.split(kept)
    tokenizer = slow_training.tokenizer_of(training, preset)
    assert text.n_excluded_paragraphs == len(paragraphs) - len(kept)
    assert text.tokenizer.to_str() == tokenizer.to_str()
    assert text.training.n_words == text.validation.n_words == tokenizer.get_vocab_size()

    held_out_rows = [[*tokenizer.encode(sentence).ids, END] for sentence in validation]
    assert_holds(text.validation, held_out_rows, [1] * len(validation))
    rows = [[*tokenizer.encode(sentence).ids, END] for sentence in training]
    repeats = [times_read(sentence) for sentence in training]
    assert_holds(text.training, rows, repeats)

    for n_rows, context in ((4, 50), (1, 9)):
        batches = text.training.batches(n_rows, context, (7, 1))
        found = [np.dstack([batch.inputs, batch.targets, batch.positions]) for batch in batches]
        expected = list(slow_training.batches(rows, repeats, n_rows, context, (7, 1)))
        np.testing.assert_array_equal(found, expected)
