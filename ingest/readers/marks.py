"""A sentence marked inline.

[Les amis] de [Noé:attractor] [que:relativizer] mon père a {rencontrés|rencontré} sont partis.

The head of a controller of several words is its last word, unless it has brackets of its own: [la [clé] rouillée].
A controller of one word takes in its determiner, unless it has two pairs of brackets: [[Marie]].
"""

import re
from collections import defaultdict
from dataclasses import replace

from agreebase.ingest.readers.base import Request
from agreebase.ingest.readers.columns import HOW_TO_READ_ALONE
from agreebase.ingest.readers.pairs import with_target
from agreebase.ingest.readers.rows import Row
from agreebase.ingest.readers.words import positions_of, tokenise
from agreebase.records import Item, Sentence

_MARK = re.compile(
    r"\{(?P<correct>[^{}|]*)\|(?P<wrong>[^{}|]*)\}"
    r"|\[(?P<words>[^\[\]:]+|[^\[\]:]*\[[^\[\]:]+\][^\[\]:]*)(?::(?P<role>controller|relativizer|attractor))?\]"
)

_Spans = dict[str, list[tuple[int, int]]]
"""The characters of each mark, by role."""


def marked_item(
    source_id: str, row: Row, marked: str, item: Item, request: Request
) -> tuple[Sentence, Item]:
    text, wrong, spans = _without_marks(row, marked, request.language)
    if len(spans["target"]) != 1 or not wrong:
        raise row.error(
            "mark one target with both its forms, as in: [Les amis] que j'ai {vus|vu}. "
            + HOW_TO_READ_ALONE
        )
    sentence = tokenise(
        source_id,
        text,
        request.language,
        [cut for role in spans.values() for s in role for cut in s],
    )
    target, group, head, relativizer, attractors = (
        [position for span in spans[role] for position in positions_of(sentence, *span)]
        for role in ("target", "controller", "head", "relativizer", "attractor")
    )
    if len(spans["controller"]) > 1 or len(relativizer) > 1:
        raise row.error(
            "mark one [controller] only, which may be several words, and one word only as the relativizer"
        )
    follows = bool(group) and group[0] > target[0]
    if not follows and any(position > target[0] for position in relativizer + attractors):
        raise row.error(
            "a marked word follows the target, and is not between it and a [controller]"
        )
    if attractors and item.n_attractors not in (None, len(spans["attractor"]), len(attractors)):
        raise row.error(
            f"n_attractors is {item.n_attractors}, but {len(spans['attractor'])} are marked"
        )
    heads = [
        own for own in head or group if any(map(str.isalnum, sentence.word(own).form))
    ] or group
    item = replace(
        item,
        controller_position=heads[-1] if heads else None,
        controller_group=tuple(group) if len(group) > 1 or head else None,
        relativizer_position=next(iter(relativizer), None),
        n_attractors=item.n_attractors or len(spans["attractor"])
        if attractors
        else item.n_attractors,
        attractor_positions=tuple(attractors) or None,
        needs_suffix=follows,
    )
    return sentence, with_target(item, sentence, target[0], target[-1], wrong, request)


def _without_marks(row: Row, marked: str, language: str | None) -> tuple[str, str, _Spans]:
    """The text, and the wrong form. A space typed inside a mark moves out of it, if need be: roof{ are| is}."""
    spans: _Spans = defaultdict(list)
    text, wrong, copied = "", "", 0
    for mark in _MARK.finditer(marked):
        text, copied = text + marked[copied : mark.start()], mark.end()
        if mark["words"]:
            role, inside, edges = mark["role"] or "controller", mark["words"], [mark["words"]]
        else:
            role, inside, edges = "target", mark["correct"], [mark["correct"], mark["wrong"]]
            wrong = mark["wrong"].strip()
        if edges[0][:1].isspace() and _takes_space_after(text, language):
            text += " "
        before, *rest = re.split(r"[\[\]]", inside.strip()) if mark["words"] else [inside.strip()]
        if not (words := "".join([before, *rest]).strip()) or (rest and not rest[0].strip()):
            raise row.error(f"{mark[0]} marks no word")
        if rest and role == "controller":
            spans["head"].append(
                (len(text) + len(before), len(text) + len(before) + len(rest[0].rstrip()))
            )
        spans[role].append((len(text), len(text) + len(words)))
        text += words
        if edges[-1][-1:].isspace() and re.match(r"[\w\[{(“]", marked[copied : copied + 1]):
            text += " "
    return text + marked[copied:], wrong, spans


def _takes_space_after(text: str, language: str | None) -> bool:
    """An apostrophe ends a word in English (the boys' toys), and elsewhere joins it to the next."""
    return bool(text[-1:].strip()) and text[-1] not in ('(“"-' if language == "en" else "(“\"-'’")
