"""A request, its Python function and its command take the same options, and mean the same."""

import inspect
import shlex
from dataclasses import fields
from pathlib import Path
from unittest import mock

import click
import numpy as np
import pytest

from agreebase import analyses, requests
from agreebase.analyses import contrast, intervene, probe, regress, slice_accuracy
from agreebase.cli.main import main
from agreebase.ingest import add, frequencies, ingest, responses
from agreebase.reports import write_report
from agreebase.reports.commands import CommandLine, words_of

from support.diagnostics import refused

HARDWARE = {
    "device": "cuda",
    "max_memory": "2 GB",
    "workers": 2,
    "cluster": "head:6379",
    "shard_size": 8,
    "trust_remote_code": True,
}
CHOSEN = {"runs": ("a b", "c"), "datasets": ("d", "e")}
WITH_EVERY_OPTION = {
    add: requests.AddRequest(
        files=("a.csv", "it's.csv"),
        dataset="d",
        phenomenon="all",
        feature="gender",
        language="fr",
        format="stimuli",
        parser="p",
        encoding="latin-2",
        update=True,
        controllers="all",
        order="any",
        columns={"good": "1", "bad": "b c"},
        lexicon=(".",),
        factors=("f", "g"),
        within="",
    ),
    frequencies: requests.FrequenciesRequest(
        files=("a.txt", "b.txt"), language="fr", encoding="latin-2", datasets=("d", "e")
    ),
    responses: requests.ResponsesRequest(
        file="it's.csv",
        dataset="d",
        columns={"value": "b c", "word": ""},
        measure="time",
        encoding="latin-2",
    ),
    ingest: requests.IngestRequest(
        model=("m", "n"),
        revision=("r",),
        adapter="lora",
        layers="0,2",
        conditions=("none", "nouns"),
        masks={"nouns": "upos = 'NOUN'"},
        where="distance > 1",
        limit=0,
        surprisal=True,
        dtype="float16",
        context="prefix",
        pll="none",
        start_token="none",
        leading_space=True,
        word_end="none",
        family="f",
        step=0,
        run="a b",
        datasets=("d", "e"),
        **HARDWARE,
    ),
    probe: requests.ProbeRequest(
        analyses=("custom",),
        layer=0,
        split="word",
        max_words=200,
        patterns=("NOUN VERB",),
        where="true",
        label="gender",
        test_where="false",
        test_dataset="f",
        device="cpu",
        **CHOSEN,
    ),
    intervene: requests.InterveneRequest(
        experiments=("heads", "layers", "patch"),
        limit=3,
        conditions=("x", "y"),
        window=2,
        top=4,
        layer=0,
        where="position < 3",
        component="neuron",
        units=(0, 5),
        **CHOSEN,
        **HARDWARE,
    ),
    analyses.inspect: requests.InspectRequest(
        analyses=("lens", "attention"), limit=3, **CHOSEN, **HARDWARE
    ),
    slice_accuracy: requests.SliceRequest(
        by=("bins(distance, 3)", "value"),
        where="true",
        within="",
        score="target",
        pivot="run",
        measure="margin",
        **CHOSEN,
    ),
    contrast: requests.ContrastRequest(
        factors=("f", "g"),
        where="true",
        within="frame",
        score="target",
        references={"f": "low"},
        measure="accuracy",
        **CHOSEN,
    ),
    regress: requests.RegressRequest(
        formula="y ~ x + (1|g)",
        relation="item_words",
        where="true",
        within="frame",
        score="target",
        **CHOSEN,
    ),
    write_report: requests.ReportRequest(path="a.html", figures="figures", raw=True, **CHOSEN),
}
ONLY_IN_PYTHON = {"warehouse", "progress", "model", "tokenizer", "vocabulary"}
each_request = pytest.mark.parametrize(
    ("function", "asked"), WITH_EVERY_OPTION.items(), ids=lambda value: type(value).__name__
)


def as_text(value):
    """Click gives paths, tuples and text with commas, where a request has its own types."""
    if isinstance(value, dict):
        value = [f"{name}={inner}" for name, inner in value.items()]
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


@each_request
def test_a_function_names_each_field_of_its_request_and_nothing_else(function, asked):
    names = {field.name for field in fields(asked)}
    assert set(asked.arguments()) == names, "this test's request must set every field"
    assert set(inspect.signature(function).parameters) - ONLY_IN_PYTHON == names - ONLY_IN_PYTHON


@each_request
def test_a_request_as_a_command_gives_each_option_its_value(function, asked):
    _, name, *words = shlex.split(CommandLine().requests([asked]))
    assert [name, *words] == words_of(asked)
    root = click.Context(main, **main.context_settings)
    parsed = main.get_command(root, name).make_context(name, words, parent=root).params
    for option, value in asked.arguments().items():
        assert as_text(parsed[option]) == as_text(value), option


@each_request
def test_a_request_as_python_calls_its_function(function, asked):
    spy = mock.create_autospec(function)
    eval(asked.as_python(), {function.__name__: spy, "warehouse": "here"})
    spy.assert_called_once_with("here", **asked.arguments())


@pytest.mark.parametrize("function", [add, ingest, probe, intervene, analyses.inspect])
def test_a_jobs_request_comes_back_from_json(function):
    asked = WITH_EVERY_OPTION[function]
    assert requests.Request.from_json(asked.to_json()) == asked


@pytest.mark.parametrize("limit", [np.int64(3000), 3e3])
def test_any_whole_number_is_stored_as_an_integer(limit):
    assert '"limit": 3000,' in requests.IngestRequest(limit=limit).to_json()


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"limit": -1}, "bad-number"),
        ({"limit": "5"}, "bad-number"),
        ({"limit": 2.5}, "bad-number"),
        ({"shard_size": 0}, "bad-number"),
        ({"dtype": "float8"}, "unknown-choice"),
        ({"run": " "}, "empty-name"),
        ({"layers": "some"}, "bad-layers"),
        ({"max_memory": "20"}, "bad-size"),
    ],
)
def test_a_python_user_is_refused_in_pythons_terms(filled, options, code):
    with refused(code) as raised:
        ingest(filled, **options)
    assert "--" not in str(raised.value)


def test_a_mistyped_keyword_is_an_error_of_the_function_that_was_called(warehouse):
    with pytest.raises(TypeError, match=r"ingest\(\) got an unexpected keyword argument 'layer'"):
        ingest(warehouse, layer="last")


def test_one_error_is_spelt_for_each_reader(warehouse, cli):
    Path("a.csv").write_text("good,bad\nThe keys are here,The keys is here\n")
    add(warehouse, "a.csv")
    assert "--model openai-community/gpt2" in cli.error("ingest")
    with refused("not-french") as raised:
        ingest(warehouse)
    assert "model='openai-community/gpt2'" in str(raised.value)
