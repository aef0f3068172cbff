"""`run STUDY.toml`, and what a study file may not do."""

import shutil
from dataclasses import fields
from pathlib import Path

import polars as pl
import pytest
import torch

from agreebase import Warehouse, requests, run
from agreebase.analyses import slice_accuracy
from agreebase.reports.answers import QUESTIONS
from agreebase.reports.studies.file import Input, Published, Step, StudyFile, read_study, study_text
from agreebase.reports.studies.published import compare
from agreebase.reports.studies.running import _function_of

from support.diagnostics import refused

INGEST = '[[step]]\ncommand = "ingest"\nlayers = "none"\nconditions = "none"\n'
SLICE = '[[step]]\ncommand = "slice"\nby = "lure"\n'


def sql_step(sql, more=""):
    return f'[[step]]\ncommand = "sql"\nsql = "{sql}"\n{more}\n'


def test_a_study_makes_its_tables_and_then_only_what_is_missing(write_study, cli):
    rest = 'outputs = "out/lure.csv"\npublished = [{ row = { lure = "no" }, values = { n = 8 }, '
    study = write_study(f"{SLICE}{rest}tolerance = 0 }}]\n{INGEST}")
    Path("data").mkdir()
    shutil.move("mine/stimuli.csv", "data")
    assert "stimuli.csv: Ask us." in cli.error("run", study)

    trial = run(study, data="data", limit=4)
    assert trial.published["ours", "published", "agrees"].rows() == [(2, 8, None)]
    warehouse = Warehouse("mine/study.duckdb")
    first = warehouse.query("select rowid, * from scores")
    assert " yes" in cli("run", study, "--data", "data").stdout
    assert warehouse.query("select rowid, * from scores").head(4).equals(first)
    assert pl.read_csv("mine/out/lure.csv")["mean_margin"].to_list() == pytest.approx(
        slice_accuracy(warehouse, by="lure")["mean_margin"].to_list()
    )
    assert sorted(path.name for path in Path().iterdir()) == ["data", "mine"]

    write_study(f"{SLICE}{rest.replace('8', '9')}tolerance = 0.5 }}]\n{INGEST}")
    assert cli.refusal("run", study) == "unlike-published"
    # These edits would leave tables that the file does not give in an empty folder.
    for edited in (f"{INGEST}limit = 8\n", f"{INGEST}where = 'frame < 2'\n", ""):
        with refused("undeclared-results"):
            run(write_study(edited + SLICE))


def test_an_input_needs_its_own_checksum(write_study):
    study = write_study("")
    with Path("mine/stimuli.csv").open("a") as file:
        file.write("\n")
    with refused("changed-input"):
        run(study)

    declared = write_study("").read_text().splitlines()
    study.write_text("\n".join(line for line in declared if "sha256" not in line))
    with refused("undeclared-input") as raised:
        run(study)
    assert not Path("mine/study.duckdb").exists()
    line = str(raised.value).splitlines()[-1]
    study.write_text(study.read_text().replace("[inputs]", f"[inputs]\n{line}"))
    assert run(study).database.exists()


@pytest.mark.parametrize(
    ("steps", "code"),
    [
        ("[[step]]\ncommand = 'train'", "bad-study"),
        ("[[step]]\ncommand = 'remove'\nrun = 'a'", "bad-study"),
        ("[[step]]\ncommand = 'intervene'", "bad-study"),
        ("[[step]]\ncommand = 'sql'", "bad-study"),
        ("[[step]\n", "bad-study"),
        ("outputs = 'a.csv'", "bad-study"),
        (f"{INGEST}limit = '3'", "bad-study"),
        (f"{INGEST}limit = true", "bad-study"),
        (f"{INGEST}modle = 'gpt2'", "bad-study"),
        (f"{INGEST}dtype = 'float8'", "unknown-choice"),
        (f"{INGEST}trust_remote_code = true", "not-for-a-study"),
        (f"{INGEST}cluster = 'auto'", "not-for-a-study"),
        ("parser = 'pipelines/mine'", "not-for-a-study"),
        (f"{INGEST}model = '../model'", "outside-study"),
        (f"{INGEST}adapter = '~/lora'", "outside-study"),
        ("lexicon = '../words.tsv'", "outside-study"),
        *[
            (f"{SLICE}outputs = '{name}'", "outside-study")
            for name in ("../a.csv", "/a.csv", "a.py", ".git/a.csv", "stimuli.csv", "study.toml")
        ],
        (f"{SLICE}outputs = 'a.csv'\n{SLICE}outputs = './a.csv'", "outside-study"),
        ("[[step]]\ncommand = 'report'\nfigures = '..'", "outside-study"),
    ],
)
def test_a_bad_step_is_refused_before_any_work(write_study, steps, code):
    with refused(code):
        run(write_study(steps))
    assert sorted(path.name for path in Path().rglob("*")) == ["mine", "stimuli.csv", "study.toml"]


@pytest.mark.parametrize(
    "link",
    ["out", "out/a.csv", "figures/a.svg", "study.duckdb", "study.duckdb.wal", "study.store/runs"],
)
def test_no_link_takes_a_study_out_of_its_folder(write_study, link):
    report = "[[step]]\ncommand = 'report'\nfigures = 'figures'"
    study = write_study(sql_step("select 1", "outputs = 'out/a.csv'") + report)
    outside = Path("outside").resolve()
    outside.mkdir()
    (study.parent / link).parent.mkdir(exist_ok=True)
    (study.parent / link).symlink_to(outside / "file" if "." in Path(link).name else outside)
    with refused("outside-study"):
        run(study)
    assert list(outside.iterdir()) == []


def test_a_studys_sql_neither_reads_nor_writes_files(write_study):
    Path("private.csv").write_text("n\n1\n")
    reads = "(select count(*) from 'private.csv') > 0"
    for steps, code in [
        (sql_step("from 'private.csv'"), "untrusted-sql"),
        (f'{INGEST}where = "{reads}"', "untrusted-sql"),
        (sql_step("copy (select 1) to 'a.csv'"), "not-read-only"),
        (f'{INGEST}{SLICE}where = "{reads}"', "untrusted-sql"),
    ]:
        with refused(code):
            run(write_study(steps))


class _Touches:
    def __reduce__(self):
        return Path.touch, (Path("ran").resolve(),)


def test_a_model_must_be_the_declared_one_and_no_pickle(write_study):
    with refused("changed-model"):
        run(write_study(f"{INGEST}model = 'french-small'\nfingerprint = 'abc'"))
    study = write_study(f"{INGEST}model = './lstm.pt'")
    torch.save(_Touches(), "mine/lstm.pt")
    Path("mine/vocab.txt").write_text("<unk> <eos> est sont")
    with refused("unsafe-pickle"):
        run(study)
    assert not Path("ran").exists()


def test_a_study_takes_none_of_the_options_that_it_declares_itself(write_study, cli):
    assert "--model" in cli.error("run", write_study(""), "--model", "gpt2")
    assert "--data" in cli.error("run", "mine/stimuli.csv", "--data", ".")


def test_every_job_has_its_function():
    for kind in requests.job_kinds().values():
        assert _function_of(kind).__name__ == kind.function
    own_keys = {one.name for one in fields(Step)}
    for kind in (*requests.job_kinds().values(), *QUESTIONS):
        assert own_keys.isdisjoint(one.name for one in fields(kind))


def test_a_study_comes_back_from_its_text():
    odd = "a \"b\" \\ 'c' é 𝔸\n\t\x7f"
    published = Published(values={odd: 1e-7}, row={"a": False, "b": 0}, tolerance=0)
    study = StudyFile(
        title=odd,
        inputs={odd: Input(sha256="0", optional=True)},
        steps=(
            Step(request=requests.AddRequest(files=(odd,), columns={"good": odd}, within="")),
            Step(request=requests.IngestRequest(limit=0, masks={odd: odd}, leading_space=False)),
            Step(request=requests.QueryRequest(sql=odd), outputs=("a",), published=(published,)),
        ),
    )
    Path("a.toml").write_text(study_text(study), "utf-8")
    assert read_study(Path("a.toml")) == study


def test_a_published_value_is_of_one_row_and_a_missing_one_disagrees():
    rows = pl.DataFrame({"k": ["a", "b", "b"], "x": [0.836, None, 1.0]})

    def verdicts(**published):
        found = compare("t", rows, Published(tolerance=0.001, **published), is_judged=True)
        return [one.agrees for one in found]

    assert verdicts(row={"k": "a"}, values={"x": 0.835}) == [True]
    assert verdicts(row={"k": "a"}, values={"x": 0.834}) == [False]
    assert verdicts(row={"k": "c"}, values={"x": 0.0}) == [False]
    for wrong in ({"row": {"k": "b"}, "values": {"x": 1}}, {"row": {"k": "a"}, "values": {"y": 1}}):
        with refused("bad-published-value"):
            verdicts(**wrong)
