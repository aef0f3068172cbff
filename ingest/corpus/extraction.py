"""From one file to its sentences and items.

An `Extraction` settles the file's format, language and parser, and its searches. Each `Search` is
for one phenomenon and one feature.
"""

import copy
import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from agreebase.diagnostics import Message, Option, Remedy
from agreebase.errors import AgreebaseError, readable
from agreebase.ingest.corpus.parsing import DEFAULT_PARSERS, Enricher, Parser, worth_parsing
from agreebase.ingest.languages.morphology import FEATURES
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.languages.text import detect_language, language_code
from agreebase.ingest.phenomena import Phenomenon, phenomena
from agreebase.ingest.phenomena.declarations import built_in, read_declaration
from agreebase.ingest.phenomena.declared import Declared
from agreebase.ingest.phenomena.measures import with_measures
from agreebase.ingest.readers import choose_format
from agreebase.ingest.readers.columns import SENTENCES, format_for, usual_roles
from agreebase.ingest.readers.conllu import CONLLU, GENERATED_MARK
from agreebase.ingest.readers.hints import refusing_bare_words
from agreebase.ingest.readers.pairs import with_items
from agreebase.ingest.readers.source import Format, ReadOptions, Source
from agreebase.ingest.readers.stimuli import STIMULI
from agreebase.ingest.readers.tags import CHECKSUM_COLUMN
from agreebase.progress import Progress
from agreebase.records import Entry, Item, PassedOver, Sentence, Skip
from agreebase.requests import AddRequest

_FORMATS_OF_USERS = ("stimuli", "columns", "sentences", "lines", "zorro")
"""The formats that will read nearly any cells or lines, if they are told to."""

Findings = tuple[Item | Skip, ...]
Kind = tuple[str | None, str | None]
"""A phenomenon and a feature."""


@dataclass(frozen=True)
class Search:
    """One search of a file, for one kind of item.

    Attributes:
        name: The name of the phenomenon. A file that gives its own items need have none.
        feature: The feature, which such a file need not have either.
        phenomenon: What finds the items in a tree. It is None for such a file.
        definition: What the user defined it with: a declaration's checksum, or a table's roles.
    """

    name: str | None
    feature: str | None
    phenomenon: Phenomenon | None = None
    definition: str | None = None

    @property
    def reach(self) -> tuple[str, str]:
        """Which controllers it takes in, and which orders of controller and target."""
        settings = self.phenomenon or Phenomenon  # The class has the defaults.
        return settings.controllers, settings.order

    def widened(self, controllers: str | None, order: str | None) -> Self:
        """Return the search that also takes in all that one with this reach did."""
        if self.phenomenon is None:
            return self
        phenomenon = copy.copy(self.phenomenon)
        if controllers == "all":
            phenomenon.controllers = "all"
        if order == "any":
            phenomenon.order = "any"
        return replace(self, phenomenon=phenomenon)

    def is_shown(self, paradigms: Paradigms) -> bool:
        """Return whether the survey of the files met this agreement at all."""
        return self.phenomenon is None or self.phenomenon.is_shown(self.feature or "", paradigms)

    def find(self, entry: Entry, paradigms: Paradigms, *, is_parsed: bool) -> Findings:
        """Return an entry's items of this kind, and the candidates that are skipped."""
        if self.phenomenon is None:
            return self.labelled(entry.findings)
        findings = self.phenomenon.extract(
            entry.sentence, self.feature or "", paradigms, is_parsed=is_parsed
        )
        return self.labelled(findings)

    def labelled(self, findings: Iterable[Item | Skip]) -> Findings:
        """Return the findings, with what was sought written on each that is skipped."""
        labelled = []
        for found in findings:
            if isinstance(found, Skip):
                found = replace(found, phenomenon=self.name, feature=self.feature)
            labelled.append(found)
        return tuple(labelled)


class Extraction:
    """One file, and everything that has been decided about how to read it.

    Args:
        source: The file.
        options: What the user asked for, with its `columns` parsed. Its `files` are not looked at.
        stored_language: If the file has been added before, it keeps this unless another is asked.
        stored_format: Likewise.

    Attributes:
        roles: Those of a table's columns, as they were given or as its header shows them.
        n_read: How many sentences `entries` has read so far.
    """

    def __init__(
        self,
        source: Source,
        options: AddRequest,
        stored_language: str | None = None,
        stored_format: str | None = None,
    ) -> None:
        self.source = source
        self.options = options
        self.format = self._choose_format(stored_format)
        self.roles = options.columns or usual_roles(source, self.format)
        self.feature = options.feature and options.feature.lower()
        asked_language = options.language and language_code(options.language)
        self.language = asked_language or stored_language or self._detect_language()
        self.is_generated = any(
            line.startswith(GENERATED_MARK) or CHECKSUM_COLUMN in line for _, line in source.head
        )
        if self.format.kind == "items":
            self.searches = [self._search_for_stated_items()]
        else:
            self.searches = self._searches_of_trees()
        self._requests = {(search.name, search.feature): options for search in self.searches}
        self.n_read = 0
        self._has_relations = False

    def _choose_format(self, stored_format: str | None) -> Format:
        asked = self.options.format
        if not self.options.columns:
            return choose_format(self.source, asked or stored_format)
        chosen = format_for(self.options.columns)
        if asked not in (None, chosen.name, "stimuli"):
            raise AgreebaseError(
                "These ",
                Option("columns"),
                f" are not for the format {asked}. Leave out ",
                Option("format"),
                ".",
                code="columns-of-another-format",
            )
        return chosen

    def _detect_language(self) -> str | None:
        entries = self._read(ReadOptions(feature=self.feature, columns=self.options.columns))
        sample = [entry.sentence.text[:1000] for entry in itertools.islice(entries, 500)]
        return detect_language(" ".join(sample))

    def _require_language(self) -> str:
        if self.language is None:
            raise self.source.error(
                None,
                "cannot tell its language",
                code="undetected-language",
                remedy=Remedy(Message("Give it with ", Option("language"), ", such as fr or en")),
            )
        return self.language

    @property
    def _is_for_all(self) -> bool:
        return self.options.phenomenon == "all"

    def _search_for_stated_items(self) -> Search:
        options = self.options
        if options.controllers or options.order or _is_declaration(options.phenomenon or ""):
            raise self.source.error(
                None,
                "it gives its own items. ",
                Option("controllers"),
                ", ",
                Option("order"),
                " and declarations are for treebanks and raw text",
                code="option-for-trees",
            )
        name = None if self._is_for_all else options.phenomenon
        roles = json.dumps(options.columns, sort_keys=True) if options.columns else None
        return Search(name, self.feature, definition=roles)

    def _searches_of_trees(self) -> list[Search]:
        searches = _choose_searches(self.options, self.feature, self.language)
        for search in searches:
            languages = search.phenomenon.languages if search.phenomenon else None
            if languages and self._require_language() not in languages:
                raise self.source.error(
                    None,
                    f"it is in {self.language}, and {search.name} needs {' or '.join(languages)}",
                    code="phenomenon-of-another-language",
                )
        return searches

    def search_first(self, options: AddRequest) -> None:
        """Put the searches of trees that another request asks for before the file's own."""
        feature = options.feature and options.feature.lower()
        later = {(search.name, search.feature): search for search in self.searches}
        earlier = []
        for search in _choose_searches(options, feature, self.language):
            kind = (search.name, search.feature)
            if kind in later:
                search = later.pop(kind).widened(*search.reach)
            earlier.append(search)
            request = self._requests.setdefault(kind, options)
            if options.controllers == "all":
                request = replace(request, controllers="all")
            if options.order == "any":
                request = replace(request, order="any")
            self._requests[kind] = request
        self.searches = [*earlier, *later.values()]

    def _request_of(self, search: Search) -> AddRequest:
        return self._requests[search.name, search.feature]

    @property
    def takes_attested_forms(self) -> bool:
        """Whether its items depend on the treebanks that it is added with."""
        return any(sought.needs_paradigms for sought in _phenomena_to_survey(self.searches))

    @property
    def label_column(self) -> str:
        """The column that says which sentence of a pair is the good one, or "" if none does."""
        return self.roles.get("label", self.format.label_column)

    def parser(self, cache: Path) -> Parser | None:
        """Return the parser of raw text, or of pairs if one is asked for. Trees stay as they are.

        Args:
            cache: The folder in which it keeps what it has parsed.
        """
        asked = self.options.parser
        if self.format is SENTENCES and asked:
            raise self.source.error(
                None,
                "single sentences keep the words between their spaces, and take no ",
                Option("parser"),
                code="parser-for-single-sentences",
            )
        if self.format.kind == "trees" or (self.format.kind == "items" and not asked):
            return None
        language = self._require_language()
        name = asked or DEFAULT_PARSERS.get(language)
        if name is None:
            hint = Message(
                "Name one with ",
                Option("parser"),
                ". If its lines are pairs, give ",
                Option("format", "lines"),
                " for the good sentence first, or ",
                Option("format", "zorro"),
                " for the bad one first",
            )
            cause = f"raw text in {language} needs a spaCy pipeline"
            raise self.source.error(None, cause, code="no-default-parser", remedy=Remedy(hint))
        return Parser(name, language, cache)

    def request_to_store(self, search: Search, dataset: str, given_as: Path) -> AddRequest:
        """Return the request that searches just this file again. The design is stored apart.

        Args:
            search: One of its searches.
            dataset: The file's dataset.
            given_as: What the user named, which stands for a file that was unpacked from it.
        """
        path = self.source.path if self.source.path.exists() else given_as
        return replace(
            self._request_of(search),
            files=(readable(path),),
            dataset=dataset,
            lexicon=tuple(map(readable, self.options.lexicon)),
            factors=None,
            within=None,
            update=False,
        )

    def _read(self, options: ReadOptions) -> Iterator[Entry]:
        source = self.source
        if self.format.kind == "items":  # Prose has its own rules, and a tree's words are fixed.
            source = source.with_plain_spaces(options.language)
        entries = self.format.read(source, options)
        if self.format.name in _FORMATS_OF_USERS:
            entries = refusing_bare_words(self.source, entries)
        for entry in entries:
            if self.format is not SENTENCES:  # Texts that stand alone have a limit of their own.
                self.source.check_length(entry.line, len(entry.sentence.tokens))
            yield entry

    def stated_entries(self) -> Iterator[Entry]:
        """Return what the file itself says, before it is parsed or searched."""
        phenomenon = self.searches[0].name
        return self._read(
            ReadOptions(self.language, phenomenon, self.feature, self.options.columns)
        )

    def sentences(self) -> Iterator[Sentence]:
        """Return the file's sentences, without any items."""
        entries = self._read(ReadOptions(self.language, columns=self.options.columns))
        return (entry.sentence for entry in entries)

    def paradigms(self, files: Sequence["Extraction"], lexicons: Sequence[Source]) -> Paradigms:
        """Return the forms from which this file's wrong forms are taken.

        Args:
            files: All that are being added. The treebanks in this one's language are surveyed.
            lexicons: More treebanks to survey, and lists of inflected forms.
        """
        paradigms = Paradigms(self.language)
        if not self.takes_attested_forms:
            return paradigms
        surveyed = _phenomena_to_survey(self.searches)
        treebanks = [
            file.source
            for file in files
            if file.format.kind == "trees" and file.language == self.language
        ]
        for lexicon in lexicons:
            if not CONLLU.recognises(lexicon):
                paradigms.lexicon.read(lexicon)
            elif not any(lexicon.file.samefile(treebank.file) for treebank in treebanks):
                treebanks.append(lexicon)
        for treebank in treebanks:
            for entry in CONLLU.read(treebank, ReadOptions(self.language)):
                paradigms.attest(entry.sentence)
                for phenomenon in surveyed:
                    phenomenon.survey(entry.sentence, paradigms)
        return paradigms

    def entries(
        self,
        searches: Sequence[Search],
        parser: Parser | None,
        paradigms: Paradigms,
        seen: set[str],
        progress: Progress,
    ) -> Iterator[Entry]:
        """Yield the file's sentences with their findings. One with no words is not to be stored.

        Args:
            searches: Those of `self.searches` that are still to be done.
            parser: What `self.parser` returned.
            paradigms: What `self.paradigms` returned.
            seen: A sentence of raw text that is in this set is a duplicate. The others join it.
            progress: It counts the sentences that are parsed.
        """
        is_prose = self.format.kind == "prose"
        entries: Iterable[Entry] = self._counted(self.stated_entries())
        if is_prose:
            cues = [phenomenon.cue for phenomenon in _phenomena_to_survey(searches)]
            entries, skipped = worth_parsing(entries, cues, seen)
            for entry in skipped:
                yield replace(entry, findings=searches[0].labelled(entry.findings))
        if parser:
            entries = self._parsed(list(entries), parser, paradigms, progress)
        elif self.format is STIMULI:
            entries = map(_measured_by_tags, entries)
        searches = [
            search
            for search in searches
            if self._request_of(search).phenomenon != "all" or search.is_shown(paradigms)
        ]

        for entry in entries:
            if not self._has_relations:
                self._has_relations = any(word.deprel for word in entry.sentence.tokens)
            findings: Findings = ()
            for search in searches:
                findings += search.find(entry, paradigms, is_parsed=parser is not None)
            if not is_prose or not all(isinstance(found, PassedOver) for found in findings):
                yield replace(entry, findings=findings)
            elif findings:
                yield replace(entry, sentence=replace(entry.sentence, tokens=()), findings=findings)

    def _counted(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        for entry in entries:
            self.n_read += 1
            yield entry

    def _parsed(
        self, entries: list[Entry], parser: Parser, paradigms: Paradigms, progress: Progress
    ) -> Iterable[Entry]:
        texts = [entry.sentence.text for entry in entries]
        parses = parser.parse(texts, readable(self.source.path.name), progress)
        enricher = Enricher(self.language)
        if self.format.kind == "items":
            return enricher.enrich_file(entries, parses)
        parsed = itertools.starmap(enricher.enrich, zip(entries, parses, strict=True))
        surveyed = [
            phenomenon
            for phenomenon in _phenomena_to_survey(self.searches)
            if phenomenon.needs_paradigms
        ]
        if not surveyed:
            return parsed
        # A parser's tags show whether an agreement is obligatory, but are too unsure to give forms.
        entries = list(parsed)
        for entry, phenomenon in itertools.product(entries, surveyed):
            phenomenon.survey(entry.sentence, paradigms)
        return entries

    def why_no_items(self, n_skipped: int) -> str:
        """Return, as a clause, why `entries` gave no item and this many skipped candidates."""
        sought = self.searches[0].phenomenon
        if self.n_read == 0:
            return "the file holds no sentence"
        if n_skipped or sought is None:
            return "every candidate was skipped"
        if self.format.kind == "trees" and not self._has_relations:
            return "its words have no dependency relations, so no agreement can be found"
        if self._is_for_all:
            return "its words show none of the agreements"
        return f"no sentence has {sought.looks_for}"

    def other_kinds(self, lexicons: Sequence[Source]) -> Counter[Kind]:
        """Count a treebank's items of every phenomenon, if it was searched for the default one."""
        if self.format.kind != "trees" or self.options.phenomenon or not self._has_relations:
            return Counter()
        request = replace(self.options, phenomenon="all")
        for_all = Extraction(self.source, request, self.language, self.format.name)
        paradigms = for_all.paradigms([for_all], lexicons)
        kinds: Counter[Kind] = Counter()
        for entry in for_all.entries(for_all.searches, None, paradigms, set(), Progress()):
            items = [found for found in entry.findings if isinstance(found, Item)]
            kinds.update((item.phenomenon, item.feature) for item in items)
        return kinds


def _measured_by_tags(entry: Entry) -> Entry:
    """Give a stimulus the heuristics' guesses and its attractors, if its file tags every word."""
    if not all(word.upos for word in entry.sentence.tokens):
        return entry
    return with_items(entry, lambda item: with_measures(item, entry.sentence))


def _choose_searches(
    options: AddRequest, feature: str | None, language: str | None
) -> list[Search]:
    """Return the searches of trees that a request asks for, or else the language's usual one."""
    is_for_all = options.phenomenon == "all"
    usual = "object-participle" if language == "fr" else "subject-verb"
    sought, definition = _phenomena_named(options.phenomenon or usual, language)
    searches = []
    features: tuple[str, ...]
    for phenomenon in sought:
        phenomenon.language = language
        phenomenon.controllers = options.controllers or phenomenon.controllers
        phenomenon.order = options.order or phenomenon.order
        if feature:
            features = (feature,) if feature in phenomenon.features else ()
        elif is_for_all:
            features = phenomenon.features
        else:
            features = phenomenon.features[:1]
        searches += [Search(phenomenon.name, name, phenomenon, definition) for name in features]
    if not searches:
        testable = FEATURES if is_for_all else sought[0].features
        raise AgreebaseError(
            f"{options.phenomenon or usual} items test {' or '.join(testable)}, not {feature}.",
            code="untestable-feature",
        )
    return searches


def _phenomena_named(name: str, language: str | None) -> tuple[list[Phenomenon], str | None]:
    """Return what a name, a declaration's path or `all` stands for.

    Returns:
        The phenomena, and the checksum of the declaration if it is a user's own.
    """
    known = phenomena()
    if name == "all":
        ours = [known[built_in_name] for built_in_name in built_in()]
        return [one for one in ours if not one.languages or language in one.languages], None
    if name in known:
        return [known[name]], None
    if not _is_declaration(name):
        raise AgreebaseError(
            f"Unknown phenomenon {name!r}. There is: {', '.join(known)}; all; "
            "or your own FILE.toml.",
            code="unknown-phenomenon",
        )
    declaration = read_declaration(Path(name))
    namesake = built_in().get(declaration.name)
    if namesake and namesake.checksum == declaration.checksum:
        return [known[declaration.name]], None
    return [Declared(declaration)], declaration.checksum


def _is_declaration(name: str) -> bool:
    return name.lower().endswith(".toml")


def _phenomena_to_survey(searches: Sequence[Search]) -> list[Phenomenon]:
    """Return each phenomenon once. It admits pronouns, so that every survey counts the same."""
    by_name = {}
    for search in searches:
        phenomenon = search.widened("all", None).phenomenon
        if phenomenon:
            by_name[search.name] = phenomenon
    return list(by_name.values())
