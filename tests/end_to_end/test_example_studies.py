"""The study files of examples/, on the real data."""

import re
import shutil
from pathlib import Path

import pytest

from agreebase import run
from agreebase.reports.studies.file import read_study
from agreebase.reports.studies.places import Places

ROOT = Path(__file__).parents[2]
STUDIES = sorted((ROOT / "examples/studies").glob("*.toml"))


def run_copy(name, data, **options):
    return run(shutil.copy(ROOT / f"examples/studies/{name}.toml", "."), data=data, **options)


def test_the_manual_shows_the_example_that_needs_no_download():
    path = ROOT / "examples/french/study.toml"
    Places(path, read_study(path), None).check_inputs()
    page = (ROOT / "docs/studies.md").read_text("utf-8")
    assert re.findall(r"```toml\n(.*?)```", page, re.DOTALL)[0] == path.read_text("utf-8")


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.stem)
def test_a_study_names_its_sources_and_pins_its_inputs_and_models(path, data):
    study = read_study(path)
    Places(path, study, data).check_inputs()
    assert all(declared.source for declared in study.inputs.values())
    for step in study.steps:
        asked = step.request.arguments()
        assert "revision" in asked or asked.get("model") in (None, ["french-small"])


def test_sap_gives_its_published_values(data):
    assert run_copy("sap", data).published["agrees"].to_list() == [True] * 4


@pytest.mark.thorough
def test_a_sample_of_goldberg_gives_his_first_margin(data):
    first = run_copy("goldberg", data, limit=4).published.filter(table="first pair")
    assert first["ours"].item() == pytest.approx(first["published"].item(), abs=1e-3)


@pytest.mark.thorough
@pytest.mark.parametrize("name", [path.stem for path in STUDIES if path.stem != "sap"])
def test_a_whole_study_gives_its_published_values(name, data):
    published = run_copy(name, data).published
    assert published["ours"].null_count() == 0
    assert set(published["agrees"].drop_nulls()) == {True}
