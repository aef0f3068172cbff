"""Tags and trees from a spaCy pipeline, and what they add to the items that a file states."""

import hashlib
import importlib.util
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from agreebase.errors import AgreebaseError
from agreebase.ingest.machine import in_processes
from agreebase.ingest.phenomena import phenomena
from agreebase.ingest.phenomena.measures import with_measures
from agreebase.ingest.readers.pairs import with_shown_value
from agreebase.ingest.readers.words import positions_of
from agreebase.progress import Progress
from agreebase.records import Entry, Item, Sentence, Skip, Token

DEFAULT_PARSERS = {"fr": "fr_core_news_md"}
MAX_PARSED_WORDS = 200
"""A longer stretch of raw text is seldom one sentence, and a parser seldom gets it right."""

_CHUNK_SIZE = 32
_MAX_WORKERS = 8
"""Each holds its own copy of the pipeline, about 500 MB."""
_MIN_CHUNKS_FOR_WORKERS = 4
_UD_RELATIONS = {
    "ROOT": "root",
    "nsubjpass": "nsubj:pass",
    "auxpass": "aux:pass",
    "relcl": "acl:relcl",
    "dobj": "obj",
}
"""spaCy's English pipelines use the labels of ClearNLP."""


def worth_parsing(
    entries: Iterable[Entry], cues: Sequence[re.Pattern[str] | None], seen: set[str]
) -> tuple[list[Entry], list[Entry]]:
    """Choose the sentences of raw text to parse.

    Args:
        entries: The sentences.
        cues: One that matches none of these is dropped silently. None matches every sentence.
        seen: A sentence that is in this set is a duplicate. Those that are chosen join it.

    Returns:
        The entries to parse, and those that are skipped, each with its reason.
    """
    chosen = []
    skipped = []
    for entry in entries:
        text = entry.sentence.text
        if not any(cue is None or cue.search(text) for cue in cues):
            continue
        if text.count(" ") >= MAX_PARSED_WORDS or len(text) > 20 * MAX_PARSED_WORDS:
            skipped.append(_skipped(entry, f"over {MAX_PARSED_WORDS} words: not parsed"))
        elif text in seen:
            skipped.append(_skipped(entry, "a duplicate of an earlier sentence"))
        else:
            seen.add(text)
            chosen.append(entry)
    return chosen, skipped


def _skipped(entry: Entry, reason: str) -> Entry:
    return replace(entry, findings=(Skip(reason, entry.sentence.text[:80]),))


class Parser:
    """A spaCy pipeline, run on every core.

    Args:
        name: An installed pipeline, or its folder.
        language: That of the text, which the pipeline must read.
        cache_folder: Each finished chunk is kept here, so that an interrupted parse resumes.

    Attributes:
        name: The pipeline's own name and version, which is stored with a file.
    """

    def __init__(self, name: str, language: str | None, cache_folder: Path) -> None:
        if importlib.util.find_spec("spacy") is None:
            raise AgreebaseError(
                "Parsing needs spaCy. In agreebase's source folder, run: pip install '.[parse]'",
                code="spacy-not-installed",
            )
        self._folder = _pipeline_folder(name)
        meta = json.loads((self._folder / "meta.json").read_text("utf-8"))
        if meta["lang"] not in (language, "xx"):
            raise AgreebaseError(
                f"The parser {name} reads {meta['lang']}, but the text is in {language}.",
                code="parser-of-another-language",
            )
        self.name = f"{meta['lang']}_{meta['name']}-{meta['version']}"
        self._cache_folder = cache_folder
        self._has_workers = False

    def parse(
        self, texts: Sequence[str], label: str, progress: Progress
    ) -> Iterator[tuple[Token, ...]]:
        """Yield the words of each text, which is taken to be one sentence.

        Args:
            texts: The sentences.
            label: What the progress bar calls them.
            progress: It counts those that have not been parsed before.
        """
        chunks = [texts[start : start + _CHUNK_SIZE] for start in range(0, len(texts), _CHUNK_SIZE)]
        paths = [self._cache_path(chunk) for chunk in chunks]
        to_do = {
            path: chunk for path, chunk in zip(paths, chunks, strict=True) if not path.exists()
        }
        if len(to_do) >= _MIN_CHUNKS_FOR_WORKERS:
            self._has_workers = True
        n_workers = _MAX_WORKERS if self._has_workers else 1
        calls = [(self._folder, chunk, path) for path, chunk in to_do.items()]
        n_texts = sum(map(len, to_do.values()))
        with progress.task(f"parsing {label}", n_texts, "sentences") as advance:
            for n_parsed in in_processes(_parse_chunk, calls, n_workers):
                advance(n_parsed)
        for path in paths:
            for words in json.loads(path.read_bytes()):
                yield tuple(Token(*fields) for fields in words)

    def _cache_path(self, chunk: Sequence[str]) -> Path:
        key = json.dumps([self.name, chunk])
        return self._cache_folder / hashlib.sha256(key.encode()).hexdigest()


def _pipeline_folder(name: str) -> Path:
    """Return the folder of a pipeline's data, given that, its parent or an installed package."""
    folder = Path(name)
    if not folder.is_dir():
        spec = importlib.util.find_spec(name) if name.isidentifier() else None
        if spec is None or spec.origin is None:
            raise AgreebaseError(
                f"The spaCy pipeline {name} is not installed. Run: python -m spacy download {name}",
                code="parser-not-installed",
            )
        folder = Path(spec.origin).parent
    for config in [folder / "config.cfg", *sorted(folder.glob("*/config.cfg"))]:
        if config.exists() and (config.parent / "meta.json").exists():
            return config.parent.resolve()
    raise AgreebaseError(
        f"{folder} is not a spaCy pipeline: it has no config.cfg and meta.json.",
        code="not-a-pipeline",
    )


@cache
def _pipeline(folder: Path) -> Any:
    import spacy

    pipeline = spacy.load(folder, exclude=["ner", "senter"])
    if not pipeline.has_pipe("parser"):
        raise AgreebaseError(
            f"The spaCy pipeline in {folder} has no parser.", code="pipeline-without-parser"
        )
    if pipeline.has_pipe("lemmatizer"):
        _index_lemmas(pipeline.get_pipe("lemmatizer"))
    return pipeline


def _index_lemmas(lemmatizer: Any) -> None:
    """Make sets of the lists in which each new word is looked up, which is as slow as parsing."""
    lookups = getattr(lemmatizer, "lookups", None)
    if lookups is not None and lookups.has_table("lemma_index"):
        index = lookups.get_table("lemma_index")
        for tag, lemmas in list(index.items()):
            index[tag] = frozenset(lemmas)


def _parse_chunk(folder: Path, texts: Sequence[str], path: Path) -> int:
    """Parse some texts, save their words at `path`, and return how many texts there were."""
    pipeline = _pipeline(folder)
    documents = []
    for text in texts:
        # Pipelines know the plain space and apostrophe best. Every character keeps its place.
        document = pipeline.make_doc(re.sub(r"\s", " ", text).replace("’", "'"))
        for token in document[1:]:
            token.is_sent_start = False
        documents.append(document)
    parsed = zip(texts, pipeline.pipe(documents), strict=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps([_tokens(text, document) for text, document in parsed]))
    partial.replace(path)
    return len(texts)


def _tokens(text: str, document: Any) -> list[Token]:
    words = [word for word in document if not word.is_space]
    positions = {word.i: position for position, word in enumerate(words, 1)}
    tokens = []
    for word in words:
        end = word.idx + len(word)
        is_root = word.head.i == word.i
        token = Token(
            position=positions[word.i],
            form=text[word.idx : end],
            char_start=word.idx,
            char_end=end,
            lemma=word.lemma_ or None,
            upos=word.pos_ or None,
            feats=str(word.morph) or None,
            head=0 if is_root else positions.get(word.head.i, 0),
            deprel=_UD_RELATIONS.get(word.dep_, word.dep_),
        )
        tokens.append(token)
    return tokens


class Enricher:
    """Gives entries the words of a parse, and their items its controllers and attractors."""

    def __init__(self, language: str | None) -> None:
        self._language = language
        self._phenomena = []
        for phenomenon in phenomena().values():
            if not phenomenon.languages or language in phenomenon.languages:
                phenomenon.language = language
                self._phenomena.append(phenomenon)

    def enrich_file(
        self, entries: Sequence[Entry], parses: Iterable[tuple[Token, ...]]
    ) -> list[Entry]:
        """Enrich all the entries of a file of pairs, which stays one study.

        So a phenomenon or a feature that the file does not state is kept only if the parses of all
        its items give the same.
        """
        enriched = [self.enrich(entry, words) for entry, words in zip(entries, parses, strict=True)]
        items = []
        for index, entry in enumerate(entries):
            for stated, found in zip(entry.findings, enriched[index].findings, strict=True):
                if isinstance(stated, Item) and isinstance(found, Item):
                    items.append((index, stated, found))
        new_phenomena = {found.phenomenon for _, stated, found in items if not stated.phenomenon}
        new_features = {found.feature for _, stated, found in items if not stated.feature} - {None}
        for index, stated, found in items:
            if len(new_phenomena) > 1:
                found = replace(found, phenomenon=stated.phenomenon)
            if len(new_features) > 1:
                found = replace(found, feature=stated.feature)
            enriched[index] = replace(enriched[index], findings=(found,))
        return enriched

    def enrich(self, entry: Entry, words: tuple[Token, ...]) -> Entry:
        """Return the entry over the parser's words, or as it is if they do not fit its target."""
        parsed = replace(entry.sentence, tokens=words)
        region = entry.sentence.region_of_interest
        if region:
            span = entry.sentence.span(region[0], region[-1])
            parsed = replace(parsed, region_of_interest=tuple(positions_of(parsed, *span)))
        findings = []
        for finding in entry.findings:
            if isinstance(finding, Item) and finding.target_position:
                item = _renumbered(finding, entry.sentence, parsed)
                if item is None:
                    return entry
                if _differs_in_subject(item, parsed):
                    item = Item(feature=item.feature, wrong_text=item.wrong_text, extra=item.extra)
                finding = with_measures(self._linked(item, parsed), parsed)
            findings.append(finding)
        return replace(entry, sentence=parsed, findings=tuple(findings))

    def _linked(self, item: Item, sentence: Sentence) -> Item:
        """Fill in the roles that the file left out, where the parse fits what the file does say."""
        target = sentence.word(item.target_position or 0)
        for phenomenon in self._phenomena:
            if item.phenomenon not in (None, phenomenon.name):
                continue
            link = phenomenon.link(sentence, target)
            if link is None or item.controller_position not in (None, link.controller.position):
                continue
            if link.controller.position > target.position:
                item = replace(item, needs_suffix=True)
            positions = {
                field: getattr(item, field) or position
                for field, position in link.positions().items()
            }
            linked = replace(item, phenomenon=phenomenon.name, **positions)
            linked = with_shown_value(linked, self._language)
            controller_value = link.controller.value(linked.feature or "")
            if linked.value is None or controller_value in (None, linked.value):
                return linked
        return item


def _differs_in_subject(item: Item, sentence: Sentence) -> bool:
    """Tell a bare pair whose one differing word is the subject, so that it has no single target."""
    is_bare = item.phenomenon is None and not item.controller_position
    return is_bare and sentence.word(item.target_position or 0).relation == "nsubj"


def _renumbered(item: Item, old: Sentence, new: Sentence) -> Item | None:
    """Return the item with its positions among new words, or None if those cut its target."""
    span = old.span(item.target_position or 0, item.target_end_position or 0)
    target = positions_of(new, *span)
    if not target or new.span(target[0], target[-1]) != span:
        return None

    def overlapping(position: int) -> list[int]:
        return positions_of(new, *old.span(position, position))

    def moved(position: int | None) -> int | None:
        return overlapping(position)[0] if position else position

    group = item.controller_group
    if group:
        group = tuple(sorted(set().union(*map(overlapping, group))))
    attractors = item.attractor_positions
    if attractors:
        attractors = tuple(overlapping(position)[0] for position in attractors)
    return replace(
        item,
        target_position=target[0],
        target_end_position=target[-1],
        controller_position=moved(item.controller_position),
        controller_group=group,
        relativizer_position=moved(item.relativizer_position),
        auxiliary_position=moved(item.auxiliary_position),
        attractor_positions=attractors,
    )
