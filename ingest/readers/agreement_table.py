"""The tables of Gulordava et al. (2018) and of Li et al. (2021): tokenised sentences, one row or two an item."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from agreebase.ingest.languages import OPPOSITES, french_participles, other_verb_number
from agreebase.ingest.readers.base import Format, Request
from agreebase.ingest.readers.pairs import same
from agreebase.ingest.readers.rows import Row, has_rows, read_rows
from agreebase.ingest.readers.source import Source
from agreebase.ingest.readers.words import detokenise
from agreebase.records import NO_WRONG_FORM, SPELT_ALIKE, Entry, Guesses, Item, Sentence, Skip

_GUESSES = ("fst_noun_num", "cls_noun_num", "cls_token_num", "com_num", "que_n_num")
_WORDS = {
    "PROPN": "noun",
    "PRON": "noun",
    "AUX": "verb",
    "ADJ": "adjective",
    "DET": "determiner",
    "NUM": "numeral",
}


def _is_header(keys: Collection[str]) -> bool:
    return {"sent", "form", "correct_number"} <= set(keys)


def _read(source: Source, request: Request) -> Iterator[Entry]:
    for ordinal, (row, wrong_row) in enumerate(
        _paired(read_rows(source, _is_header, "sent, form, correct_number")), 1
    ):
        words = _words(row)
        target = _target_position(row, wrong_row)
        # Gulordava et al.'s generated sentences hold another verb where the tested form goes.
        if not same(words[target - 1], row.text("form")) and row.get("type") != "generated":
            raise row.error(
                f"word {target} is {words[target - 1]!r}, not the form {row.text('form')!r}"
            )
        words[target - 1] = row.text("form")
        tags = (row.get("pos") or "").split()
        if "pos" in row.names and len(tags) != len(words):
            raise row.error(f"{len(tags)} tags for {len(words)} words")
        source_id = "-".join(filter(None, [row.get("constr_id", "id"), row.get("sent_id")])) or str(
            ordinal
        )
        sentence = detokenise(source_id, words, request.language, tags)
        item = _located(row, sentence, target, request)
        yield Entry(
            ordinal,
            sentence,
            (_contrasted(item, row, wrong_row, sentence, target, request),),
            row.line,
        )


def _words(row: Row) -> list[str]:
    return row.text("sent").removesuffix("<eos>").split()


def _paired(rows: Iterator[Row]) -> Iterator[tuple[Row, Row | None]]:
    """Each item's correct row, and its wrong row where the table has a `class` column."""
    waiting: dict[tuple[str | None, ...], Row] = {}
    for row in rows:
        if "class" not in row.names:
            yield row, None
            continue
        kind = row.text("class").lower()
        if kind not in ("correct", "wrong"):
            raise row.error(f"the class {kind!r} is neither correct nor wrong")
        key = (row.get("pattern"), row.get("constr_id"), row.get("sent_id"))
        if (other := waiting.pop(key, None)) is None:
            waiting[key] = row
        elif other.text("class").lower() == kind:
            raise row.error(f"the item of line {other.line} has two {kind} rows")
        else:
            yield (row, other) if kind == "correct" else (other, row)
    for row in waiting.values():
        raise row.error("this item has one row, where it needs a correct and a wrong one")


def _target_position(row: Row, wrong_row: Row | None) -> int:
    words = _words(row)
    if (index := row.integer("len_prefix")) is not None:
        if index >= len(words):
            raise row.error(f"len_prefix is {index}, past the sentence's {len(words)} words")
        return index + 1
    others = _words(wrong_row) if wrong_row else words
    changed = [
        position
        for position, (a, b) in enumerate(zip(words, others, strict=False), 1)
        if not same(a, b)
    ]
    if len(changed) != 1:
        raise row.error(
            "no len_prefix, and no wrong row that differs in one word: where is the target?"
        )
    return changed[0]


def _located(row: Row, sentence: Sentence, target: int, request: Request) -> Item:
    """The item's phenomenon and the positions of its words."""
    distance = row.integer("len_context")
    if distance is not None and not 0 < distance < target:
        raise row.error(f"len_context is {distance}, which puts the controller outside the prefix")
    # que_index counts from 1, and que_id from 0.
    from_zero = row.integer("que_id")
    relativizer = row.integer("que_index") if from_zero is None else from_zero + 1
    if relativizer is not None and not (
        0 < relativizer < target
        and sentence.word(relativizer).form.lower().lstrip("-").startswith("qu")
    ):
        raise row.error(f"word {relativizer} is not a que before the target")
    pattern = row.get("pattern") or ""
    if pattern.startswith(("L__", "R__")):
        phenomenon = _of_tags(pattern)
    elif "_CCONJ_" in pattern:
        phenomenon = "verb-coordination"
    elif pattern.startswith("subj"):
        phenomenon = "subject-verb"
    elif pattern.startswith("obj"):
        phenomenon = "object-participle"
    else:
        phenomenon = request.phenomenon or (
            "object-participle" if request.language == "fr" else "subject-verb"
        )
    if request.phenomenon not in (None, phenomenon):
        raise row.error(f"the pattern {pattern!r} is {phenomenon}, not {request.phenomenon}")
    auxiliaries = [
        word.position
        for word in sentence.between(relativizer or target, target)
        if word.upos == "AUX"
    ]
    return Item(
        phenomenon=phenomenon,
        controller_position=target - distance if distance else None,
        relativizer_position=relativizer,
        auxiliary_position=auxiliaries[-1]
        if auxiliaries and phenomenon == "object-participle"
        else None,
        target_position=target,
        target_end_position=target,
        correct_form=row.text("form"),
        extra=row.extra("sent", "pos", "prefix", "form", "class"),
    )


def _of_tags(pattern: str) -> str:
    """Gulordava et al.'s pattern has the tags from the cue to the target, after L if the cue is the dependent."""
    side, _, tags = pattern.partition("__")
    cue, target = (
        _WORDS.get(tag, tag.lower()) for tag in (tags.split("_")[0], tags.split("_")[-1])
    )
    if cue == target and "_CCONJ_" in tags:
        return f"{cue}-coordination"
    if side == "L" and cue == "noun" and target in ("verb", "adjective"):
        return f"subject-{target}"
    return "noun-adjective" if (cue, target) == ("adjective", "noun") else f"{cue}-{target}"


def _contrasted(
    item: Item, row: Row, wrong_row: Row | None, sentence: Sentence, target: int, request: Request
) -> Item | Skip:
    """The item with its value and its wrong form, which a table of one row an item leaves to the inflector."""
    form, number, feature = (
        row.text("form"),
        row.value("correct_number"),
        request.feature or "number",
    )
    is_participle = item.phenomenon == "object-participle"
    if number not in ("Sing", "Plur"):
        raise row.error("correct_number must be sing or plur")
    if feature != "number" and not (feature == "gender" and is_participle):
        raise row.error(f"a table of {item.phenomenon} items cannot test {feature}")
    if wrong_row and feature == "number":
        contrast: tuple[str, str] | Skip = (number, wrong_row.text("form"))
    elif is_participle:
        contrast = french_participles.contrast(form, feature, number=number)
    else:
        is_verb = item.phenomenon in ("subject-verb", "verb-coordination")
        wrong = (
            other_verb_number(request.language, sentence.word(target), number) if is_verb else None
        )
        contrast = (number, wrong) if wrong else Skip(NO_WRONG_FORM, form)
    if isinstance(contrast, Skip):
        return contrast
    if same(contrast[1], form):
        return Skip(SPELT_ALIKE, form)
    item = replace(
        item,
        feature=feature,
        value=contrast[0],
        wrong_value=OPPOSITES[contrast[0]],
        wrong_form=contrast[1],
    )
    if wrong_row or not is_participle:
        item = replace(item, wrong_text=sentence.replaced(target, target, contrast[1]))
    return _with_distractions(item, row, sentence, target) if feature == "number" else item


def _with_distractions(item: Item, row: Row, sentence: Sentence, target: int) -> Item:
    """The table's attractor count and heuristics. A lone noun's place follows from the count."""
    guesses = Guesses(*(row.value(key) for key in _GUESSES))
    n_attractors, nouns = row.integer("n_attrs", "n_attr"), None
    if item.controller_position and "pos" in row.names:
        between = sentence.between(item.controller_position, target)
        nouns = tuple(word.position for word in between if word.upos in ("NOUN", "PROPN"))
    if n_attractors is None and nouns == ():
        n_attractors = 0
    elif n_attractors is None and nouns and len(nouns) == 1:
        stated = {"true": 1, "false": 0}.get((row.get("attr") or "").lower())
        n_attractors = int(guesses.closest_noun != item.value) if guesses.closest_noun else stated
    positions = nouns if nouns is not None and len(nouns) == n_attractors else None
    return replace(item, guesses=guesses, n_attractors=n_attractors, attractor_positions=positions)


FORMAT = Format("table", "items", lambda source: has_rows(source, _is_header), _read)
