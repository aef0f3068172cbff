"""CoNLL-U, and CoNLL-U Plus. The text is rebuilt from the forms, since `# text` sometimes differs from them."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agreebase.ingest.readers.base import Format, Request
from agreebase.ingest.readers.source import Source, plain_name
from agreebase.ingest.readers.words import plain_apostrophes
from agreebase.records import Entry, Sentence, Token

GENERATED_MARK = "# generator = agreebase"

_COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_COMMENT = re.compile(r"#\s*(sent_id|text|global\.columns)\s*=\s*(.*\S)")
_RANGE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_EMPTY_NODE = re.compile(r"[0-9]+\.[0-9]+")
_START = re.compile(r"(?:^|\|)(?:start_char|TokenRange)=([0-9]+)")
_END = re.compile(r"(?:^|\|)(?:end_char=|TokenRange=[0-9]+:)([0-9]+)")
_LEXICAL = re.compile(r"(?:^|\|)(Gender|Number)\[(?:lex|ctxt)\]=(\w+)")
_SUD_RELATIONS = {"subj", "comp", "mod", "udep"}


@dataclass
class _Block:
    """The lines of one sentence, and what its comments say."""

    source_id: str
    text: str = ""
    lines: list[tuple[int, str]] = field(default_factory=list)


class _Written(NamedTuple):
    """A word as the text has it: a contraction is one."""

    form: str
    misc: str


def _recognises(source: Source) -> bool:
    words = [line for _, line in source.head if not line.startswith("#")]
    comments = {match[1] for _, line in source.head if (match := _COMMENT.match(line))}
    if (
        not words
        or "global.columns" in comments
        or plain_name(source.path).lower().endswith((".conllu", ".conllup"))
    ):
        return True
    return bool(re.match(r"1(-\d+)?\t" if comments else r"1(-\d+)?(\t[^\t]*){8}", words[0]))


def _read(source: Source, _request: Request) -> Iterator[Entry]:
    columns: Sequence[str] = _COLUMNS
    block, ordinal = _Block("1"), 1
    for number, line in itertools.chain(source.lines(), [(0, "")]):
        if line.startswith("#") and (columns[0] != "FORM" or "\t" not in line):
            name, value = match.groups() if (match := _COMMENT.match(line)) else ("", "")
            if name == "sent_id":
                block.source_id = value
            elif name == "text":
                block.text = value
            elif name == "global.columns" and "FORM" not in (columns := value.upper().split()):
                raise source.error(number, "global.columns names no FORM")
        elif line.strip():
            block.lines.append((number, line))
            source.check_length(block.lines[0][0], len(block.lines) // 2)
        elif block.lines:
            yield Entry(ordinal, _sentence(source, block, columns))
            ordinal += 1
            block = _Block(str(ordinal))


def _cells(source: Source, number: int, line: str, columns: Sequence[str]) -> Sequence[str]:
    """In CoNLL-U's own order, with _ for a column that the file lacks."""
    cells = line.rstrip().split("\t")
    if len(cells) != len(columns):
        expected = "CoNLL-U has" if columns is _COLUMNS else "global.columns names"
        raise source.error(
            number, f"{len(cells)} tab-separated columns, where {expected} {len(columns)}"
        )
    if columns is _COLUMNS:
        return cells
    named = dict(zip(columns, cells, strict=True))
    return [named.get(name, "_") for name in _COLUMNS]


def _sentence(source: Source, block: _Block, columns: Sequence[str]) -> Sentence:
    written: list[_Written] = []
    words: list[Token] = []
    numbers, places, covered = [], [], 0
    for number, line in block.lines:
        word_id, form, lemma, upos, _, feats, head, deprel, _, misc = _cells(
            source, number, line, columns
        )
        position = len(words) + 1
        is_word = word_id == str(position) or "ID" not in columns
        if not is_word and _EMPTY_NODE.fullmatch(word_id):
            continue
        span = None if is_word else _RANGE.fullmatch(word_id)
        if not is_word and not (span and covered < int(span[1]) == position < int(span[2])):
            raise source.error(number, f"the id is {word_id!r} where word {position} is expected")
        if not form:
            raise source.error(number, "the form is empty")
        if position > covered:
            written.append(_Written(form, misc))
        if span:
            covered = int(span[2])
            continue
        if head != "_" and not (head.isascii() and head.isdigit() and len(head) < 10):
            raise source.error(number, f"the head {head!r} is not a word's id")
        if feats != "_" and feats.count("=") != feats.count("|") + 1:
            raise source.error(number, f"the features {feats!r} are not Name=Value pairs")
        if "]=" in misc:
            feats = _with_lexical(feats, misc)
        numbers.append(number)
        places.append(len(written) - 1)
        words.append(
            Token(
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
        )
    if covered > len(words) or not words:
        raise source.error(block.lines[-1][0], "the sentence ends before its words do")
    source.check_length(block.lines[0][0], len(words))
    text, spans = "", []
    for word, is_joined in zip(written, [*_joins(written, block.text), True], strict=True):
        spans.append((len(text), len(text) + len(word.form)))
        text += word.form if is_joined else f"{word.form} "
    tokens = [
        word._replace(char_start=spans[at][0], char_end=spans[at][1])
        for word, at in zip(words, places, strict=True)
    ]
    _check_tree(source, tokens, numbers)
    return Sentence(block.source_id, text, tuple(tokens))


def _joins(written: Sequence[_Written], text: str) -> list[bool]:
    """Whether each word but the last runs into the next: by SpaceAfter or the offsets, or failing both by `# text`."""
    joins = [
        word.misc != "_" and _is_joined(word.misc, following.misc)
        for word, following in itertools.pairwise(written)
    ]
    return joins if any(joins) else _joins_in(text, written) or joins


def _is_joined(misc: str, following: str) -> bool:
    if "SpaceAfter=No" in misc.split("|"):
        return True
    return bool(
        (end := _END.search(misc)) and (start := _START.search(following)) and end[1] == start[1]
    )


def _joins_in(text: str, written: Sequence[_Written]) -> list[bool] | None:
    """None unless the text is these very words."""
    rest, joins = plain_apostrophes(text), []
    for word in written:
        form = plain_apostrophes(word.form.strip())
        if not rest.startswith(form):
            return None
        joins.append(not rest[len(form) :][:1].isspace())
        rest = rest[len(form) :].lstrip()
    return None if rest else joins[:-1]


def _with_lexical(feats: str, misc: str) -> str:
    """Some treebanks keep what is not audible in MISC, as `Gender[lex]` or `Number[ctxt]`."""
    pairs = [] if feats == "_" else feats.split("|")
    pairs += [
        f"{name}={value}" for name, value in _LEXICAL.findall(misc) if f"{name}=" not in feats
    ]
    return "|".join(sorted(pairs)) or "_"


def _check_tree(source: Source, tokens: list[Token], numbers: list[int]) -> None:
    rooted: set[int | None] = {0, None}
    for token, number in zip(tokens, numbers, strict=True):
        if (token.head or 0) > len(tokens):
            raise source.error(
                number, f"the head {token.head} is past the sentence's {len(tokens)} words"
            )
        if token.relation.partition("@")[0] in _SUD_RELATIONS:
            raise source.error(
                number,
                f"the relation {token.deprel!r} belongs to the SUD scheme, whose trees differ from those of "
                "Universal Dependencies. Use the treebank's UD version",
            )
    for token, number in zip(tokens, numbers, strict=True):
        path = [token.position]
        while (head := tokens[path[-1] - 1].head) not in rooted:
            if head is None or head in path:
                raise source.error(number, "the heads form a cycle")
            path.append(head)
        rooted.update(path)


FORMAT = Format("conllu", "trees", _recognises, _read)
