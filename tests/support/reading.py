"""Sample inputs, and short ways to read and add them."""

import dataclasses
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from agreebase.errors import InputError
from agreebase.ingest import add
from agreebase.ingest.readers import choose_format
from agreebase.ingest.readers.roles import parse_columns
from agreebase.ingest.readers.source import ReadOptions, Source

from support import trees

STIMULI = """\
id,sentence,value,list
a,"Les [élèves] que j'ai {vus|vu}, hier, sont là.",Plur,B
b,La [sœur] des amis {est|sont} là.,Sing,A
"""
TABLE = (
    "pattern\tconstr_id\tform\tcorrect_number\tcls_noun_num\tlen_prefix\tlen_context\tque_index\tsent\tpos\n"
    'obj_aux_PP\t7\tportés\tplur\tsing\t8\t6\t6\t""" Les sacs de blé qu\' il a portés , '
    'dit -elle , sont au grenier ! "" <eos>"\t'
    "PUNCT DET NOUN ADP NOUN PRON PRON AUX VERB PUNCT VERB PRON PUNCT AUX ADP NOUN PUNCT PUNCT\n"
)
CLAMS = (
    "True\tl' élève est là\nFalse\tl' élève sont là\n"
    "True\tles élèves sont vieux\nFalse\tles élèves est vieil\n"
)
_BLIMP_PAIRS = [
    {
        "sentence_good": "The cats work with it.",
        "sentence_bad": "The cats works with it.",
        "one_prefix_prefix": "The cats",
        "one_prefix_word_good": "work with",
        "one_prefix_word_bad": "works with",
    },
    {"sentence_good": "The cats sleep.", "sentence_bad": "The cat sleep."},
]
BLIMP = "".join(
    json.dumps(pair | {"UID": "mine", "linguistics_term": "subject_verb_agreement"}) + "\n"
    for pair in _BLIMP_PAIRS
)

SEEDED = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
WORDS = st.text("abéœ'’-,.;\"<>=\\", min_size=1, max_size=5)
"""Words made of the characters that tokenisers and spreadsheets trip over."""


def suite(formula="[(2;%match_plural%) < (2;%mismatch_plural%)]"):
    """Return a SyntaxGym suite of one item, as JSON."""

    def condition(name, verb):
        texts = enumerate(["The keys to it", verb, "here ."], 1)
        regions = [{"region_number": number, "content": text} for number, text in texts]
        return {"condition_name": name, "regions": regions}

    conditions = [condition("match_plural", "are not"), condition("mismatch_plural", "is not")]
    whole = {
        "meta": {"name": "number_mine"},
        "region_meta": {},
        "predictions": [{"formula": formula}],
        "items": [{"item_number": 4, "conditions": conditions}],
    }
    return json.dumps(whole, indent=1)


SAMPLES = {
    "stimuli": STIMULI,
    "table": TABLE,
    "clams": CLAMS,
    "blimp": BLIMP,
    "syntaxgym": suite(),
    "conllu": trees.conllu(trees.FRIENDS),
}
"""A small file of each of these formats."""


def table(*sentences):
    """Return a table whose one column holds these sentences."""
    return "sentence\n" + "".join(f"{sentence}\n" for sentence in sentences)


def save(path, content):
    """Write text or bytes to a file, in a new folder if need be, and return its path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(content, language="fr", format=None, columns=None, path="input"):
    """Return the name of a file's format, and its entries."""
    source = Source(save(path, content))
    chosen = choose_format(source, format)
    options = ReadOptions(language, columns=columns and parse_columns(columns))
    return chosen.name, list(chosen.read(source, options))


def read_items(content, language="en", **options):
    """Return the fields of each item that `read` gives, with its sentence's `text`."""
    _, entries = read(content, language, **options)
    return [
        dataclasses.asdict(entry.findings[0]) | {"text": entry.sentence.text} for entry in entries
    ]


def fault(content, **options):
    """Return the code and the line of the error with which `read` refuses a file."""
    with pytest.raises(InputError) as raised:
        read(content, **options)
    return raised.value.code, raised.value.line


def added(warehouse, content, **options):
    """Add a file with this content, and return all the warehouse's items, with their `text`."""
    add(warehouse, save("input", content), **options)
    return warehouse.query(
        "select * from items join (select sentence_id, text from sentences) using (sentence_id) "
        "order by item_id"
    ).to_dicts()


def has(row, **expected):
    """Assert that a row has these values."""
    assert {name: row[name] for name in expected} == expected
    return True
