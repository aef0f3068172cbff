"""The examples by which a newcomer adds an experiment and a section work as they are written."""

import re
import textwrap

import pytest

from agreebase.analyses import intervene, interventions
from agreebase.analyses.interventions.registry import EXPERIMENTS
from agreebase.cli.add import add_command
from agreebase.ingest import ingest
from agreebase.ingest.readers import FORMATS
from agreebase.reports import page, sections, write_report
from agreebase.requests import InterveneRequest


def defined_by_example(package):
    """Run the indented block of a package's docstring, and return what it defines."""
    block = re.search(r"^    from .*?(?=^\S)", package.__doc__, re.DOTALL | re.MULTILINE)[0]
    names = {}
    exec(textwrap.dedent(block), names)
    return names


@pytest.mark.slow
def test_a_new_experiment_is_scored_and_a_new_section_shows_it(filled, model_folder, monkeypatch):
    monkeypatch.setitem(EXPERIMENTS, "tags", defined_by_example(interventions)["Tags"])
    monkeypatch.setattr(InterveneRequest, "_require_choices", lambda *_: None)
    monkeypatch.setattr(page, "SECTIONS", [defined_by_example(sections)["SECTION"]])
    ingest(
        filled, model_folder(), layers="none", conditions="none", masks={"nouns": "upos = 'NOUN'"}
    )
    intervene(filled, "tags")

    gaps = filled.query(
        "select abs(interventions.margin - predictions.margin) as gap from interventions "
        "inner join predictions using (item_id) "
        "where intervention = 'every NOUN' and predictions.condition = 'nouns'"
    )["gap"]
    assert len(gaps) > 10
    assert gaps.max() < 1e-4
    text = write_report(filled).path.read_text("utf-8")
    assert "Which parts of speech matter?" in text
    assert "Hiding every DET changes accuracy by" in text
    assert "tag_effects--" in text


def test_the_help_names_each_format():
    (option,) = [option for option in add_command.params if option.name == "format"]
    named_by_another_option = {"columns"}
    assert set(FORMATS) - set(re.findall(r"\w+", option.help)) == named_by_another_option
