"""How a derived dataset follows its source, and is compared with it."""

import numpy as np
import pytest
from scipy import stats

from agreebase import Warehouse
from agreebase.analyses import contrast
from agreebase.analyses.caveats import find_caveats
from agreebase.ingest import add, derive
from agreebase.job_records import stored_makings
from agreebase.removal import remove_dataset

from support.diagnostics import Listener, codes, refused
from support.planted import plant
from support.reading import save


def stimuli(numbers):
    rows = [f"[The cat{number}] near my old dogs {{is|are}} big.\n" for number in numbers]
    return "sentence\n" + "".join(rows)


@pytest.fixture
def cats(warehouse):
    add(warehouse, save("cats.csv", stimuli(range(8))), language="en")
    return warehouse


def texts(warehouse):
    sql = "select text from sentences where dataset = 'cats-permuted' order by text"
    return warehouse.query(sql)["text"].to_list()


def test_a_contrast_of_datasets_is_paired_on_the_items_that_all_have(cats):
    derive(cats, "permuted", dataset="cats")
    sources = np.array([10.0, -20, 30, -40, 50, -60, 70, 1000])
    changes = np.array([-1.0, -1.2, -0.8, -1.1, -0.9, -1.3, -0.7])
    plant(cats, [*sources, *(sources[:7] + changes), None])
    listener = Listener()
    found = contrast(cats, factors="dataset", progress=listener)
    (row,) = found.drop_nulls("reference").to_dicts()
    assert "no-counterpart" in codes(listener.notes)
    assert row["estimate"] == pytest.approx(changes.mean(), abs=1e-5)
    paired = stats.ttest_1samp(changes, 0).confidence_interval()
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(paired, abs=1e-4)


def test_deriving_in_steps_gives_what_one_call_would(cats):
    derive(cats, "permuted", dataset="cats", seed=3)
    assert derive(cats, "permuted", dataset="cats").is_repeat
    add(cats, save("more.csv", stimuli([8, 9])), dataset="cats", language="en")
    assert derive(cats, "permuted", dataset="cats").n_items == 2
    assert derive(cats, "permuted", dataset="cats", copies=3).n_items == 20
    in_steps = texts(cats)

    remove_dataset(cats, "cats-permuted")
    derive(cats, "permuted", dataset="cats", copies=3, seed=3)
    assert texts(cats) == in_steps
    commands = [job.request.command for job in stored_makings(cats, ["cats-permuted"])]
    assert commands == ["add", "add", "derive"]


def test_what_would_break_the_tie_to_a_source_is_refused(cats):
    derive(cats, "permuted", dataset="cats", copies=2)
    before = texts(cats)
    with refused("source-of-derived-sets"):
        remove_dataset(cats, "cats")
    with refused("derived-dataset"):
        add(cats, save("more.csv", stimuli([8])), dataset="cats-permuted")
    for options in ({"seed": 1}, {"copies": 1}):
        with refused("derived-otherwise"):
            derive(cats, "permuted", dataset="cats", **options)
    with refused("no-trees"):
        derive(cats, "mirror", dataset="cats")
    with refused("option-of-another-kind"):
        derive(cats, "mirror", dataset="cats", copies=2)
    assert texts(cats) == before


@pytest.mark.thorough
def test_derived_sets_are_scored_and_reported(filled, cli):
    for kind in ("mirror", "permuted"):
        cli("derive", kind, "--dataset", "small")
    cli("ingest", "--conditions", "none,mask_controller", "--layers", "none")
    cli("check")
    cli("report", "--dataset", "small-mirror", "--dataset", "small-permuted", "-o", "page.html")
    accuracy = dict(
        Warehouse(filled.path)
        .query("select dataset, avg(is_correct::integer) from unmasked group by dataset")
        .rows()
    )
    assert accuracy["small-mirror"] > accuracy["small-permuted"]
    unchanged = filled.query(
        "select copy.margin - source.margin as change from unmasked as copy "
        "inner join unmasked as source on copy.source_item_id = source.item_id "
        "where copy.dataset = 'small-mirror' and not copy.is_mirrored"
    )["change"]
    assert len(unchanged) > 0
    assert unchanged.abs().max() < 1e-3


def test_a_control_set_of_an_unchecked_file_takes_its_sources_verdict(warehouse):
    add(warehouse, save("old.csv", stimuli(range(2))), language="en")
    with warehouse.write() as connection:
        connection.execute("update files set extraction_version = 1")
    derive(warehouse, "permuted", dataset="old")
    reopened = Warehouse(warehouse.path)  # This checks the source's file, which is there.
    assert find_caveats(reopened, datasets="old-permuted", topics=["files"]) == []

    with warehouse.write() as connection:
        connection.execute("update files set outdated = 'it was misread' where dataset = 'old'")
    (caveat,) = find_caveats(warehouse, datasets="old-permuted", topics=["files"])
    assert caveat.code == "outdated-file"
