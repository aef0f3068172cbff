import bz2
import codecs
import csv
import gzip
import json
import lzma
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agreebase import AgreebaseError, Warehouse
from agreebase.ingest import add
from agreebase.ingest.languages.detection import detect_language
from agreebase.ingest.readers.words import detokenise, tokenise

from support import trees
from support.reading import STIMULI, added, has, read, save, suite

TABLE = (
    "pattern\tconstr_id\tform\tcorrect_number\tcls_noun_num\tlen_prefix\tlen_context\tque_index\tsent\tpos\n"
    'obj_aux_PP\t7\tportés\tplur\tsing\t8\t6\t6\t""" Les sacs de blé qu\' il a portés , '
    'dit -elle , sont au grenier ! "" <eos>"\t'
    "PUNCT DET NOUN ADP NOUN PRON PRON AUX VERB PUNCT VERB PRON PUNCT AUX ADP NOUN PUNCT PUNCT\n"
)
CLAMS = "True\tl' élève est là\nFalse\tl' élève sont là\nTrue\tles élèves sont vieux\nFalse\tles élèves est vieil\n"
BLIMP = [
    {
        "sentence_good": "The cats work with it.",
        "sentence_bad": "The cats works with it.",
        "one_prefix_prefix": "The cats",
    }
    | {"one_prefix_word_good": "work with", "one_prefix_word_bad": "works with"},
    {"sentence_good": "The cats sleep.", "sentence_bad": "The cat sleep."},
]
BLIMP_TEXT = "".join(
    json.dumps(pair | {"UID": "mine", "linguistics_term": "subject_verb_agreement"}) + "\n"
    for pair in BLIMP
)


SAMPLES = {
    "stimuli": STIMULI,
    "table": TABLE,
    "clams": CLAMS,
    "blimp": BLIMP_TEXT,
    "syntaxgym": suite(),
    "conllu": trees.conllu(trees.FRIENDS),
}


def test_the_authors_table(warehouse):
    (row,) = added(warehouse, TABLE)
    assert has(
        row,
        text='"Les sacs de blé qu\'il a portés, dit-elle, sont au grenier !"',
        source_id="7",
        value="Plur",
        wrong_form="porté",
    )
    assert has(
        row,
        controller_position=3,
        relativizer_position=6,
        target_position=9,
        controller_group=[2, 3],
        attractor_positions=[5],
    )
    assert has(
        row,
        n_attractors=1,
        guess_closest_noun="Sing",
        guess_majority=None,
        n_heuristics=None,
        pattern="NOUN ADP NOUN PRON PRON AUX VERB",
    )
    assert has(
        added(warehouse, TABLE, feature="gender")[1],
        value="Masc",
        wrong_form="portées",
        n_attractors=None,
        sentence_id=row["sentence_id"],
    )


def test_two_rows_an_item(warehouse):
    lines = [
        "pattern,constr_id,sent_id,correct_number,form,class,type,n_attr,len_context,len_prefix,sent"
    ]
    lines += [
        f"L__NOUN_VERB,1,2,plur,{pair},generated,0,2,3,The keys here sing n't loud . <eos>"
        for pair in ("lies,wrong", "lie,correct")
    ]
    (row,) = added(warehouse, "\n".join(lines), language="en")
    assert has(
        row,
        text="The keys here lien't loud.",
        wrong_text="The keys here liesn't loud.",
        controller_position=2,
        n_attractors=0,
    )
    assert row["extra"]["type"] == "generated"


def test_blimp_takes_its_named_target_whole_and_invents_none(warehouse):
    named, unnamed = added(warehouse, BLIMP_TEXT)
    assert has(
        named,
        correct_form="work with",
        target_position=3,
        target_end_position=4,
        value="Plur",
        phenomenon="subject-verb",
    )
    assert has(
        unnamed,
        correct_form=None,
        target_position=None,
        value=None,
        wrong_text="The cat sleep.",
        n_attractors=None,
    )


def test_clams(warehouse):
    one, two = added(warehouse, CLAMS)
    assert has(one, text="l'élève est là", correct_form="est", wrong_form="sont", value="Sing")
    assert has(two, target_position=None, wrong_text="les élèves est vieil")


def test_syntaxgym(warehouse):
    (row,) = added(warehouse, suite())
    assert has(
        row,
        text="The keys to it are not here.",
        correct_form="are not",
        wrong_form="is not",
        value="Plur",
        source_id="4",
    )


def test_inline_stimuli_keep_their_columns(warehouse):
    marked = "Les [amis] de [Noé:attractor] [qu':relativizer]il a {vus|vu}."
    (row,) = added(warehouse, json.dumps({"Sentence": marked, "Number": "pl", "List ": 3}))
    assert has(
        row,
        text="Les amis de Noé qu'il a vus.",
        controller_position=2,
        attractor_positions=[4],
        relativizer_position=5,
    )
    assert has(
        row, target_position=8, value="Plur", feature="number", extra={"Number": "pl", "List": "3"}
    )


SAVED = {
    "byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank lines around": lambda text: f"\n\n{text}\n \n".encode(),
}


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_reads_the_same_however_it_was_saved(name, how):
    assert read(SAVED[how](SAMPLES[name])) == read(SAMPLES[name])
    assert read(SAMPLES[name])[0] == name


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(", ", "\0").replace(",", ";").replace("\0", ", "),
        lambda text: (
            text.replace(", ", "\0").replace(",", "\t").replace("\0", ", ").replace('"', "")
        ),
        lambda text: text.replace("id,sentence,value", " ID , Sentence,VALUE "),
        lambda text: text.replace("\nb", "\n,,,\n\nb"),
        lambda text: f"My stimuli, second list\n,,,\n{text}",
        lambda text: text.replace("Plur", "pl").replace("Sing", "Singular"),
    ],
)
def test_a_spreadsheet_reads_the_same_however_it_was_typed(change):
    def essence(text):
        return [
            (entry.sentence, entry.findings[0].value, entry.findings[0].extra["list"])
            for entry in read(text)[1]
        ]

    assert essence(change(STIMULI)) == essence(STIMULI)


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (SAMPLES["conllu"].replace("\tamod\t_\t_", "\tamod\t_"), 2, "9 tab-separated columns"),
        (SAMPLES["conllu"].replace("\n2\t", "\n3\t"), 2, "word 2 is expected"),
        (SAMPLES["conllu"].replace("\t3\tamod", "\t30\tamod"), 2, "past the sentence"),
        (SAMPLES["conllu"].replace("\t3\tamod", "\t2\tamod"), 2, "cycle"),
        (SAMPLES["conllu"].replace("\t3\tamod", "\tx\tamod"), 2, "not a word's id"),
        (SAMPLES["conllu"].replace("\tamod", "\tmod"), 2, "SUD"),
        (STIMULI.replace("Sing", "Sang"), 3, "'Sang' in value"),
        (STIMULI.replace("{est|sont}", "est"), 3, "mark one target"),
        (STIMULI.replace("} là.", "}, là."), 3, "5 cells under a header of 4"),
        (STIMULI.replace('là."', "là."), 2, "quotes do not match"),
        (STIMULI.replace("} là", "} [là]"), 3, "one [controller] only"),
        (STIMULI.replace("list", "Value"), 1, "two columns are named value"),
        (TABLE.replace("\t8\t", "\t7\t"), 2, "not the form"),
        (TABLE.replace("\t6\t6\t", "\t6\t5\t"), 2, "not a que"),
        (TABLE.replace("\tPUNCT DET", "\tDET"), 2, "17 tags for 18 words"),
        (CLAMS.replace("est là", "est là\tmy note"), 1, "expected True or False"),
        (CLAMS + "True\til dort\n", 5, "no False line"),
        (BLIMP_TEXT + '{"sentence_good": \n', 3, "not valid JSON"),
        (suite("(1;%a%) + (2;%a%) < (2;%b%)"), None, "not a set of minimal pairs"),
        ("colour,size\nred,4\n", 1, "cannot tell the format"),
        (b"PK\x03\x04", None, "workbook"),
        (gzip.compress(STIMULI.encode())[:-9], None, "gzip data is damaged"),
        ("good,bad\n" + "a " * 2001 + ",b\n", 2, "limit of 2,000 words"),
        pytest.param("x" * 4_000_001, 1, "limit of 4,000,000 characters", id="long line"),
    ],
)
def test_a_malformed_file_is_named_with_its_line_and_changes_nothing(
    warehouse, cli, content, line, cause
):
    Path("good.csv").write_text(STIMULI)
    save("bad", content)
    before = warehouse.path.read_bytes()
    message = cli.error("add", "good.csv", "bad")
    assert (f"bad, line {line}: " if line else "bad: ") in message
    assert cause in message
    assert warehouse.path.read_bytes() == before


def test_the_limit_on_a_sentence_counts_words_and_not_characters():
    long, short = "anticonstitutionnellement " * 1990, "a, " * 1001
    assert len(read(f'good,bad\n"{long}est","{long}sont"\n')[1][0].sentence.tokens) == 1991
    with pytest.raises(AgreebaseError, match="limit of 2,000 words"):
        add(Warehouse(create=True), save("a.csv", f'good,bad\n"{short}est","{short}sont"\n'))


def test_the_counts_of_many_files_are_summed(warehouse, cli):
    Path("lists").mkdir()
    for n in range(12):
        Path("lists", f"{n}.csv").write_text(
            f"sentence\n[Les {n} amis] {{sont|est}} là.\nUn [ami] {{est|est}} là.\n"
        )
    cli("add", "lists/0.csv", "--dataset", "lists")
    lines = cli("add", "lists").stdout.splitlines()
    assert lines[-5] == "In all, from 11 files -> dataset lists"
    assert [" ".join(line.split()[:2]) for line in lines[-4:]] == [
        "22 sentences",
        "11 items",
        "11 of",
        "11 skipped:",
    ]


def test_adding_again_adds_nothing_and_a_changed_file_is_refused(warehouse, cli):
    (folder := Path("dossier [été] *")).mkdir()
    (file := folder / "élèves.csv").write_text(STIMULI)
    cli("add", file)
    assert "already added" in cli("add", file).stdout
    assert "another phenomenon" in cli.error("add", file, "--phenomenon", "mine")
    Path("élèves.csv").write_text(STIMULI.replace("hier", "ici"))
    assert "holds another file" in cli.error("add", "élèves.csv")
    file.write_text(STIMULI.replace("hier", "là-bas"))
    assert "earlier version" in cli.error("add", file, "--dataset", "élèves")
    cli("add", folder)
    assert warehouse.query(
        "select dataset, count(*) from items group by all order by all"
    ).rows() == [
        (folder.name, 2),
        ("élèves", 2),
    ]


def write_list(path, *numbers):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(
        "sentence\n" + "".join(f"Les {n} [amis] {{sont|est}} là.\n" for n in numbers)
    )


def test_a_changed_file_is_known_from_any_folder_and_after_a_move(cli, monkeypatch):
    write_list("project/list.csv", 2, 3)
    with monkeypatch.context() as patch:
        patch.chdir("project")
        cli("add", "list.csv", "--dataset", "mine")
    Path("project").rename("moved")
    write_list("moved/list.csv", 4, 5)
    options = ["--dataset", "mine", "--db", "moved/agreebase.duckdb"]
    assert "earlier version" in cli.error("add", "moved/list.csv", *options)
    write_list("list.csv", 6, 7)
    assert "2 items" in cli("add", "list.csv", *options).stdout, "another file of the same name"


def test_items_that_a_benchmark_would_count_twice_are_told_of_or_refused(warehouse, cli):
    for name, numbers in {"a.csv": (2, 3, 4), "renamed.csv": (2, 3, 5), "b.csv": (2, 6, 7)}.items():
        Path(name).write_text(
            "".join(f"True\tthe {n} dogs bark\nFalse\tthe {n} dogs barks\n" for n in numbers)
        )
    assert "holds 2 of this file's 3 items, from a.csv" in cli.error(
        "add", "a.csv", "renamed.csv", "--dataset", "mine"
    )
    assert warehouse.query("from files").is_empty()
    assert not cli("add", "a.csv", "--dataset", "mine").stderr
    assert "holds 2 of" in cli.error("add", "renamed.csv", "--dataset", "mine")
    assert (
        "1 items are in the dataset already, as in a.csv"
        in cli("add", "b.csv", "--dataset", "mine").stderr
    )
    assert not cli("add", "renamed.csv").stderr, "in a dataset of its own"


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Les amis que j'ai vus sont partis.", "fr"),
        ("les auteurs sont vieux", "fr"),
        ("La lettre que tu as lue.", "fr"),
        ("The keys are here.", "en"),
        ("Die Schlüssel sind nicht hier.", "de"),
        ("Las llaves del armario están en la mesa.", "es"),
        ("Ключи от шкафа на столе, и он это знает.", "ru"),
        ("Kissat nukkuvat sohvalla koko päivän.", "fi"),
        ("Armairuko giltzak mahai gainean daude.", "eu"),
        ("Książki na półce są nowe.", "pl"),
        ("12 + 7", None),
        ("", None),
    ],
)
def test_the_language_is_told_from_a_sentence(text, language):
    assert detect_language(text) == language


def test_an_unknown_language_stops_only_what_needs_it(warehouse, cli):
    Path("a.csv").write_text("good,bad\n12 + 7,12 + 8\n")
    cli("add", "a.csv")
    assert warehouse.query("select language, wrong_form from files, items").rows() == [(None, "8")]
    Path("a.txt").write_text("12 + 7. 13 + 8.\n")
    assert "--language" in cli.error("add", "a.txt")
    assert "language fi" in cli("add", "a.csv", "--language", "fi", "--dataset", "named").stdout


@pytest.mark.parametrize(
    ("good", "bad", "encoding"),
    [
        ("Śliwki i gąski na półce są świeże", "Śliwki i gąski na półce jest świeże", "iso8859-2"),
        ("Śliwki i gąski na półce są świeże", "Śliwki i gąski na półce jest świeże", "cp1250"),
        ("Žluté růže v košíku jsou čerstvé", "Žluté růže v košíku je čerstvé", "iso8859-2"),
        ("Жёлтые розы в корзине стоят у окна", "Жёлтые розы в корзине стоит у окна", "cp1251"),
        ("Les œufs qu’il a achetés sont là", "Les œufs qu’il a acheté sont là", "cp1252"),
    ],
)
def test_an_older_encoding_is_read_rightly_and_named(warehouse, cli, good, bad, encoding):
    Path("a.csv").write_bytes(f"good,bad\n{good},{bad}\n".encode(encoding))
    told = cli("add", "a.csv").stdout
    assert warehouse.query("select text, wrong_text from sentences, items").rows() == [(good, bad)]
    assert "--encoding" in told
    assert any(word in told for word in good.split() if not word.isascii())


def test_a_named_encoding_wins(warehouse, cli):
    Path("a.csv").write_bytes("good,bad\nΟι γάτες τρώνε,Οι γάτες τρώει\n".encode("iso8859-7"))
    assert "Unknown encoding" in cli.error("add", "a.csv", "--encoding", "greekish")
    assert "line 2: this is not utf-8" in cli.error("add", "a.csv", "--encoding", "utf-8")
    cli("add", "a.csv", "--encoding", "iso8859-7")
    assert warehouse.query("select wrong_form from items").item() == "τρώει"


seeded = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
words = st.text("abéœ'’-,.;\"<>=\\", min_size=1, max_size=5)


@seeded
@given(st.lists(words, min_size=1, max_size=8), st.sampled_from(["fr", "en", None]))
def test_words_always_point_at_their_characters(parts, language):
    joined = detokenise("1", parts, language)
    assert [joined.text[word.char_start : word.char_end] for word in joined.tokens] == parts
    split = tokenise("1", joined.text, language)
    assert "".join(split.text[word.char_start : word.char_end] for word in split.tokens) == "".join(
        parts
    )


@seeded
@given(
    st.lists(st.lists(words, min_size=1, max_size=4).map(" ".join), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_any_sentences_survive_a_spreadsheet(prefixes, delimiter):
    with Path("written").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [["good", "bad"], *([f"{text} is", f"{text} are"] for text in prefixes)]
        )
    entries = read(Path("written").read_bytes(), "en")[1]
    assert [(entry.sentence.text, entry.findings[0].wrong_form) for entry in entries] == [
        (f"{text} is", "are") for text in prefixes
    ]


@seeded
@pytest.mark.parametrize("name", SAMPLES)
@given(st.randoms(use_true_random=False))
def test_damage_gives_a_message_or_well_formed_items(name, random):
    content = bytearray(SAMPLES[name].encode())
    at = random.randrange(len(content))
    content[at : at + random.choice([0, 1, 1, 4, 30])] = random.choice(
        [b"", b"\t", b"\n", b'"', b"0", b"9", b"-", b"{", b"\xff", b","]
    )
    try:
        entries = read(bytes(content))[1]
    except AgreebaseError:
        return
    for entry in entries:
        for item in (found for found in entry.findings if getattr(found, "target_position", None)):
            start, end = entry.sentence.span(item.target_position, item.target_end_position)
            assert entry.sentence.text[start:end] == item.correct_form


def test_a_differing_controller_is_not_taken_for_the_target(warehouse, cli):
    rows = [
        "good,bad,target",
        "Ils sont là.,Il sont là.,",
        "Nos amis sont là.,Nos ami sont là.,sont",
        "Ils sont là.,Ils est là.,",
    ]
    Path("a.csv").write_text("\n".join(rows))
    assert "2 of them have no single target" in cli("add", "a.csv").stdout
    assert warehouse.query(
        "select target_position from items order by item_id"
    ).to_series().to_list() == [
        None,
        None,
        2,
    ]


def test_forms_beside_a_sentence_need_a_blank(warehouse):
    with pytest.raises(AgreebaseError, match="Put ___"):
        read("sentence,correct,wrong\nLes amis que mon père a,vus,vu\n")
    (row,) = added(
        warehouse, "sentence,correct,wrong\nLes [amis] que mon père a ___ sont là,vus,vu\n"
    )
    assert has(
        row, text="Les amis que mon père a vus sont là", controller_position=2, wrong_form="vu"
    )


def test_a_descriptive_column_does_not_choose_the_feature(warehouse):
    text = "good,bad,gender\nLes amis que j'ai vus,Les amis que j'ai vu,m\n"
    assert has(added(warehouse, text)[0], feature=None, value=None)
    with pytest.raises(AgreebaseError, match="differ in number"):
        added(warehouse, text, feature="gender", dataset="other")
