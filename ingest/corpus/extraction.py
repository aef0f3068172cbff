"""From one file to its sentences and items: the choices of format, language, phenomenon and parser."""

import itertools
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agreebase.errors import AgreebaseError, readable
from agreebase.ingest.corpus.enrichment import Enricher
from agreebase.ingest.corpus.parsing import DEFAULT_PARSERS, Parser
from agreebase.ingest.languages.detection import detect_language, language_code
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.phenomena import Phenomenon, phenomena
from agreebase.ingest.readers import choose_format
from agreebase.ingest.readers.base import Request
from agreebase.ingest.readers.conllu import GENERATED_MARK
from agreebase.ingest.readers.source import Source
from agreebase.progress import Progress
from agreebase.records import Entry, Sentence, Skip

MAX_PARSED_WORDS = 200
"""A longer stretch of raw text is seldom one sentence, and a parser seldom gets it right."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `add`, by their names on the command line. None leaves the choice to the content."""

    phenomenon: str | None = None
    feature: str | None = None
    language: str | None = None
    format: str | None = None
    parser: str | None = None
    lexicon: str | Path | None = None
    encoding: str | None = None


class Extraction:
    """One file, and everything that has been decided about how to read it."""

    def __init__(self, source: Source, options: Options, stored_language: str | None = None) -> None:
        """A file that has been added before keeps its `stored_language`, unless another is asked for."""
        self.source, self.options = source, options
        self.format = choose_format(self.source, options.format)
        asked = options.language and language_code(options.language)
        self.language = asked or stored_language or self._detect_language()
        self.is_generated = any(line.startswith(GENERATED_MARK) for _, line in self.source.head)
        self.feature = options.feature and options.feature.lower()
        self.phenomenon_name, self.phenomenon = options.phenomenon, None
        if self.format.kind != "items":
            self.phenomenon = self._choose_phenomenon()
            self.phenomenon_name = self.phenomenon.name
        self.n_read = 0
        self.has_trees = False

    def _detect_language(self) -> str | None:
        sample = itertools.islice(self._read(Request()), 500)
        return detect_language(" ".join(entry.sentence.text[:1000] for entry in sample))

    def _choose_phenomenon(self) -> Phenomenon:
        known = phenomena()
        name = self.options.phenomenon or ("object-participle" if self.language == "fr" else "subject-verb")
        if name not in known:
            raise AgreebaseError(f"Unknown phenomenon {name!r}. There is: {', '.join(known)}.")
        kind = known[name]
        self.feature = self.feature or kind.features[0]
        if self.feature not in kind.features:
            raise AgreebaseError(f"{name} items test {' or '.join(kind.features)}, not {self.feature}.")
        if kind.languages and self.language not in kind.languages:
            self._need_language()
            raise self.source.error(None, f"it is in {self.language}, and {name} needs {' or '.join(kind.languages)}")
        return kind

    def _need_language(self) -> None:
        if self.language is None:
            raise self.source.error(None, "cannot tell its language. Give it with --language, such as fr or en")

    def parser(self, cache: Path) -> Parser | None:
        """The parser for raw text, and for pairs if one is asked for. Trees are kept as they are."""
        if self.format.kind == "trees" or (self.format.kind == "items" and not self.options.parser):
            return None
        self._need_language()
        name = self.options.parser or DEFAULT_PARSERS.get(self.language or "")
        if name is None:
            raise self.source.error(None, f"raw text in {self.language} needs a spaCy pipeline. Name one with --parser")
        return Parser(name, self.language, cache)

    def command(self, dataset: str, given_as: Path) -> str:
        """What adds it again: by its own path, or by that of the archive or folder that it was unpacked from."""
        path = self.source.path if self.source.path.exists() else given_as
        given = {"dataset": dataset, **vars(self.options)}
        flags = [part for name, value in given.items() if value for part in (f"--{name}", str(value))]
        return readable(shlex.join(["agreebase", "add", str(path), *flags]))

    def _read(self, request: Request) -> Iterator[Entry]:
        for entry in self.format.read(self.source, request):
            self.source.check_length(entry.line, len(entry.sentence.tokens))
            yield entry

    def stated_entries(self) -> Iterator[Entry]:
        """What the file itself says, before any parsing or extraction."""
        return self._read(Request(self.language, self.options.phenomenon, self.feature))

    def sentences(self) -> Iterator[Sentence]:
        return (entry.sentence for entry in self._read(Request(self.language)))

    def paradigms(self, treebank: Sequence["Extraction"]) -> Paradigms:
        """The verb forms of `--lexicon`, and of those files of `treebank` that share this one's language."""
        if not (self.phenomenon and self.phenomenon.needs_paradigms):
            return Paradigms(self.language)
        files = [file for file in treebank if file.format.kind == "trees" and file.language == self.language]
        lexicon = Source(Path(self.options.lexicon)) if self.options.lexicon else None
        return Paradigms(self.language, (sentence for file in files for sentence in file.sentences()), lexicon)

    def entries(
        self, parser: Parser | None, paradigms: Paradigms, seen: set[str], progress: Progress
    ) -> Iterator[Entry]:
        """The file's sentences with their findings. Raw text that is in `seen` is a duplicate; the rest joins it."""
        entries = self._counted(self.stated_entries())
        if self.format.kind == "prose":
            kept, dropped = self._worth_parsing(entries, seen)
            yield from dropped
            entries = iter(kept)
        if parser:
            waiting = list(entries)
            parses = parser.parse([entry.sentence.text for entry in waiting], readable(self.source.path.name), progress)
            enricher = Enricher(self.language)
            if self.format.kind == "items":
                entries = iter(enricher.enrich_file(waiting, parses))
            else:
                entries = itertools.starmap(enricher.enrich, zip(waiting, parses, strict=True))
        for entry in entries:
            if self.phenomenon and self.feature:
                self.has_trees = self.has_trees or any(word.deprel for word in entry.sentence.tokens)
                found = self.phenomenon.extract(entry.sentence, self.feature, paradigms, is_parsed=bool(parser))
                entry = replace(entry, findings=tuple(found))
            if entry.findings or self.format.kind != "prose":
                yield entry

    def _counted(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        for entry in entries:
            self.n_read += 1
            yield entry

    def _worth_parsing(self, entries: Iterator[Entry], seen: set[str]) -> tuple[list[Entry], list[Entry]]:
        cue = self.phenomenon and self.phenomenon.cue
        kept, dropped = [], []
        for entry in entries:
            text = entry.sentence.text
            if cue and not cue.search(text):
                continue
            if text.count(" ") >= MAX_PARSED_WORDS or len(text) > 20 * MAX_PARSED_WORDS:
                dropped.append(
                    replace(entry, findings=(Skip(f"over {MAX_PARSED_WORDS} words: not parsed", text[:80]),))
                )
            elif text in seen:
                dropped.append(replace(entry, findings=(Skip("a duplicate of an earlier sentence", text[:80]),)))
            else:
                seen.add(text)
                kept.append(entry)
        return kept, dropped

    def why_no_items(self, n_skipped: int) -> str:
        if self.n_read == 0:
            return "the file holds no sentence"
        if n_skipped or self.phenomenon is None:
            return "every candidate was skipped"
        if not self.has_trees and self.format.kind == "trees":
            return "its words have no dependency relations, so no agreement can be found"
        return f"no sentence has {self.phenomenon.looks_for}"
