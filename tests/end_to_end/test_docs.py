import re
import runpy
import shlex
import shutil
from pathlib import Path

import altair as alt
import click
import polars as pl
import pytest
import vl_convert

from agreebase import Warehouse
from agreebase.cli.main import main
from agreebase.ingest import ingest

ROOT = Path(__file__).parents[2]
PAGES = {
    page.name: page.read_text() for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sql")])
def test_every_query_runs_and_finds_rows(page, studied, model_folder, cli):
    Path("pairs.csv").write_text(
        "good,bad,list\nLes amis sont là.,Les amis est là.,A\n"
        "Les amis sont là.,Les amis sont là.,B\n"
    )
    cli("add", "pairs.csv")
    cli("ingest", "--layers", "none", "--dataset", "pairs", "--surprisal")
    ingest(studied, model_folder(), run="gpt2", limit=100, layers="none", conditions="none")
    if page == "circuits.md":
        where = "role = 'auxiliary'"
        cli(
            "intervene",
            "patch",
            "--component",
            "neuron",
            "--layer",
            5,
            "--where",
            where,
            "--limit",
            2,
            "--run",
            "french-small",
            "--dataset",
            "generated",
        )
    for query in blocks(page, "sql"):
        assert cli.rows("sql", query), query


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_every_python_example_runs_and_gives_results(page, studied):
    names = {}
    for example in blocks(page, "python"):
        exec(example, names)
    results = {name: value for name, value in names.items() if isinstance(value, pl.DataFrame)}
    assert [name for name, rows in results.items() if rows.is_empty()] == []
    for name, value in names.items():
        if isinstance(value, alt.TopLevelMixin):
            assert "<svg" in vl_convert.vegalite_to_svg(value.to_dict()), name
        if isinstance(value, Warehouse):
            assert len(value.query("from items")), name


def reads_the_same(shown, printed):
    """Another processor may round a last digit the other way."""
    figure = r"-?\d+\.\d+"
    if re.sub(figure, "0", shown).split() != re.sub(figure, "0", printed).split():
        return False
    pairs = zip(re.findall(figure, shown), re.findall(figure, printed), strict=True)
    return all(
        abs(float(one) - float(other)) < 1.5 * 10 ** -len(one.partition(".")[2])
        for one, other in pairs
    )


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")])
def test_each_walk_through_prints_what_it_shows(page, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")
    shutil.copytree(ROOT / "examples", "examples")
    steps = re.split(r"^\$ agreebase ", "".join(blocks(page, "console")), flags=re.MULTILINE)[1:]
    assert len(steps) > 5
    for command, *shown in map(str.splitlines, steps):
        printed = cli(*shlex.split(command)).stdout
        rest = iter(printed.splitlines())
        for line in (line for line in shown if line != "..."):
            assert any(reads_the_same(line, printed_line) for printed_line in rest), (line, printed)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "csv")])
def test_every_example_of_stimuli_is_read(page, cli):
    for number, example in enumerate(blocks(page, "csv")):
        Path(f"{number}.csv").write_text(example)
        assert f"{len(example.splitlines()) - 1} items" in cli("add", f"{number}.csv").stdout


def test_every_command_in_the_docs_has_the_options_shown():
    scripts = [
        block.replace("\\\n", " ") for page in PAGES for block in blocks(page, "(?:sh|text)")
    ]
    lines = [line for script in scripts for line in script.splitlines()]
    commands = [
        shlex.split(line, comments=True)[1:]
        for line in lines
        if re.match(r" *(\S*/)?agreebase \w", line)
    ]
    assert len(commands) > 20
    for name, *words in commands:
        options = {
            flag
            for option in main.get_command(click.Context(main), name).params
            for flag in option.opts
        }
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= options, (name, words)


def test_the_generated_pages_are_current_and_each_command_has_an_example():
    for name, make in runpy.run_path(ROOT / "scripts/reference_pages.py")["PAGES"].items():
        assert PAGES[name] == make(), "run `make docs`"
    assert all("Example:" in block for block in blocks("commands.md", "text"))


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
            assert ((ROOT if (ROOT / page).exists() else ROOT / "docs") / target).exists(), (
                page,
                target,
            )


def section(page, anchor):
    """Return the text under the heading that a link's anchor names, up to the next heading."""
    for part in re.split(r"^#+ ", PAGES[page], flags=re.MULTILINE)[1:]:
        heading, _, text = part.partition("\n")
        if re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") == anchor:
            return text
    pytest.fail(f"{page} has no heading #{anchor}")


def test_links_to_sections_lead_to_headings():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", text):
            section(Path(target).name or page, anchor)


def figures(text):
    without_targets = re.sub(r"\]\([^)]*\)", "", text)
    return set(re.findall(r"(?<![\w.,])(?<![a-zA-Z]-)\d+(?:[.,]\d+)*", without_targets))


def test_each_headline_figure_stands_in_the_section_that_it_cites():
    text = section("README.md", "headline-figures") + section("README.md", "limits")
    claims = [claim for claim in re.split(r"\n(?=[-|])", text) if figures(claim)]
    assert len(claims) > 5
    for claim in claims:
        links = re.findall(r"\(docs/(\w+\.md)#([^)]+)\)", claim)
        cited = "".join(section(page, anchor) for page, anchor in links)
        assert figures(claim) <= figures(cited), claim
