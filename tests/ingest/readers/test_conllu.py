"""A treebank's text, as a model will read it."""

import pytest

from agreebase.ingest import add

from support import trees
from support.diagnostics import codes
from support.reading import SAMPLES, added, fault, has, read, save

TEXT = "Voici la page qu'il a, hier, lue."
STANDARD = trees.conllu(
    "Voici//VERB//0/root la/le/DET//3/det page//NOUN/fs/1/obj qu'/que/PRON/R/10/obj+ "
    "il//PRON/s/10/nsubj a/avoir/AUX/s3NF/10/aux+ ,//PUNCT//8/punct hier//ADV//10/advmod+ "
    ",//PUNCT//8/punct lue/lire/VERB/fsP/3/acl:relcl+ .//PUNCT//1/punct"
)
UNJOINED = STANDARD.replace("SpaceAfter=No", "_")


def rows(text):
    return [line.split("\t") for line in text.splitlines() if line]


def joined(lines):
    return "".join("\t".join(cells) + "\n" for cells in lines)


def with_offsets(notation):
    lines = rows(UNJOINED)
    end = 0
    for cells in lines:
        start = TEXT.index(cells[1], end)
        end = start + len(cells[1])
        cells[9] = notation.format(start + 500, end + 500)
    return joined(lines)


@pytest.mark.parametrize(
    "content",
    [
        with_offsets("start_char={}|end_char={}"),
        with_offsets("Ner=O|TokenRange={}:{}"),
        f"# text = {TEXT}\n{UNJOINED}",
        f"# text = {TEXT.replace(chr(39), '’')}\n{UNJOINED}",
        STANDARD.replace("\tdet\t_\t_", "\tdet\t_\tCorrectSpaceAfter=No"),
    ],
    ids=[
        "Stanza's offsets",
        "UDPipe's offsets",
        "the text",
        "the text with another apostrophe",
        "a look-alike",
    ],
)
def test_each_way_to_give_the_spaces_gives_the_same_sentence(content):
    assert read(content) == read(STANDARD)
    assert read(content)[1][0].sentence.text == TEXT


def test_a_text_that_is_not_the_forms_is_not_used_and_the_spaces_are_warned_of(warehouse):
    content = f"# text = {TEXT.replace('page', 'lettre')}\n{UNJOINED}"
    (file,) = add(warehouse, save("a.conllu", content))
    assert codes(file.warnings) == ["no-joined-words"]
    stored = warehouse.query("select text from sentences").item()
    assert stored == "Voici la page qu' il a , hier , lue ."


def test_a_contraction_is_written_once_and_an_empty_node_never(warehouse):
    text = "# sent_id = a 1\n" + trees.conllu(trees.FRIENDS).replace(
        "\n7\t", "\n6.1\tx" + "\t_" * 8 + "\n7\t"
    )
    (row,) = added(warehouse, text)
    assert has(
        row, text="Les vieux amis du juge que mon père a rencontrés sont partis.", source_id="a 1"
    )
    assert (
        warehouse.query("select char_start, char_end from tokens where position in (4, 5)").rows()
        == [(15, 17)] * 2
    )


@pytest.mark.parametrize(
    "columns",
    [
        "ID LEMMA FORM XPOS UPOS FEATS HEAD DEPREL DEPS MISC",
        "ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC PARSEME:MWE",
        "FORM MISC DEPREL HEAD FEATS UPOS LEMMA",
    ],
)
def test_conllu_plus_is_read_by_its_columns(columns):
    standard = ["ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC"]
    named = [dict(zip(standard, cells, strict=True)) for cells in rows(STANDARD)]
    lines = [[cells.get(name, "*") for name in columns.split()] for cells in named]
    assert read(f"# global.columns = {columns}\n{joined(lines)}") == read(STANDARD)


def test_columns_that_do_not_fit_their_names_are_refused():
    assert fault(f"# global.columns = ID FORM\n{STANDARD}") == ("wrong-number-of-cells", 2)
    assert fault(f"# global.columns = ID LEMMA\n{STANDARD}") == ("no-form-column", 1)


@pytest.mark.parametrize(
    ("written", "damaged", "code"),
    [
        ("\tamod\t_\t_", "\tamod\t_", "wrong-number-of-cells"),
        ("\n2\t", "\n3\t", "unexpected-word-id"),
        ("\t3\tamod", "\t30\tamod", "head-outside-sentence"),
        ("\t3\tamod", "\t2\tamod", "cycle-of-heads"),
        ("\t3\tamod", "\tx\tamod", "bad-head"),
        ("\tamod", "\tmod", "sud-treebank"),
    ],
)
def test_a_malformed_word_is_named_by_its_line(written, damaged, code):
    assert fault(SAMPLES["conllu"].replace(written, damaged)) == (code, 2)


@pytest.mark.parametrize("space", [" ", "\u00a0", "\u202f"])
def test_a_form_may_be_white_space(warehouse, space):
    (row,) = added(warehouse, STANDARD.replace("\thier\thier", f"\t{space}\t_"), language="fr")
    assert has(row, text=TEXT.replace("hier", space), target_position=10, wrong_form="lues")
