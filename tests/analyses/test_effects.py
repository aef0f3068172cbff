"""The values of the named queries on effects, from planted scores and plain Python."""

import random
from collections import defaultdict
from statistics import mean, variance

import polars as pl
import pytest
from scipy import stats

from agreebase.ingest import add, generate
from agreebase.runs import store_run

from support.planted import planted_run

RUNS = ("a", "b")


def student(values):
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    figures = {"mean_effect": mean(values), "effect_low": low, "effect_high": high}
    return {name: pytest.approx(figure, abs=1e-4) for name, figure in figures.items()}


def change_of_accuracy(before, after):
    """Return Student's interval of the changes, with the variance of what a side may not show."""
    changes = [int(new) - int(old) for old, new in zip(before, after, strict=True)]
    n = len(changes)
    is_sparse = n - changes.count(0) < 5
    unseen = 0
    for side in (before, after):
        is_lopsided = min(sum(side), n - sum(side)) < 5
        unseen += 1 if is_sparse or is_lopsided else 0.5
    half = stats.t.ppf(0.975, n - 1) * (variance(changes) / n + unseen / n**2) ** 0.5
    return {
        "difference": pytest.approx(mean(changes)),
        "difference_low": pytest.approx(max(-1, mean(changes) - half), abs=1e-4),
        "difference_high": pytest.approx(min(1, mean(changes) + half), abs=1e-4),
    }


def paired(pairs, baseline_name):
    """What a query should say of (margin before, margin after) pairs."""
    before = [old > 0 for old, _ in pairs]
    after = [new > 0 for _, new in pairs]
    counts = {
        "n": len(pairs),
        baseline_name: pytest.approx(mean(before)),
        "accuracy": pytest.approx(mean(after)),
    }
    return counts | change_of_accuracy(before, after) | student([new - old for old, new in pairs])


def insert(warehouse, table, rows):
    with warehouse.write() as connection:
        connection.register("new_rows", pl.DataFrame(rows, infer_schema_length=None).to_arrow())
        connection.execute(f"insert into {table} by name from new_rows")


def score(run, item_id, condition, margin, n_hidden=0):
    """The word-end terms carry part of the margin."""
    logps = {
        "logp_correct": margin - 9,
        "logp_wrong": -8,
        "logp_end_correct": -1,
        "logp_end_wrong": -2,
    }
    return {
        "run": run,
        "item_id": item_id,
        "condition": condition,
        "n_hidden": n_hidden,
        "n_unknown": 0,
        **logps,
    }


def intervention(run, item_id, experiment, name, before, after, **columns):
    names = {"run": run, "item_id": item_id, "experiment": experiment, "intervention": name}
    return names | {"n_words": 1, "baseline_margin": before, "margin": after, **columns}


def assert_rows(warehouse, query, keys, expected):
    rows = warehouse.query(query).to_dicts()
    found = {tuple(row[key] for key in keys): row for row in rows}
    assert len(found) == len(rows)
    assert found.keys() == expected.keys()
    for key, figures in expected.items():
        assert {name: found[key][name] for name in figures} == figures, key


@pytest.fixture
def items(warehouse, tmp_path):
    """Two datasets and two runs, which no query may pool."""
    add(warehouse, [generate(tmp_path / f"{seed}.conllu", 24, seed=seed) for seed in (0, 1)])
    with warehouse.write() as connection:
        for run in RUNS:
            store_run(connection, planted_run(run))
    return warehouse.query("select * from items order by item_id").to_dicts()


def test_mask_effects_pair_each_mask_with_none_where_it_hides_a_word(warehouse, items):
    draw = random.Random(0)
    rows = []
    pairs = defaultdict(list)
    hidden = defaultdict(list)
    for run in RUNS:
        for item in items:
            plain = draw.gauss(1, 2)
            rows.append(score(run, item["item_id"], "none", plain))
            for condition, harm in {"mask_both": 3, "mask_random": 0}.items():
                if draw.random() < 0.2:
                    continue
                n_hidden = draw.randrange(4)
                masked = plain + draw.gauss(-harm, 1) if n_hidden else plain
                rows.append(score(run, item["item_id"], condition, masked, n_hidden))
                if n_hidden and (condition != "mask_random" or len(item["random_order"]) > 2):
                    pairs[run, item["dataset"], condition].append((plain, masked))
                    hidden[run, item["dataset"], condition].append(n_hidden)
    insert(warehouse, "scores", rows)
    expected = {}
    for key, margins in pairs.items():
        expected[key] = paired(margins, "unmasked_accuracy")
        expected[key]["mean_hidden"] = pytest.approx(mean(hidden[key]))
    assert_rows(warehouse, "mask_effects", ("run", "dataset", "condition"), expected)
    assert warehouse.query("mask_effects").filter(condition="mask_both")["effect_high"].max() < -1


def test_intervention_effects_keep_each_intervention_apart_and_leave_out_words(warehouse, items):
    draw = random.Random(1)
    rows = []
    pairs = defaultdict(list)
    kinds = {
        "early": ("layers", "window", 1),
        "late": ("layers", "window", 2),
        "word 1": ("words", "word", None),
    }
    for run in RUNS:
        for item in items:
            for name, (experiment, method, layer) in kinds.items():
                before = draw.gauss(1, 2)
                after = before + draw.gauss(-(layer or 0), 1)
                columns = {"method": method, "first_layer": layer, "last_layer": layer}
                rows.append(
                    intervention(run, item["item_id"], experiment, name, before, after, **columns)
                )
                if experiment != "words":
                    pairs[run, item["dataset"], name, layer].append((before, after))
    insert(warehouse, "intervention_scores", rows)
    expected = {key: paired(margins, "baseline_accuracy") for key, margins in pairs.items()}
    assert_rows(
        warehouse,
        "intervention_effects",
        ("run", "dataset", "intervention", "first_layer"),
        expected,
    )


def role_of(item, position):
    for role in ("controller", "relativizer", "auxiliary"):
        if position == item[f"{role}_position"]:
            return role
    if position in item["controller_group"]:
        return "determiner or modifier"
    if position in item["attractor_positions"]:
        return "attractor"
    return "rest of the prefix" if position < item["controller_position"] else "rest of the context"


def test_word_effects_count_each_item_once_in_a_group(warehouse, items):
    tokens = warehouse.query("select sentence_id, position, upos from tokens")
    tags = {(sentence_id, position): tag for sentence_id, position, tag in tokens.rows()}
    draw = random.Random(2)
    rows = []
    effects = defaultdict(lambda: defaultdict(list))
    for item in items:
        for position in range(1, item["target_position"] - 1):
            role = role_of(item, position)
            offset = position - item["target_position"]
            effect = draw.gauss(-4 * (role == "controller"), 1)
            columns = {"method": "word", "position": position}
            rows.append(
                intervention(
                    "a", item["item_id"], "words", f"word {position}", 2, 2 + effect, **columns
                )
            )
            levels = {
                "role": role,
                "upos": tags[item["sentence_id"], position],
                "from_target": str(offset) if offset >= -12 else "< -12",
            }
            for level in levels.items():
                effects[item["dataset"], *level][item["item_id"]].append(effect)
    insert(warehouse, "intervention_scores", rows)
    expected = {}
    for key, by_item in effects.items():
        means = [mean(of_item) for of_item in by_item.values()]
        alone = {"mean_effect": pytest.approx(means[0]), "effect_low": None, "effect_high": None}
        expected[key] = {"n": len(means)} | (student(means) if len(means) > 1 else alone)
    assert_rows(warehouse, "word_effects", ("dataset", "grouped_by", "level"), expected)
    assert any(max(map(len, by_item.values())) > 1 for by_item in effects.values())
    assert warehouse.query("word_effects").sort("mean_effect")["level"][0] == "controller"


def test_heuristics_meet_the_model_on_the_items_where_they_have_a_guess(warehouse, items):
    with warehouse.write() as connection:
        connection.execute("update items set guess_closest_noun = null where item_id % 3 = 0")
        connection.execute("update items set value = null where item_id % 7 = 0")
    names = {
        "first noun": "guess_first_noun",
        "closest noun": "guess_closest_noun",
        "closest marked word": "guess_closest_word",
        "majority of marked words": "guess_majority",
        "noun before que": "guess_noun_before_que",
    }
    draw = random.Random(3)
    rows = []
    outcomes = defaultdict(list)
    for run in RUNS:
        for item in warehouse.query("from items").to_dicts():
            margin = draw.gauss(1, 2)
            rows += [
                score(run, item["item_id"], "none", margin),
                score(run, item["item_id"], "mask_both", -5, 2),
            ]
            for name, column in names.items():
                if item["value"] and item[column]:
                    outcomes[run, item["dataset"], name].append(
                        (item[column] == item["value"], margin > 0)
                    )
    insert(warehouse, "scores", rows)
    expected = {}
    for key, pairs in outcomes.items():
        guessed, right = zip(*pairs, strict=True)
        low, high = stats.binomtest(sum(guessed), len(pairs)).proportion_ci(method="wilson")
        figures = {
            "accuracy": mean(guessed),
            "ci_low": low,
            "ci_high": high,
            "model_accuracy": mean(right),
        }
        expected[key] = {name: pytest.approx(value, abs=1e-6) for name, value in figures.items()}
        expected[key] |= {"n": len(pairs)} | change_of_accuracy(guessed, right)
    assert_rows(warehouse, "heuristics", ("run", "dataset", "heuristic"), expected)


def test_the_best_heuristic_is_the_one_that_is_right_on_most_of_all_the_items(warehouse, items):
    with warehouse.write() as connection:
        connection.execute(
            "update items set guess_majority = if(item_id % 8 = 0, value, null), "
            "guess_first_noun = if(item_id % 4 = 0, 'Dual', value), "
            "guess_closest_noun = null, guess_closest_word = null, guess_noun_before_que = null"
        )
    insert(warehouse, "scores", [score("a", item["item_id"], "none", 1) for item in items])
    rows = (
        warehouse.query("heuristics")
        .filter(dataset="0")
        .select("heuristic", "accuracy", "overall_accuracy")
    )
    assert rows.rows() == [("first noun", 0.75, 0.75), ("majority of marked words", 1, 0.125)]
