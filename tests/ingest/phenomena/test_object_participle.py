"""Object relatives, in gold trees and in those that a parser gets wrong.

The parser's trees are written out here, so they do not change with its version.
"""

import re
from pathlib import Path

import pytest

from agreebase.ingest import add
from agreebase.ingest.corpus import parsing
from agreebase.ingest.phenomena.object_participle import ObjectParticiple
from agreebase.ingest.readers import FORMATS
from agreebase.ingest.readers.source import ReadOptions, Source
from agreebase.records import DISAGREES, SPELT_ALIKE, Item

from support import trees
from support.planted import plant, stimuli
from support.reading import added, read

TAGS = {
    "DET//": "le la les l' un une son ce",
    "ADP//": "de à dans par",
    "SCONJ//": "que qu'",
    "CCONJ//": "et",
    "PRON//": "il je qui relus celle",
    "ADV//": "déjà",
    "PUNCT//": ",",
    "AUX/F/": "a avait",
    "VERB/F/": "dit voit crois",
    "VERB/PA/": "lues lue lu lus aimées signées parlé été",
    "NOUN/fp/": "lettres pages",
    "NOUN/fs/": "lettre page table",
    "NOUN/ms/": "change juge livre frère fait monsieur",
    "NOUN/mp/": "livres",
    "PROPN/ms/": "Paul",
}


TAG_OF = {form: tag for tag, forms in TAGS.items() for form in forms.split()}


def flat(text):
    """Return the words with their tags, under a tree that shows no relative clause."""
    return " ".join(f"{form}//{TAG_OF[form]}{min(n, 1)}/dep" for n, form in enumerate(text.split()))


def sentence_of(tree):
    _, (entry,) = read(trees.conllu(tree))
    return entry.sentence


def findings(tree, is_parsed=True):
    """Return each item as its antecedent and `is_recovered`, and each loss as its reason."""
    sentence = sentence_of(tree)
    summaries = []
    for finding in ObjectParticiple().extract(sentence, "number", None, is_parsed=is_parsed):
        if isinstance(finding, Item):
            antecedent = sentence.word(finding.controller_position)
            summaries.append((antecedent.form, finding.is_recovered))
        else:
            summaries.append(finding.reason)
    return summaries


@pytest.mark.parametrize(
    ("tree", "reason"),
    [
        (
            trees.relative("lettre", "fs", "lue", "et//CCONJ//5/cc page//NOUN/fs/3/conj"),
            "the antecedent is coordinated",
        ),
        (trees.relative("lettre", "fs", "lu"), DISAGREES),
        (trees.relative("lettre", "fs", "lues"), DISAGREES),
        (trees.relative("train", "ms", "pris"), SPELT_ALIKE),
        (trees.relative("lettre", "", "lue"), "the controller is not marked for number"),
    ],
)
def test_object_participles_that_are_skipped(tree, reason):
    assert findings(tree, is_parsed=False) == [reason]


def test_a_skipped_item_is_printed_and_stored_with_its_reason(warehouse, cli):
    Path("a.conllu").write_text(trees.conllu(trees.relative("lettre", "fs", "lu")))
    assert f"1 skipped: {DISAGREES}" in cli("add", "a.conllu", "--language", "fr").stdout
    skipped = warehouse.query("select reason, detail from skipped")
    assert skipped.rows() == [(DISAGREES, "lettre … lu (word 7)")]


@pytest.mark.parametrize(
    ("text", "antecedents"),
    [
        ("les lettres que Paul a déjà lues", ["lettres"]),
        ("les lettres de change qu' il a signées", ["lettres"]),
        ("les pages de ce livre qu' il a lues", ["pages"]),
        ("les pages de ce livre qu' il a lu", ["livre"]),
        ("la lettre dans le livre qu' il a lue", ["lettre"]),
        ("le livre de change qu' il a lu", ["livre"]),
        ("le livre de Paul qu' il a lu", ["livre"]),
        ("les lettres qu' il a lues et qu' il a aimées", ["lettres", "lettres"]),
    ],
)
def test_the_one_noun_that_agrees_is_recovered(text, antecedents):
    assert findings(flat(text)) == [(noun, True) for noun in antecedents]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("la page de la lettre qu' il a lue", "another noun could be"),
        ("les lettres qu' il a lu", "no noun before que agrees"),
        ("le livre dans la table qu' il a lu", "no noun before que agrees"),
        ("le juge et les livres qu' il a lus", "is coordinated"),
        ("il dit qu' il a lu", "does not follow a noun"),
        ("celle qu' il a lue", "does not follow a noun"),
        ("le livre qu' il voit et qui a parlé", "another clause"),
        ("le juge qu' il a été", "invariable"),
        ("les livres qu' il a relus", "tagged as another kind"),
        ("le fait qu' il a lu", "conjunction"),
        ("il dit à son frère qu' il avait lu", "conjunction"),
        ("je crois , monsieur le juge , qu' il a lu", "conjunction"),
        ("le juge qu' il a parlé", "takes no object"),
        ("le juge qu' il a lu la lettre", "another object"),
        ("la lettre qu' il l' a lue", "another object"),
    ],
)
def test_what_is_passed_over_has_its_reason(text, reason):
    (found,) = findings(flat(text))
    assert reason in found


def test_a_link_to_the_nearest_noun_is_mended_only_in_a_parsers_tree():
    tree = trees.relative("lettres", "fp", "signées", "de//ADP//5/case change//NOUN/ms/3/nmod")
    assert findings(tree) == [("lettres", False)]
    nearest = tree.replace("3/acl:relcl", "5/acl:relcl")
    assert findings(nearest) == [("lettres", True)]
    assert findings(nearest, is_parsed=False) == [
        "the target does not agree with its controller in the text"
    ]
    assert findings(flat("les lettres que Paul a lues"), is_parsed=False) == [
        "the tree does not make que the object of a relative clause"
    ]


def test_a_parse_with_no_word_between_que_and_its_participle_can_be_judged():
    tree = "lettres//NOUN/fp/0/root a/avoir/AUX//4/aux que//PRON/R/4/obj lues//VERB/P/1/acl:relcl"
    assert findings(tree) == [("lettres", False)]


def test_the_second_of_two_coordinated_relatives_is_an_item(warehouse):
    first = trees.relative("pages", "fp", "lues")
    second = (
        "et//CCONJ//12/cc qu'/que/PRON/R/12/obj+ il//PRON/s/12/nsubj a/avoir/AUX/F/12/aux "
        "aimées//VERB/P/7/conj"
    )
    rows = added(warehouse, trees.conllu(f"{first} {second}"), language="fr")
    assert [row["controller_position"] for row in rows] == [3, 3]
    assert [row["relativizer_position"] for row in rows] == [4, 9]
    assert not any(row["is_recovered"] for row in rows)


def test_raw_text_stores_the_mark_and_a_trace_of_each_loss(warehouse, parser, monkeypatch):
    def parse(self, texts, label, progress):
        for text in texts:
            words = flat(" ".join(re.findall(r"\w+'?", text))).split()
            tree = " ".join(f"{word}+" if "'" in word else word for word in words)
            yield sentence_of(tree).tokens

    monkeypatch.setattr(parsing.Parser, "parse", parse)
    Path("a.txt").write_text(
        "les lettres de change qu' il a signées.\n\nil dit qu' il a lu le livre.\n"
    )
    add(warehouse, "a.txt", language="fr", format="text")
    stored = warehouse.query(
        "select text, is_recovered, n_attractors from items join sentences using (sentence_id)"
    )
    assert stored.rows() == [("les lettres de change qu'il a signées.", True, 1)]
    assert warehouse.query("select pattern from items").item() == "NOUN ADP NOUN PRON PRON AUX VERB"
    assert warehouse.query("select reason, detail from skipped").rows() == [
        ("que does not follow a noun", "il dit qu'il a lu (word 6)")
    ]
    assert warehouse.query("select count(*) from sentences").item() == 1


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("Lorsqu' il l ’ a vue aujourd' hui, j’ ai ri.", "Lorsqu'il l’a vue aujourd'hui, j’ai ri."),
        ("La lettre 's' est muette, dit not' ami.", "La lettre 's' est muette, dit not' ami."),
    ],
)
def test_a_stray_space_after_an_elision_is_closed(written, text):
    Path("a.txt").write_text(written)
    (entry,) = FORMATS["text"].read(Source(Path("a.txt")), ReadOptions("fr"))
    assert entry.sentence.text == text


def test_attractor_effects_are_given_with_and_without_recovered_items(warehouse):
    cells = [
        # value, attractors, is_recovered, items, right ones
        ("Sing", 0, False, 40, 40),
        ("Plur", 0, False, 10, 8),
        ("Sing", 1, False, 10, 9),
        ("Plur", 1, False, 10, 7),
        ("Plur", 1, True, 30, 9),
    ]
    rows = []
    for *cell, n_items, n_right in cells:
        rows += [(*cell, 1)] * n_right + [(*cell, -1)] * (n_items - n_right)
    values, n_attractors, is_recovered, margins = map(list, zip(*rows, strict=True))
    add(warehouse, stimuli(25, value=values, n_attractors=n_attractors), within="", language="en")
    with warehouse.write() as connection:
        connection.execute(
            "update items set is_recovered = (?::boolean[])[item_id]", [is_recovered]
        )
    plant(warehouse, margins)
    effects = warehouse.query("attractor_effects").filter(attractors="1")
    assert effects.select("items", "n", "balanced_accuracy", "effect").rows() == [
        ("all", 50, pytest.approx(0.65), pytest.approx(-0.25)),
        ("not recovered", 20, pytest.approx(0.8), pytest.approx(-0.1)),
        ("recovered", 30, None, None),
    ]
    low, high = effects.select("effect_low", "effect_high").row(0)
    assert -0.55 < low < -0.35
    assert -0.15 < high < 0.05


def test_a_subclass_of_a_built_in_phenomenon_is_found_by_its_name(warehouse):
    class Base(ObjectParticiple):
        def contrast(self, *_):
            return "Plur", "mine"

    class Mine(Base):
        name = "my-participle"

    Path("a.conllu").write_text(trees.conllu(trees.FRIENDS))
    for name in (Mine.name, ObjectParticiple.name):
        add(warehouse, "a.conllu", phenomenon=name, dataset=name)
    found = warehouse.query("select phenomenon, wrong_form from items order by item_id").rows()
    assert found == [("my-participle", "mine"), ("object-participle", "rencontré")]
