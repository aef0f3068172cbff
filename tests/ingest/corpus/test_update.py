"""An updated warehouse must equal a fresh one that was made from the edited files."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from agreebase import Warehouse
from agreebase.analyses import inspect, intervene, probe
from agreebase.ingest import add, derive, generate, ingest
from agreebase.ingest.corpus.stored_results import TABLES_BY_ITEM, TABLES_BY_SENTENCE
from agreebase.ingest.corpus.update import Update
from agreebase.integrity import check
from agreebase.job_records import stored_additions, stored_jobs

from support.diagnostics import refused
from support.reading import save, table

HEADER = "frame,value,list,sentence"
NOUNS = ["key", "lamp", "map", "door", "road", "book"]
ROWS = [
    f"{frame},{value},A,[The {noun}{ending}] by the old red [sheds:attractor] outside {forms} here."
    for frame, noun in enumerate(NOUNS)
    for value, ending, forms in (("sg", "", "{is|are}"), ("pl", "s", "{are|is}"))
]
EDITED = [
    "9,sg,B,[The hat] by the old red [sheds:attractor] outside {is|are} here.",
    ROWS[11].replace(",A,", ",B,"),  # A copy before its original.
    ROWS[1],
    ROWS[0],
    ROWS[2].replace("[sheds:attractor]", "sheds"),
    ROWS[3].replace("[The lamps] by the old", "The lamps by [the old]"),
    ROWS[4].replace("{is|are}", "{is|were}"),
    ROWS[5].replace("here", "there"),
    ROWS[6].replace("3,sg", "7,sg"),
    ROWS[7],
    ROWS[8].replace(",A,", ",C,"),
    *ROWS[10:],
]
MASKS = {"mine": "in_controller_group and position = 1"}
IDS = ("item_id", "sentence_id", "twin_id", "repeat_of", "donor_id", "source_item_id")
CORPUS = ("sentences", "tokens", "items", "skipped", "agreebase_designs", "agreebase_result_views")
RESULTS = ("predictions", "word_scores", "item_words")


def write(rows, path="s.csv"):
    return save(path, "\n".join([HEADER, *rows]))


@pytest.fixture
def fresh(warehouse):
    Path("fresh").mkdir()
    return Warehouse(shutil.copy(warehouse.path, "fresh"))


def by_place(warehouse, relation):
    """Return a relation's rows in order, with places in their files in the stead of ids."""
    places = {
        "sentence": "select sentence_id, concat_ws(' ', files.dataset, path, ordinal, text) "
        "from sentences join files using (file_id)",
        "item": "select item_id, concat_ws(' ', items.dataset, path, ordinal, text, "
        "target_position, feature) "
        "from items join sentences using (sentence_id) join files using (file_id)",
    }
    places = {name: dict(warehouse.query(sql).rows()) for name, sql in places.items()}
    has_extra = "extra" in warehouse.query(f"from {relation} limit 0").columns
    replacing = " replace (extra::varchar as extra)" if has_extra else ""
    rows = warehouse.query(f"select *{replacing} from {relation}").drop("file_id", strict=False)
    for name in set(IDS) & set(rows.columns):
        known = places["sentence" if name == "sentence_id" else "item"]
        rows = rows.with_columns(pl.col(name).replace_strict(known, return_dtype=pl.String))
    return rows.sort(pl.selectors.string() | pl.selectors.integer() | pl.selectors.boolean())


def assert_same(warehouse, fresh, *relations):
    for relation in relations:
        rows = by_place(warehouse, relation)
        assert_frame_equal(rows, by_place(fresh, relation), abs_tol=2e-3)


def vectors(warehouse):
    words = warehouse.query(
        "select run, sentence_id, position, item_id, layer from activation_refs "
        "join sentences using (sentence_id) order by ordinal, position"
    )
    return warehouse.activations(words, run=words["run"][0], layer=words["layer"][0])


def ids(warehouse):
    sql = (
        "select (text, wrong_form)::varchar, item_id from items join sentences using (sentence_id)"
    )
    return set(warehouse.query(sql).rows())


@pytest.mark.slow
@pytest.mark.parametrize(
    "architecture", ["llama", pytest.param("bert", marks=pytest.mark.thorough)]
)
def test_edited_stimuli_give_what_a_fresh_warehouse_does(
    warehouse, fresh, model_folder, architecture
):
    options = {"layers": "last", "masks": MASKS, "surprisal": True}
    add(warehouse, write(ROWS), factors="list")
    ingest(warehouse, model_folder(architecture), **options)
    before = ids(warehouse)

    updated = add(warehouse, write(EDITED), update=True).updated
    assert (updated.n_kept, updated.n_new, updated.n_gone) == (9, 4, 3)
    assert len(before & ids(warehouse)) == 9
    assert {item_id for _, item_id in ids(warehouse) - before} == {13, 14, 15, 16}
    counts = warehouse.query("select condition, count(*) from scores group by all").rows()
    expected = {"none": 9, "mask_attractors": 8, "mask_controller": 8, "mine": 7}
    assert expected.items() <= dict(counts).items()

    # The four new items, and the two whose marks have changed.
    assert ingest(warehouse, model_folder(architecture), **options).n_items == 6
    add(fresh, "s.csv", factors="list")
    ingest(fresh, model_folder(architecture), **options)
    assert_same(warehouse, fresh, *CORPUS, *RESULTS, "results.s")
    assert vectors(warehouse) == pytest.approx(vectors(fresh), abs=0.02)

    (addition,) = stored_additions(warehouse, ["s"])
    assert addition.request == stored_additions(fresh, ["s"])[0].request
    assert addition.job_id < stored_jobs(warehouse, warehouse.names("run"), ["s"])[0].job_id

    assert check(warehouse).is_empty()
    for array in warehouse.store.root.glob("runs/*/*/*.npy"):
        array.unlink()
    ingest(warehouse, model_folder(architecture), limit=0)
    assert vectors(warehouse) == pytest.approx(vectors(fresh), abs=0.02)


@pytest.mark.thorough
def test_attention_and_the_lens_stay_only_where_they_are_true(warehouse, fresh, model_folder):
    def look(studied):
        ingest(studied, model_folder(), layers="none", conditions="none")
        added = inspect(studied, ["attention", "lens"])
        return [sum(one.n_items for one in of_studies) for of_studies in added.values()]

    add(warehouse, write(ROWS))
    look(warehouse)
    add(warehouse, write([ROWS[0].replace("{is|are}", "{is|were}"), *ROWS[2:]]), update=True)
    assert look(warehouse) == [1, 1]
    add(fresh, "s.csv")
    look(fresh)
    assert_same(warehouse, fresh, "attention", "lens")

    add(warehouse, write([row.replace("here", "there") for row in ROWS]), update=True)
    jobs = stored_jobs(warehouse, warehouse.names("run"), ["s"])
    assert "inspect" not in [job.request.command for job in jobs]


@pytest.mark.thorough
def test_analyses_are_stale_or_dropped_until_they_are_done_again(warehouse, fresh, model_folder):
    def analyse(studied):
        ingest(studied, model_folder(), layers="1", conditions="none")
        probe(studied, "custom", where="true", layer=1, label="position % 2")
        intervene(studied, ["words", "patch", "erase"], layer=1)

    blocks = generate(Path("g.conllu"), 60).read_text().split("\n\n")
    add(warehouse, "g.conllu")
    analyse(warehouse)
    blocks[3] = blocks[3].replace("\tdet\t", "\tdep\t")
    save("g.conllu", "\n\n".join(blocks[:1] + blocks[2:20] + blocks[22:]))

    add(warehouse, "g.conllu", update=True)
    left = warehouse.query("select distinct experiment, is_stale from interventions").rows()
    assert set(left) == {("words", True), ("patch", True)}
    assert warehouse.query(
        "from interventions where donor_id not in (select item_id from items)"
    ).is_empty()
    assert warehouse.query("select bool_and(is_stale) from agreebase_probe_analyses").item()

    analyse(warehouse)
    add(fresh, "g.conllu")
    analyse(fresh)
    probes = "(select * exclude (probe_id) from probe_scores)"
    # A recovery is a ratio of the margins that are compared, and magnifies their rounding.
    interventions = "(select * exclude (recovery) from interventions)"
    assert_same(warehouse, fresh, *CORPUS, "predictions", interventions, probes)


@pytest.mark.thorough
def test_a_change_of_nothing_that_results_rest_on_leaves_them_current(warehouse, model_folder):
    add(warehouse, write(ROWS))
    ingest(warehouse, model_folder(), layers="none")
    intervene(warehouse, "patch", layer=1)
    rows = [row.replace(",A,", ",B,") for row in reversed(ROWS)]
    assert not add(warehouse, write(rows), update=True).updated.dropped
    assert ingest(warehouse, model_folder(), layers="none").n_items == 0
    assert warehouse.query("select distinct is_stale from interventions").item() is False
    assert warehouse.query("select distinct list from results.s").item() == "B"


@pytest.mark.slow
def test_the_command_names_what_it_would_drop_and_asks(warehouse, cli, model_folder):
    add(warehouse, write(ROWS[:2]))
    ingest(warehouse, model_folder(), layers="last", conditions="none")
    before = ids(warehouse)
    refusal = cli("add", write(ROWS[2:4]), fails=True)
    declined = cli("add", "s.csv", "--update", input="n\n", fails=True)
    assert "update-drops-results" in declined.codes
    assert "2 predictions" in declined.stderr
    assert ids(warehouse) == before
    assert warehouse.query("select count(*) from predictions").item() == 2

    assert "--update" in refusal.stderr
    cli("add", "s.csv", "--update", input="y\n")
    assert not ids(warehouse) & before
    assert not list(warehouse.store.root.glob("runs/*/*/*.npy"))
    assert "update-drops-results" not in cli("add", write(ROWS), "--update").codes
    ingest(warehouse, model_folder(), layers="none", conditions="none")
    cli("add", write(ROWS[:1]), "--update", "--yes")
    assert warehouse.query("select count(*) from predictions").item() == 1


@pytest.mark.thorough
def test_single_sentences_keep_their_surprisal_and_its_skips(warehouse, fresh, model_folder):
    unknown = "Le chat 猫 dort."
    model = model_folder("bert", "lowercase")
    add(warehouse, save("t.csv", table("Il dort.", unknown, "Elle lit.")), format="sentences")
    ingest(warehouse, model)
    save("t.csv", table(unknown, "Elle {lit.}", "Il mange."))
    updated = add(warehouse, "t.csv", update=True).updated
    assert (updated.unit, updated.n_kept, updated.n_new) == ("sentences", 2, 1)
    assert ingest(warehouse, model).n_word_scores == 2
    add(fresh, "t.csv", format="sentences")
    ingest(fresh, model)
    assert warehouse.query("select source_id from skipped").item() == "1"
    assert_same(warehouse, fresh, *CORPUS, "word_scores")


@pytest.mark.thorough
def test_a_treebank_is_searched_again_for_all_that_it_was(warehouse, fresh):
    blocks = generate(Path("g.conllu"), 8).read_text().split("\n\n")
    for feature in ("number", "gender"):
        add(warehouse, "g.conllu", feature=feature, dataset="mine")
    save("g.conllu", "\n\n".join(blocks[:2] + blocks[3:]))
    assert add(warehouse, "g.conllu", update=True).updated.n_new == 0
    for feature in ("number", "gender"):
        add(fresh, "g.conllu", feature=feature, dataset="mine")
    assert_same(warehouse, fresh, *CORPUS)
    recipes = [stored_additions(one, ["mine"]) for one in (warehouse, fresh)]
    assert recipes[0] == recipes[1]


@pytest.mark.slow
def test_a_treebanks_files_are_updated_together(warehouse):
    paths = [generate(Path(f"{seed}.conllu"), 4, seed=seed) for seed in (1, 2)]
    add(warehouse, paths, dataset="both", phenomenon="determiner-noun")
    with refused("treebank-in-part") as raised:
        add(warehouse, paths[0], update=True)
    (together,) = raised.value.diagnostic.remedy.requests
    updated = add(warehouse, **together.arguments()).updated
    assert (updated.n_new, updated.n_gone) == (0, 0)


@pytest.mark.thorough
def test_rows_may_move_between_a_folders_files_which_may_come_and_go(warehouse, fresh):
    for name, rows in {"a": ROWS[:4], "b": ROWS[4:8], "c": ROWS[8:10], "d": ROWS[10:]}.items():
        write(rows, f"lists/{name}.csv")
    add(warehouse, "lists")
    before = ids(warehouse)
    write(ROWS[:6], "lists/a.csv")
    write([*ROWS[6:8], ROWS[10]], "lists/b.csv")
    Path("lists/c.csv").rename("lists/e.csv")
    Path("lists/d.csv").unlink()
    assert add(warehouse, "lists", update=True).updated.gone_files == ["d.csv"]
    assert len(before - ids(warehouse)) == 1
    add(fresh, "lists")
    assert_same(warehouse, fresh, *CORPUS)


@pytest.mark.slow
def test_a_refused_update_changes_nothing_and_options_are_kept(warehouse):
    add(warehouse, save("p.csv", "a,b,c\nI am,I is,x\n"), columns="good=a,bad=b", factors="c")
    before = ids(warehouse)
    with refused("unknown-column"):
        add(warehouse, save("p.csv", "a,b\nWe are,We is\nI am,I is\n"), update=True)
    assert ids(warehouse) == before
    add(warehouse, "p.csv", update=True, factors="")
    assert len(ids(warehouse)) == 2
    assert before < ids(warehouse)


@pytest.mark.slow
def test_a_data_frame_replaces_its_earlier_version(warehouse):
    add(warehouse, pl.read_csv(write(ROWS[:3])))
    updated = add(warehouse, pl.read_csv(write(ROWS[1:5])), update=True).updated
    assert (updated.n_kept, updated.n_new, updated.n_gone) == (2, 2, 1)
    assert len(list(warehouse.store.root.glob("frames/*"))) == 1


@pytest.mark.thorough
def test_control_sets_keep_only_what_was_derived_from_unchanged_items(
    warehouse, fresh, model_folder
):
    def derive_and_score(studied):
        n_items = derive(studied, "permuted", dataset="s").n_items
        derive(studied, "permuted", dataset="s-permuted")
        ingest(studied, model_folder(), layers="none", conditions="none")
        return n_items

    unfit = "8,sg,A,[Joe] {is|are} here."
    add(warehouse, write([*ROWS, unfit]))
    derive_and_score(warehouse)
    updated = add(warehouse, write([unfit, *EDITED]), update=True).updated
    # Three items are gone, two have other marks, and two have other cells.
    assert updated.gone_derived == {"s-permuted": 7, "s-permuted-permuted": 7}
    assert updated.dropped["llama"]["predictions"] == 3 + 7 + 7
    assert [note.code for note in updated.notes] == ["derived-set-behind"]
    assert derive_and_score(warehouse) == 8

    add(fresh, "s.csv")
    derive_and_score(fresh)
    files = "(select * exclude (added_at, location) from files)"
    assert_same(warehouse, fresh, *CORPUS, files, "predictions")
    assert check(warehouse).is_empty()


@pytest.mark.slow
def test_an_interrupted_update_loses_nothing(warehouse, model_folder, monkeypatch):
    def interrupt(update):
        finish(update)
        raise KeyboardInterrupt

    def contents():
        tables = warehouse.query("select table_name from duckdb_tables()")["table_name"]
        rows = {
            name: warehouse.query(f"select t::varchar from {name} t order by 1") for name in tables
        }
        return {name: frame.rows() for name, frame in rows.items()}, vectors(warehouse).tolist()

    add(warehouse, write(ROWS[:2]))
    ingest(warehouse, model_folder(), layers="last")
    before = contents()
    finish = Update.finish
    monkeypatch.setattr(Update, "finish", interrupt)
    with pytest.raises(KeyboardInterrupt):
        add(warehouse, write(ROWS[2:4]), update=True)
    assert contents() == before


@pytest.mark.slow
def test_a_design_that_the_file_declares_anew_replaces_the_stored_one(warehouse):
    def declaring(factor):
        rows = [f"{row},{factor}" for row in ROWS[:2]]
        return save("s.csv", "\n".join([f"{HEADER},design_factors", *rows]))

    add(warehouse, declaring("list"))
    add(warehouse, declaring("value"), update=True)
    assert warehouse.query("select factors from agreebase_designs").rows() == [(["value"],)]


def test_an_update_knows_of_every_column_that_names_an_item_or_a_sentence(warehouse):
    """A new one must be listed in `stored_results`, or have a rule of its own and a test."""
    with_own_rules = {
        "sentences": ["sentence_id"],
        "tokens": ["sentence_id"],
        "items": ["item_id", "sentence_id", "twin_id", "source_item_id"],
        "activation_rows": ["item_id", "sentence_id"],
        "agreebase_item_skips": ["item_id"],
        "intervention_scores": ["donor_id"],
    }
    known = {(table, name) for table, names in with_own_rules.items() for name in names}
    known.update((table, "item_id") for table in TABLES_BY_ITEM)
    known.update((table, "sentence_id") for table in TABLES_BY_SENTENCE)
    columns = warehouse.query(
        "select table_name, column_name from duckdb_columns() semi join duckdb_tables() "
        "using (table_oid) where regexp_matches(column_name, '(item|sentence|twin|donor)_id$')"
    )
    assert set(columns.rows()) == known
