"""Against other people's files and answers, in the folder that AGREEBASE_TEST_DATA names."""

import gzip
from collections import defaultdict
from pathlib import Path

import polars as pl
import pytest

from agreebase.analyses import probe, slice_accuracy
from agreebase.ingest import add, ingest
from agreebase.ingest.languages.french import wrong_participle
from agreebase.records import DISAGREES


def reference(data, name):
    return pl.read_csv(
        data.parent / "reference" / name, separator="\t", schema_overrides={"source_id": pl.String}
    )


def test_extraction_finds_the_authors_items(data, warehouse):
    add(
        warehouse,
        [
            data / "li-et-al/ud_treebank-103.conllu",
            data / "li-et-al/ud_obj-pp_transformer-28-2.pred",
        ],
    )
    expected = reference(data, "items.tsv")
    ours, theirs = warehouse.query("select * from items order by item_id").partition_by("dataset")
    is_listed = pl.Series([row in expected.rows() for row in ours.select(expected.columns).rows()])
    # The authors do not list the second of two coordinated relatives.
    assert (is_listed.sum(), ours.filter(~is_listed)["correct_form"].to_list()) == (
        103,
        ["acceptés", "eue"],
    )
    assert warehouse.query("select count(*) from skipped where reason = ?", [DISAGREES]).item() == 1
    n_same = {
        name: (ours.filter(is_listed)[name] == theirs[name]).sum()
        for name in ours.columns
        if name.startswith("guess_")
    }
    # The authors count a contraction as one word, and break the majority's ties otherwise.
    assert n_same.pop("guess_majority") >= 100
    assert set(n_same.values()) == {103}


@pytest.mark.parametrize(
    "model",
    [
        "HuggingFaceTB/SmolLM2-135M",
        pytest.param("distilbert/distilgpt2", marks=pytest.mark.thorough),
    ],
)
def test_scores_equal_the_reference(data, warehouse, model):
    expected = reference(data, "scores.tsv").filter(model=model)
    add(warehouse, data / "li-et-al/ud_treebank-103.conllu")
    with warehouse.write() as connection:
        connection.execute(
            "delete from items where not list_contains(?, source_id)", [list(expected["source_id"])]
        )
    ingest(
        warehouse,
        model,
        layers="none",
        conditions=list(expected["condition"].unique()),
        dtype="float32",
    )
    both = expected.join(
        warehouse.query("from predictions"), on=["source_id", "target_position", "condition"]
    )
    assert len(both) == len(expected) == 150
    for name, tolerance in {
        "logp_correct": 1e-3,
        "logp_wrong": 1e-3,
        "logp_end_correct": 1e-2,
        "logp_end_wrong": 1e-2,
    }.items():
        assert (both[name] - both[f"{name}_right"]).abs().max() < tolerance
    assert both["n_hidden"].to_list() == [
        len((positions or "").split()) for positions in both["hidden_positions"]
    ]


@pytest.mark.thorough
def test_blimp_counts_equal_the_reference(data, warehouse):
    add(warehouse, data / "pairs/blimp/regular_plural_subject_verb_agreement_1.jsonl")
    ingest(warehouse, "distilbert/distilgpt2", layers="none", conditions="none")
    found = warehouse.query(
        "select count_if(sentence_margin > 0), count_if(logp_correct > logp_wrong), "
        "count_if(is_correct) from predictions"
    )
    assert found.row(0) == pytest.approx((966, 941, 962), abs=2)


def test_the_inflector_agrees_with_the_lexicon(data):
    paradigms = defaultdict(dict)
    for line in (
        gzip.decompress((data / "lexicon/participles.tsv.gz").read_bytes())
        .decode()
        .splitlines()[1:]
    ):
        lemma, form, gender, number = line.split("\t")
        paradigms[lemma][gender, number] = form
    other, differing = {"Sing": "Plur", "Plur": "Sing", "Masc": "Fem", "Fem": "Masc"}, set()
    for lemma, forms in paradigms.items():
        for (gender, number), form in forms.items():
            for feature, cell in (
                ("number", (gender, other[number])),
                ("gender", (other[gender], number)),
            ):
                found = wrong_participle(form, feature, number=number, gender=gender)
                if (
                    cell in forms
                    and (found[1] if isinstance(found, tuple) else form) != forms[cell]
                ):
                    differing.add(lemma)
    # The lexicon keeps the circumflex throughout, drops the s of inclus, and has repu invariable.
    its_slips = (
        "accroître croître décroître recroître devoir redevoir mouvoir inclure occlure reclure "
        "repaître courbaturer"
    )
    assert differing <= {
        *its_slips.split(),
        "autosuffire",
        "plaire",
        "complaire",
        "déplaire",
        "luire",
    }
    assert len(paradigms) > 7000


@pytest.mark.thorough
def test_every_real_file_is_added_or_gets_its_message(data, warehouse, cli):
    patterns = [
        "conllu-valid/*",
        "pairs/*/*.*",
        "pairs/*/*/*.tsv",
        "ud/UD_*/*test*.gz",
        "li-et-al/*.*",
    ]
    for number, path in enumerate(
        path for pattern in patterns for path in sorted(data.glob(pattern))
    ):
        if path.name not in (
            "obj_rel_across_anim.txt",
            "nounpp.txt",
        ):  # Larger copies of their neighbours' layouts.
            if path.name.endswith(".conllu.gz") and not path.name.startswith("fr"):
                sentences = gzip.decompress(path.read_bytes()).split(b"\n\n")
                (path := Path(f"UD_{number}.conllu")).write_bytes(b"\n\n".join(sentences[:300]))
            named = "zorro" if path.parent.name == "zorro" else None
            (added,) = add(warehouse, path, dataset=str(number), format=named)
            assert added.n_items or path.parent.name == "conllu-valid", path
    languages = warehouse.query("select distinct language from files where path like '%UD_%'")[
        "language"
    ]
    assert set(languages) == {"fr", "en", "de", "es", "ru", "he", "tr", "hi", "pl", "ar", "eu"}
    assert "SUD" in cli.error("add", data / "ud/SUD_French-GSD/fr_gsd-sud-test.conllu.gz")


@pytest.mark.thorough
def test_french_small_does_the_agreement_and_shows_the_papers_shape(data, warehouse):
    add(warehouse, data / "li-et-al/fix5_ante-adp-noun.tab")
    ingest(warehouse, conditions="none", layers="last")
    (overall,), (_, attracted) = (
        slice_accuracy(warehouse, by).to_dicts() for by in ((), "n_attractors")
    )
    assert (
        overall["n"]
        + warehouse.query("select count(*) from skipped where experiment is null").item()
        == 1940
    )
    assert overall["n"] >= 0.92 * 1940
    assert overall["accuracy"] >= 0.92
    assert attracted["accuracy"] >= 0.8
    probe(warehouse, "regions")
    prefix, context, suffix = warehouse.query("table1").filter(subset="all")["accuracy"]
    assert prefix < 0.62 < suffix < 0.8 < 0.93 < context


@pytest.mark.thorough
def test_a_book_goes_from_its_raw_file_to_a_report(data, parser, cli):
    told = cli("run", data / "gutenberg/800-8.txt", "--layers", "last").stdout
    assert "read as Windows-1252" in told
    assert "The model is right on" in told
    assert Path("report.html").exists()
    assert cli.rows("sql", "select count(*) as n from items")[0]["n"] >= 5
