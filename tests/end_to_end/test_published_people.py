"""Published responses of people, from their files to their figures."""

import pytest

from agreebase.ingest import add, ingest, responses


def test_the_italian_raters(data, warehouse):
    file = data / "studies/gulordava/italian-with-humans.tab.gz"
    add(warehouse, file, dataset="italian")
    roles = "id=full_id,count=mturk_count"
    responses(warehouse, file, dataset="italian", columns=roles, measure="choice")
    shares = warehouse.query("select extra['type'], round(avg(value), 3) from responses group by 1")
    assert dict(shares.rows()) == {"original": 0.945, "generated": 0.884}


@pytest.mark.thorough
def test_bock_and_cuttings_people_beside_gpt2(data, warehouse):
    folder = data / "studies/arehalli-linzen"
    roles = "prefix=sentence,good=target,bad=alternative"
    add(
        warehouse, folder / "bock-cutting-1992.csv", dataset="b", columns=roles, factors="condition"
    )
    responses(warehouse, folder / "human-conditions.csv", dataset="b")
    conventions = {"start_token": "none", "leading_space": True, "word_end": "none"}
    ingest(warehouse, "openai-community/gpt2", layers="none", conditions="none", **conventions)
    rows = warehouse.query("select cell, 100 * people, 100 * model from people_by_condition").rows()
    assert {cell: (round(people, 1), round(model, 1)) for cell, people, model in rows} == {
        "ss_prop": (1.6, 1.8),
        "sp_prop": (17.2, 9.7),
        "ps_prop": (4.3, 5.8),
        "pp_prop": (3.3, 2.1),
        "ss_rc": (0.5, 2.5),
        "sp_rc": (11.6, 6.9),
        "ps_rc": (1.7, 6.6),
        "pp_rc": (1.5, 3.5),
    }
