"""What each kind of control set makes of a sentence."""

import math
from collections import Counter

import pytest

from agreebase.ingest import add, derive
from agreebase.ingest.languages import elision, nominals
from agreebase.records import Token

from support.diagnostics import refused
from support.planted import plant
from support.reading import save
from support.trees import FRIENDS, conllu


def relative(group, participle, rest=""):
    """Return *Voici GROUP qu'il a PARTICIPLE REST*. The noun is the group's last word."""
    noun = 1 + sum("/" in word for word in group.split())
    verb = noun + 4
    return (
        f"Voici//VERB//0/root {group} qu'/que/PRON/R/{verb}/obj+ il//PRON/ms3/{verb}/nsubj "
        f"a/avoir/AUX/s3NF/{verb}/aux {participle}/{noun}/acl:relcl {rest}"
    )


LETTER = relative("la/le/DET/fs/3/det lettre//NOUN/fs/1/obj", "signée/signer/VERB/fsP")
TWINS = {
    FRIENDS: "Le vieil ami du juge que mon père a rencontré est parti.",
    LETTER: "Voici les lettres qu'il a signées",
    relative("les/le/DET/p/3/det armes/arme/NOUN/fp/1/obj", "cachées/cacher/VERB/fpP"): (
        "Voici l'arme qu'il a cachée"
    ),
    relative("cet/ce/DET/ms/3/det oiseau//NOUN/ms/1/obj", "tué/tuer/VERB/msP"): (
        "Voici ces oiseaux qu'il a tués"
    ),
    relative("du de//ADP//4/case le//DET/ms/4/det journal//NOUN/ms/1/obl", "lu/lire/VERB/msP"): (
        "Voici des journaux qu'il a lus"
    ),
    relative("à//ADP//4/case la/le/DET/fs/4/det reine//NOUN/fs/1/obl", "aimée/aimer/VERB/fsP"): (
        "Voici aux reines qu'il a aimées"
    ),
}
WITHOUT_TWIN = {
    relative("deux//NUM//3/nummod clés/clé/NOUN/fp/1/obj", "jetées/jeter/VERB/fpP"): "a numeral",
    relative("les/le/DET/p/3/det gens//NOUN/mp/1/obj", "vus/voir/VERB/mpP"): "other number",
    relative("le//DET/ms/3/det dilemme//NOUN/fs/1/obj", "posée/poser/VERB/fsP"): "gender",
    # The tree is wrong, and does not show that the last word agrees.
    relative(
        "la/le/DET/fs/3/det diva//NOUN/fs/1/obj",
        "saluée/saluer/VERB/fsP",
        "et//CCONJ//9/cc couverte//NOUN//1/conj",
    ): "may agree",
    relative(
        "la/le/DET/fs/3/det porte//NOUN/fs/1/obj",
        "fermée/fermer/VERB/fsP",
        "elle//PRON/fs3/9/nsubj grince/grincer/VERB/s3NF/1/parataxis",
    ): "may agree",
}


def rows(warehouse, dataset):
    return warehouse.query(
        "select items.*, text from items inner join sentences using (sentence_id) "
        "where items.dataset = ? order by item_id",
        [dataset],
    )


def add_trees(warehouse, *sentences, language="fr", **options):
    add(warehouse, save("trees.conllu", conllu(*sentences)), language=language, **options)


def assert_words_are_in_their_text(warehouse):
    misplaced = warehouse.query(
        "select text from items inner join sentences using (sentence_id) "
        "inner join tokens using (sentence_id) "
        "where position = target_position and text[char_start + 1:char_end] != correct_form"
    )
    assert misplaced.is_empty()


def test_mirror_flips_all_that_agrees_or_says_why_not(warehouse):
    add_trees(warehouse, *TWINS, *WITHOUT_TWIN)
    made = derive(warehouse, "mirror", dataset="trees")
    assert (made.n_items, made.n_sources) == (2 * len(TWINS), len(TWINS))

    items = rows(warehouse, "trees-mirror")
    twins = items.filter(is_mirrored=True)
    plain = items.filter(is_mirrored=False)
    assert twins["text"].to_list() == list(TWINS.values())
    assert plain["text"].equals(rows(warehouse, "trees")["text"].head(len(TWINS)))
    assert twins["wrong_form"].to_list() == plain["correct_form"].to_list()
    assert twins["twin_id"].to_list() == plain["item_id"].to_list()
    assert twins["cluster_id"].equals(plain["cluster_id"])
    assert (twins["value"] != plain["value"]).all()
    # Juge and père are attractors only beside a plural.
    assert plain["n_attractors"][0] > twins["n_attractors"][0] == 0
    assert twins["guess_first_noun"].to_list() == twins["value"].to_list()
    assert_words_are_in_their_text(warehouse)

    skipped = warehouse.query("from skipped where dataset = 'trees-mirror' order by item_id")
    for reason, expected in zip(skipped["reason"], WITHOUT_TWIN.values(), strict=True):
        assert expected in reason


def test_mirror_leaves_spanish_participles_that_do_not_agree(warehouse):
    sentence = (
        "El/el/DET/ms/2/det reinado//NOUN/ms/3/nsubj puede/poder/VERB/s3NF;Mood=Ind/0/root "
        "haber//VERB/;VerbForm=Inf/3/xcomp empezado/empezar/VERB/msP/4/xcomp"
    )
    plural = "Los/el/DET/mp/2/det gatos/gato/NOUN/mp/3/nsubj pueden/poder/VERB/p3NF;Mood=Ind/0/root"
    passive = (
        "El/el/DET/ms/2/det gato//NOUN/ms/6/nsubj puede/poder/AUX/s3NF;Mood=Ind/6/aux "
        "haber//AUX/;VerbForm=Inf/6/aux sido/ser/AUX/msP/6/aux:pass visto/ver/VERB/msP/0/root"
    )
    causative = (
        "El/el/DET/ms/2/det gato//NOUN/ms/4/nsubj le/él/PRON/s3/4/iobj "
        "puede/poder/VERB/s3NF;Mood=Ind/0/root ser//AUX/;VerbForm=Inf/6/aux:pass "
        "visto/ver/VERB/msP/4/xcomp"
    )
    sentences = [sentence, plural, passive, causative]
    add_trees(warehouse, *sentences, language="es", phenomenon="subject-verb")
    assert derive(warehouse, "mirror", dataset="trees").skipped.total() == 1
    assert rows(warehouse, "trees-mirror").filter(is_mirrored=True)["text"].to_list() == [
        "Los reinados pueden haber empezado",
        "El gato puede",
        "Los gatos pueden haber sido vistos",
    ]


def test_nonce_keeps_tags_function_words_and_elision(warehouse):
    nouns = {"la": ["lettre", "porte", "table"], "l'": ["arme", "école"]}
    verbs = ["signée/signer", "cachée/cacher", "fermée/fermer"]
    sentences = [
        relative(f"{article}/le/DET/fs/3/det{space} {noun}//NOUN/fs/1/obj", f"{verb}/VERB/fsP")
        for article, space in (("la", ""), ("l'", "+"))
        for noun in nouns[article]
        for verb in verbs
    ]
    lone = relative("le//DET/ms/3/det livre//NOUN/ms/1/obj", "lu/lire/VERB/msP")
    add_trees(warehouse, *sentences, lone)
    made = derive(warehouse, "nonce", dataset="trees", copies=2)
    assert made.n_items == 2 * len(sentences)
    assert made.skipped == {"no other word surely fits the controller's place": 1}

    sources = {row["item_id"]: row for row in rows(warehouse, "trees").to_dicts()}
    for item in rows(warehouse, "trees-nonce").to_dicts():
        source = sources[item["source_item_id"]]
        noun = item["controller_form"]
        article = "la " if noun in nouns["la"] else "l'"
        assert item["text"] == f"Voici {article}{noun} qu'il a {item['correct_form']}"
        assert noun != source["controller_form"]
        assert item["correct_form"] != source["correct_form"]
        assert item["wrong_form"] == item["correct_form"] + "s"
    assert_words_are_in_their_text(warehouse)


def test_permuted_moves_only_the_words_before_the_target(warehouse):
    add_trees(warehouse, FRIENDS)
    derive(warehouse, "permuted", dataset="trees", copies=5)
    before, after = rows(warehouse, "trees")["text"][0].split(" rencontrés")
    items = rows(warehouse, "trees-permuted")
    assert items["text"].n_unique() == 5
    for text in items["text"]:
        shuffled, rest = text.split(" rencontrés")
        assert shuffled != before
        assert (Counter(shuffled.split()), rest) == (Counter(before.split()), after)
    for column in ("controller_position", "n_attractors", "distance", "pattern"):
        assert items[column].null_count() == 5
    trees = "select count(head) + count(deprel) from tokens where dataset = 'trees-permuted'"
    assert warehouse.query(trees).item() == 0
    assert_words_are_in_their_text(warehouse)


def test_targets_has_the_two_scores_of_newman_et_al(warehouse):
    stimuli = "sentence\n[The key] here {is|are} old.\n[The dogs] there {bark|barks} now.\n"
    add(warehouse, save("stimuli.csv", stimuli), language="en")
    with refused("nothing-derived"):
        derive(warehouse, "targets", dataset="stimuli")
    verbs = save("verbs.csv", "sing,plur\nruns,run\neats,eat\nfalls,fall\n")
    derive(warehouse, "targets", dataset="stimuli", lexicon=verbs)
    items = rows(warehouse, "stimuli-targets")
    assert {(text, wrong) for text, wrong in items.select("text", "wrong_form").rows()} == {
        pair
        for verb in ("run", "eat", "fall")
        for pair in (
            (f"The key here {verb}s old.", verb),
            (f"The dogs there {verb} now.", f"{verb}s"),
        )
    }

    contexts = [[2.0, -1.0, 0.5], [-3.0, -0.5, 1.0]]
    plant(warehouse, [1.0, 1.0, *contexts[0], *contexts[1]])
    (scores,) = warehouse.query("target_scores").to_dicts()
    # Each wrong form has a planted log-probability of 0.
    masses = [sum(map(math.exp, margins)) for margins in contexts]
    assert (scores["dataset"], scores["n_contexts"], scores["n"]) == ("stimuli-targets", 2, 6)
    assert scores["equally_weighted"] == pytest.approx((2 / 3 + 1 / 3) / 2)
    assert scores["model_weighted"] == pytest.approx(sum(m / (m + 3) for m in masses) / 2)


def test_targets_takes_verbs_from_a_lexicon_and_elides_before_them(warehouse):
    stimuli = "sentence\n[Le chat] ne {dort|dorment} pas.\n"
    add(warehouse, save("stimuli.csv", stimuli), language="fr", phenomenon="subject-verb")
    lexicon = "".join(
        f"{stem}er\t{stem}{ending}\tV;IND;PRS;3;{number}\n"
        for stem in ("aim", "chant")
        for ending, number in (("e", "SG"), ("ent", "PL"))
    )
    derive(warehouse, "targets", dataset="stimuli", lexicon=save("fra", lexicon))
    assert set(rows(warehouse, "stimuli-targets").select("text", "wrong_form").rows()) == {
        ("Le chat n'aime pas.", "aiment"),
        ("Le chat ne chante pas.", "chantent"),
    }


@pytest.mark.parametrize(
    ("language", "word", "following", "expected"),
    [
        ("fr", "le", "homme", "l'"),
        ("fr", "le", "héros", "le"),
        ("fr", "le", "hoquet", None),
        ("fr", "sa", "épée", "son"),
        ("en", "a", "owl", "an"),
        ("en", "a", "union", None),
        ("es", "la", "agua", None),
        ("es", "grande", "casa", "gran"),
    ],
)
def test_a_word_is_fitted_to_the_next_only_where_spelling_tells(
    language, word, following, expected
):
    assert elision.before_word(language, word, following) == expected


@pytest.mark.parametrize(
    ("language", "singular", "plural"),
    [
        ("fr", "cheval", "chevaux"),
        ("fr", "bal", "bals"),
        ("fr", "bijou", "bijoux"),
        ("fr", "prix", "prix"),
        ("es", "luz", "luces"),
        ("es", "nación", "naciones"),
        ("en", "city", "cities"),
        ("en", "child", "children"),
    ],
)
def test_a_noun_goes_to_the_other_number_and_back(language, singular, plural):
    noun = Token(1, singular, 0, 0, singular, "NOUN")
    assert nominals.in_number(language, noun, "Plur") == plural
    assert nominals.in_number(language, noun._replace(form=plural), "Sing") == singular
