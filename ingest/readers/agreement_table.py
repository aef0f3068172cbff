"""The tables of Gulordava et al. (2018) and of Li et al. (2021).

Their sentences are tokenised. An item has one row, or a correct and a wrong one.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

from agreebase.ingest.languages.french import wrong_participle
from agreebase.ingest.languages.morphology import OPPOSITES
from agreebase.ingest.languages.rules import other_verb_number
from agreebase.ingest.readers.partners import varying_columns, wrong_columns
from agreebase.ingest.readers.rows import Row, has_rows, read_rows
from agreebase.ingest.readers.source import Format, ReadOptions, Source
from agreebase.ingest.readers.words import detokenise, same_text
from agreebase.records import NO_WRONG_FORM, SPELT_ALIKE, Entry, Guesses, Item, Sentence, Skip

_GUESS_COLUMNS = ("fst_noun_num", "cls_noun_num", "cls_token_num", "com_num", "que_n_num")
"""The columns that hold the fields of `Guesses`, in their order."""
_READ_COLUMNS = ("sent", "pos", "prefix", "form", "class")
"""The columns that an item does not keep as they are."""
_WORD_CLASSES = {
    "PROPN": "noun",
    "PRON": "noun",
    "AUX": "verb",
    "ADJ": "adjective",
    "DET": "determiner",
    "NUM": "numeral",
}
"""What a phenomenon's name calls a tag, unless that is the tag in lower case."""


def _is_header(keys: Collection[str]) -> bool:
    return {"sent", "form", "correct_number"} <= set(keys)


def _recognises(source: Source) -> bool:
    return has_rows(source, _is_header)


def _read(source: Source, options: ReadOptions) -> Iterator[Entry]:
    rows = read_rows(source, _is_header, "sent, form, correct_number")
    pairs = list(_paired(rows))
    varying = varying_columns((row, wrong_row or row) for row, wrong_row in pairs)
    for ordinal, (row, wrong_row) in enumerate(pairs, 1):
        target = _target_position(row, wrong_row)
        sentence = _sentence(ordinal, row, target, options.language)
        item = _located_item(row, sentence, target, options)
        if wrong_row:
            of_wrong_row = wrong_columns(wrong_row, varying.difference(_READ_COLUMNS))
            item = replace(item, extra=of_wrong_row | dict(item.extra))
        finding = _with_wrong_form(item, row, wrong_row, sentence, target, options)
        yield Entry(ordinal, sentence, (finding,), row.line)


def _paired(rows: Iterator[Row]) -> Iterator[tuple[Row, Row | None]]:
    """Yield each item's correct row, and its wrong row if the table has a column `class`."""
    waiting: dict[tuple[str | None, ...], Row] = {}
    for row in rows:
        if "class" not in row.names:
            yield row, None
            continue
        label = row.text("class").lower()
        if label not in ("correct", "wrong"):
            raise row.error(
                f"the class {label!r} is neither correct nor wrong", code="unknown-label"
            )
        key = (row.get("pattern"), row.get("constr_id"), row.get("sent_id"))
        other = waiting.pop(key, None)
        if other is None:
            waiting[key] = row
        elif other.text("class").lower() == label:
            raise row.error(
                f"the item of line {other.line} has two {label} rows", code="repeated-label"
            )
        elif label == "correct":
            yield row, other
        else:
            yield other, row
    if waiting:
        raise next(iter(waiting.values())).error(
            "this item has one row, where it needs a correct and a wrong one",
            code="unpaired-sentence",
        )


def _words(row: Row) -> list[str]:
    return row.text("sent").removesuffix("<eos>").split()


def _target_position(row: Row, wrong_row: Row | None) -> int:
    words = _words(row)
    n_before = row.integer("len_prefix")
    if n_before is not None:
        if n_before >= len(words):
            raise row.error(
                f"len_prefix is {n_before}, past the sentence's {len(words)} words",
                code="target-outside-sentence",
            )
        return n_before + 1
    wrong_words = _words(wrong_row) if wrong_row else words
    matches = list(map(same_text, words, wrong_words))
    if matches.count(False) != 1:
        raise row.error(
            "no len_prefix, and no wrong row that differs in one word: where is the target?",
            code="no-single-target",
        )
    return matches.index(False) + 1


def _sentence(ordinal: int, row: Row, target: int, language: str | None) -> Sentence:
    words = _words(row)
    form = row.text("form")
    # Gulordava et al.'s generated sentences hold another verb where the tested form goes.
    if not same_text(words[target - 1], form) and row.get("type") != "generated":
        raise row.error(
            f"word {target} is {words[target - 1]!r}, not the form {form!r}",
            code="misplaced-target",
        )
    words[target - 1] = form
    tags = (row.get("pos") or "").split()
    if "pos" in row.names and len(tags) != len(words):
        raise row.error(f"{len(tags)} tags for {len(words)} words", code="wrong-number-of-tags")
    ids = [row.get("constr_id", "id"), row.get("sent_id")]
    source_id = "-".join(filter(None, ids)) or str(ordinal)
    return detokenise(source_id, words, language, tags)


def _located_item(row: Row, sentence: Sentence, target: int, options: ReadOptions) -> Item:
    """Return the item with its phenomenon and the positions of its words."""
    distance = row.integer("len_context")
    if distance is not None and not 0 < distance < target:
        raise row.error(
            f"len_context is {distance}, which puts the controller outside the prefix",
            code="controller-outside-prefix",
        )
    relativizer = _relativizer_position(row, sentence, target)
    phenomenon = _phenomenon(row, options)
    auxiliary = None
    if phenomenon == "object-participle" and relativizer:
        between = sentence.between(relativizer, target)
        auxiliary = max((word.position for word in between if word.upos == "AUX"), default=None)
    return Item(
        phenomenon=phenomenon,
        controller_position=target - distance if distance else None,
        relativizer_position=relativizer,
        auxiliary_position=auxiliary,
        target_position=target,
        target_end_position=target,
        correct_form=row.text("form"),
        extra=row.extra(*_READ_COLUMNS),
    )


def _relativizer_position(row: Row, sentence: Sentence, target: int) -> int | None:
    # que_id counts from 0, and que_index from 1.
    index = row.integer("que_id")
    position = row.integer("que_index") if index is None else index + 1
    if position is None:
        return None
    form = sentence.word(position).form if 0 < position < target else ""
    if not form.lower().lstrip("-").startswith("qu"):
        raise row.error(
            f"word {position} is not a que before the target", code="misplaced-relativizer"
        )
    return position


def _phenomenon(row: Row, options: ReadOptions) -> str:
    pattern = row.get("pattern") or ""
    if pattern.startswith(("L__", "R__")):
        phenomenon = _phenomenon_of_tags(pattern)
    elif "_CCONJ_" in pattern:
        phenomenon = "verb-coordination"
    elif pattern.startswith("subj"):
        phenomenon = "subject-verb"
    elif pattern.startswith("obj"):
        phenomenon = "object-participle"
    elif options.phenomenon:
        phenomenon = options.phenomenon
    else:
        phenomenon = "object-participle" if options.language == "fr" else "subject-verb"
    if options.phenomenon not in (None, phenomenon):
        raise row.error(
            f"the pattern {pattern!r} is {phenomenon}, not {options.phenomenon}",
            code="pattern-of-another-phenomenon",
        )
    return phenomenon


def _phenomenon_of_tags(pattern: str) -> str:
    """Name a pattern of Gulordava et al., such as L__NOUN_VERB_VERB.

    It has the tags from the cue to the target, after L if the cue is the dependent.
    """
    side, _, tags = pattern.partition("__")
    classes = [_WORD_CLASSES.get(tag, tag.lower()) for tag in tags.split("_")]
    cue = classes[0]
    target = classes[-1]
    if cue == target and "_CCONJ_" in tags:
        return f"{cue}-coordination"
    if side == "L" and cue == "noun" and target in ("verb", "adjective"):
        return f"subject-{target}"
    if cue == "adjective" and target == "noun":
        return "noun-adjective"
    return f"{cue}-{target}"


def _with_wrong_form(
    item: Item,
    row: Row,
    wrong_row: Row | None,
    sentence: Sentence,
    target: int,
    options: ReadOptions,
) -> Item | Skip:
    """Give an item its value and its wrong form, which is inflected if no row has it."""
    form = row.text("form")
    number = row.value("correct_number")
    feature = options.feature or "number"
    is_participle = item.phenomenon == "object-participle"
    if number not in ("Sing", "Plur"):
        raise row.error("correct_number must be sing or plur", code="unknown-value")
    if feature != "number" and not (feature == "gender" and is_participle):
        raise row.error(
            f"a table of {item.phenomenon} items cannot test {feature}", code="untestable-feature"
        )

    outcome: tuple[str, str] | Skip = Skip(NO_WRONG_FORM, form)
    if wrong_row and feature == "number":
        outcome = (number, wrong_row.text("form"))
    elif is_participle:
        outcome = wrong_participle(form, feature, number=number)
    elif item.phenomenon in ("subject-verb", "verb-coordination"):
        inflected = other_verb_number(options.language, sentence.word(target), number)
        if inflected:
            outcome = (number, inflected)
    if isinstance(outcome, Skip):
        return outcome
    value, wrong_form = outcome
    if same_text(wrong_form, form):
        return Skip(SPELT_ALIKE, form)

    item = replace(
        item, feature=feature, value=value, wrong_value=OPPOSITES[value], wrong_form=wrong_form
    )
    if wrong_row or not is_participle:
        item = replace(item, wrong_text=sentence.replaced(target, target, wrong_form))
    if feature == "number":
        item = _with_attractors_and_guesses(item, row, sentence, target)
    return item


def _with_attractors_and_guesses(item: Item, row: Row, sentence: Sentence, target: int) -> Item:
    """Give an item the table's count of attractors, and what the table's heuristics guess."""
    guesses = Guesses(*(row.value(key) for key in _GUESS_COLUMNS))
    n_attractors = row.integer("n_attrs", "n_attr")
    if not (item.controller_position and "pos" in row.names):
        return replace(item, guesses=guesses, n_attractors=n_attractors)

    between = sentence.between(item.controller_position, target)
    nouns = tuple(word.position for word in between if word.upos in ("NOUN", "PROPN"))
    if n_attractors is None and not nouns:
        n_attractors = 0
    elif n_attractors is None and len(nouns) == 1:
        if guesses.closest_noun:
            n_attractors = int(guesses.closest_noun != item.value)
        else:
            n_attractors = {"true": 1, "false": 0}.get((row.get("attr") or "").lower())
    # Their places follow from the count only if every noun is an attractor.
    positions = nouns if len(nouns) == n_attractors else None
    return replace(item, guesses=guesses, n_attractors=n_attractors, attractor_positions=positions)


TABLE = Format(name="table", kind="items", recognises=_recognises, read=_read)
