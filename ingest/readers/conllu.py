"""CoNLL-U. The text is rebuilt from the forms and SpaceAfter, since `# text` sometimes differs from them."""

import re
from collections.abc import Iterator

from agreebase.ingest.readers.base import Format, Request
from agreebase.ingest.readers.source import MAX_SENTENCE_WORDS, Source
from agreebase.records import Entry, Sentence, Token

GENERATED_MARK = "# generator = agreebase"

_SENT_ID = re.compile(r"#\s*sent_id\s*=\s*(.*\S)")
_RANGE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_EMPTY_NODE = re.compile(r"[0-9]+\.[0-9]+")
_LEXICAL = re.compile(r"(?:^|\|)(Gender|Number)\[(?:lex|ctxt)\]=(\w+)")
_SUD_RELATIONS = {"subj", "comp", "mod", "udep"}


def _recognises(source: Source) -> bool:
    words = [line for _, line in source.head if not line.startswith("#")]
    if not words or source.path.name.lower().endswith((".conllu", ".conllu.gz")):
        return True
    has_comments = any(re.match(r"#\s*(sent_id|text)\s*=", line) for _, line in source.head)
    return bool(re.match(r"1(-\d+)?\t" if has_comments else r"1(-\d+)?(\t[^\t]*){8}", words[0]))


def _read(source: Source, _request: Request) -> Iterator[Entry]:
    lines: list[tuple[int, str]] = []
    source_id, ordinal = None, 1
    for number, line in source.lines():
        if line.startswith("#"):
            if match := _SENT_ID.match(line):
                source_id = match[1]
        elif line.strip():
            lines.append((number, line))
            if len(lines) > 2 * MAX_SENTENCE_WORDS:
                source.check_length(lines[0][0], len(lines))
        elif lines:
            yield Entry(ordinal, _sentence(source, source_id or str(ordinal), lines))
            lines, source_id, ordinal = [], None, ordinal + 1
    if lines:
        yield Entry(ordinal, _sentence(source, source_id or str(ordinal), lines))


def _sentence(source: Source, source_id: str, lines: list[tuple[int, str]]) -> Sentence:
    tokens: list[Token] = []
    numbers = []
    text, start, end, covered = "", 0, 0, 0
    for number, line in lines:
        cells = line.rstrip().split("\t")
        if len(cells) != 10:
            raise source.error(number, f"{len(cells)} tab-separated columns, where CoNLL-U has 10")
        word_id, form, lemma, upos, _, feats, head, deprel, _, misc = cells
        position = len(tokens) + 1
        is_word = word_id == str(position)
        if not is_word and _EMPTY_NODE.fullmatch(word_id):
            continue
        span = None if is_word else _RANGE.fullmatch(word_id)
        if not is_word and not (span and covered < int(span[1]) == position < int(span[2])):
            raise source.error(number, f"the id is {word_id!r} where word {position} is expected")
        if not form.strip():
            raise source.error(number, "the form is empty")
        if position > covered:
            start, end = len(text), len(text) + len(form)
            text += form if "SpaceAfter=No" in misc.split("|") else f"{form} "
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
        tokens.append(
            Token(
                position,
                form,
                start,
                end,
                None if lemma == "_" else lemma,
                None if upos == "_" else upos,
                None if feats == "_" else feats,
                None if head == "_" else int(head),
                None if deprel == "_" else deprel,
            )
        )
    if covered > len(tokens) or not tokens:
        raise source.error(lines[-1][0], "the sentence ends before its words do")
    source.check_length(lines[0][0], len(tokens))
    _check_tree(source, tokens, numbers)
    return Sentence(source_id, text[:end], tuple(tokens))


def _with_lexical(feats: str, misc: str) -> str:
    """Some treebanks keep what is not audible in MISC, as `Gender[lex]` or `Number[ctxt]`."""
    pairs = [] if feats == "_" else feats.split("|")
    pairs += [f"{name}={value}" for name, value in _LEXICAL.findall(misc) if f"{name}=" not in feats]
    return "|".join(sorted(pairs)) or "_"


def _check_tree(source: Source, tokens: list[Token], numbers: list[int]) -> None:
    rooted: set[int | None] = {0, None}
    for token, number in zip(tokens, numbers, strict=True):
        if (token.head or 0) > len(tokens):
            raise source.error(number, f"the head {token.head} is past the sentence's {len(tokens)} words")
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
