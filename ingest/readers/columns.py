"""Any table, read by the roles of its columns, which the user gives or its header shows.

The format `columns` reads pairs, and the format `sentences` reads texts that stand alone. These
modules do their parts:

    roles               the roles, and which of them go together
    headers, hints      the roles that a header shows, and those to suggest where it leaves a doubt
    tables, cells       a table's rows, and a row's cells by their roles
    layout, partners    pairs of whole sentences, and which two rows make one
    prefixes, twins     a prefix with two forms, and with a second prefix
    named_words         the controller and the attractor that a row names
    single_sentences    a text in each row, or a word in each row
    participants        a row for each participant
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from agreebase.diagnostics import Option
from agreebase.ingest.languages.rules import differ_beyond_agreement, is_auxiliary, value_of_pair
from agreebase.ingest.readers import prose
from agreebase.ingest.readers.cells import keys_of
from agreebase.ingest.readers.headers import Shape, usual_attractor_value, usual_shape
from agreebase.ingest.readers.hints import fitting_options, how_to_read
from agreebase.ingest.readers.layout import Layout
from agreebase.ingest.readers.participants import one_row_each
from agreebase.ingest.readers.prefixes import prefix_entries
from agreebase.ingest.readers.roles import SENTENCE_COLUMNS, Roles, are_of_sentences
from agreebase.ingest.readers.rows import (
    Row,
    first_among,
    first_cells,
    has_rows,
    lines_as_rows,
    read_rows,
)
from agreebase.ingest.readers.single_sentences import text_entries
from agreebase.ingest.readers.source import Format, ReadOptions, Source
from agreebase.ingest.readers.tables import rows_with_roles
from agreebase.records import Entry, Item


def format_for(roles: Roles) -> Format:
    """Return the format that reads a table whose columns have these roles."""
    return SENTENCES if are_of_sentences(roles) else COLUMNS


def usual_roles(source: Source, chosen: Format) -> Roles:
    """Return the roles by which a format reads a table if it is given none. They may be empty."""
    if chosen not in (COLUMNS, SENTENCES):
        return {}
    shape = usual_shape(source)
    if shape and format_for(shape.roles) is chosen:
        return shape.roles
    if shape and chosen is SENTENCES and "+" in shape.roles.get("sentence", ""):
        return {"sentence": shape.roles["sentence"]}
    return {}


def _read_pairs(source: Source, options: ReadOptions) -> Iterator[Entry]:
    shape = Shape(options.columns) if options.columns else usual_shape(source)
    if shape is None or are_of_sentences(shape.roles):
        cause = "its columns have no roles"
        raise source.error(None, cause, code="no-roles", remedy=how_to_read(source))
    roles = shape.roles
    rows = _stimulus_rows(rows_with_roles(source, roles), roles)
    if rows and "attractor" in roles and "attractor_value" not in roles:
        key = usual_attractor_value(rows)
        roles = {**roles, "attractor_value": key} if key else roles
    options = replace(options, phenomenon=options.phenomenon or shape.phenomenon)
    entries = _entries(rows, roles, options)
    if options.phenomenon is None and options.language == "en":
        entries = iter(read := list(entries))
        if _are_of_verbs(read, rows):
            return _entries(rows, roles, replace(options, phenomenon="subject-verb"))
    return entries


def _stimulus_rows(table: Iterable[Row], roles: Roles) -> list[Row]:
    """Return a table's rows; or, if it has a row for each participant, one for each stimulus."""
    rows = list(table)
    if not rows or ("word" in roles and "order" not in roles):
        return one_row_each(rows, ())
    telling = [role for role in roles if role != "id" or "word" in roles]
    return one_row_each(rows, [key for role in telling for key in keys_of(rows[0], roles, role)])


def _entries(rows: Sequence[Row], roles: Roles, options: ReadOptions) -> Iterator[Entry]:
    if "prefix" in roles:
        return prefix_entries(rows, roles, options)
    return Layout(roles, is_lab_list=True).entries(rows, options)


def _are_of_verbs(entries: Sequence[Entry], rows: Sequence[Row]) -> bool:
    """Return whether every pair of an English table is the singular and the plural of a verb.

    *Key* and *keys* look like that too, so the forms must be auxiliaries, or the table must have a
    column about the verb.
    """
    items = [found for entry in entries for found in entry.findings if isinstance(found, Item)]
    forms = {(item.correct_form or "", item.wrong_form or "") for item in items}
    forms.discard(("", ""))
    if not forms or any(item.feature not in (None, "number") for item in items):
        return False
    if not all(value_of_pair("en", "subject-verb", *pair) for pair in forms):
        return False
    if any(differ_beyond_agreement("en", "subject-verb", *pair) for pair in forms):
        return False
    has_verb_column = any(re.search("(^|_)verb(_|$)", key) for key in rows[0].names)
    return has_verb_column or all(is_auxiliary("en", correct) for correct, _ in forms)


def _read_sentences(source: Source, options: ReadOptions) -> Iterator[Entry]:
    roles = options.columns or usual_roles(source, SENTENCES)
    return text_entries(_sentence_rows(source, roles), roles, options.language)


def _has_sentence_column(keys: Collection[str]) -> bool:
    return first_among(SENTENCE_COLUMNS, keys) is not None


def _sentence_rows(source: Source, roles: Roles) -> Iterator[Row]:
    """Return the rows of a table of sentences, or of a file with a sentence on each line."""
    if not source.head:
        return iter(())
    if roles:
        return iter(_stimulus_rows(rows_with_roles(source, roles), roles))
    if has_rows(source, _has_sentence_column):
        return iter(
            one_row_each(read_rows(source, _has_sentence_column, "sentence"), SENTENCE_COLUMNS)
        )
    line_number, line = source.head[0]
    if prose.TEXT.recognises(source) or line.lstrip().startswith("{"):
        return lines_as_rows(source)
    raise source.error(
        line_number,
        "say which column has the sentences: ",
        Option("columns", "sentence=NAME"),
        f" ({', '.join(first_cells(source))[:400]})",
        code="no-sentence-column",
        remedy=how_to_read(source) if fitting_options(source) else None,
    )


def _has_usual_pairs(source: Source) -> bool:
    shape = usual_shape(source)
    return shape is not None and not are_of_sentences(shape.roles)


def _has_usual_texts(source: Source) -> bool:
    shape = usual_shape(source)
    return shape is not None and are_of_sentences(shape.roles)


COLUMNS = Format(name="columns", kind="items", recognises=_has_usual_pairs, read=_read_pairs)
SENTENCES = Format(
    name="sentences", kind="items", recognises=_has_usual_texts, read=_read_sentences
)
