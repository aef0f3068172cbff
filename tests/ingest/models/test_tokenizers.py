"""A model reads the same pieces each time, from its own start, and nothing that is said against them is hidden."""

import json
import logging
import shutil
import sys
from pathlib import Path
from unittest import mock

import huggingface_hub
import pytest
import torch
import transformers
from tokenizers import processors

from agreebase.ingest import ingest
from agreebase.ingest.models.loading import LoadedModel
from agreebase.ingest.models.tokenizer_setup import tokenizer_for
from agreebase.ingest.scoring.causal.backend import CausalBackend

from support import slow, tiny
from support.causal import TASKS, backend_and_reference
from support.tasks import Outcome, task_of

PLAIN = ["--layers", "none", "--conditions", "none"]


def backend_with(tokenizer, model):
    loaded = LoadedModel(model, tokenizer_for(tokenizer, model.config, "mine"), torch.device("cpu"))
    return CausalBackend(loaded, "mine", "float32")


def test_dropout_is_turned_off(filled, model_folder):
    ingest(filled, model_folder(), run="plain", layers="none")
    ingest(
        filled, tiny.with_dropout(shutil.copytree(model_folder(), Path("dropout"))), layers="none"
    )
    margins = dict(
        filled.query(
            "select run, list(margin order by item_id, condition) from predictions group by 1"
        ).rows()
    )
    assert margins["dropout"] == margins["plain"]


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
    reference = slow.Slow(model, tokenizer, start=[2, 1])
    found = Outcome(backend_with(tokenizer, model), TASKS).logps
    for task in TASKS:
        for variant in task.variants:
            assert found[task.item_id, variant.name] == pytest.approx(
                reference.score(task, variant.words), abs=3e-4
            )
    assert reference.margin(TASKS[0]) != pytest.approx(
        slow.Slow(model, tokenizer).margin(TASKS[0]), abs=1e-2
    )


@pytest.mark.parametrize(
    ("words", "is_spaced"),
    [
        (["她", "养了两", "只", "本"], False),
        (["庭に", "犬が", "いる", "ある"], False),
        (["ฉัน", "เห็น", "เขา", "มัน"], False),
        (["선생님이", "집에", "가신다", "간다"], True),
        (["Кошки", "тут", "спят", "спит"], True),
    ],
)
def test_a_form_has_an_end_term_only_in_a_script_with_spaces(words, is_spaced):
    space = " " * is_spaced
    text, spans = space.join(words[:3]), []
    for word in words[:3]:
        spans.append((text.index(word), text.index(word) + len(word)))
    task = task_of("a b {c|d}")._replace(text=text, spans=spans, wrong_form=words[3])
    backend, reference = backend_and_reference("llama")
    expected = reference.score(task)
    assert all(expected[2:])
    expected[2:] = expected[2:] if is_spaced else [0, 0]
    assert Outcome(backend, [task]).logps[1, "none"] == pytest.approx(expected, abs=3e-4)


def test_the_librarys_warning_of_wrong_pieces_is_shown_with_the_figures(
    filled, model_folder, cli, monkeypatch
):
    load = transformers.AutoTokenizer.from_pretrained

    def load_and_warn(*args, **options):
        logging.getLogger("transformers.tokenization").warning(
            "An incorrect regex pattern: set fix_mistral_regex."
        )
        logging.getLogger("transformers.tokenization").warning("Something is deprecated.")
        return load(*args, **options)

    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", load_and_warn)
    for words in (["ingest", "--model", model_folder(), *PLAIN], ["slice"], ["sql", "table2"]):
        told = cli(*words).stderr
        assert "may be tokenized wrongly. transformers says: An incorrect regex pattern" in told
        assert "deprecated" not in told


def test_a_gated_model_says_what_to_do(filled, cli, monkeypatch):
    refusal = huggingface_hub.errors.GatedRepoError("403", response=mock.MagicMock())
    monkeypatch.setattr(huggingface_hub, "snapshot_download", mock.Mock(side_effect=refusal))
    assert "Accept its terms" in cli.error("ingest", "--model", "lab/gated")


def test_a_model_that_needs_another_package_names_it(filled, model_folder, cli, monkeypatch):
    config = shutil.copytree(model_folder(), Path("mine")) / "config.json"
    config.write_text(
        json.dumps(
            json.loads(config.read_text()) | {"quantization_config": {"quant_method": "hqq"}}
        )
    )
    monkeypatch.setitem(sys.modules, "hqq", None)
    assert "hqq" in cli.error("ingest", "--model", "mine").lower()
    missing = ModuleNotFoundError(name="tiktoken.load")
    monkeypatch.setattr(
        transformers.AutoTokenizer, "from_pretrained", mock.Mock(side_effect=missing)
    )
    assert "pip install tiktoken" in cli.error("ingest", "--model", model_folder())
