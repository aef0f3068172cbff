"""Generated sentences, as `add` reads them."""

import gzip
import hashlib
import re
from pathlib import Path

import pytest

from agreebase.analyses.probes.cells import PAPER_PATTERNS
from agreebase.ingest import add, generate

from support.diagnostics import refused

MISSPELT = re.compile(r"(?i)\b(de|à) les? |\b(le|la|de|que|je|ce|ma|sa) [aeéiou]| [,.]")
"""A missing contraction or elision, or a space before punctuation."""


def texts_of(path):
    return re.findall("# text = (.*)", Path(path).read_text())


def test_every_sentence_is_one_item_of_a_balanced_design(warehouse):
    (added,) = add(warehouse, generate("a.conllu", 600))
    assert added.n_items == 600
    assert not added.skipped
    cells = warehouse.query(
        "select n_attractors, count(*) from items join item_tokens using (item_id) "
        "where role = 'controller' group by n_attractors, number, gender"
    )
    assert sorted(cells.rows()) == [(0, 60)] * 4 + [(1, 60)] * 4 + [(2, 30)] * 4
    for pattern in PAPER_PATTERNS:
        sql = "select distinct value, n_attractors from items where pattern = ?"
        assert len(warehouse.query(sql, [pattern])) == 4
    stored = warehouse.query("select text from sentences order by sentence_id")
    assert stored["text"].to_list() == texts_of("a.conllu")


def test_sentences_are_distinct_and_well_spelt():
    texts = texts_of(generate("a.conllu", 2000))
    assert len(set(texts)) == 2000
    assert not MISSPELT.search("\n".join(texts))


@pytest.mark.slow
def test_the_trees_are_gold(warehouse):
    add(warehouse, generate("a.conllu", 300))
    n_roots = warehouse.query("select count(*) from tokens where head = 0 group by sentence_id")
    assert n_roots.to_series().to_list() == [1] * 300
    agreements = warehouse.query(
        "select word.number = noun.number and coalesce(word.gender = noun.gender, true) "
        "from tokens as word join tokens as noun "
        "on word.sentence_id = noun.sentence_id and word.head = noun.position "
        "where word.deprel in ('det', 'amod', 'acl:relcl')"
    )
    assert agreements.to_series().all()
    (verbs,) = add(warehouse, "a.conllu", phenomenon="subject-verb")
    assert verbs.n_items > 240
    assert not verbs.skipped


def test_generation_is_seeded():
    first = generate("a", 50, seed=1).read_bytes()
    assert gzip.decompress(generate("b.gz", 50, seed=1).read_bytes()) == first
    assert generate("a", 50, seed=2).read_bytes() != first


@pytest.mark.parametrize(
    ("twins", "checksum"), [(False, "6e671f7699777629"), (True, "23eebd0c04a4fc52")]
)
def test_a_seed_gives_the_file_that_earlier_releases_gave(twins, checksum):
    content = generate("a.conllu", 200, twins=twins).read_bytes()
    assert hashlib.sha256(content).hexdigest().startswith(checksum)


@pytest.mark.parametrize("name", ["mine.conllu", "mine.conllu.gz"])
def test_only_generated_files_are_overwritten(cli, name):
    Path(name).write_text("# my treebank")
    assert cli.refusal("generate", "-o", name) == "foreign-file"
    assert Path(name).read_text() == "# my treebank"


@pytest.mark.parametrize(
    ("arguments", "code", "named"),
    [
        ({"n_items": 0}, "bad-number", "n_items"),
        ({"n_items": 1e3}, "bad-number", "n_items"),
        ({"n_items": 10**7}, "bad-number", "n_items"),
        ({"seed": -1}, "bad-number", "seed"),
        ({"n_items": 3, "twins": True}, "odd-twins", "n_items"),
    ],
)
def test_a_bad_argument_is_refused_by_its_keyword(arguments, code, named):
    with refused(code) as raised:
        generate("a.conllu", **arguments)
    assert named in str(raised.value)
    assert not any(Path().iterdir())
