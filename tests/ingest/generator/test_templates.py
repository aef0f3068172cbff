"""Factorial experiments from templates."""

import csv
import itertools
import re
from collections import Counter
from pathlib import Path

import pytest

from agreebase.ingest import add, generate

from support.diagnostics import refused

ROOT = Path(__file__).parents[3]
SHIPPED = ROOT / "examples/templates"
TEMPLATE = """
[constructions]
across = "the/DET <subject> near/ADP the/DET <other> {verb:subject}."

[slots]
subject = "animals"
other = "animals"

[factors.number]
singular.subject.number = "Sing"
plural.subject.number = "Plur"

[factors.attractor]
match.other.number = "subject"
mismatch.other.number = "not subject"

[words.animals]
upos = "NOUN"
forms = ["Sing", "Plur"]
list = ["cat|cats", "owl|owls", "goose|geese", "ewe|ewes"]

[words.verb]
upos = "VERB"
forms = ["Plur", "Sing"]
list = ["sleep|sleeps", "wait|waits"]
"""


def rows_of(template=TEMPLATE, n_items=None, **options):
    """Generate out.csv from a template's text or path, and return its rows."""
    if isinstance(template, str):
        Path("template.toml").write_text(template, encoding="utf-8")
        template = "template.toml"
    path = generate("out.csv", n_items, template=template, **options)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def sentences_of(template, n_items=None):
    return [row["sentence"] for row in rows_of(template, n_items)]


def edited(*changes):
    template = TEMPLATE
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in template
        template = template.replace(old, new)
    return template


def test_the_frames_are_all_the_choices_with_no_noun_twice():
    animals = [("cat", "cats"), ("owl", "owls"), ("goose", "geese"), ("ewe", "ewes")]
    expected = []
    for (subject, other), verb in itertools.product(
        itertools.permutations(animals, 2), ["sleep", "wait"]
    ):
        expected += [
            f"[The {subject[0]}] near the {other[0]} {{{verb}s|{verb}}}.",
            f"[The {subject[0]}] near the [{other[1]}:attractor] {{{verb}s|{verb}}}.",
            f"[The {subject[1]}] near the {other[1]} {{{verb}|{verb}s}}.",
            f"[The {subject[1]}] near the [{other[0]}:attractor] {{{verb}|{verb}s}}.",
        ]
    assert sorted(sentences_of(TEMPLATE)) == sorted(expected)


def test_no_noun_is_taken_from_another_list_or_from_a_fixed_word():
    template = edited(
        'other = "animals"', 'other = "pets"', "near/ADP", "near/ADP owl/NOUN or/CCONJ"
    )
    template += '[words.pets]\nupos = "NOUN"\nforms = ["Sing", "Plur"]\nlist = ["cat|cats"]'
    subjects = {row["frame"].partition("/")[0] for row in rows_of(template)}
    assert subjects == {"goose", "ewe"}


def test_a_sample_has_whole_frames_and_uses_its_words_evenly():
    rows = rows_of(n_items=35)
    cells = Counter((row["number"], row["attractor"]) for row in rows)
    assert list(cells.values()) == [8] * 4
    frames = Counter(row["frame"] for row in rows)
    assert list(frames.values()) == [4] * 8
    subjects, _, verbs = zip(*(frame.split("/") for frame in frames), strict=True)
    assert list(Counter(subjects).values()) == [2] * 4
    assert list(Counter(verbs).values()) == [4] * 2


def test_a_seed_gives_its_own_file_and_a_longer_file_starts_with_the_shorter():
    rows_of(n_items=24, seed=3)
    first = Path("out.csv").read_bytes()
    shorter = [row["sentence"] for row in rows_of(n_items=24, seed=3)]
    assert Path("out.csv").read_bytes() == first
    assert [row["sentence"] for row in rows_of(n_items=48, seed=3)][:24] == shorter
    assert [row["sentence"] for row in rows_of(n_items=24, seed=4)] != shorter


def test_an_article_goes_by_the_next_word_and_its_exceptions():
    template = edited("the/DET <other>", "a/DET <other>", '"not subject"', '"Plur"')
    template += '[[spelling]]\nchange = { a = "an" }\nbefore = ["e", "o"]\nnot_before = ["ew"]'
    template = template.replace('match.other.number = "subject"', 'match.other.number = "Sing"')
    found = re.findall(r"near (an? )\[?(cat|owl|goose|ewe)\b", " ".join(sentences_of(template)))
    assert {"".join(words) for words in found} == {"a cat", "an owl", "a goose", "a ewe"}


FRENCH = """
[constructions]
only = "<le:subject> <subject> de/ADP <le:other> <other> ne/ADV {verb:subject} pas/ADV là/ADV."

[slots]
other = { gender = "not subject", number = "not subject" }

[factors.number]
singular.subject.number = "Sing"
plural.subject.number = "Plur"

[words]
subject = { upos = "NOUN", forms = ["Sing", "Plur"], Masc = ["ami|amis"], Fem = ["sœur|sœurs"] }
other = { upos = "NOUN", forms = ["Sing", "Plur"], Masc = ["héros|héros"], Fem = ["oie|oies"] }
le = { upos = "DET", forms = ["Sing Masc", "Sing Fem", "Plur"], list = ["le|la|les"] }
verb = { upos = "AUX", forms = ["Sing", "Plur"], list = ["être: est|sont"] }

[[spelling]]
change = { le = "l'", la = "l'", ne = "n'" }
before = ["a", "e", "o", "h"]
not_before = ["héros"]

[[spelling]]
change = { "de le" = "du", "de les" = "des" }
"""


def test_gender_elision_and_contraction_follow_the_words_and_the_wrong_form():
    assert sorted(sentences_of(FRENCH)) == [
        "[L'ami] des [oies:attractor] {n'est|ne sont} pas là.",
        "[La sœur] des [héros:attractor] {n'est|ne sont} pas là.",
        "[Les amis] de l'[oie:attractor] {ne sont|n'est} pas là.",
        "[Les sœurs] du [héros:attractor] {ne sont|n'est} pas là.",
    ]


def test_a_feature_of_three_values_needs_its_wrong_value_named():
    template = """
        feature = "person"
        constructions.only = "<subject> {verb:subject}."
        slots.verb.wrong = "any"
        factors.who = { first.subject.person = "1", third.subject.person = "3" }
        words.subject = { upos = "PRON", 1 = ["ich"], 3 = ["er"] }
        words.verb = { upos = "VERB", forms = ["1", "2", "3"], list = ["lache|lachst|lacht"] }
    """
    rows = rows_of(template)
    assert [row["value"] for row in rows] == ["1", "3"]
    forms = {"1": "lache", "2": "lachst", "3": "lacht"}
    for row in rows:
        assert row["wrong_value"] != row["value"]
        assert f"{{{forms[row['value']]}|{forms[row['wrong_value']]}}}" in row["sentence"]
    with refused("several-wrong-forms"):
        rows_of(template.replace('slots.verb.wrong = "any"', ""))


@pytest.mark.parametrize(
    ("code", "named", "changes"),
    [
        ("missing-form", "'goose': it has no form for Plur", ["goose|geese", "goose"]),
        ("missing-form", "no form for Dual", ['number = "Plur"', 'number = "Dual"']),
        ("too-many-forms", "owl|owls|owlets", ["owl|owls", "owl|owls|owlets"]),
        ("forms-spelt-alike", "verb", ["wait|waits", "slept|slept"]),
        ("repeated-word", "cat", ["owl|owls", "cat|cats"]),
        ("too-few-words", "twice", [', "owl|owls", "goose|geese", "ewe|ewes"', ""]),
        ("unknown-list", "animals", ['other = "animals"', 'other = "animal"']),
        ("unknown-slot", "subjet", ["{verb:subject}", "{verb:subjet}"]),
        ("unknown-value", "Plural", ['number = "Plur"', 'number = "Plural"']),
        ("unknown-tag", "PREP", ["near/ADP", "near/PREP"]),
        ("unknown-key", "factor", ["[factors.number]", "[factor.number]"]),
        ("unreadable-part", "near", ["near/ADP", "near"]),
        ("unmatched-brackets", "across", ["the/DET <subject>", "[the/DET <subject>"]),
        ("no-target", "across", ["{verb:subject}", "<verb:subject>"]),
        ("no-value", "other", ['match.other.number = "subject"', 'match.other = "animals"']),
        ("circular-slots", "other", ['subject.number = "Sing"', 'subject.number = "other"']),
        ("cells-alike", "also", ['"not subject"', '"subject"']),
        ("set-twice", "subject.number", ["mismatch.other", "mismatch.subject"]),
        ("too-few-levels", "number", ['plural.subject.number = "Plur"', ""]),
        ("bad-name", "frame", ["factors.attractor", "factors.frame"]),
        ("like-a-formula", "=1+1", ["\nmatch.other", '\n"=1+1".other']),
        ("not-toml", "line", ["[slots]", "[slots"]),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(code, named, changes):
    with refused(code) as raised:
        rows_of(edited(*changes))
    assert named in str(raised.value)
    assert not Path("out.csv").exists()


def test_a_count_that_cannot_be_met_is_refused():
    with refused("too-few-items"):
        rows_of(n_items=3)
    with refused("too-few-frames") as raised:
        rows_of(n_items=100)
    assert "96" in str(raised.value)
    with refused("twins-of-a-template"):
        rows_of(twins=True)


def test_an_edited_file_is_never_replaced():
    rows_of()
    content = Path("out.csv").read_bytes().replace(b"near", b"by", 1)
    Path("out.csv").write_bytes(content)
    with refused("foreign-file"):
        rows_of()
    assert Path("out.csv").read_bytes() == content


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED.glob("*.toml")))
def test_a_shipped_template_is_read_as_it_was_written(name, warehouse):
    rows = rows_of(SHIPPED / f"{name}.toml", 130)
    (added,) = add(warehouse, "out.csv")
    assert added.n_items == len(rows)
    assert [note for note in added.notes if note.severity == "warning"] == []
    items = warehouse.query(
        "select items.*, sentences.text from items join sentences using (sentence_id) "
        "order by item_id"
    ).to_dicts()
    by_id = {item["item_id"]: item for item in items}
    frames = {}
    for row, item in zip(rows, items, strict=True):
        assert item["text"] == re.sub(r":\w+\]|\|[^}]*\}|[\[\]{]", "", row["sentence"])
        assert item["value"] == row["value"]
        assert item["pattern"]
        level = row.get("attractor") or row.get("congruence")
        assert item["n_attractors"] == (level in ("mismatch", "incongruent"))
        twin = by_id[item["twin_id"]]
        assert (twin["correct_form"], twin["wrong_form"]) == (
            item["wrong_form"],
            item["correct_form"],
        )
        assert frames.setdefault(item["cluster_id"], row["frame"]) == row["frame"]
    assert len(frames) == len({row["frame"] for row in rows})
    assert warehouse.query("from tokens where upos is null").is_empty()


def test_the_manuals_template_gives_the_manuals_sentences():
    page = (ROOT / "docs/templates.md").read_text(encoding="utf-8")
    template = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    shown = re.search(r"```text\n(.*?)```", page, re.DOTALL)[1]
    assert sentences_of(template)[:4] == shown.splitlines()


@pytest.mark.slow
def test_the_declared_design_gives_a_table_of_effects(cli):
    cli("generate", SHIPPED / "participe.toml", "-o", "participe.csv", "--items", 96)
    cli("add", "participe.csv")
    cli("ingest", "--layers", "none", "--conditions", "none")
    terms = {row["term"] for row in cli.rows("contrast") if row["estimate"] is not None}
    assert {"construction", "number", "attractor", "gender", "number:attractor"} <= terms


def test_the_rarer_things_that_the_manual_shows(warehouse):
    template = """
        capitalize = false
        feature = "class"
        features.class = ["Ki", "Vi"]
        constructions.only = "[<article:noun> <noun> <size:noun>] <adverb> {verb:noun}!"
        factors.kind = { ki.noun.class = "Ki", vi.noun.class = "Vi" }
        slots.adverb = "_"
        [words]
        article = { upos = "DET", forms = ["Ki", "other"], list = ["a|_"] }
        noun = { upos = "NOUN", forms = ["Ki", "Vi"], list = ["my/PRON kiti|my/PRON viti"] }
        size = { upos = "ADJ", forms = ["Ki", "Vi"], list = ["kidogo|vidogo"] }
        verb = { upos = "VERB", forms = ["Ki", "Vi"], list = ["anguka: kilianguka|vilianguka"] }
    """
    assert sentences_of(template) == [
        "[a my [kiti] kidogo] {kilianguka|vilianguka}!",
        "[my [viti] vidogo] {vilianguka|kilianguka}!",
    ]
    add(warehouse, "out.csv")
    items = warehouse.query(
        "select feature, value, controller_position from items order by item_id"
    )
    assert items.rows() == [("class", "Ki", 3), ("class", "Vi", 2)]
