import gzip
import re
from pathlib import Path

from agreebase.analyses.probes.cells import PAPER_PATTERNS
from agreebase.ingest import add, generate


def test_every_sentence_is_one_item_of_a_balanced_design(warehouse):
    (added,) = add(warehouse, generate("a.conllu", 2000))
    assert (added.n_items, added.skipped) == (2000, {})
    cells = warehouse.query(
        "select n_attractors, count(*) from items join item_tokens using (item_id) where role = "
        "'controller' group by n_attractors, number, gender"
    )
    assert sorted(cells.rows()) == [(0, 200)] * 4 + [(1, 200)] * 4 + [(2, 100)] * 4
    for pattern in PAPER_PATTERNS:
        assert (
            warehouse.query(
                "select count(*) from (select distinct value, n_attractors from items where pattern = ?)",
                [pattern],
            ).item()
            == 4
        )
    written = re.findall("# text = (.*)", Path("a.conllu").read_text())
    assert (
        warehouse.query("select text from sentences order by sentence_id")["text"].to_list()
        == written
    )
    assert len(set(written)) == 2000
    assert not re.search(
        r"(?i)\b(de|à) les? |\b(le|la|de|que|je|ce|ma|sa) [aeéiou]| [,.]", "\n".join(written)
    )


def test_the_trees_are_gold(warehouse):
    add(warehouse, generate("a.conllu", 500))
    assert (
        warehouse.query(
            "select distinct count(*) from tokens where head = 0 group by sentence_id"
        ).item()
        == 1
    )
    pairs = warehouse.query(
        "select a.number = b.number and coalesce(a.gender = b.gender, true) from tokens as a join tokens as b "
        "on a.sentence_id = b.sentence_id and a.head = b.position where a.deprel in ('det', 'amod', 'acl:relcl')"
    )
    assert pairs.to_series().all()
    (verbs,) = add(warehouse, "a.conllu", phenomenon="subject-verb")
    assert verbs.n_items > 400
    assert not verbs.skipped


def test_generation_is_seeded_and_overwrites_only_its_own_files(cli):
    first, again, other = (
        generate(name, 50, seed=seed).read_bytes()
        for name, seed in (("a", 1), ("b.gz", 1), ("a", 2))
    )
    assert first == gzip.decompress(again) != other
    Path("mine.conllu").write_text("# my treebank")
    assert "not made by" in cli.error("generate", "-o", "mine.conllu")
