"""A command that a message suggests works as it is printed, and does what the message says."""

import os
import re
import shlex
from pathlib import Path

import pytest

from agreebase import AgreebaseError, Warehouse
from agreebase.analyses import find_caveats, find_studies, intervene, probe
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.upgrade.outdated import outdated_dataset
from agreebase.reports import gaps, sections
from agreebase.reports.answers import Answers
from agreebase.reports.commands import CommandLine
from agreebase.reports.provenance import provenance
from agreebase.reports.study_results import StudyResults

from support import tiny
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
    rows = [
        frame.format(noun=noun + ending, verb=f"{{{verb}}}") + f",{value}" * with_values
        for noun in NOUNS
        for value, (ending, verb) in numbers.items()
    ]
    return save("stimuli.csv", "\n".join(["sentence" + ",value" * with_values, *rows]))


def run(cli, commands):
    for command in commands.split(" && "):
        cli(*shlex.split(command)[1:])


def suggested(message):
    return re.search(r"agreebase [a-z]+ .*", message)[0]


def report_gaps(warehouse):
    with warehouse.unchanging():
        answers = Answers(warehouse, find_studies(warehouse))
        builders = [sections.Builder(answers, [study]) for study in answers.studies]
        return [
            gap
            for own in builders
            for make in (own.masking, own.probes, own.interventions)
            for gap in make().gaps
        ]


def fill_gaps(cli, warehouse):
    """Follow every suggestion. Returns the commands, and what is said of the gaps that remain."""
    found = report_gaps(warehouse)
    if commands := [gap.command for gap in found if gap.command]:
        run(cli, " && ".join(commands))
        found = report_gaps(warehouse)
    assert [gap for gap in found if gap.command] == []
    return " ".join(commands), " ".join(gap.text for gap in found)


def test_a_suggestion_names_the_warehouse_unless_every_shell_would_open_it(warehouse, monkeypatch):
    assert CommandLine(warehouse.path).command("check") == "agreebase check"
    monkeypatch.setenv("AGREEBASE_DB", "other.duckdb")
    assert CommandLine(warehouse.path).command("check") == "agreebase check --db agreebase.duckdb"
    assert (
        CommandLine(Warehouse(create=True).path).command("check")
        == "agreebase check --db other.duckdb"
    )


def test_errors_lead_from_no_warehouse_to_probes(cli, model_folder):
    def follow(*words, **placeholders):
        command = suggested(cli.error(*words, "--db", DB))
        for name, value in placeholders.items():
            command = command.replace(name, str(value))
        run(cli, command)

    follow("status", FILE=f"{stimuli(FAR)} --language en")
    assert "ingest --model MODEL --db" in cli("status", "--db", DB).stdout
    follow("probe", MODEL=f"{model_folder()} --layers none --conditions none")
    assert "agreebase" not in cli.error("probe", "--layer", 9, "--db", DB)
    assert "agreebase" not in cli.error("probe", "patterns", "--db", DB)
    follow("probe", "regions", "--layer", 1)
    next(Warehouse(DB).store.root.rglob("*.npy")).unlink()
    check = suggested(cli.error("probe", "regions", "--db", DB))
    assert "files are damaged" in cli.error(*shlex.split(check)[1:])
    assert "have no pattern" in cli("probe", "patterns", "--db", DB).stderr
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
            "before the target.*too few",
        ),
        thorough(
            FAR.replace("[", "").replace("]", ""), "bloom", "", "attention masks.*no controller"
        ),
        thorough(FAR, "bloom", "probe regions layers sparse", "attention masks.*no pattern"),
        thorough(FAR, "bert", "words layers heads erase", "no pattern"),
        thorough("Here {verb} [the {noun}].", "llama", "", "may follow"),
        thorough("Here {verb} [the {noun}].", "bert", "words layers heads", "no regions"),
    ],
)
def test_a_reports_suggestions_fill_its_gaps(
    elsewhere, model_folder, cli, frame, architecture, done, reasons
):
    add(elsewhere, stimuli(frame), language="en")
    layers = "last" if architecture == "bert" else "none"
    ingest(elsewhere, model_folder(architecture), conditions="none", layers=layers)
    commands, left = fill_gaps(cli, elsewhere)
    assert done in commands
    assert re.search(reasons, left)


@pytest.mark.thorough
def test_a_treebanks_gaps_can_all_be_filled(elsewhere, model_folder, cli):
    add(elsewhere, generate("treebank.conllu", 200))
    ingest(elsewhere, model_folder(), conditions="mask_both", layers="none")
    run(cli, gaps.no_accuracy(StudyResults.of(elsewhere)).command)
    commands, left = fill_gaps(cli, elsewhere)
    assert "probe regions patterns layers sparse" in commands
    assert "Cannot" not in left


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
    found = report_gaps(elsewhere)
    assert not any(gap.command for gap in found)
    assert re.search("attention masks.*no value", " ".join(gap.text for gap in found))
    with pytest.raises(AgreebaseError, match="no value"):
        probe(elsewhere)
    with pytest.raises(AgreebaseError, match="loaded in Python"):
        probe(elsewhere, "custom", label="form")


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
    results = StudyResults.of(elsewhere)
    commands = [
        gap.command for gap in (*gaps.probe_gaps(results, []), *gaps.intervention_gaps(results, []))
    ]
    assert commands == [
        suggested(caveat) for caveat in find_caveats(elsewhere, topics=["probes", "interventions"])
    ]
    run(cli, " && ".join(commands))
    assert elsewhere.query("select is_stale from probe_analyses").rows() == [(False,)]
    assert elsewhere.query("select distinct is_stale from interventions").rows() == [(False,)]


@pytest.mark.thorough
def test_a_recorded_file_is_found_from_another_folder(elsewhere, model_folder, cli):
    add(elsewhere, generate("small.conllu", 2))
    ingest(elsewhere, model_folder(), conditions="none", layers="none")
    with elsewhere.write() as connection:
        connection.execute("update files set outdated = 'a rule has changed'")
    Path("small.conllu").rename("gone")
    assert "agreebase" not in outdated_dataset(elsewhere, "small"), (
        "it would be removed, and not added again"
    )
    Path("gone").rename("small.conllu")
    Path("far").mkdir()
    os.chdir("far")
    commands = provenance(elsewhere, find_studies(elsewhere), Path("mine.html")).commands
    assert all(command.endswith(f"--db '../{DB}'") for command in commands)
    assert "-o mine.html" in commands[-1]
    removal, again = suggested(outdated_dataset(elsewhere, "small")).split(" && ")
    assert again == commands[0]
    run(cli, f"{removal} --yes && {again}")
    assert elsewhere.query("select outdated from files").rows() == [(None,)]
    os.chdir("..")
