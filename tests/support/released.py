"""Run as a script on a release's own code: it leaves what that release stores and offers in the working folder.

Its argument is the release's format.
"""

import dataclasses
import inspect
import json
import pkgutil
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
    *(f"agreebase.{name}" for name in ("ingest", "analyses", "reports", "reports.charts")),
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
WORDS = "select distinct sentence_id, position from activation_refs where run = 'french-small' order by all"


def offered():
    """Each name that the manual offers to programs, and each public member of those that are classes."""
    names = [
        f"{package}:{name}"
        for package in PACKAGES
        for name in pkgutil.resolve_name(package).__all__
    ]
    for name in [*names, *(f"agreebase.{name}" for name in NAMES)]:
        yield name
        if inspect.isclass(found := pkgutil.resolve_name(name)):
            yield from (f"{name}.{member}" for member in vars(found) if not member.startswith("_"))


def parameters(name):
    """Each as its name, its kind, and its default if that is a plain value."""
    found = pkgutil.resolve_name(name)
    if not callable(found) or (inspect.isclass(found) and issubclass(found, Exception)):
        return []

    def default(value):
        is_plain = value is None or isinstance(value, str | int | float | tuple)
        return (
            "required"
            if value is inspect.Parameter.empty
            else repr(value)
            if is_plain
            else "an object"
        )

    return [
        [own.name, own.kind.name, default(own.default)]
        for own in inspect.signature(
            found, follow_wrapped=inspect.isfunction(found)
        ).parameters.values()
    ]


def options():
    """Each flag and argument of each command, with its choices."""
    context = click.Context(main)
    return {
        f"{name} {flag}": list(getattr(option.type, "choices", []))
        for name in main.list_commands(context)
        for option in main.get_command(context, name).params
        for flag in option.opts + option.secondary_opts
    }


def make_study():
    warehouse = Warehouse("study/agreebase.duckdb", create=True)
    add(warehouse, generate("study/generated.conllu", 300))
    ingest(warehouse, layers="2,last", masks={"mine": "upos = 'NOUN'"})
    probe(warehouse, max_words=600)
    intervene(warehouse, ["words", "layers", "heads", "erase"], limit=8)
    sizes = {
        "n_words": 900,
        "n_layers": 3,
        "n_heads": 2,
        "width": 32,
        "feed_forward": 48,
        "n_tokens": 10_000,
    }
    lines = Path("study/generated.conllu").read_text().splitlines()
    Path("text.txt").write_text("\n".join(line[9:] for line in lines if line.startswith("# text")))
    train(
        ["text.txt"],
        "trained",
        preset=dataclasses.replace(PRESETS["small"], batch_rows=4, **sizes),
        device="cpu",
    )
    ingest(warehouse, "trained", layers="none", limit=50, dtype="bfloat16")
    Path("answers").mkdir()
    queries = [path.stem for path in Path(agreebase.__file__).with_name("queries").glob("*.sql")]
    for name in [*PUBLIC_RELATIONS, *queries]:
        warehouse.query(name if name in queries else f"from {name}").write_parquet(
            f"answers/{name}.parquet"
        )
    np.save("vectors.npy", warehouse.activations(WORDS, run="french-small", layer=2))


def make_half_and_whole(version):
    """In `half`, 20 items of 60 are committed, and 20 wait in shards. `whole` is the same job at its end."""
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
    "latin2.csv": "good,bad\nŚliwki i gąski na półce są świeże,Śliwki i gąski na półce jest świeże\n".encode(
        "iso8859-2"
    ),
    "spaces.conllu": (
        "# text = Voici la page qu'il a lue\n" + trees.conllu(PAGE.replace("+", ""))
    ).encode(),
    "chinese.csv": "sentence\n她养了两{只|本}狗。\n".encode(),
}


def make_faults_of_format_5():
    """Files and runs that later corrections affect, beside some that they do not; and two seeds of one model."""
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
    """Two runs in bfloat16, of which one errs too much; and in `stimuli.duckdb`, figures that misled."""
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
    Path("surface.json").write_text(
        json.dumps([{name: parameters(name) for name in offered()}, options()])
    )
    for folder in ("study", "half", "faults"):
        Path(folder).mkdir(exist_ok=True)
    make_study()
    make_half_and_whole(version)
    {5: make_faults_of_format_5, 10: make_faults_of_format_10}[version]()
