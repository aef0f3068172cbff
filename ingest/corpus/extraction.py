"""From one file to its sentences and items: the choices of format, language, phenomenon and parser."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from agreebase.errors import AgreebaseError, readable
from agreebase.ingest.corpus.enrichment import Enricher
from agreebase.ingest.corpus.parsing import DEFAULT_PARSERS, Parser
from agreebase.ingest.corpus.searches import Search, choose_searches
from agreebase.ingest.languages.detection import detect_language, language_code
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.phenomena import Phenomenon
from agreebase.ingest.readers import FORMATS, choose_format
from agreebase.ingest.readers.base import Request
from agreebase.ingest.readers.columns import are_of_single_sentences, parse_columns
from agreebase.ingest.readers.conllu import GENERATED_MARK
from agreebase.ingest.readers.source import Source
from agreebase.progress import Progress
from agreebase.records import Entry, PassedOver, Sentence, Skip
from agreebase.requests import AddRequest

MAX_PARSED_WORDS = 200
"""A longer stretch of raw text is seldom one sentence, and a parser seldom gets it right."""


class Extraction:
    """One file, and everything that has been decided about how to read it."""

    def __init__(
        self,
        source: Source,
        options: AddRequest,
        stored_language: str | None = None,
        stored_format: str | None = None,
    ) -> None:
        """A file that has been added before keeps its language and its format, unless others are asked for."""
        self.source, self.options = source, options
        self.columns = parse_columns(options.columns) if options.columns else None
        by_roles = self.columns and (
            "sentences" if are_of_single_sentences(self.columns) else "columns"
        )
        if by_roles and options.format not in (None, by_roles, "stimuli"):
            raise AgreebaseError(
                f"These --columns are not for the format {options.format}. Leave out --format."
            )
        self.format = choose_format(self.source, by_roles or options.format or stored_format)
        self.feature = options.feature and options.feature.lower()
        asked = options.language and language_code(options.language)
        self.language = asked or stored_language or self._detect_language()
        self.is_generated = any(line.startswith(GENERATED_MARK) for _, line in self.source.head)
        self.searches = self._choose_searches()
        self.n_read = 0
        self.has_trees = False

    def _detect_language(self) -> str | None:
        sample = itertools.islice(
            self._read(Request(feature=self.feature, columns=self.columns)), 500
        )
        return detect_language(" ".join(entry.sentence.text[:1000] for entry in sample))

    @property
    def label_column(self) -> str:
        """The column that says which sentence of a pair is the good one, if it has a name."""
        return (self.columns or {}).get("label", self.format.label_column)

    @property
    def _is_for_all(self) -> bool:
        return self.options.phenomenon == "all"

    def _choose_searches(self) -> list[Search]:
        options = self.options
        asked = str(options.phenomenon) if options.phenomenon else None
        if self.format.kind == "items":
            if options.controllers or options.order or (asked or "").lower().endswith(".toml"):
                cause = "it gives its own items. --controllers, --order and declarations are for treebanks and raw text"
                raise self.source.error(None, cause)
            roles = json.dumps(self.columns, sort_keys=True) if self.columns else None
            return [Search(None if self._is_for_all else asked, self.feature, definition=roles)]
        searches = choose_searches(
            asked, self.feature, self.language, options.controllers, options.order
        )
        for kind in filter(None, (search.phenomenon for search in searches)):
            if kind.languages and self.language not in kind.languages:
                self._need_language()
                needed = " or ".join(kind.languages)
                raise self.source.error(
                    None, f"it is in {self.language}, and {kind.name} needs {needed}"
                )
        return searches

    def _need_language(self) -> None:
        if self.language is None:
            raise self.source.error(
                None, "cannot tell its language. Give it with --language, such as fr or en"
            )

    def parser(self, cache: Path) -> Parser | None:
        """The parser for raw text, and for pairs if one is asked for. Trees are kept as they are."""
        if self.format.name == "sentences" and self.options.parser:
            raise self.source.error(
                None, "single sentences keep the words between their spaces, and take no --parser"
            )
        if self.format.kind == "trees" or (self.format.kind == "items" and not self.options.parser):
            return None
        self._need_language()
        name = self.options.parser or DEFAULT_PARSERS.get(self.language or "")
        if name is None:
            raise self.source.error(
                None,
                f"raw text in {self.language} needs a spaCy pipeline. Name one with --parser. If its lines are pairs, "
                "give --format lines for the good sentence first, or --format zorro for the bad one first",
            )
        return Parser(name, self.language, cache)

    def request(self, dataset: str, given_as: Path) -> AddRequest:
        """What adds it again: by its own path, or by that of the archive or folder that it was unpacked from."""
        path = self.source.path if self.source.path.exists() else given_as
        lexicon = tuple(map(readable, self.options.lexicon))
        return replace(
            self.options,
            files=(readable(path),),
            dataset=dataset,
            lexicon=lexicon,
            factors=None,
            within=None,
        )

    def _read(self, request: Request) -> Iterator[Entry]:
        for entry in self.format.read(self.source, request):
            self.source.check_length(entry.line, len(entry.sentence.tokens))
            yield entry

    def stated_entries(self) -> Iterator[Entry]:
        """What the file itself says, before any parsing or extraction."""
        return self._read(Request(self.language, self.searches[0].name, self.feature, self.columns))

    def sentences(self) -> Iterator[Sentence]:
        return (
            entry.sentence for entry in self._read(Request(self.language, columns=self.columns))
        )

    def paradigms(self, treebank: Sequence["Extraction"], lexicons: Sequence[Source]) -> Paradigms:
        """What the lexicons show, and those files of `treebank` that share this one's language."""
        paradigms, kinds = Paradigms(self.language), _phenomena(self.searches)
        if not any(kind.needs_paradigms for kind in kinds):
            return paradigms
        sources = [
            file.source
            for file in treebank
            if file.format.kind == "trees" and file.language == self.language
        ]
        for source in lexicons:
            if not FORMATS["conllu"].recognises(source):
                paradigms.lexicon.read(source)
            elif not any(source.file.samefile(own.file) for own in sources):
                sources.append(source)
        for entry in (
            entry
            for source in sources
            for entry in FORMATS["conllu"].read(source, Request(self.language))
        ):
            paradigms.attest(entry.sentence)
            for kind in kinds:
                kind.survey(entry.sentence, paradigms)
        return paradigms

    def entries(
        self,
        searches: Sequence[Search],
        parser: Parser | None,
        paradigms: Paradigms,
        seen: set[str],
        progress: Progress,
    ) -> Iterator[Entry]:
        """The file's sentences with their findings. Raw text that is in `seen` is a duplicate; the rest joins it."""
        entries = self._counted(self.stated_entries())
        if self.format.kind == "prose":
            kept, dropped = self._worth_parsing(entries, searches, seen)
            yield from (
                replace(entry, findings=searches[0].labelled(entry.findings)) for entry in dropped
            )
            entries = iter(kept)
        if parser:
            entries = self._parsed(list(entries), parser, paradigms, progress)
        if self._is_for_all:
            searches = [search for search in searches if search.is_shown(paradigms)]
        for entry in entries:
            self.has_trees = self.has_trees or any(word.deprel for word in entry.sentence.tokens)
            found = tuple(
                own
                for search in searches
                for own in search.find(entry, paradigms, is_parsed=bool(parser))
            )
            if self.format.kind != "prose" or not all(isinstance(own, PassedOver) for own in found):
                yield replace(entry, findings=found)
            elif found:
                yield replace(entry, sentence=replace(entry.sentence, tokens=()), findings=found)

    def _parsed(
        self, entries: list[Entry], parser: Parser, paradigms: Paradigms, progress: Progress
    ) -> Iterator[Entry]:
        parses = parser.parse(
            [entry.sentence.text for entry in entries], readable(self.source.path.name), progress
        )
        enricher = Enricher(self.language)
        if self.format.kind == "items":
            return iter(enricher.enrich_file(entries, parses))
        parsed = itertools.starmap(enricher.enrich, zip(entries, parses, strict=True))
        if not (kinds := [kind for kind in _phenomena(self.searches) if kind.needs_paradigms]):
            return parsed
        # A parser's tags show whether an agreement is obligatory, but are too unsure to give forms.
        entries = list(parsed)
        for entry, kind in itertools.product(entries, kinds):
            kind.survey(entry.sentence, paradigms)
        return iter(entries)

    def _counted(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        for entry in entries:
            self.n_read += 1
            yield entry

    def _worth_parsing(
        self, entries: Iterator[Entry], searches: Sequence[Search], seen: set[str]
    ) -> tuple[list[Entry], list[Entry]]:
        cues = [kind.cue for kind in _phenomena(searches)]
        kept, dropped = [], []
        for entry in entries:
            text = entry.sentence.text
            if not any(cue is None or cue.search(text) for cue in cues):
                continue
            if text.count(" ") >= MAX_PARSED_WORDS or len(text) > 20 * MAX_PARSED_WORDS:
                dropped.append(
                    replace(
                        entry,
                        findings=(Skip(f"over {MAX_PARSED_WORDS} words: not parsed", text[:80]),),
                    )
                )
            elif text in seen:
                dropped.append(
                    replace(
                        entry, findings=(Skip("a duplicate of an earlier sentence", text[:80]),)
                    )
                )
            else:
                seen.add(text)
                kept.append(entry)
        return kept, dropped

    def why_no_items(self, n_skipped: int) -> str:
        if self.n_read == 0:
            return "the file holds no sentence"
        if n_skipped or (sought := self.searches[0].phenomenon) is None:
            return "every candidate was skipped"
        if not self.has_trees and self.format.kind == "trees":
            return "its words have no dependency relations, so no agreement can be found"
        return (
            "its words show none of the agreements"
            if self._is_for_all
            else f"no sentence has {sought.looks_for}"
        )


def _phenomena(searches: Sequence[Search]) -> list[Phenomenon]:
    """With pronouns, so that a survey counts the same whatever is sought."""
    widest = (search.widened("all", None) for search in searches)
    return list({search.name: search.phenomenon for search in widest if search.phenomenon}.values())
