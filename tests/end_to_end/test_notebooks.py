"""In a notebook, jobs show their progress, and results show their summaries."""

import html
import pickle
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from agreebase.analyses import Study, intervene
from agreebase.ingest import add, generate, ingest, score
from agreebase.progress import IN_NOTEBOOKS, SILENT
from agreebase.reports.page import Report

HOSTILE = "<img src=x>"


def as_shell(monkeypatch, **attributes):
    monkeypatch.setitem(
        sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(**attributes))
    )


def shown(result):
    """The text that IPython shows, once the page is found to escape what the user wrote."""
    lines = []
    result._repr_pretty_(SimpleNamespace(text=lines.append), False)
    page = result._repr_html_()
    assert HOSTILE not in page
    assert (html.escape(HOSTILE) in page) == (HOSTILE in lines[0])
    return lines[0]


@pytest.mark.slow
def test_progress_shows_unasked_only_in_a_kernel(filled, model_folder, monkeypatch, capsys):
    folder = model_folder()
    IN_NOTEBOOKS.note("A script is silent.")
    as_shell(monkeypatch)
    IN_NOTEBOOKS.note("IPython in a terminal is no notebook.")
    as_shell(monkeypatch, kernel=object())
    ingest(filled, folder, limit=2, conditions="none", layers="1", progress=SILENT)
    assert not capsys.readouterr().out
    ingest(filled, folder, limit=4, conditions="none", layers="1")
    assert re.search("Layers 1 will take.*scoring llama: 100%", capsys.readouterr().out, re.DOTALL)


@pytest.mark.thorough
def test_a_sentences_scores_are_shown_as_tables(model_folder):
    assert "█" in shown(score(f"Les [amis] que j'ai {{vus|vu}} sont là {HOSTILE}", model_folder()))


@pytest.mark.slow
def test_results_are_shown_in_the_words_of_the_commands(warehouse, model_folder, cli):
    assert f"dataset {HOSTILE}\n  4 sentences read" in shown(
        add(warehouse, generate("small.conllu", 4), dataset=HOSTILE)
    )
    done = ingest(warehouse, model_folder(), run=HOSTILE, conditions="none", layers="none")
    assert shown(done) == f"Run {HOSTILE}: 4 new predictions on 4 items."
    assert shown(warehouse) == cli("status").stdout.rstrip()
    outcomes = pickle.loads(pickle.dumps(intervene(warehouse, "words", limit=2)))
    assert list(outcomes) == ["words"]
    assert "hidden word" in shown(outcomes)
    report = Report(Path("report.html"), {Study(HOSTILE, "small", None, None): [HOSTILE]})
    assert shown(report).startswith(f"{HOSTILE} on small\n- {HOSTILE}\n")
