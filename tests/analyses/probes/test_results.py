"""The stored means and scores can be recomputed from their parts."""

import pytest

from agreebase.analyses import probe


def test_table1_is_the_mean_over_parts_of_speech_with_enough_words_everywhere(probed):
    common = probed.query(
        """with cells as (
            select upos, region, count(*) as n from item_tokens where region != 'target'
            group by all
        )
        select upos from cells where n >= 100 group by upos having count(*) = 3 order by upos"""
    )["upos"].to_list()
    table = probed.query("table1")
    assert set(table["averaged_upos"]) == {" ".join(common)}
    over_seeds = probed.query(
        """with by_seed as (
            select region, subset, seed, avg(accuracy) as mean from probe_scores
            where analysis = 'regions' and list_contains(?, upos) group by all
        )
        select region, subset, avg(mean) as mean, stddev_samp(mean) as expected_sd
        from by_seed group by all""",
        [common],
    )
    both = table.join(over_seeds, on=["region", "subset"])
    assert len(both) == 9
    assert both["accuracy"].to_list() == pytest.approx(both["mean"].to_list())
    assert both["sd"].to_list() == pytest.approx(both["expected_sd"].to_list())


def test_table1_compares_right_and_wrong_items_on_the_same_parts_of_speech(probed):
    everywhere = probed.query("table1")["averaged_upos"][0].split()
    assert "ADP" in everywhere
    with probed.write() as connection:
        with_adp = "select item_id from item_tokens where region = 'context' and upos = 'ADP'"
        connection.execute(f"update scores set logp_wrong = if(item_id in ({with_adp}), -999, 999)")
    probe(probed, "regions", layer=1)
    averaged = dict(probed.query("table1").select("subset", "averaged_upos").unique().rows())
    assert averaged["all"].split() == everywhere
    others = [upos for upos in everywhere if upos != "ADP"]
    assert averaged["model_right"].split() == averaged["model_wrong"].split() == others


def test_scores_can_be_recomputed_from_each_words_outcome(probed):
    largest_gap, n_scores, are_counted = probed.query(
        """with recomputed as (
            select
                probe_id, count(*) as n, avg(words.is_correct::int) as of_all,
                avg(words.is_correct::int) filter (where not predictions.is_correct) as of_wrong
            from probe_predictions as words join predictions using (item_id)
            where analysis = 'regions' group by all
        )
        select
            max(abs(accuracy - if(subset = 'all', of_all, of_wrong))),
            count(*),
            bool_and(n = n_test or subset != 'all')
        from probe_scores join recomputed using (probe_id) where subset in ('all', 'model_wrong')"""
    ).row(0)
    assert largest_gap < 1e-12
    assert n_scores > 100
    assert are_counted
