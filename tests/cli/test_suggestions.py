"""A command that a message suggests works as it is printed, and does what the message says."""

import html
import os
import re
import shlex
from pathlib import Path

import pytest

from agreebase import Warehouse
from agreebase.analyses import find_caveats, intervene, probe
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.upgrade.outdated import outdated_dataset
from agreebase.reports import write_report
from agreebase.reports.commands import CommandLine

from support import tiny
from support.diagnostics import codes, refused
from support.reading import save

DB = "my studies/one.duckdb"
FAR = "[The {noun}] near the barn {verb} here."
NOUNS = [
    "dog",
    "cat",
    "boy",
    "girl",
    "king",
    "judge",
    "pilot",
    "baker",
    "doctor",
    "farmer",
    "singer",
    "writer",
]


@pytest.fixture
def elsewhere(warehouse, monkeypatch):
    """Neither of the warehouses that a command without --db would open."""
    Path(DB).parent.mkdir()
    warehouse.path.rename(DB)
    monkeypatch.setenv("AGREEBASE_DB", "other.duckdb")
    yield Warehouse(DB)
    assert not list(Path().glob("*.duckdb")), "a command went to another warehouse"


def stimuli(frame, *, with_values=True):
    numbers = {"Sing": ("", "is|are"), "Plur": ("s", "are|is")}
    lines = ["sentence,value" if with_values else "sentence"]
    for noun in NOUNS:
        for value, (ending, verb) in numbers.items():
            sentence = frame.format(noun=noun + ending, verb=f"{{{verb}}}")
            lines.append(f"{sentence},{value}" if with_values else sentence)
    return save("stimuli.csv", "\n".join(lines))


def run(cli, commands):
    for command in commands.split(" && "):
        cli(*shlex.split(command)[1:])


def as_commands(warehouse, diagnostics):
    terms = CommandLine(warehouse.path)
    remedies = [diagnostic.remedy for diagnostic in diagnostics if diagnostic.remedy]
    return [terms.requests(remedy.requests) for remedy in remedies if remedy.requests]


def fill_gaps(cli, warehouse):
    """Follow every suggestion of the report. Return its commands, and the codes of what remains."""
    gaps = write_report(warehouse).gaps
    commands = as_commands(warehouse, gaps)
    if commands:
        run(cli, " && ".join(commands))
        gaps = write_report(warehouse).gaps
    assert as_commands(warehouse, gaps) == []
    return " ".join(commands), set(codes(gaps))


def test_a_suggestion_names_the_warehouse_unless_every_shell_would_open_it(warehouse, monkeypatch):
    assert CommandLine(warehouse.path).command("check") == "agreebase check"
    monkeypatch.setenv("AGREEBASE_DB", "other.duckdb")
    assert CommandLine(warehouse.path).command("check") == "agreebase check --db agreebase.duckdb"
    assert (
        CommandLine(Warehouse(create=True).path).command("check")
        == "agreebase check --db other.duckdb"
    )


@pytest.mark.thorough
def test_errors_lead_from_no_warehouse_to_probes(cli, model_folder):
    def suggested(*words):
        """The command that an error suggests, or None."""
        failure = cli(*words, "--db", DB, fails=True)
        commands = [command for _, command in failure.remedies]
        assert all(command in failure.stderr for command in commands)
        return commands[0] if commands else None

    run(cli, suggested("status").replace("FILE", f"{stimuli(FAR)} --language en"))
    assert "ingest --model MODEL --db" in cli("status", "--db", DB).stdout
    model = f"{model_folder()} --layers none --conditions none"
    run(cli, suggested("probe").replace("MODEL", model))
    assert suggested("probe", "--layer", 9) is None
    assert suggested("probe", "patterns") is None
    run(cli, suggested("probe", "regions", "--layer", 1))
    next(Warehouse(DB).store.root.rglob("*.npy")).unlink()
    check = shlex.split(suggested("probe", "regions"))[1:]
    assert cli.refusal(*check) == "damaged-activations"
    assert "no-slots" in cli("probe", "patterns", "--db", DB).codes
    assert not Path("agreebase.duckdb").exists()


def thorough(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


@pytest.mark.parametrize(
    ("frame", "architecture", "done", "reasons"),
    [
        (
            "The old [{noun}] {verb} here.",
            "llama",
            "intervene words patch --run",
            {"nothing-to-hide", "too-few-items"},
        ),
        thorough(
            FAR.replace("[", "").replace("]", ""), "bloom", "", {"cannot-mask", "no-controller"}
        ),
        thorough(FAR, "bloom", "probe regions layers sparse", {"cannot-mask", "no-pattern"}),
        thorough(FAR, "bert", "words layers heads erase", {"no-pattern"}),
        thorough("Here {verb} [the {noun}].", "llama", "", {"needs-suffix"}),
        thorough("Here {verb} [the {noun}].", "bert", "words layers heads", {"no-regions"}),
    ],
)
@pytest.mark.slow
def test_a_reports_suggestions_fill_its_gaps(
    elsewhere, model_folder, cli, frame, architecture, done, reasons
):
    add(elsewhere, stimuli(frame), language="en")
    layers = "last" if architecture == "bert" else "none"
    ingest(elsewhere, model_folder(architecture), conditions="none", layers=layers)
    commands, left = fill_gaps(cli, elsewhere)
    assert done in commands
    assert reasons <= left


@pytest.mark.thorough
def test_a_treebanks_gaps_can_all_be_filled(elsewhere, model_folder, cli):
    add(elsewhere, generate("treebank.conllu", 200))
    ingest(elsewhere, model_folder(), conditions="mask_both", layers="none")
    unmasked = [gap for gap in write_report(elsewhere).gaps if gap.code == "no-unmasked-scores"]
    run(cli, *as_commands(elsewhere, unmasked))
    commands, left = fill_gaps(cli, elsewhere)
    assert "agreebase probe --run" in commands
    assert left <= {"too-few-items"}


@pytest.mark.slow
def test_nothing_is_suggested_where_no_command_can_help(elsewhere):
    add(elsewhere, stimuli(FAR, with_values=False), language="xx")
    tokenizer = tiny.tokenizer("bytes")
    ingest(
        elsewhere,
        tiny.model("bloom", len(tokenizer)),
        tokenizer=tokenizer,
        conditions="none",
        layers="none",
    )
    gaps = write_report(elsewhere).gaps
    assert as_commands(elsewhere, gaps) == []
    assert {"cannot-mask", "no-value"} <= set(codes(gaps))
    with refused("nothing-to-probe"):
        probe(elsewhere)
    with refused("no-activations") as raised:
        probe(elsewhere, "custom", label="form")
    assert raised.value.diagnostic.remedy.requests == (), "no command can load its model"


@pytest.mark.thorough
def test_stale_results_are_made_again_with_the_options_that_they_had(elsewhere, model_folder, cli):
    add(elsewhere, generate("small.conllu", 16))
    ingest(elsewhere, model_folder(), conditions="none", layers="1,3")
    probe(
        elsewhere,
        "custom",
        where="upos = 'NOUN'",
        label="gender",
        layer=1,
        split="word",
        max_words=200,
    )
    intervene(elsewhere, "layers", conditions="mask_others", window=2, limit=4)
    add(elsewhere, generate("more.conllu", 2, seed=1), dataset="small")
    ingest(elsewhere, model_folder(), conditions="none", layers="1,3")
    stale = ("stale-probes", "stale-interventions")
    commands = as_commands(
        elsewhere, [gap for gap in write_report(elsewhere).gaps if gap.code in stale]
    )
    caveats = find_caveats(elsewhere, topics=["probes", "interventions"])
    assert codes(caveats) == list(stale)
    assert commands == as_commands(elsewhere, caveats)
    run(cli, " && ".join(commands))
    assert elsewhere.query("select is_stale from agreebase_probe_analyses").rows() == [(False,)]
    assert elsewhere.query("select distinct is_stale from interventions").rows() == [(False,)]


@pytest.mark.thorough
def test_a_recorded_file_is_found_from_another_folder(elsewhere, model_folder, cli):
    add(elsewhere, generate("small.conllu", 2))
    ingest(elsewhere, model_folder(), conditions="none", layers="none")
    with elsewhere.write() as connection:
        connection.execute("update files set outdated = 'a rule has changed'")
    Path("small.conllu").rename("gone")
    assert not outdated_dataset(elsewhere, "small").remedy.requests, (
        "it would be removed, and not added again"
    )
    Path("gone").rename("small.conllu")
    Path("far").mkdir()
    os.chdir("far")
    page = write_report(elsewhere, "mine.html").path.read_text()
    commands = html.unescape(re.search('(?s)<pre id="commands">(.*?)</pre>', page)[1]).splitlines()
    # A page is for others, so its commands start from the warehouse's folder, and name no other.
    assert all(command.endswith("--db one.duckdb") for command in commands)
    assert commands[0].startswith("agreebase add .../small.conllu ")
    assert "-o mine.html" in commands[-1]
    removal, again = as_commands(elsewhere, [outdated_dataset(elsewhere, "small")])[0].split(" && ")
    run(cli, f"{removal} --yes && {again}")
    assert elsewhere.query("select outdated from files").rows() == [(None,)]
    os.chdir("..")
