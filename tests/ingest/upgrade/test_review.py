"""Which files and runs of format 10 are outdated. Its rows are planted in a warehouse of today."""

import json
from pathlib import Path

import pytest
from tokenizers import Tokenizer

from agreebase import Warehouse
from agreebase.ingest import add, ingest
from agreebase.ingest.models.tokenization import HuggingFaceTokenizer
from agreebase.ingest.upgrade.review import unchecked
from agreebase.records import EXTRACTION_VERSION
from agreebase.runs import SCORING_VERSION

from support import tiny, trees
from support.reading import save, table

CLAUSE = trees.conllu("ptak//NOUN/s/2/nsubj poje/peti/VERB/s3NF/0/root")
LEXICON = "peti\tpóje\tV;IND;PRS;3;SG\npeti\tpójo\tV;IND;PRS;3;PL\n"


def reopened(warehouse, *statements):
    with warehouse.write() as connection:
        for statement in statements:
            connection.execute(statement)
    return Warehouse(warehouse.path)


def test_only_the_files_that_would_be_read_otherwise_are_outdated(warehouse):
    for name in ("spaced", "sound"):
        add(warehouse, save(f"{name}.csv", table("Les fées {rient|rit}\u00a0!")), language="fr")
    mixed = table("Les fées {rient|rit}.").encode() + "Le café {fume|fument}.\n".encode("cp1252")
    add(warehouse, save("garbled.csv", mixed), language="fr", encoding="cp1252")
    add(warehouse, save("chosen.csv", mixed), language="fr", encoding="cp1252")
    save("lexicon", LEXICON)
    save("nested", LEXICON + "ptak\tptaka\tN;GEN(SG)\n")
    save("gone", LEXICON)
    lexicons = {"stressed": "lexicon", "typo": "lexicon", "plain": "lexicon"}
    for name, lexicon in (lexicons | {"nested": "nested", "unknown": "gone"}).items():
        add(warehouse, save(f"{name}.conllu", CLAUSE), language="sl", lexicon=lexicon)
    for path in ("gone", "sound.csv", "spaced.csv"):
        Path(path).unlink()

    warehouse = reopened(
        warehouse,
        "update files set extraction_version = 2",
        "update sentences set text = replace(text, ' ', chr(160)) where dataset = 'spaced'",
        "update extractions set request = json_merge_patch(request, '{\"encoding\": null}') "
        "where file_id = (select file_id from files where dataset = 'garbled')",
        "update items set wrong_form = 'pójo' where dataset = 'stressed'",
        "update tokens set feats = feats || '|Typo=Yes' where position = 1 "
        "and sentence_id in (select sentence_id from sentences where dataset = 'typo')",
    )
    outdated = warehouse.query("select dataset from files where outdated is not null")["dataset"]
    assert set(outdated) == {"spaced", "garbled", "stressed", "typo", "nested"}
    current = warehouse.query("from files").filter(extraction_version=EXTRACTION_VERSION)
    assert set(current["dataset"]) == {"sound", "chosen", "plain"}
    assert [note.code for note in unchecked(warehouse)] == ["unchecked-files"]


def test_a_table_that_was_paired_otherwise_or_gave_bare_words_is_outdated(warehouse):
    rows = [
        "The owl hoots.,good",
        "The owl hoot.,bad",
        "The owls hoot.,good",
        "The owls hoots.,bad",
    ]
    path = save("a.csv", "\n".join(["s,kind,set", *(f"{row},1" for row in rows)]))
    for name in ("crossed", "bare", "sound"):
        add(warehouse, path, dataset=name, language="en", columns="sentence=s,label=kind,pair=set")
    warehouse = reopened(
        warehouse,
        "update files set extraction_version = 2",
        "update items set wrong_text = 'The owl hoot.' where dataset = 'crossed'",
        "update sentences set text = 'hoots' where dataset = 'bare'",
    )
    outdated = warehouse.query("select dataset from files where outdated is not null")["dataset"]
    assert set(outdated) == {"crossed", "bare"}


def without_pre_tokenizer(described):
    """Mark spaces by a normalizer, as the tokenizers of Llama's kind do."""
    marks = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    start = {"type": "Prepend", "prepend": "▁"}
    normalizer = {"type": "Sequence", "normalizers": [start, marks]}
    return json.dumps(json.loads(described) | {"pre_tokenizer": None, "normalizer": normalizer})


def test_words_end_at_spaces_where_the_tokenizer_cuts_none():
    described = tiny.tokenizer("sentencepiece").backend_tokenizer.to_str()
    texts = ["Les amis de Noé que Zoé a rencontrés sont là.", "The keys work."]
    cutting = Tokenizer.from_str(described)
    uncut = HuggingFaceTokenizer(Tokenizer.from_str(without_pre_tokenizer(described)), (), None)
    pieces, words = uncut.encode_with_words(texts)
    expected = cutting.encode_batch(texts, add_special_tokens=False)
    assert pieces.ids.values.tolist() == [piece for one in expected for piece in one.ids]
    assert words.values.tolist() == [word for one in expected for word in one.word_ids]


@pytest.mark.slow
def test_only_a_run_that_masked_whole_sentences_is_outdated(warehouse):
    add(warehouse, save("a.csv", "good,bad\nLes amis sont là.,Les ami est là.\n"), language="fr")
    for name in ("cut", "uncut"):
        tiny.save(Path(name), "bert", "sentencepiece")
    path = Path("uncut/tokenizer.json")
    path.write_text(without_pre_tokenizer(path.read_text()))
    ingest(warehouse, ["cut", "uncut"], layers="none")
    ingest(warehouse, "uncut", layers="none", pll="original")
    warehouse = reopened(warehouse, "update runs set scoring_version = 2")
    runs = warehouse.query("select run, scoring_version, outdated is not null from runs order by 1")
    assert runs.rows() == [
        ("cut", SCORING_VERSION, False),
        ("uncut", 2, True),
        ("uncut-original", SCORING_VERSION, False),
    ]
