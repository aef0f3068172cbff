"""UniMorph files as they are published: with marks of stress, placeholders and nested cases."""

import pytest

from agreebase.ingest.languages.dictionary_spelling import as_in_texts
from agreebase.ingest.languages.unimorph import Lexicon
from agreebase.ingest.readers.source import Source
from agreebase.records import Token

from support import trees
from support.reading import added, save


def clause(verb, lemma, noun_marks="s"):
    return trees.conllu(f"ptak//NOUN/{noun_marks}/2/nsubj {verb}/{lemma}/VERB/s3NF/0/root")


def present(lemma, singular, plural):
    return f"{lemma}\t{singular}\tV;IND;PRS;3;SG\n{lemma}\t{plural}\tV;IND;PRS;3;PL\n"


@pytest.mark.parametrize(
    ("language", "listed", "written"),
    [
        ("sl", "píšejo", "pišejo"),
        ("sl", "rẹ̑kəł", "rekel"),
        ("hr", "plȁćājū", "plaćaju"),
        ("ru", "пойдёт по́йте", "пойдёт пойте"),
        ("uk", "стої́ть", "стоїть"),
        ("mk", "ви́каќи", "викаќи"),
        ("lt", "bė́ga", "bėga"),
        ("la", "amāmus", "amamus"),
        ("it", "vòlano volò", "volano volò"),
        ("ar", "كَتَبَ", "كتب"),
        ("es", "cantáis", "cantáis"),
    ],
)
def test_a_dictionarys_marks_go_and_a_languages_own_stay(language, listed, written):
    assert as_in_texts(listed, language) == written


@pytest.mark.parametrize(
    ("language", "singular", "plural", "expected"),
    [
        ("sl", "píše", "píšejo", ["pišejo"]),
        ("xx", "píše", "píšejo", []),
        ("xx", "píše", "pišejo", ["pišejo"]),
        ("xx", "piše", "píšejo", ["píšejo"]),
        *(("xx", "piše", cell, []) for cell in ("-", "—", "?", "uncountable", "a/b", "pišo*")),
    ],
)
def test_a_wrong_form_is_spelt_as_the_text_is(warehouse, language, singular, plural, expected):
    lexicon = save("lexicon", present("pisati", singular, plural) + present("peti", "poje", "pojo"))
    text = clause("piše", "pisati") + clause("poje", "peti")
    rows = added(warehouse, text, language=language, lexicon=lexicon)
    assert [row["wrong_form"] for row in rows] == [*expected, "pojo"]


def test_rows_that_lack_a_cell_are_counted_and_passed_over(warehouse, cli):
    broken = "\tnihče\tV;IND;PRS;3;PL\n\t\tV;NFIN\npeti\t\tV;IND;PRS;3;PL\n"
    save("lexicon", broken + present("peti", "poje", "pojo"))
    save("a.conllu", clause("poje", "peti"))
    told = cli("add", "a.conllu", "--language", "sl", "--lexicon", "lexicon")
    assert "lexicon-rows-passed-over" in told.codes
    assert warehouse.query("select wrong_form from items").item() == "pojo"
    lexicon = Lexicon("sl")
    lexicon.read(Source(save("lexicon", broken + present("peti", "poje", "pojo"))))
    assert lexicon.n_passed_over == 3


@pytest.mark.parametrize("case", ["DAT", "GEN", "ACC"])
def test_a_nested_case_is_a_nouns_own(case):
    lexicon = Lexicon("xx")
    lexicon.read(Source(save("lexicon", f"ovca\tovci\tN;{case}(SG)\novca\tovci\tN;{case}(PL)\n")))
    noun = Token(1, "ovci", 0, 4, "ovca", "NOUN", f"Case={case.title()}|Number=Sing")
    assert lexicon.may_have(noun, "number", "Plur")
    assert not lexicon.may_have(noun._replace(feats="Case=Nom|Number=Sing"), "number", "Plur")


def test_an_adjectives_nested_case_has_its_number_and_gender(warehouse):
    forms = {"novi": "ACC(MASC,SG)", "nove": "ACC(MASC,PL)", "novim": "DAT(MASC,PL)"}
    lexicon = save("lexicon", "".join(f"nov\t{form}\tADJ;{tags}\n" for form, tags in forms.items()))
    text = trees.conllu("most//NOUN/ms;Case=Acc/0/root novi/nov/ADJ/ms;Case=Acc/1/amod")
    (row,) = added(warehouse, text, language="xx", phenomenon="noun-adjective", lexicon=lexicon)
    assert row["wrong_form"] == "nove"


def test_a_misspelt_controller_gives_no_item(warehouse):
    lexicon = save("lexicon", present("peti", "poje", "pojo"))
    french = trees.conllu(trees.FRIENDS, trees.FRIENDS.replace("NOUN/mp", "NOUN/mp;Typo=Yes"))
    assert len(added(warehouse, french, language="fr", dataset="fr")) == 1
    text = clause("poje", "peti") + clause("poje", "peti", "s;Typo=Yes")
    assert len(added(warehouse, text, language="sl", dataset="sl", lexicon=lexicon)) == 2
    assert len(warehouse.query("from skipped where reason like '%typo'")) == 2
