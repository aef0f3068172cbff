"""Raw text and pairs, through a spaCy pipeline."""

import json

import pytest

from agreebase.ingest import add
from agreebase.ingest.corpus import parsing

from support.diagnostics import refused
from support.reading import added, has, save, table

LOOK_ALIKES = [
    "Il me disait l'autre jour qu'on a fermé la porte du jardin.",
    "C'est par amour qu'il a épousé cette femme.",
    "Il a fait un tel bruit qu'on a crié dans la rue.",
    "Voici le livre que nous avons voulu lire hier.",
    "Il oublia le sentiment qu'il avait cessé de comprendre.",
    "Il demanda la réparation de l'insulte qu'il avait subi.",
]


def test_look_alikes_give_no_item(warehouse, parser):
    (file,) = add(warehouse, save("a.txt", "\n".join(LOOK_ALIKES)), language="fr")
    assert file.n_read == len(LOOK_ALIKES)
    assert warehouse.query("from items").is_empty()


def test_an_interrupted_parse_resumes(warehouse, parser, monkeypatch):
    text = "".join(f"Il cherchait les {n} lettres que nous avons reçues.\n" for n in range(2, 72))
    parsed = []
    parse_chunk = parsing._parse_chunk

    def once_interrupted(folder, texts, path):
        parsed.append(len(texts))
        if len(parsed) == 2:
            raise KeyboardInterrupt
        return parse_chunk(folder, texts, path)

    monkeypatch.setattr(parsing, "_parse_chunk", once_interrupted)
    with pytest.raises(KeyboardInterrupt):
        added(warehouse, text)
    assert len(added(warehouse, text)) > 60
    assert parsed == [32, 32, 32, 6]


def test_a_parser_gives_pairs_a_controller_and_attractors(warehouse, parser):
    pair = {
        "good": "Les lettres que le directeur a reçues sont arrivées hier.",
        "bad": "Les lettres que le directeur a reçues est arrivées hier.",
    }
    (row,) = added(warehouse, json.dumps(pair), parser=parser)
    assert has(
        row,
        phenomenon="subject-verb",
        value="Plur",
        controller_position=2,
        relativizer_position=3,
        n_attractors=1,
        target_position=8,
    )


def test_the_parser_leaves_a_file_one_phenomenon(warehouse, parser):
    sentences = [
        "Les [lettres] que mon père a {écrites|écrite} sont là.",
        "Les [amis] de mon père {sont|est} là.",
    ]
    rows = added(warehouse, table(*sentences, "Les [fleurs] sont {belles|belle}."), parser=parser)
    assert len({row["phenomenon"] for row in rows}) == 1
    assert [row["controller_group"] for row in rows[:2]] == [[1, 2], [1, 2]]


def test_a_missing_or_foreign_parser_is_refused(warehouse, parser):
    path = save("a.txt", "The keys to the cabinet are on the table.")
    with refused("no-default-parser"):
        add(warehouse, path)
    with refused("parser-not-installed") as raised:
        add(warehouse, path, parser="xx_none")
    assert "python -m spacy download xx_none" in str(raised.value)
    with refused("parser-of-another-language"):
        add(warehouse, path, parser=parser)
