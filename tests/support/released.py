"""Leaves what a release offers and stores in the working folder, for test_releases.py.

It is run as a script on the release's own code, which is in the folder `code`, and its argument is
the release's format. So it, and the helpers that it imports, may use only what both releases have.
"""

import dataclasses
import inspect
import json
import pkgutil
import re
import shutil
import sys
from pathlib import Path
from unittest import mock

import click
import numpy as np

import agreebase
from agreebase import Warehouse
from agreebase.analyses import intervene, probe
from agreebase.cli.main import main
from agreebase.exporting import PUBLIC_RELATIONS
from agreebase.ingest import add, generate, ingest, train
from agreebase.ingest.training.presets import PRESETS

from support import tiny, trees

PACKAGES = [
    "agreebase",
    "agreebase.ingest",
    "agreebase.analyses",
    "agreebase.reports",
    "agreebase.reports.charts",
]
NAMES = [
    "exporting:export",
    "integrity:check",
    "removal:remove_run",
    "removal:remove_dataset",
    "progress:Progress",
    *(f"records:{name}" for name in ("Entry", "Sentence", "Skip", "Token")),
    *(f"ingest.phenomena:{name}" for name in ("Link", "Phenomenon")),
    "ingest.languages.paradigms:Paradigms",
    "ingest.readers.source:Source",
]
PAGE = trees.relative("page", "fs", "lue")
WORDS = (
    "select distinct sentence_id, position from activation_refs where run = 'french-small' "
    "order by all"
)
N_ITEMS = 160
"""The items of the warehouse in `study`."""


def offered():
    """Yield each name that the manual offers to programs, and each public member of the classes."""
    names = [f"agreebase.{name}" for name in NAMES]
    for package in PACKAGES:
        names += [f"{package}:{name}" for name in pkgutil.resolve_name(package).__all__]
    for name in names:
        yield name
        found = pkgutil.resolve_name(name)
        if inspect.isclass(found):
            yield from (f"{name}.{member}" for member in vars(found) if not member.startswith("_"))


def parameters(name):
    """Return the name, the kind and the default of each parameter of a function or a class."""
    found = pkgutil.resolve_name(name)
    if not callable(found) or (inspect.isclass(found) and issubclass(found, Exception)):
        return []
    signature = inspect.signature(found, follow_wrapped=inspect.isfunction(found))
    return [
        [parameter.name, parameter.kind.name, _describe_default(parameter.default)]
        for parameter in signature.parameters.values()
    ]


def _describe_default(value):
    if value is inspect.Parameter.empty:
        return "required"
    if value is None or isinstance(value, str | int | float | tuple):
        return repr(value)
    return "an object"


def examples(page, language):
    """Return the blocks of code in one language on a page of a manual."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def example_queries(code):
    """Return the queries of a release's manual, with no last `limit`, which could split a tie."""
    queries = []
    for page in sorted(code.glob("docs/*.md")):
        queries += [re.sub(r"\blimit \d+\s*\Z", "", query) for query in examples(page, "sql")]
    return queries


def options():
    """Return the choices of each flag and argument of each command."""
    context = click.Context(main)
    choices = {}
    for name in main.list_commands(context):
        for option in main.get_command(context, name).params:
            for flag in option.opts + option.secondary_opts:
                choices[f"{name} {flag}"] = list(getattr(option.type, "choices", []))
    return choices


def make_study(version):
    """Make a warehouse with every analysis in `study`, and a model in `trained`."""
    warehouse = Warehouse("study/agreebase.duckdb", create=True)
    add(warehouse, generate("study/generated.conllu", N_ITEMS))
    ingest(warehouse, layers="2,last", masks={"mine": "upos = 'NOUN'"})
    if version >= 10:
        ingest(warehouse, layers="none", conditions="none", surprisal=True, limit=10)
    probe(warehouse, max_words=400)
    intervene(warehouse, ["words", "layers", "heads", "erase"], limit=8)
    train_tiny_model(Path("study/generated.conllu"))
    ingest(warehouse, "trained", layers="none", limit=50, dtype="bfloat16")
    record_answers(warehouse)


def train_tiny_model(treebank):
    sentences = re.findall(r"^# text = (.*)", treebank.read_text(), re.MULTILINE)
    Path("text.txt").write_text("\n".join(sentences))
    preset = dataclasses.replace(
        PRESETS["small"],
        batch_rows=4,
        n_words=900,
        n_layers=3,
        n_heads=2,
        width=32,
        feed_forward=48,
        n_tokens=5_000,
    )
    train(["text.txt"], "trained", preset=preset, device="cpu")


def record_answers(warehouse):
    """Save the public relations, the named queries, the manual's queries and some vectors."""
    Path("answers").mkdir()
    for name in PUBLIC_RELATIONS:
        warehouse.query(f"from {name}").write_parquet(f"answers/{name}.parquet")
    for path in Path(agreebase.__file__).with_name("queries").glob("*.sql"):
        warehouse.query(path.stem).write_parquet(f"answers/{path.stem}.parquet")
    Path("examples").mkdir()
    for number, query in enumerate(example_queries(Path("code"))):
        warehouse.query(query).write_parquet(f"examples/{number}.parquet")
    np.save("vectors.npy", warehouse.activations(WORDS, run="french-small", layer=2))


def make_half_and_whole(version):
    """In `half`, 20 items of 60 are committed and 20 wait in shards. In `whole`, all are done."""
    warehouse = Warehouse("half/agreebase.duckdb", create=True)
    add(warehouse, generate("half/generated.conllu", 60))
    ingest(warehouse, "trained", layers="last", limit=20)
    shutil.copytree("half", "whole")
    ingest(Warehouse("whole/agreebase.duckdb"), "trained", layers="last")
    shards = "agreebase.shards" if version == 5 else "agreebase.store.shards"
    with mock.patch(f"{shards}.RunShards.commit"):
        ingest(warehouse, "trained", layers="last", limit=40, shard_size=10)


FILES = {
    "sound.csv": b"sentence\n[Dogs] next door {bark|barks} a lot\n",
    "braces.csv": b"sentence\n[Dogs] next door{ bark| barks} a lot\n",
    "attractors.csv": b"sentence\n[Rex] by the [cats:attractor] {is|are} old\n[Rex] {is|are} old\n",
    "latin2.csv": (
        "good,bad\nŚliwki i gąski na półce są świeże,Śliwki i gąski na półce jest świeże\n"
    ).encode("iso8859-2"),
    "spaces.conllu": (
        "# text = Voici la page qu'il a lue\n" + trees.conllu(PAGE.replace("+", ""))
    ).encode(),
    "chinese.csv": "sentence\n她养了两{只|本}狗。\n".encode(),
}


def make_faults_of_format_5():
    """Make files and runs that later corrections affect, some that they do not, and two seeds."""
    warehouse = Warehouse("faults/agreebase.duckdb", create=True)
    languages = {"latin2.csv": "pl", "spaces.conllu": "fr", "chinese.csv": "zh"}
    for name, content in FILES.items():
        Path("faults", name).write_bytes(content)
        add(warehouse, Path("faults", name).resolve(), language=languages.get(name, "en"))
    tiny.with_dropout(tiny.save(Path("dropout")))
    tiny.save(Path("sound"))
    for seed in (1, 2):
        record = json.loads(Path("trained/training.json").read_text()) | {"seed": seed}
        (tiny.save(Path(f"seed{seed}"), seed=seed) / "training.json").write_text(json.dumps(record))
    for model in ("dropout", "seed1", "seed2"):
        ingest(warehouse, model, datasets="sound", layers="none", conditions="none")
    ingest(
        warehouse,
        "sound",
        datasets=["sound", "chinese", "braces"],
        layers="none",
        conditions="none",
    )


STIMULI = {
    "frames.csv": [
        "frame,sentence",
        *(f"{n // 2},[The cat{n}] here {{is|are}} big." for n in [*range(10), 0]),
    ],
    "bare.csv": ["sentence", "I know the [dogs] here {are|is} big."],
    "partial.csv": ["sentence", "I know the [old dogs] here {are|is} big."],
    "mixed.csv": [
        "good,bad,value",
        "The dog is old.,The dogs is old.,sg",
        "She sat on it.,She sat at it.,",
    ],
}


def make_faults_of_format_10():
    """Make two runs in bfloat16, of which one errs too much, and stimuli whose figures misled."""
    warehouse = Warehouse("faults/agreebase.duckdb", create=True)
    add(warehouse, generate("faults/generated.conllu", 20))
    for kind in ("calm", "sensitive"):
        model = tiny.save_with_planted_error(Path(kind), kind)
        ingest(warehouse, model, run=kind, dtype="bfloat16", layers="none", conditions="none")

    warehouse = Warehouse("faults/stimuli.duckdb", create=True)
    for name, lines in STIMULI.items():
        Path("faults", name).write_text("\n".join(lines), "utf-8")
        add(warehouse, Path("faults", name).resolve(), language="en")
    add(warehouse, generate("faults/trees.conllu", 6))
    # A later release gives `predictions` a column of this factor's name.
    rows = [f"{form},[The key] by the {form} {{is|are}} old." for form in ("door", "doors")]
    Path("faults/design.csv").write_text("\n".join(["attractor_form,sentence", *rows]))
    designed = Warehouse("faults/design.duckdb", create=True)
    add(designed, Path("faults/design.csv").resolve(), language="en", factors=["attractor_form"])
    ingest(designed, "calm", layers="none", conditions="none")
    ingest(warehouse, "calm", layers="none", conditions="none,mask_controller")
    ingest(
        warehouse,
        tiny.save(Path("bert"), "bert", "lowercase"),
        datasets="trees",
        layers="none",
        conditions="none",
    )


if __name__ == "__main__":
    version = int(sys.argv[1])
    functions = {name: parameters(name) for name in offered()}
    Path("surface.json").write_text(json.dumps([functions, options()]))
    for folder in ("study", "half", "faults"):
        Path(folder).mkdir(exist_ok=True)
    make_study(version)
    make_half_and_whole(version)
    {5: make_faults_of_format_5, 10: make_faults_of_format_10}[version]()
