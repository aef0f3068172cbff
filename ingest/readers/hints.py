"""What to suggest for a table that cannot be read as it was given: options that fit its columns."""

import itertools
import re
from collections.abc import Iterable, Iterator

from agreebase.diagnostics import Message, Option, Part, Remedy
from agreebase.ingest.languages.spelling import is_unspaced
from agreebase.ingest.readers.headers import (
    PREFIX_COLUMNS,
    WORD_COLUMNS,
    Sample,
    is_form,
    is_usual_header,
    long_table_keys,
    usual_shape,
    word_rows_keys,
)
from agreebase.ingest.readers.partners import means_good, text_distance
from agreebase.ingest.readers.roles import SENTENCE_COLUMNS, as_option
from agreebase.ingest.readers.rows import first_among
from agreebase.ingest.readers.source import Source
from agreebase.ingest.readers.tables import sample_rows
from agreebase.records import Entry

HOW_TO_NAME = Message(
    "Say which is which, by header or by number: ",
    Option("columns", "good=A,bad=B"),
    " for two whole sentences in each row, or ",
    Option("columns", "sentence=A,label=B,pair=C"),
    " for one",
)

_N_SAMPLED_ENTRIES = 200
_CHOICE_COLUMNS = ("label", "gold", "answer", "correct", "grammatical", "grammaticality")
"""Beside two sentences, these may say which is the grammatical one."""
_JSON_STRUCTURE = re.compile(r'[\[{]+["\d].*[\]}]')
_NAMES_WRONG_SIDE = re.compile("bad|wrong|incorrect|ungram|alt|foil|faut")
_NAMES_FORM = re.compile(
    r"(\w+_)?(target|alternative|foil|form|verb|good|bad|(in)?correct|wrong|option)(_?\w+)?"
)


def fitting_options(source: Source) -> Message | None:
    """Return the ways to read a table that fit its own columns, if any do."""
    shape = usual_shape(source)
    if shape:
        return Message("To read it as its header says, give ", as_option(shape.roles))
    rows = sample_rows(source, is_usual_header) or sample_rows(source, lambda keys: len(keys) > 1)
    hints = list(_hints(Sample(rows))) if rows and rows[0].names else []
    if not hints:
        return None
    parts: list[Part] = [hints[0]]
    for hint in hints[1:]:
        parts += [". ", hint]
    return Message(*parts)


def how_to_read(source: Source) -> Remedy:
    """Return the options that fit a table's columns, or else how columns are named."""
    return Remedy(fitting_options(source) or HOW_TO_NAME)


def refusing_bare_words(source: Source, entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yield a table's entries, unless nearly all of its first "sentences" are single words."""
    entries = iter(entries)
    first = list(itertools.islice(entries, _N_SAMPLED_ENTRIES))
    texts = [entry.sentence.text for entry in first]
    if _are_bare_words(source, texts):
        hint = fitting_options(source)
        if hint is None and not sample_rows(source, lambda keys: len(keys) > 1):
            hint = Message("If they are the words of one text, give ", Option("columns", "word=1"))
        raise source.error(
            first[0].line,
            f"its sentences would be bare words, such as {texts[0][:40]!r}",
            code="bare-words",
            remedy=Remedy(hint) if hint else None,
        )
    yield from first
    yield from entries


def _are_bare_words(source: Source, texts: list[str]) -> bool:
    if not texts or len(source.head) == 1:  # One word may be scored on purpose.
        return False
    # In some languages one word is a sentence, but then it is written as one.
    are_sentences = all(text.endswith((".", "?", "!")) for text in texts)
    n_bare = sum(not _is_text(text) for text in texts)
    if n_bare > 0.8 * len(texts) and not are_sentences:
        return True
    if not all(map(is_form, texts)):
        return False
    # Forms such as "has been" are told from "Dogs bark" by the prefix that stands beside them.
    rows = sample_rows(source, is_usual_header)
    prefix = first_among((*PREFIX_COLUMNS, *SENTENCE_COLUMNS), rows[0].names) if rows else None
    return prefix is not None and len((rows[0].get(prefix) or "").split()) > 2


def _is_text(cell: str) -> bool:
    if _JSON_STRUCTURE.fullmatch(cell):
        return False
    return " " in cell or (len(cell) > 2 and any(map(is_unspaced, cell)))


def _hints(sample: Sample) -> Iterator[Message]:
    def give(condition: str, keys: dict[str, str | None]) -> Message:
        return Message(f"{condition}, give ", as_option(sample.named(keys)))

    def name(key: str) -> str:
        return sample.named({"any": key})["any"]

    texts = [key for key in sample.keys if sample.mostly(key, _is_text)]
    texts.sort(key=lambda key: -sum(map(len, sample.cells(key))) / len(sample.cells(key)))
    text = first_among(SENTENCE_COLUMNS, texts) or "+".join(sample.regions())
    text = text or first_among(PREFIX_COLUMNS, sample.keys) or next(iter(texts), "")
    word = first_among(WORD_COLUMNS, sample.keys)
    if not text or (word and not first_among(SENTENCE_COLUMNS, texts)):
        keys = word_rows_keys(sample, word) if word else {}
        if keys.get("id") or keys.get("order"):
            yield give("If each row is a word of a text", keys)
        return

    if pair := _two_sentences(sample, texts):
        label = sample.first(_CHOICE_COLUMNS, sample.has_labels)
        if label is None:
            good, bad = pair
            yield give(f"If {name(good)} is always the grammatical one", {"good": good, "bad": bad})
            return
        good_label = next(filter(means_good, sample.cells(label)))
        for one, other in itertools.permutations(pair):
            yield give(
                f"If {good_label} in {name(label)} says that {name(one)} is the grammatical one",
                {"sentence": one, "other_sentence": other, "label": label},
            )
        return
    if forms := _two_forms(sample, text):
        good, bad = forms
        yield give(
            f"If {name(good)} is always the correct form after {name(text)}",
            {"prefix": text, "good": good, "bad": bad},
        )
        yield give(
            "If it is not, then for the surprisal of both forms",
            {"prefix": text, "form": good, "other_form": bad},
        )
        return
    for label in [key for key in sample.keys if _marks_partners(sample, text, key)][:2]:
        good_label = next(filter(means_good, sample.cells(label)))
        condition = f"If {good_label} in {name(label)} marks the grammatical sentences"
        yield give(condition, long_table_keys(sample, text, label))
    yield give("For the surprisal of single sentences", {"sentence": text})


def _wrong_side_last(keys: tuple[str, str]) -> tuple[str, str]:
    first, second = sorted(keys, key=lambda key: bool(_NAMES_WRONG_SIDE.search(key)))
    return first, second


def _two_sentences(sample: Sample, texts: list[str]) -> tuple[str, str] | None:
    """Return two columns whose sentences are nearly the same in each row, if there are any."""
    rows = sample.rows[:50]
    in_order = [key for key in sample.keys if key in texts[:4] and not sample.has_forms(key)]
    for one, other in itertools.combinations(in_order, 2):
        n_close = 0
        for row in rows:
            sentence = row.get(one) or ""
            partner = row.get(other) or ""
            n_words, _, _ = text_distance(sentence[:1000], partner[:1000])
            is_its_prefix = sentence.startswith(f"{partner} ") or partner.startswith(f"{sentence} ")
            n_close += 0 < n_words <= 2 and not is_its_prefix
        if n_close > len(rows) / 2:
            return _wrong_side_last((one, other))
    return None


def _two_forms(sample: Sample, text: str) -> tuple[str, str] | None:
    """Return two columns of forms that could follow the text of each row, if there are any."""
    rows = sample.rows[:50]
    if sum((row.get(text) or "").endswith((".", "?", "!")) for row in rows) > len(rows) / 2:
        return None
    forms = [key for key in sample.keys if key != text and sample.has_forms(key)]
    forms = [key for key in forms if not sample.has_words_of(key, text)]
    forms = [key for key in forms if not (sample.has_values(key) or sample.has_labels(key))]
    for one, other in itertools.combinations(forms, 2):
        cells = [(row.get(one) or "", row.get(other) or "") for row in rows]
        are_named = _NAMES_FORM.fullmatch(one) and _NAMES_FORM.fullmatch(other)
        look_alike = sum(form[:2] == partner[:2] for form, partner in cells) > len(rows) / 2
        if (are_named or look_alike) and any(form != partner for form, partner in cells):
            return _wrong_side_last((one, other))
    return None


def _marks_partners(sample: Sample, text: str, key: str) -> bool:
    """Return whether a column has labels that belong to the sentences, and not to their readers."""
    if not sample.has_labels(key):
        return False
    labels: dict[tuple[str | None, ...], set[str | None]] = {}
    for row in sample.rows:
        sentence = tuple(row.get(column) for column in text.split("+"))
        labels.setdefault(sentence, set()).add(row.get(key))
    return all(len(of_sentence) == 1 for of_sentence in labels.values())
