"""Probes that are tested on other words, against planted codes."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from agreebase import Warehouse
from agreebase.analyses import probe
from agreebase.analyses.advice import refit_probes
from agreebase.analyses.probes import sides
from agreebase.analyses.probes.sampling import SEEDS, is_held_out
from agreebase.ingest import add, derive, ingest
from agreebase.removal import remove_dataset
from agreebase.reports import charts
from agreebase.reports.sections.probes.findings import probe_findings
from agreebase.runs import stored_runs
from agreebase.store.folder import checksum

from support.diagnostics import Listener, refused

PATTERN = "NOUN PRON DET NOUN AUX VERB"
CONTROLLER = "role = 'controller'"
TARGET = "role = 'target'"
WORDS = """
    select path, cluster_id, role, value
    from activation_refs
    join item_tokens using (sentence_id, position)
    join (select sentence_id, cluster_id, value from items) using (sentence_id)
    where layer = 1 order by path, row_index
"""


def plant_codes(warehouse):
    """Give each role a code of the number, and return the words with their vectors.

    The target has the controller's code, and a1 has it too, far along it. The relativizer has it in
    reverse, and the auxiliary has a stronger one in other dimensions.
    """
    words = warehouse.query(WORDS)
    vectors = np.random.default_rng(1).normal(size=(len(words), 32))
    sign = np.where(words["value"] == "Plur", 1.0, -1.0)[:, None]
    role = words["role"].fill_null("").to_numpy()[:, None]
    is_after = np.roll(role == "target", 1)
    vectors[:, :3] += 1.5 * sign * (np.isin(role, ["controller", "target"]) | is_after)
    vectors[:, :3] += 8 * is_after - 1.5 * sign * (role == "relativizer")
    vectors[:, 3:] += 3 * sign * (role == "auxiliary")
    vectors = vectors.astype(np.float16)
    for (path,), rows in words.with_row_index().group_by("path"):
        file = warehouse.path.parent / path
        np.save(file, vectors[rows["index"]])
        with warehouse.write() as connection:
            connection.execute(
                "update activation_files set sha256 = ? where path = ?", [checksum(file), path]
            )
    return words, vectors.astype(np.float32)


def transfer(warehouse, **options):
    """Return the row and the finding of one custom transfer."""
    done = probe(warehouse, "custom", **options)
    rows = warehouse.query("transfer_custom").filter(test_predicate=done["test_predicate"].item())
    [[finding]] = probe_findings(warehouse, done).values()
    return rows.row(0, named=True), finding


def test_only_a_shared_code_transfers(probed):
    words, vectors = plant_codes(probed)
    others = probed.query("select count(*), avg(accuracy) from probe_scores").row(0)
    options = {"layer": 1, "where": CONTROLLER}

    shared, finding = transfer(probed, test_where=TARGET, **options)
    assert min(shared["balanced_low"], shared["centred_low"], shared["refitted_low"]) > 0.95
    assert abs(shared["balanced_control"] - 0.5) < 0.07
    assert " transfers: " in finding
    row, finding = transfer(probed, test_where="role = 'relativizer'", **options)
    assert row["balanced_high"] < 0.05 < 0.95 < row["refitted_low"]
    assert "in reverse" in finding
    row, finding = transfer(probed, test_where="role = 'auxiliary'", **options)
    assert row["refitted_accuracy"] == 1
    assert "does not clearly transfer" in finding
    shifted, finding = transfer(probed, test_where="from_target = 1", **options)
    assert shifted["balanced_accuracy"] == 0.5
    assert shifted["centred_low"] > 0.95
    assert " transfers: " in finding

    assert probed.query("select count(*), avg(accuracy) from probe_scores").row(0) == others
    assert probed.query("probes_custom").is_empty()
    assert len(charts.transfer_custom(probed).data.values) == 4 * 3

    # The figure of the orthogonal code is far from both ends, so it shows any other arithmetic.
    labels = words["value"].to_numpy()
    slow = []
    for seed in SEEDS:
        is_test = is_held_out(words["cluster_id"].to_numpy(), seed)
        train = ~is_test & words["role"].eq_missing("controller").to_numpy()
        test = is_test & words["role"].eq_missing("auxiliary").to_numpy()
        model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
        model.fit(vectors[train], labels[train])
        slow.append(balanced_accuracy_score(labels[test], model.predict(vectors[test])))
    assert row["balanced_accuracy"] == pytest.approx(np.mean(slow), abs=0.01)


def test_the_matrix_has_each_slots_probe_at_each_other(probed):
    plant_codes(probed)
    with probed.write() as connection:
        connection.execute("update probe_analyses set inputs = 'of other vectors'")
    done = probe(probed, "patterns", layer=1, patterns=PATTERN)
    matrix = probed.query("transfer_by_slot").filter(pattern=PATTERN)
    rows = {(row["slot"], row["test_slot"]): row for row in matrix.to_dicts()}
    n_slots = matrix["slot"].n_unique()
    assert len(matrix) == len(rows) == n_slots * (n_slots - 1)
    assert rows["antecedent", "participle"]["balanced_accuracy"] > 0.9
    assert rows["participle", "que"]["balanced_accuracy"] < 0.1
    assert (
        rows["antecedent", "auxiliary"]["centred_low"]
        < (rows["antecedent", "auxiliary"]["random_high"])
    )
    own = probed.query("probes_by_slot").filter(pattern=PATTERN, subset="all")
    own = dict(own["slot", "balanced_accuracy"].rows())
    assert all(row["refitted_accuracy"] == own[slot] for (_, slot), row in rows.items())
    [findings] = probe_findings(probed, done).values()
    assert "the antecedent's probe, tested at the participle, transfers (" in findings[-1]
    assert len(charts.transfer_by_slot(probed, pattern=PATTERN).data.values) == n_slots**2

    probe(probed, "patterns", layer=1, patterns=PATTERN, split="word")
    assert set(probed.query("from probe_transfers")["split"]) == {"sentence"}


def write_stimuli(path, numbers, frame_size=None, article="The"):
    rows = {
        "sentence": [f"{article} [cat{number}] here {{is|are}} big." for number in numbers],
        "value": ["Sing" if number % 2 else "Plur" for number in numbers],
    }
    if frame_size:
        rows["frame"] = [number // frame_size for number in numbers]
    pl.DataFrame(rows).write_csv(path)
    return path


@pytest.fixture
def two_datasets(tmp_path, model_folder):
    """The same 120 sentences twice: in frames of three, and alone with another capital."""
    warehouse = Warehouse(tmp_path / "agreebase.duckdb", create=True)
    add(warehouse, write_stimuli(tmp_path / "framed.csv", range(120), 3))
    add(warehouse, write_stimuli(tmp_path / "loose.csv", range(120), article="the"))
    ingest(warehouse, model_folder(), conditions="none", layers="last")
    return warehouse


def test_no_frame_is_on_both_sides_of_two_datasets(two_datasets, monkeypatch):
    warehouse = two_datasets
    derive(warehouse, "permuted", dataset="framed")
    ingest(warehouse, run=warehouse.names("run")[0], conditions="none", layers="last")
    frames = warehouse.query(
        "select item_id, regexp_extract(text, '\\d+')::int // 3 as frame "
        "from items join sentences using (sentence_id)"
    )
    seen = []
    paired_cells = sides.paired_cells

    def keep_cells(*arguments):
        seen.append(paired_cells(*arguments))
        return seen[-1]

    monkeypatch.setattr(sides, "paired_cells", keep_cells)
    for fitted, tested in [("framed", "loose"), ("loose", "framed-permuted")]:
        probe(warehouse, "custom", datasets=fitted, test_dataset=tested)
    probe(warehouse, "custom", datasets="framed", test_dataset="framed-permuted")
    assert len(seen) == 3
    for cells in seen:
        train, test = (cell.words.join(frames, on="item_id") for cell in cells)
        for seed in SEEDS:
            trained_on = train.filter(~is_held_out(train["cluster_id"].to_numpy(), seed))
            tested_on = test.filter(is_held_out(test["cluster_id"].to_numpy(), seed))
            assert len(tested_on)
            assert set(trained_on["frame"]).isdisjoint(tested_on["frame"])


@pytest.mark.thorough
def test_a_transfer_follows_both_datasets(two_datasets, tmp_path):
    warehouse = two_datasets
    [run] = stored_runs(warehouse).values()
    options = {"datasets": "framed", "test_dataset": "loose"}
    for number, dataset in enumerate(["loose", "framed"]):
        assert not probe(warehouse, "custom", **options)["is_stale"].item()
        more = write_stimuli(tmp_path / f"more{number}.csv", range(300, 306), 3 * number)
        add(warehouse, more, dataset=dataset)
        ingest(warehouse, run=run.run, conditions="none", layers="last")
        assert warehouse.query("transfer_custom")["is_stale"].item()
    [step] = refit_probes(warehouse, run, warehouse.query("from agreebase_probe_analyses"))
    assert not probe(warehouse, datasets="framed", **step.arguments())["is_stale"].item()
    assert len(warehouse.query("transfer_custom")) == 1

    remove_dataset(warehouse, "loose")
    for table in ("probe_analyses", "agreebase_transfers"):
        assert warehouse.query(f"from {table}").is_empty()
    assert warehouse.query("from agreebase_jobs where request like '%loose%'").is_empty()


@pytest.mark.thorough
def test_an_update_of_either_side_outdates_a_transfer(warehouse, model_folder):
    def add_side(name, *, mark="A", values=("Sing", "Plur"), **options):
        rows = {
            "sentence": [f"The [{name}{number}] here {{is|are}} big." for number in range(2)],
            "value": values,
            "list": mark,
        }
        pl.DataFrame(rows).write_csv(f"{name}.csv")
        add(warehouse, f"{name}.csv", **options)

    add_side("cat")
    add_side("dog")
    ingest(warehouse, model_folder(), conditions="none", layers="last")
    # None of these edits changes an id, a score or a cluster.
    for name, edit in [
        ("cat", {"mark": "B"}),
        ("dog", {"values": ("Plur", "Sing")}),
        ("dog", {"values": ("Plur", "Sing"), "mark": "B"}),
    ]:
        assert not probe(warehouse, "custom", datasets="cat", test_dataset="dog")["is_stale"].item()
        add_side(name, update=True, **edit)
        assert warehouse.query("transfer_custom")["is_stale"].item(), (name, edit)
    add_side("dog", values=("Masc", "Fem"), update=True)  # The tested study is now gone.
    assert warehouse.query("transfer_custom").is_empty()


def test_labels_are_matched_by_their_text(probed):
    plant_codes(probed)
    # The label "Dual" comes first on one side, and would shift that side's numbers.
    label = f"case when {CONTROLLER} and item_id % 5 = 0 then 'Dual' else value end"
    listener = Listener()
    row, _ = transfer(
        probed, layer=1, where=CONTROLLER, test_where=TARGET, label=label, progress=listener
    )
    assert row["balanced_low"] > 0.95
    assert [note.code for note in listener.notes] == ["unshared-labels"]


def test_what_cannot_be_transferred_says_why(unprobed):
    for options in ({"analyses": "regions"}, {"analyses": "custom", "split": "word"}):
        with refused("bad-transfer"):
            probe(unprobed, test_where=TARGET, **options)
    with refused("same-words"):
        probe(unprobed, "custom", test_dataset="small")
    with refused("unknown-dataset"):
        probe(unprobed, "custom", test_dataset="smal")
    for test_where, side in [(TARGET, "test"), ("false", "training")]:
        row, finding = transfer(unprobed, test_where=test_where)
        assert row["balanced_accuracy"] is None
        assert f"too few words on the {side} side" in finding
