"""What the source's own words and the lexicons show of one language."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

from agreebase.ingest.languages.elision import CONTRACTIONS, Onset, onset
from agreebase.ingest.languages.morphology import analyse, fits, is_finite
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.phenomena import Link, Phenomenon, phenomena
from agreebase.ingest.phenomena.declarations import built_in
from agreebase.ingest.phenomena.wrong_forms import Agreement
from agreebase.ingest.readers.conllu import CONLLU
from agreebase.ingest.readers.rows import first_cells, read_rows, ud_value
from agreebase.ingest.readers.source import ReadOptions, Source
from agreebase.records import Item, Sentence, Skip, Token

_LEAST_SHARE = 0.9
"""A form is taken for one kind of word if this share of its uses are of that kind."""
_LEAST_PARSED_USES = 3
"""A parser's tags are believed once it has given them this often."""
_COMPLEMENTS = ("obj", "iobj", "xcomp", "ccomp", "expl")
_WITH_TELLING_ENDINGS = ("ca", "es", "fr", "it", "pt")
"""Here a verb's last vowels, with what follows them, confirm its tags."""
_ENDING = re.compile("[aeiouyàáâèéêíîïòóôùúû]*[^aeiouyàáâèéêíîïòóôùúû]*$")
_MANNER_ADVERB = re.compile(r".{4,}(ment|mente|ly)")


class Lexeme(NamedTuple):
    """A form in lower case, with its lemma."""

    form: str
    lemma: str | None


class Knowledge:
    """The words of one language. Give it every sentence with `survey` before asking anything.

    Args:
        language: The language's code.
        lexicons: UniMorph files, treebanks, and lists of singular and plural verbs.

    Attributes:
        paradigms: The forms of the lexicons and of the gold trees.
        listed_verbs: From the lists: each verb's two forms, by number.
        has_lexicon: Whether a UniMorph file was given.
        is_parsed: Whether a parser made some of the trees.
        targets: The forms that are a target in the source, in lower case, by phenomenon.
    """

    def __init__(self, language: str | None, lexicons: Sequence[Source] = ()) -> None:
        self.language = language
        self.paradigms = Paradigms(language)
        self.listed_verbs: list[dict[str, str]] = []
        self.has_lexicon = False
        self.is_parsed = False
        self.targets: dict[str | None, set[str]] = defaultdict(set)
        self._by_slot: dict[Hashable, Counter[Lexeme]] = defaultdict(Counter)
        self._kinds_by_form: dict[str, Counter[Hashable]] = defaultdict(Counter)
        self._marks_by_class: dict[Hashable, Counter[str]] = defaultdict(Counter)
        self._numbers_by_noun: dict[str, Counter[str | None]] = defaultdict(Counter)
        self._writings: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._pools: dict[Hashable, list[Lexeme]] = {}
        for lexicon in lexicons:
            self._read(lexicon)

    def _read(self, lexicon: Source) -> None:
        if CONLLU.recognises(lexicon):
            for entry in CONLLU.read(lexicon, ReadOptions(self.language)):
                self.survey(entry.sentence, is_parsed=False)
        elif is_verb_list(lexicon):
            self.listed_verbs += _listed_verbs(lexicon)
        else:
            self.paradigms.lexicon.read(lexicon)
            self.has_lexicon = True

    def survey(self, sentence: Sentence, *, is_parsed: bool) -> None:
        """Learn a sentence's words. A parser's tags are too unsure to give a word's other forms."""
        self.is_parsed |= is_parsed
        if not is_parsed:
            self.paradigms.attest(sentence)
        weight = 1 if is_parsed else _LEAST_PARSED_USES
        for word in sentence.tokens:
            form = word.form.lower()
            is_belied = word.upos == "NOUN" and not _fits_determiners(sentence, word)
            self._kinds_by_form[form][None if is_belied else _kind(word)] += 1
            self._marks_by_class[_word_class(word)].update(["", *analyse(word.feats).marks])
            if word.upos == "NOUN":
                self._numbers_by_noun[(word.lemma or form).lower()][word.value("number")] += 1
            if is_content_word(word) and _is_plain(sentence, word):
                self._by_slot[_slot(self.language, sentence, word)][Lexeme(form, word.lemma)] += (
                    weight
                )
            if word.upos == "ADP" and word.position < len(sentence.tokens):
                following = sentence.word(word.position + 1)
                written = sentence.text[word.char_start : following.char_end].lower()
                self._writings[form, following.form.lower()][written] += 1

    def survey_item(self, item: Item) -> None:
        """Learn that an item's correct form can be a target of its phenomenon."""
        self.targets[item.phenomenon].add((item.correct_form or "").lower())

    def is_usually_marked(self, word: Token, feature: str) -> bool:
        """Return whether most words of this one's class have a value of the feature."""
        counts = self._marks_by_class[_word_class(word)]
        return counts[feature] > counts[""] / 2

    def is_surely_tagged(self, word: Token) -> bool:
        """Return whether a word has all its class's marks, and the tag that its form mostly has."""
        marks = analyse(word.feats).marks
        for feature in ("number", "gender", "case"):
            if feature not in marks and self.is_usually_marked(word, feature):
                return False
        kinds = self._kinds_by_form[word.form.lower()]
        least_share = _LEAST_SHARE if self.is_parsed else 0.5
        return kinds[_kind(word)] >= least_share * kinds.total()

    def uses_by_number(self, noun: Token) -> Counter[str | None]:
        """Return how often a noun's lemma has each number."""
        return self._numbers_by_noun[(noun.lemma or noun.form).lower()]

    def writing(self, preposition: str, following: str) -> str | None:
        """Return how two words are written together, or None if nothing shows that."""
        if self.language in CONTRACTIONS:
            apart = f"{preposition} {following}"
            return CONTRACTIONS[self.language or ""].get((preposition, following), apart)
        writings = self._writings.get((preposition, following))
        return writings.most_common(1)[0][0] if writings else None

    def words_like(self, sentence: Sentence, word: Token, begins: Onset) -> list[Lexeme]:
        """Return the words that were seen with this one's tags, in a like place, and begin so."""
        slot = _slot(self.language, sentence, word)
        if (slot, begins) not in self._pools:
            pool = []
            for lexeme, weight in self._by_slot[slot].items():
                kinds = self._kinds_by_form[lexeme.form]
                is_of_one_kind = kinds[_kind(word)] >= _LEAST_SHARE * kinds.total()
                is_believed = is_of_one_kind and weight >= _LEAST_PARSED_USES
                if is_believed and onset(self.language, lexeme.form) == begins:
                    pool.append(lexeme)
            self._pools[slot, begins] = sorted(pool, key=str)
        return self._pools[slot, begins]

    @cached_property
    def _phenomena(self) -> dict[str, Phenomenon]:
        known = phenomena()
        for phenomenon in known.values():
            phenomenon.language = self.language
        return known

    def contrast(self, sentence: Sentence, item: Item) -> tuple[str, str] | Skip:
        """Return what `add` would of an item with a controller: its value and its wrong form."""
        positions = (item.relativizer_position, item.auxiliary_position)
        relativizer, auxiliary = (sentence.word(at) if at else None for at in positions)
        controller = sentence.word(item.controller_position or 0)
        link = Link(controller, sentence.word(item.target_position or 0), relativizer, auxiliary)
        feature = item.feature or ""
        if phenomenon := self._phenomena.get(item.phenomenon or ""):
            return phenomenon.contrast(sentence, link, feature, self.paradigms)
        # A user's declaration is not stored. Any other serves, where only forms are asked of it.
        declaration = built_in()["subject-verb"]
        return Agreement("", declaration, sentence, link, feature, self.paradigms).wrong_form()


def is_content_word(word: Token) -> bool:
    """Return whether a word is of an open class. Of adverbs, only those of manner are."""
    if word.upos == "ADV":
        return bool(_MANNER_ADVERB.fullmatch(word.form))
    return word.upos in ("NOUN", "PROPN", "VERB", "ADJ")


def has_determiner(sentence: Sentence, noun: Token) -> bool:
    """Return whether a noun has a determiner, be it within a French contraction."""
    if sentence.dependents(noun, "det"):
        return True
    prepositions = sentence.dependents(noun, "case")
    return any(word.form.lower() in CONTRACTIONS["fr"].values() for word in prepositions)


def is_verb_list(lexicon: Source) -> bool:
    """Return whether a file is a table with a column of singulars and one of plurals."""
    return _is_header_of_list(first_cells(lexicon))


def _is_header_of_list(names: Collection[str]) -> bool:
    return {"Sing", "Plur"} <= set(map(ud_value, names))


def _listed_verbs(lexicon: Source) -> list[dict[str, str]]:
    verbs = []
    for row in read_rows(lexicon, _is_header_of_list, "sing and plur"):
        cells = {ud_value(key): cell for key, cell in row.cells.items()}
        forms = {number: cells.get(number, "") for number in ("Sing", "Plur")}
        if not all(len(form.split()) == 1 for form in forms.values()):
            raise row.error(
                "a verb needs a singular and a plural, of one word each", code="bad-verb"
            )
        verbs.append(forms)
    if not verbs:
        raise lexicon.error(None, "it lists no verb", code="no-verbs-listed")
    return verbs


def _is_plain(sentence: Sentence, word: Token) -> bool:
    """Return whether a word is spelt out, on its own, and with no capitals but a name's."""
    is_written_so = sentence.text[word.char_start : word.char_end] == word.form
    is_slip = word.value("typo") or word.value("abbr") or word.value("foreign")
    has_letters = len(word.form) > 2 and not re.search(r"[\d\s.,'’/@_-]", word.form)
    is_lower = word.form[1:] == word.form[1:].lower()
    return is_written_so and has_letters and is_lower and not is_slip


def _fits_determiners(sentence: Sentence, noun: Token) -> bool:
    marks = analyse(noun.feats).marks
    return all(fits(analyse(word.feats).marks, marks) for word in sentence.dependents(noun, "det"))


def _word_class(word: Token) -> Hashable:
    return word.upos, is_finite(word) or word.value("verbform"), word.value("tense")


def _kind(word: Token) -> Hashable:
    return word.upos, word.value("verbform"), word.value("number"), word.value("gender")


def _slot(language: str | None, sentence: Sentence, word: Token) -> Hashable:
    """Return a word's tags, and what else of its place another word must have had to fit it."""
    place: Hashable = None
    if word.upos == "VERB":
        complements = {other.relation for other in sentence.dependents(word, *_COMPLEMENTS)}
        auxiliaries = {other.lemma for other in sentence.dependents(word, "aux")}
        ending = _ENDING.findall(word.form.lower())[0] if language in _WITH_TELLING_ENDINGS else ""
        place = (frozenset(complements), frozenset(auxiliaries), ending)
    elif word.upos == "ADJ":
        place = word.relation == "amod" and word.position < (word.head or 0)
    elif word.upos in ("NOUN", "PROPN"):
        place = has_determiner(sentence, word)
    return word.upos, word.feats, place
