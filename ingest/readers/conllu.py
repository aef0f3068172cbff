"""Treebanks in CoNLL-U and CoNLL-U Plus.

A sentence's text is rebuilt from its forms, since its `# text` sometimes differs from them.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agreebase.ingest.readers.source import Format, ReadOptions, Source, plain_name
from agreebase.ingest.readers.words import plain_apostrophes
from agreebase.records import Entry, Sentence, Token

GENERATED_MARK = "# generator = agreebase"
"""The comment by which a file says that `generate` wrote it."""

_COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_COMMENT = re.compile(r"#\s*(sent_id|text|global\.columns)\s*=\s*(.*\S)")
_RANGE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_EMPTY_NODE = re.compile(r"[0-9]+\.[0-9]+")
_START_OFFSET = re.compile(r"(?:^|\|)(?:start_char|TokenRange)=([0-9]+)")
_END_OFFSET = re.compile(r"(?:^|\|)(?:end_char=|TokenRange=[0-9]+:)([0-9]+)")
_LEXICAL_FEATURE = re.compile(r"(?:^|\|)(Gender|Number)\[(?:lex|ctxt)\]=(\w+)")
_SUD_RELATIONS = {"subj", "comp", "mod", "udep"}


@dataclass
class _Block:
    """The numbered lines of one sentence, and what its comments say."""

    source_id: str
    text: str = ""
    lines: list[tuple[int, str]] = field(default_factory=list)


class _Written(NamedTuple):
    """A word as the text has it, where a contraction such as *du* is one."""

    form: str
    misc: str


class _Word(NamedTuple):
    """A word of the tree, where *du* is *de* and *le*."""

    token: Token
    """It has no offsets yet."""
    line: int
    written_index: int


def _recognises(source: Source) -> bool:
    """Take a file by its name or its first word. One with only comments is an empty treebank."""
    if plain_name(source.path).lower().endswith((".conllu", ".conllup")):
        return True
    word_lines = [line for _, line in source.head if not line.startswith("#")]
    matches = (_COMMENT.match(line) for _, line in source.head)
    comments = {match[1] for match in matches if match}
    if not word_lines or "global.columns" in comments:
        return True
    first_word = r"1(-\d+)?\t" if comments else r"1(-\d+)?(\t[^\t]*){8}"
    return bool(re.match(first_word, word_lines[0]))


def _read(source: Source, _options: ReadOptions) -> Iterator[Entry]:
    columns: Sequence[str] = _COLUMNS
    ordinal = 1
    block = _Block(str(ordinal))
    # One more blank line ends the last sentence.
    for number, line in itertools.chain(source.lines(), [(0, "")]):
        # Where FORM is the first column, a word may start with # too.
        if line.startswith("#") and (columns[0] != "FORM" or "\t" not in line):
            comment = _COMMENT.match(line)
            if comment is None:
                continue
            name, value = comment.groups()
            if name == "sent_id":
                block.source_id = value
            elif name == "text":
                block.text = value
            else:
                columns = value.upper().split()
                if "FORM" not in columns:
                    raise source.error(
                        number, "global.columns names no FORM", code="no-form-column"
                    )
        elif line.strip():
            block.lines.append((number, line))
            # Not every line is a word. The exact count is checked once the sentence is whole.
            source.check_length(block.lines[0][0], len(block.lines) // 2)
        elif block.lines:
            yield Entry(ordinal, _sentence(source, block, columns))
            ordinal += 1
            block = _Block(str(ordinal))


def _sentence(source: Source, block: _Block, columns: Sequence[str]) -> Sentence:
    words, written = _words(source, block, columns)
    source.check_length(block.lines[0][0], len(words))
    _check_relations(source, words)
    _check_no_cycle(source, words)

    text = ""
    spans = []
    joins = [*_joins(written, block.text), True]  # No space follows the last word.
    for (form, _), is_joined in zip(written, joins, strict=True):
        spans.append((len(text), len(text) + len(form)))
        text += form if is_joined else f"{form} "
    tokens = []
    for word in words:
        start, end = spans[word.written_index]
        tokens.append(word.token._replace(char_start=start, char_end=end))
    return Sentence(block.source_id, text, tuple(tokens))


def _words(
    source: Source, block: _Block, columns: Sequence[str]
) -> tuple[list[_Word], list[_Written]]:
    """Return the words of a sentence's tree, and those of its text."""
    words: list[_Word] = []
    written: list[_Written] = []
    end_of_contraction = 0  # The last position that the latest contraction covers.
    for number, line in block.lines:
        cells = _cells(source, number, line, columns)
        word_id, form, *_, misc = cells
        position = len(words) + 1
        contraction = None
        if word_id != str(position) and "ID" in columns:
            if _EMPTY_NODE.fullmatch(word_id):
                continue
            contraction = _RANGE.fullmatch(word_id)
            if not (
                contraction
                and end_of_contraction < int(contraction[1]) == position < int(contraction[2])
            ):
                cause = f"the id is {word_id!r} where word {position} is expected"
                raise source.error(number, cause, code="unexpected-word-id")
        if not form:
            raise source.error(number, "the form is empty", code="empty-form")
        if position > end_of_contraction:
            written.append(_Written(form, misc))
        if contraction:
            end_of_contraction = int(contraction[2])
        else:
            words.append(_Word(_token(source, number, position, cells), number, len(written) - 1))
    if end_of_contraction > len(words) or not words:
        cause = "the sentence ends before its words do"
        raise source.error(block.lines[-1][0], cause, code="unfinished-sentence")
    return words, written


def _cells(source: Source, number: int, line: str, columns: Sequence[str]) -> Sequence[str]:
    """Return a line's cells in CoNLL-U's own order, with _ for a column that the file lacks."""
    cells = line.rstrip().split("\t")
    if len(cells) != len(columns):
        expected = "CoNLL-U has" if columns is _COLUMNS else "global.columns names"
        cause = f"{len(cells)} tab-separated columns, where {expected} {len(columns)}"
        raise source.error(number, cause, code="wrong-number-of-cells")
    if columns is _COLUMNS:
        return cells
    named = dict(zip(columns, cells, strict=True))
    return [named.get(name, "_") for name in _COLUMNS]


def _token(source: Source, number: int, position: int, cells: Sequence[str]) -> Token:
    _, form, lemma, upos, _, feats, head, deprel, _, misc = cells
    if head != "_" and not (head.isascii() and head.isdigit() and len(head) < 10):
        raise source.error(number, f"the head {head!r} is not a word's id", code="bad-head")
    if feats != "_" and feats.count("=") != feats.count("|") + 1:
        cause = f"the features {feats!r} are not Name=Value pairs"
        raise source.error(number, cause, code="bad-features")
    if "]=" in misc:
        feats = _with_lexical_features(feats, misc)
    return Token(
        position,
        form,
        0,
        0,
        None if lemma == "_" else lemma,
        None if upos == "_" else upos,
        None if feats == "_" else feats,
        None if head == "_" else int(head),
        None if deprel == "_" else deprel,
    )


def _with_lexical_features(feats: str, misc: str) -> str:
    """Add what is not audible, which some treebanks keep as `Gender[lex]` or `Number[ctxt]`."""
    pairs = [] if feats == "_" else feats.split("|")
    for name, value in _LEXICAL_FEATURE.findall(misc):
        if f"{name}=" not in feats:
            pairs.append(f"{name}={value}")
    return "|".join(sorted(pairs)) or "_"


def _joins(written: Sequence[_Written], text: str) -> list[bool]:
    """Return whether each word but the last runs into the next.

    SpaceAfter or the words' offsets say so. If they join no words at all, `# text` may.
    """
    joins = [
        word.misc != "_" and _is_joined(word.misc, following.misc)
        for word, following in itertools.pairwise(written)
    ]
    if any(joins):
        return joins
    return _joins_in_text(written, text) or joins


def _is_joined(misc: str, following_misc: str) -> bool:
    if "SpaceAfter=No" in misc.split("|"):
        return True
    end = _END_OFFSET.search(misc)
    if end is None:
        return False
    start = _START_OFFSET.search(following_misc)
    return start is not None and start[1] == end[1]


def _joins_in_text(written: Sequence[_Written], text: str) -> list[bool] | None:
    """Return the joins that a text shows, or None unless it is these very words."""
    rest = plain_apostrophes(text)
    joins = []
    for word in written:
        form = plain_apostrophes(word.form.strip())
        if not rest.startswith(form):
            return None
        rest = rest.removeprefix(form)
        joins.append(not rest[:1].isspace())
        rest = rest.lstrip()
    return None if rest else joins[:-1]


def _check_relations(source: Source, words: Sequence[_Word]) -> None:
    for token, line, _ in words:
        if (token.head or 0) > len(words):
            cause = f"the head {token.head} is past the sentence's {len(words)} words"
            raise source.error(line, cause, code="head-outside-sentence")
        if token.relation.partition("@")[0] in _SUD_RELATIONS:
            raise source.error(
                line,
                f"the relation {token.deprel!r} belongs to the SUD scheme, whose trees differ from "
                "those of Universal Dependencies. Use the treebank's UD version",
                code="sud-treebank",
            )


def _check_no_cycle(source: Source, words: Sequence[_Word]) -> None:
    rooted = {0}  # The positions whose heads are known to lead out of the sentence.
    for token, line, _ in words:
        path = [token.position]
        head = token.head or 0
        while head not in rooted:
            if head in path:
                raise source.error(line, "the heads form a cycle", code="cycle-of-heads")
            path.append(head)
            head = words[head - 1].token.head or 0
        rooted.update(path)


CONLLU = Format(name="conllu", kind="trees", recognises=_recognises, read=_read)
