"""Sample inputs, and short ways to read and add them."""

import json
from pathlib import Path

from agreebase.ingest import add
from agreebase.ingest.readers import choose_format
from agreebase.ingest.readers.source import ReadOptions
from agreebase.ingest.readers.source import Source

STIMULI = (
    'id,sentence,value,list\na,"Les [élèves] que j\'ai {vus|vu}, hier, sont là.",Plur,B\nb,La '
    "[sœur] des amis {est|sont} là.,Sing,A\n"
)


def suite(formula="[(2;%match_plural%) < (2;%mismatch_plural%)]"):
    def condition(name, verb):
        regions = [
            {"region_number": n, "content": text}
            for n, text in enumerate(["The keys to it", verb, "here ."], 1)
        ]
        return {"condition_name": name, "regions": regions}

    item = {
        "item_number": 4,
        "conditions": [
            condition("match_plural", "are not"),
            condition("mismatch_plural", "is not"),
        ],
    }
    return json.dumps(
        {
            "meta": {"name": "number_mine"},
            "region_meta": {},
            "predictions": [{"formula": formula}],
            "items": [item],
        },
        indent=1,
    )


def read(content, language="fr"):
    opened = Source(save("input", content))
    found = choose_format(opened)
    return found.name, list(found.read(opened, ReadOptions(language)))


def save(path, content):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def added(warehouse, content, **options):
    Path("input").write_text(content)
    add(warehouse, "input", **options)
    return warehouse.query(
        "select * from items join (select sentence_id, text from sentences) using (sentence_id) order by item_id"
    ).to_dicts()


def has(row, **expected):
    assert {name: row[name] for name in expected} == expected
    return True
