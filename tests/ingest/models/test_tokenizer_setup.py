"""A model reads the same pieces each time, from its own start. No warning of them is hidden."""

import logging
import shutil
from pathlib import Path
from unittest import mock

import pytest
import torch
import transformers
from tokenizers import processors

from agreebase.ingest.models.loading import LoadedModel
from agreebase.ingest.models.tokenizer_setup import tokenizer_for
from agreebase.ingest.scoring.causal.backend import CausalBackend

from support import slow, tiny
from support.causal import TASKS, backend_and_reference, load
from support.tasks import Outcome, task_of


def test_dropout_is_turned_off(model_folder):
    with_dropout = tiny.with_dropout(shutil.copytree(model_folder(), Path("dropout")))
    assert Outcome(load(with_dropout), TASKS).logps == Outcome(load(model_folder()), TASKS).logps


@pytest.mark.parametrize(
    ("configured", "start"), [("<s>", "<s>"), ("a", "</s>"), (None, "</s>"), (99_999, "</s>")]
)
def test_a_configured_start_is_used_only_if_it_is_no_ordinary_piece(configured, start):
    tokenizer = tiny.tokenizer("bytes")
    tokenizer.bos_token = None
    piece = tokenizer.get_vocab()[configured] if isinstance(configured, str) else configured
    found = tokenizer_for(tokenizer, mock.Mock(bos_token_id=piece), "mine")
    assert tokenizer.convert_ids_to_tokens(found.start_ids) == [start]


def test_a_start_of_several_tokens_is_kept_whole():
    tokenizer = tiny.tokenizer("bytes")
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="</s> <s> $A", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    model = tiny.model("llama", len(tokenizer))
    loaded = LoadedModel(model, tokenizer_for(tokenizer, model.config, "mine"), torch.device("cpu"))
    found = Outcome(CausalBackend(loaded, "mine", "float32"), TASKS).logps
    reference = slow.Slow(model, tokenizer, start=[2, 1])
    for task in TASKS:
        for variant in task.variants:
            expected = reference.score(task, variant.words)
            assert found[task.item_id, variant.name] == pytest.approx(expected, abs=3e-4)
    after_one_token = slow.Slow(model, tokenizer).margin(TASKS[0])
    assert reference.margin(TASKS[0]) != pytest.approx(after_one_token, abs=1e-2)


@pytest.fixture(scope="module")
def llama():
    return backend_and_reference("llama")


@pytest.mark.parametrize(
    ("words", "wrong_form", "separator"),
    [
        (["她", "养了两", "只"], "本", ""),
        (["庭に", "犬が", "いる"], "ある", ""),
        (["ฉัน", "เห็น", "เขา"], "มัน", ""),
        (["선생님이", "집에", "가신다"], "간다", " "),
        (["Кошки", "тут", "спят"], "спит", " "),
    ],
)
def test_a_form_has_an_end_term_only_in_a_script_with_spaces(llama, words, wrong_form, separator):
    backend, reference = llama
    text = separator.join(words)
    spans = [(text.index(word), text.index(word) + len(word)) for word in words]
    task = task_of("a b {c|d}")._replace(text=text, spans=spans, wrong_form=wrong_form)
    expected = reference.score(task)  # The two forms' log-probabilities, then their end terms.
    assert all(expected[2:])
    if not separator:
        expected[2:] = [0, 0]
    assert Outcome(backend, [task]).logps[1, "none"] == pytest.approx(expected, abs=3e-4)


@pytest.mark.slow
def test_the_librarys_warning_of_wrong_pieces_is_shown_with_the_figures(
    filled, model_folder, cli, monkeypatch
):
    from_pretrained = transformers.AutoTokenizer.from_pretrained

    def load_and_warn(*args, **options):
        logger = logging.getLogger("transformers.tokenization")
        logger.warning("An incorrect regex pattern: set fix_mistral_regex.")
        logger.warning("Something is deprecated.")
        return from_pretrained(*args, **options)

    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", load_and_warn)
    ingested = cli("ingest", "--model", model_folder(), "--layers", "none", "--conditions", "none")
    assert "doubtful-tokenizer" in ingested.codes
    for result in (ingested, cli("slice"), cli("sql", "table2")):
        assert "An incorrect regex pattern" in result.stderr
        assert "deprecated" not in result.stderr
