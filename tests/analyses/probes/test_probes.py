import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from agreebase import Warehouse
from agreebase.analyses import find_studies, probe
from agreebase.analyses.advice import refit_probes
from agreebase.analyses.probes import classifier, fitting, logistic, workers
from agreebase.analyses.probes import probe as probe_module
from agreebase.analyses.probes.accuracy import TestSet
from agreebase.analyses.probes.cells import study_words
from agreebase.analyses.probes.lasso import l1_path, smallest_c
from agreebase.analyses.probes.sampling import shuffled
from agreebase.analyses.probes.scaling import standardised
from agreebase.analyses.probes.sparse import sparse_probes
from agreebase.errors import AgreebaseError
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.machine import available_memory
from agreebase.reports.study_results import StudyResults
from agreebase.runs import stored_runs
from agreebase.store.activations import read_vectors, write_layer
from agreebase.store.folder import checksum

PLANTED = [3, 17, 20]


def plant(warehouse, layer, make, width=32):
    """Overwrite a layer's stored vectors with noise, plus `make(words, vectors)`'s signal."""
    words = warehouse.query(
        "select * from activation_refs join item_tokens using (sentence_id, position) join (select "
        "item_id, value from items) using (item_id) "
        "where layer = ? order by path, row_index",
        [layer],
    )
    vectors = np.random.default_rng(layer).normal(size=(len(words), width))
    make(words, vectors)
    for (path,), own in words.with_row_index().group_by("path"):
        np.save(file := warehouse.path.parent / path, vectors[own["index"]].astype(np.float16))
        with warehouse.write() as connection:
            connection.execute(
                "update activation_files set sha256 = ? where path = ?", [checksum(file), path]
            )


def number_in_context(words, vectors):
    signal = (
        (words["region"] == "context") * (2 * (words["value"] == "Plur").cast(int) - 1)
    ).to_numpy()
    vectors[:, PLANTED] += 1.1 * signal[:, None]


def identity_of_sentence(words, vectors):
    vectors += 30 * np.random.default_rng(9).normal(size=(2000, 32))[words["sentence_id"]]


@pytest.fixture(scope="module")
def probed(tmp_path_factory, model_folder):
    """Layer 0 is noise, layer 1 has the number in three dimensions of the context, layer 2 each sentence's identity."""
    folder = tmp_path_factory.mktemp("planted")
    warehouse = Warehouse(folder / "a.duckdb", create=True)
    add(warehouse, generate(folder / "a.conllu", 1000))
    ingest(warehouse, model_folder(), conditions="none", layers="0,1,2")
    for layer, make in enumerate([lambda *_: None, number_in_context, identity_of_sentence]):
        plant(warehouse, layer, make)
    probe(warehouse, layer=1)
    return warehouse


def test_a_planted_feature_is_found_in_its_layer_and_region_and_nowhere_else(probed):
    rows = probed.query("probes_by_layer").drop_nulls("region")
    assert len(rows) == 12
    for row in rows.to_dicts():
        is_planted = (row["layer"], row["region"]) == (1, "context")
        # The best possible is Phi(1.1 * sqrt(3)) = 0.972. Chance has a standard error of 0.02 or less.
        assert row["accuracy"] == pytest.approx(
            0.97 if is_planted else 0.5, abs=0.015 if is_planted else 0.07
        ), row
        assert row["control_accuracy"] == pytest.approx(0.5, abs=0.07)


def test_table1_is_the_mean_over_parts_of_speech_with_enough_words_everywhere(probed):
    counts = probed.query(
        "select upos from (select upos, count(*) as n from item_tokens where region != 'target' group by upos, region) "
        "where n >= 100 group by upos having count(*) = 3 order by upos"
    )["upos"].to_list()
    table = probed.query("table1")
    assert set(table["averaged_upos"]) == {" ".join(counts)}
    by_seed = probed.query(
        "select region, subset, avg(mean) as mean, stddev_samp(mean) as sd from (select "
        "region, subset, seed, avg(accuracy) as mean "
        "from probe_scores where analysis = 'regions' and list_contains(?, upos) group by all) group by all",
        [counts],
    )
    both = table.join(by_seed, on=["region", "subset"])
    assert len(both) == 9
    assert both["accuracy"].to_list() == pytest.approx(both["mean"].to_list())
    assert both["sd"].to_list() == pytest.approx(both["sd_right"].to_list())


def test_table1_compares_right_and_wrong_items_on_the_same_parts_of_speech(probed, tmp_path):
    shutil.copytree(probed.path.parent, tmp_path / "copy")
    warehouse = Warehouse(tmp_path / "copy/a.duckdb")
    everywhere = probed.query("table1")["averaged_upos"][0].split()
    with warehouse.write() as connection:
        connection.execute(
            "update scores set logp_wrong = if(item_id in (select item_id from item_tokens "
            "where region = 'context' and upos = 'ADP'), -999, 999)"
        )
    probe(warehouse, "regions", layer=1, max_words=49_999)
    averaged = dict(warehouse.query("table1").select("subset", "averaged_upos").unique().rows())
    assert "ADP" in everywhere
    assert averaged["all"].split() == everywhere
    assert (
        averaged["model_right"].split()
        == averaged["model_wrong"].split()
        == [u for u in everywhere if u != "ADP"]
    )


def test_the_sparse_curves_interval_is_that_of_the_seeds_mean(probed):
    """Each simulated study has new sentences, and three splits of them. The ends' average covers 99%, not 95%."""
    draw = np.random.default_rng(0)
    is_right, is_tested = draw.random((4000, 1, 1000)) < 0.7, draw.random((4000, 3, 1000)) < 0.2
    means = ((is_right & is_tested).sum(2) / is_tested.sum(2)).mean(1)
    narrowing = means.std() / np.sqrt(0.7 * 0.3 / 200)
    seeds = probed.query("select avg(ci_high - ci_low) from sparse_path where step = 2").item()
    curve = probed.query("sparse_curve").filter(step=2)
    assert (curve["ci_high"] - curve["ci_low"]).item() / seeds == pytest.approx(narrowing, abs=0.04)


def test_scores_can_be_recomputed_from_each_words_outcome(probed):
    gaps = probed.query(
        """with own as (
            select probe_id, count(*) as n, avg(p.is_correct::int) as share,
                avg(p.is_correct::int) filter (where not m.is_correct) as wrong
            from probe_predictions as p join predictions as m using (item_id) where analysis = 'regions' group by all)
        select max(abs(accuracy - if(subset = 'all', share, wrong))), count(*), bool_and(n = n_test or subset != 'all')
        from probe_scores join own using (probe_id) where subset in ('all', 'model_wrong')"""
    ).row(0)
    assert gaps[0] < 1e-12
    assert gaps[1] > 100
    assert gaps[2]


def test_slots_have_their_own_names_and_show_the_feature_inside_the_pattern(probed):
    rows = probed.query("probes_by_slot").filter(
        subset="all", pattern="NOUN ADP NOUN PRON PRON AUX VERB"
    )
    inside = ["antecedent", "ADP", "NOUN", "que", "PRON", "auxiliary"]
    assert rows["slot"].to_list() == [
        "b5",
        "b4",
        "b3",
        "b2",
        "b1",
        *inside,
        "participle",
        "a1",
        "a2",
        "a3",
        "a4",
        "a5",
    ]
    assert rows.filter(pl.col("accuracy") > 0.8)["slot"].to_list() == inside
    assert set(rows["majority_baseline"]) == {0.5}
    assert probed.query(
        "select bool_and(n_train % 2 = 0 and accuracy = balanced_accuracy) from "
        "probe_scores where analysis = 'patterns'"
    ).item()
    probe(probed, "patterns", layer=1, patterns=["noun adp noun pron det noun aux verb"])
    own = probed.query("probes_by_slot").filter(
        pl.col("slot_index").is_between(0, 7),
        subset="all",
        pattern="NOUN ADP NOUN PRON DET NOUN AUX VERB",
    )
    assert own["slot"].to_list() == [
        "controller",
        "ADP",
        "NOUN 1",
        "PRON",
        "DET",
        "NOUN 2",
        "AUX",
        "target",
    ]


def test_the_sparse_probe_selects_the_planted_dimensions(probed):
    steps = probed.query("select * from sparse_path order by seed, step")
    assert steps.filter(step=1)["n_dimensions"].min() >= 1
    assert all(
        len(own) >= 2 and set(own) <= set(PLANTED)
        for own in steps.filter("is_selected")["dimensions"].to_list()
    )
    assert steps.filter(n_dimensions=3)["accuracy_without"].max() < 0.56
    sets = {row["dimension_set"]: row for row in probed.query("sparse_summary").to_dicts()}
    assert sets["selected"]["accuracy"] > 0.93
    assert sets["selected"]["seed_agreement"] > 0.6
    assert sets["random"]["accuracy"] < 0.75
    assert sets["random"]["n_dimensions"] == sets["selected"]["n_dimensions"]


def test_a_sentences_identity_fools_only_the_word_split(probed):
    for split in ("sentence", "word"):
        probe(
            probed,
            "custom",
            layer=2,
            split=split,
            where="sentence_id <= 30",
            label="sentence_id % 2",
        )
    rows = {row["split"]: row for row in probed.query("probes_custom").filter(layer=2).to_dicts()}
    assert rows["word"]["accuracy"] > 0.95
    assert rows["word"]["control_accuracy"] > 0.95, "and the control shows it"
    assert rows["sentence"]["ci_low"] < 0.5 < rows["sentence"]["ci_high"]


def test_a_custom_probe_takes_several_classes_and_reports_one(probed):
    probe(
        probed,
        "custom",
        layer=1,
        where="true",
        label="if(region = 'context', value, 'outside')",
        max_words=3000,
    )
    row = probed.query("select * from probe_scores where label like 'if%' and subset = 'all'").row(
        0, named=True
    )
    assert row["balanced_accuracy"] > 0.65
    assert row["n_words"] > 3000 >= row["n_sampled"] > 2900
    probe(probed, "custom", where="value = 'Sing'")
    assert probed.query("probe_problems").filter(predicate="value = 'Sing'")[
        "problem"
    ].to_list() == ["one class"]


def test_probing_again_fits_nothing_until_the_words_change(
    filled, model_folder, tmp_path, monkeypatch
):
    ingest(filled, model_folder(), conditions="none", layers="last")
    probe(filled, "regions")
    before = filled.query("select sum(n_words) from probes").item()
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "_probe_cell", None)
        probe(filled, "regions")
    add(filled, generate(tmp_path / "more.conllu", 24, seed=1), dataset="small")
    ingest(filled, run="llama", conditions="none", layers="last")
    probe(filled, "regions")
    assert (
        filled.query("select sum(n_words) from probes").item()
        == 3 * filled.query("select count(*) from tokens").item()
        > before
    )


def test_small_cells_and_unconverged_probes_are_named(filled, model_folder, cli, monkeypatch):
    ingest(filled, model_folder(), conditions="none", layers="last")
    monkeypatch.setattr(logistic, "MAX_ITERATIONS", 1)
    assert re.search(
        r"not converged \(\d+\), too few words \(\d+\)", cli("probe", "regions").stderr
    )
    told = cli("probe", "regions", "--tables").stderr
    assert re.search("too few words: .*prefix ADP", told)
    assert "not converged: " in told


def test_probe_prints_the_findings_of_what_it_was_asked_and_the_command_for_their_tables(
    studied, cli
):
    told = cli("probe", "--max-words", 1200)
    assert len(told.output.splitlines()) < 12
    for words in (
        "Linear probes read the number",
        "in the pattern NOUN",
        "at layer 2, ",
        "of 192 dimensions",
    ):
        assert words in told.stdout
    asked = ["custom", "--where", "role = 'auxiliary'", "--layer", 2, "--split", "word"]
    heading, finding, *_, last = cli("probe", *asked).stdout.splitlines()
    accuracy = studied.query("probes_custom")["balanced_accuracy"].item()
    assert heading.endswith("split by word")
    assert re.match(rf"- At layer 2, .* of {accuracy:.1%} ", finding)
    assert f"{accuracy:.4f}" in cli(*shlex.split(last.partition(": agreebase")[2])).stdout


def test_the_path_equals_scikit_learns_solution():
    generator = np.random.default_rng(0)
    vectors = (generator.normal(size=(1500, 40)) + generator.normal(size=(1500, 1))).astype(
        np.float32
    )
    labels = (vectors[:, :5].sum(axis=1) + 3 * generator.normal(size=1500) > 2).astype(np.int64)
    first = smallest_c(vectors, labels)
    assert [
        fit.weights.any() for fit in l1_path(vectors, labels, [0.98 * first, 1.05 * first])
    ] == [False, True]
    for fit in l1_path(vectors, labels, first * np.logspace(0.2, 3, 6)):
        exact = LogisticRegression(
            l1_ratio=1,
            solver="saga",
            C=fit.c,
            class_weight="balanced",
            tol=1e-7,
            max_iter=5000,
            random_state=0,
        )
        exact.fit(vectors.astype(float), labels)
        assert fit.is_converged
        np.testing.assert_allclose(
            [*fit.weights, fit.intercept], [*exact.coef_[0], *exact.intercept_], atol=0.01
        )


def test_the_bootstrap_resamples_sentences_and_covers_the_truth():
    generator, n_covered = np.random.default_rng(0), 0
    for _ in range(200):
        sentences = np.repeat(generator.integers(2**60, size=150), 8)
        labels = np.zeros(len(sentences), np.int64)
        predicted = np.repeat(generator.random(150) > 0.8, 8).astype(
            np.int64
        )  # A sentence's words err together.
        found = (
            TestSet(sentences, labels, labels, is_balanced=False)
            .measure(predicted, predicted)
            .figures
        )
        n_covered += found.ci_low <= 0.8 <= found.ci_high
    assert 180 <= n_covered <= 198


@pytest.mark.thorough
def test_probes_use_the_layers_that_have_all_the_sentences_and_a_report_says_when_they_are_stale(
    filled, model_folder, cli
):
    ingest(filled, model_folder(), conditions="none", layers="1,3", limit=12)
    cli("probe", "regions")
    ingest(filled, model_folder(), conditions="none", layers="1")
    assert "These probes are out of date: regions" in cli("report").output
    assert (
        "layer 3 is stored for 12 of 24 sentences; it is left out"
        in cli("probe", "regions", "layers").stderr
    )
    assert filled.query("select distinct layer from probe_analyses where n_items = 24").item() == 1
    assert "out of date" not in cli("report").output


def stale(warehouse):
    return warehouse.query(
        "select distinct feature, layer from probe_analyses where is_stale order by all"
    ).rows()


def test_only_the_probes_whose_items_or_vectors_grew_are_stale(filled, model_folder, cli):
    ingest(filled, model_folder(), conditions="none", layers="1")
    ingest(filled, model_folder(), conditions="none", layers="3", limit=12)
    for layer in (1, 3):
        probe(filled, "regions", layer=layer)
    add(filled, "small.conllu", feature="gender")
    ingest(filled, model_folder(), layers="0,1")
    assert stale(filled) == [], "more masks, another layer and another feature"
    assert "marked is_stale" in cli("ingest", "--run", "llama", "--layers", "3").stderr
    assert stale(filled) == [("number", 3)]
    assert cli.rows("sql", "coverage")[0]["stale_probes"] == "regions"
    assert "These probes are out of date: regions" in cli("report").output
    probe(filled, "regions")
    assert stale(filled) == []


def test_stale_results_say_so_wherever_they_are_read(studied, cli):
    assert not cli("sql", "table1").stderr
    add(studied, generate("more.conllu", 3, seed=1), dataset="generated")
    ingest(studied, layers="none", conditions="mask_both")
    for query in (
        "table1",
        "table1_across_runs",
        "sparse_curve",
        "from probe_scores",
        "from probe_predictions",
    ):
        assert "Probe again" in cli("sql", query).stderr, query


def test_a_report_maps_only_the_layers_that_have_the_same_sentences(studied):
    add(studied, generate("more.conllu", 3, seed=1), dataset="generated")
    ingest(studied, layers="last")
    assert {
        row["layer"] for row in StudyResults.of(studied).probed("layers", "probes_by_layer").rows
    } == {5}


def test_a_custom_probe_of_no_words_says_why(studied, cli):
    assert "no word meets" in cli("probe", "custom", "--where", "upos = 'INTJ'").stderr


def test_a_handful_of_sentences_gets_at_least_wilsons_interval():
    sentences, labels = np.repeat([1, 2], 4), np.zeros(8, np.int64)
    predicted = np.tile([0, 0, 0, 1], 2)  # Every resample gives 75%.
    found = (
        TestSet(sentences, labels, labels, is_balanced=False).measure(predicted, predicted).figures
    )
    assert [found.ci_low, found.ci_high] == pytest.approx([0.198, 0.973], abs=1e-3)


def test_the_path_finds_the_dimensions_of_three_values():
    generator = np.random.default_rng(0)
    labels = generator.choice(3, size=1500, p=[0.6, 0.25, 0.15])
    vectors = generator.normal(size=(1500, 30)).astype(np.float32)
    vectors[np.arange(1500), np.array(PLANTED)[labels]] += 3
    flags = dict.fromkeys(("has_attractor", "is_right"), True)
    keys = dict.fromkeys(("item_id", "sentence", "cluster_id"), range(1500))
    words = pl.DataFrame(keys | {"position": 1, "label": labels} | flags)
    cell = classifier.SplitCell(words, 0, "sentence")
    (selected, _, _, without), steps = sparse_probes(cell, *cell.standardised(vectors))
    assert set(selected.dimensions) <= set(PLANTED)
    assert steps[-1].figures.balanced_accuracy > 0.9
    assert selected.measures["all"].figures.balanced_accuracy > 0.85
    assert (
        len(selected.dimensions) < 3
        or abs(without.measures["all"].figures.balanced_accuracy - 1 / 3) < 0.1
    )


@pytest.mark.thorough
def test_a_wide_model_is_probed_on_the_words_of_a_narrow_one(probed, tmp_path):
    shutil.copytree(probed.path.parent, tmp_path / "copy")
    warehouse = Warehouse(tmp_path / "copy/a.duckdb")
    plant(warehouse, 0, number_in_context, width=4096)
    for layer, width in ((1, 32), (0, 4096)):
        with warehouse.write() as connection:
            connection.execute("update runs set width = ?", [width])
        probe(warehouse, "custom", layer=layer, where="position > 0", max_words=15_000)
    sizes = "select distinct seed, n_train from probe_scores where predicate = 'position > 0'"
    assert len(warehouse.query(sizes)) == 3
    assert warehouse.query(sizes)["n_train"].min() > 11_000


def test_another_limit_refits_only_the_probes_that_it_gives_other_words(
    filled, model_folder, monkeypatch
):
    """A limit that format 5 lowered for a wide model is stored as if the user had asked for it."""
    ingest(filled, model_folder(), conditions="none", layers="last")
    n_words = filled.query("select count(*) from item_tokens").item()
    probe(filled, "custom", where="true", max_words=n_words - 1)
    assert filled.query("select bool_and(n_sampled < n_words) from probes").item()
    probe(filled, "custom", where="true", max_words=n_words)
    assert filled.query("select bool_and(n_sampled = n_words) from probes").item()
    monkeypatch.setattr(fitting, "_probe_cell", None)
    assert probe(filled, "custom", where="true")["max_words"].item() == 50_000


def test_the_advice_for_a_stale_probe_does_not_repeat_a_limit_that_the_width_set(probed):
    (run,) = stored_runs(probed).values()
    stale = probed.query("from probe_analyses where analysis = 'regions'").with_columns(
        max_words=10_240
    )
    assert "--max-words" in refit_probes(probed, run, stale)[0]
    assert "--max-words" not in refit_probes(probed, replace(run, width=4096), stale)[0]


def test_too_little_memory_is_told_before_any_fit_with_a_limit_that_fits(
    filled, model_folder, monkeypatch
):
    ingest(filled, model_folder(), conditions="none", layers="last")
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(
        workers, "available_memory", lambda: workers._bytes_for(101, 2, 32, is_sparse=True)
    )
    with pytest.raises(AgreebaseError, match="lower --max-words to 100;"):
        probe(filled, ["custom", "sparse"], where="position = 1")
    assert filled.query("from probe_analyses").is_empty()
    assert len(probe(filled, "sparse", max_words=100)) == 1


@pytest.mark.parametrize(
    ("line", "top", "limit", "none", "used"),
    [
        ("0::", "", "memory.max", "max", "anon"),
        ("4:memory:", "memory", "memory.limit_in_bytes", str(2**63 - 4096), "total_rss"),
    ],
)
def test_a_jobs_memory_limit_counts_and_its_cached_files_do_not(
    tmp_path, line, top, limit, none, used
):
    assert available_memory(tmp_path) > 10**6
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"1:cpu:/\n{line}/job/step\n")
    for group, most in (("job", "5000"), ("job/step", none)):
        (folder := tmp_path / "sys/fs/cgroup" / top / group).mkdir(parents=True)
        (folder / limit).write_text(f"{most}\n")
        (folder / "memory.stat").write_text(f"file 3000\n{used} 1000\n")
    assert available_memory(tmp_path) == 4000


def test_every_finite_float16_is_read_back_exactly(warehouse):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    stored = halves[np.isfinite(halves)].reshape(-1, 64)
    path = warehouse.store.reference(
        write_layer(warehouse.store.folder("own"), 0, stored.astype(np.float32))
    )
    rows = np.random.default_rng(0).permutation(len(stored))
    references = pl.DataFrame(
        {"path": [path], "wanted": [list(range(len(rows)))], "row_index": [rows.tolist()]}
    )
    assert (
        read_vectors(warehouse.store, references, *stored.shape).tobytes()
        == stored[rows].astype("f").tobytes()
    )


def test_standardising_is_exact_with_offsets_outliers_and_constants():
    vectors = np.random.default_rng(0).normal(size=(3000, 5)).astype(np.float32)
    is_train = np.arange(3000) < 2500
    vectors[:, 1] += 3000
    vectors[0, 2] = 60_000
    vectors[:, 3] = 0.1
    vectors[is_train, 4] = 0
    exact = StandardScaler().fit(vectors[is_train].astype(float)).transform(vectors.astype(float))
    exact[:, 3:] = 0
    np.testing.assert_allclose(
        np.vstack(standardised(vectors, is_train, ~is_train)), exact, rtol=1e-5, atol=2e-4
    )


def test_the_control_deals_the_labels_out_by_sentence():
    draw = np.random.default_rng(0)
    labels, sentences = (
        draw.choice([2, 5, 9], 500),
        draw.choice(draw.integers(-(2**62), 2**62, 90), 500),
    )
    groups = sorted(set(zip(sentences, labels, strict=True)))
    dealt = dict(
        zip(
            groups,
            np.random.default_rng(20).permutation([label for _, label in groups]),
            strict=True,
        )
    )
    assert shuffled(labels, sentences, 20).tolist() == [
        dealt[own] for own in zip(sentences, labels, strict=True)
    ]


@pytest.fixture
def tensors_for_a_gpu(monkeypatch):
    """torch's CPU stands in for a GPU. Like a GPU's, its tensors refuse to become numpy's arrays unasked."""
    monkeypatch.setattr(logistic, "WORTH_A_GPU", 0)
    monkeypatch.setattr(fitting, "WORTH_A_GPU", 0)
    monkeypatch.setattr(
        torch.Tensor, "__array__", lambda *_, **__: pytest.fail("a tensor left its device")
    )
    return torch.device("cpu")


@pytest.mark.parametrize(("layer", "label"), [(2, "value"), (5, "value"), (5, "region")])
def test_real_vectors_give_plain_scikit_learns_accuracy_on_either_device(
    studied, tensors_for_a_gpu, layer, label
):
    """Plain L-BFGS, which is the release's probe, takes up to hundreds of iterations on these."""
    words = study_words(studied, find_studies(studied, None)[0], "region != 'target'", label).head(
        4000
    )
    cell, vectors = (
        classifier.SplitCell(words, 0, "sentence"),
        studied.activations(words, layer=layer),
    )
    scaled = StandardScaler().fit(vectors[cell.is_train]).transform(vectors)
    train, test = cell.standardised(vectors)
    for labels in (cell.labels, cell.control_labels)[: 2 if label == "value" else 1]:
        with threadpool_limits(1):
            plain = LogisticRegression(class_weight="balanced", max_iter=1000)
            expected = plain.fit(scaled[cell.is_train], labels[cell.is_train]).predict(
                scaled[cell.is_test]
            )
            assert plain.n_iter_ > 20, "which is where Newton's method takes over"
            for gpu in (None, tensors_for_a_gpu):
                predicted, is_converged = classifier.fit_and_predict(
                    train, labels[cell.is_train], test, gpu
                )
                accuracies = [(own == labels[cell.is_test]).mean() for own in (predicted, expected)]
                assert is_converged
                assert accuracies[0] == pytest.approx(accuracies[1], abs=0.01)
                assert (predicted == expected).mean() > 0.98


def test_run_hands_its_device_to_the_probes(
    filled, model_folder, cli, tensors_for_a_gpu, monkeypatch
):
    asked, fitted, fit = [], set(), LogisticRegression.fit
    monkeypatch.setattr(
        probe_module, "find_gpu", lambda name, _tell: asked.append(name) or tensors_for_a_gpu
    )
    monkeypatch.setattr(
        LogisticRegression, "fit", lambda self, x, y: fitted.add(type(x)) or fit(self, x, y)
    )
    monkeypatch.setattr(probe_module.probe, "__defaults__", (["regions"],))
    monkeypatch.setattr("agreebase.cli.study.report_and_tell", lambda *_: None)
    monkeypatch.delenv("SCIPY_ARRAY_API", raising=False)
    cli(
        "run",
        "small.conllu",
        "--model",
        model_folder(),
        "--layers",
        "last",
        "--conditions",
        "none",
        "--device",
        "cpu",
    )
    assert (asked, fitted) == (["cpu"], {torch.Tensor})
    assert "SCIPY_ARRAY_API" not in os.environ


def test_a_device_that_is_missing_or_full_is_an_error(filled, tensors_for_a_gpu, monkeypatch):
    with pytest.raises(AgreebaseError, match="no device 'cuda:99'"):
        probe(filled, device="cuda:99")
    monkeypatch.setattr(LogisticRegression, "fit", Mock(side_effect=torch.OutOfMemoryError))
    with pytest.raises(AgreebaseError, match="--device cpu, or a lower --max-words"):
        classifier.fit_and_predict(
            np.eye(2, dtype="f"), np.arange(2), np.eye(2, dtype="f"), tensors_for_a_gpu
        )


@pytest.mark.slow
def test_probing_with_no_gpu_does_not_import_torch(studied):
    script = (
        "import sys; from agreebase.cli.main import main; from agreebase.analyses.probes import gpu; "
        "gpu._has_cuda_driver = lambda: False; "
        "main(['probe', 'custom', '--where', 'position = 4'], standalone_mode=False); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
