"""A small grammar of French sentences, each with one object relative in a compound tense.

    Souvent, il regarde [les lettres de jeunesse que mon frère a signées après la fête].

A seed must always give the same file, so the order of the random draws must not change.
"""

from collections.abc import Mapping
from random import Random
from typing import Any, NamedTuple

from agreebase.ingest.generator.words import Noun, Word, inflect, lexicon, parse_noun
from agreebase.ingest.languages.morphology import OPPOSITES

NUMBERS = ("Sing", "Plur")
GENDERS = ("Masc", "Fem")


class Cell(NamedTuple):
    """What is controlled in a sentence: the antecedent's number and gender, and the attractors."""

    number: str
    gender: str
    n_attractors: int


class _Shape(NamedTuple):
    """What stands between the antecedent and the participle."""

    complement: str | None
    """The antecedent's: `bare` (de jeunesse), `owner` (de mon frère), or None."""
    subject: str
    """The relative clause's: `pronoun`, `noun`, or `noun of noun`."""
    n_nouns: int
    weight: int


# The first two are the paper's fixed patterns.
_SHAPES = [
    _Shape(None, "noun", n_nouns=1, weight=5),
    _Shape("bare", "pronoun", n_nouns=1, weight=5),
    _Shape(None, "pronoun", n_nouns=0, weight=1),
    _Shape("owner", "pronoun", n_nouns=1, weight=1),
    _Shape("owner", "noun", n_nouns=2, weight=1),
    _Shape("bare", "noun", n_nouns=2, weight=1),
    _Shape(None, "noun of noun", n_nouns=2, weight=1),
]
_PRONOUNS = [
    ("je", 1, "Sing"),
    ("tu", 2, "Sing"),
    ("il", 3, "Sing"),
    ("elle", 3, "Sing"),
    ("nous", 1, "Plur"),
    ("vous", 2, "Plur"),
    ("ils", 3, "Plur"),
    ("elles", 3, "Plur"),
]
# The six persons, in the present and the imperfect.
_AUXILIARIES = {
    "avoir": {"Pres": "ai as a avons avez ont", "Imp": "avais avais avait avions aviez avaient"},
    "être": {
        "Pres": "suis es est sommes êtes sont",
        "Imp": "étais étais était étions étiez étaient",
    },
}
_FIRST_GROUP_ENDINGS = {"Pres": "e es e ons ez ent", "Imp": "ais ais ait ions iez aient"}
_DETERMINERS = {
    "le": {"Masc": "le", "Fem": "la", "Plur": "les"},
    "ce": {"Masc": "ce", "Fem": "cette", "Plur": "ces"},
    "mon": {"Masc": "mon", "Fem": "ma", "Plur": "mes"},
    "son": {"Masc": "son", "Fem": "sa", "Plur": "ses"},
}
_DETERMINER_FEATS = {
    "le": "Definite=Def|{marks}|PronType=Art",
    "ce": "{marks}|PronType=Dem",
    "mon": "{marks}|Poss=Yes|PronType=Prs",
    "son": "{marks}|Poss=Yes|PronType=Prs",
}

_NounClass = Mapping[str, Any]
"""An `[[antecedents]]` table of the lexicon: nouns, with the words that can go with them."""


class _Phrase(NamedTuple):
    """Words in order, with their head. A verb agrees with the person and the number."""

    words: list[Word]
    head: Word
    person: int = 3
    number: str = "Sing"


def draw_sentence(random: Random, cell: Cell, *, is_twin: bool = False) -> list[Word]:
    """Draw one sentence, and return its words with their tree.

    Args:
        random: The source of the draws.
        cell: What the sentence must have.
        is_twin: Make the twin of the sentence that these same draws would give. It has the other
            number in its antecedent, and in the words that agree with that.
    """
    return _SentenceMaker(random, cell, is_twin=is_twin).sentence()


class _SentenceMaker:
    """The rules of the grammar, from the sentence down, and what they share within one sentence."""

    def __init__(self, random: Random, cell: Cell, *, is_twin: bool) -> None:
        self._random = random
        self._cell = cell
        self._antecedent_number = OPPOSITES[cell.number] if is_twin else cell.number
        self._lexicon = lexicon()
        self._tense = random.choice(["Pres", "Imp"])
        self._used_words: set[str] = set()

    def sentence(self) -> list[Word]:
        clause = self._main_clause()
        root = clause.head
        words = self._opening(root) + clause.words
        if self._happens(0.4) and root.upos == "VERB":
            words += self._comment(root)
        return [*words, _invariable(".", "PUNCT").under(root, "punct")]

    def _happens(self, probability: float) -> bool:
        return self._random.random() < probability

    def _opening(self, root: Word) -> list[Word]:
        """Draw an adverb or a phrase with its comma, or nothing."""
        draw = self._random.random()
        if draw < 0.35:
            words = [self._adverb("openers", root)]
        elif draw < 0.7 and root.upos == "VERB":
            words = self._adjunct("opening_phrases", root)
        else:
            return []
        return [*words, _invariable(",", "PUNCT").under(words[-1], "punct")]

    def _main_clause(self) -> _Phrase:
        """Draw a clause whose subject or object is the antecedent."""
        noun_class = self._random.choice(self._lexicon["antecedents"])
        antecedent = self._antecedent_with_clause(noun_class)
        if self._happens(0.3):
            adjective = self._adjective(noun_class)
            antecedent.head.under(adjective, "nsubj")
            copula = self._auxiliary("être", antecedent).under(adjective, "cop")
            return _Phrase([*antecedent.words, copula, adjective], adjective)

        if self._happens(0.5):
            subject = self._pronoun()
        else:
            subject = self._human(self._random.choice(NUMBERS))
        entry = self._random.choice(self._lexicon["main_verbs"] + self._lexicon["oblique_verbs"])
        lemma, _, preposition = entry.partition(" ")
        verb = self._first_group_verb(lemma, subject)
        subject.head.under(verb, "nsubj")
        if preposition:
            complement = _with_preposition(preposition, antecedent, verb, "obl:arg")
        else:
            antecedent.head.under(verb, "obj")
            complement = antecedent.words
        return _Phrase([*subject.words, verb, *complement], verb)

    def _comment(self, root: Word) -> list[Word]:
        """Draw a second clause: *, et le juge sourit*."""
        subject = self._human(self._random.choice(NUMBERS))
        lemma, *forms = self._random.choice(self._lexicon["comments"]).split()
        by_number = forms[:2] if self._tense == "Pres" else forms[2:]
        verb = self._finite(by_number[NUMBERS.index(subject.number)], lemma, "VERB", subject)
        verb.under(root, "conj")
        subject.head.under(verb, "nsubj")
        comma = _invariable(",", "PUNCT").under(verb, "punct")
        conjunction = _invariable(self._random.choice(["et", "mais"]), "CCONJ").under(verb, "cc")
        return [comma, conjunction, *subject.words, verb]

    def _antecedent_with_clause(self, noun_class: _NounClass) -> _Phrase:
        cell = self._cell
        shape = self._shape(noun_class)
        # Each noun before the participle takes its number from the end of this list.
        numbers = [OPPOSITES[cell.number]] * cell.n_attractors
        numbers += [cell.number] * (shape.n_nouns - cell.n_attractors)
        self._random.shuffle(numbers)

        antecedent = self._antecedent(noun_class, shape.complement, numbers)
        subject = self._subject(shape.subject, numbers)
        antecedent.words.extend(self._relative_clause(noun_class, antecedent.head, subject))
        return antecedent

    def _shape(self, noun_class: _NounClass) -> _Shape:
        shapes = [shape for shape in _SHAPES if shape.n_nouns >= self._cell.n_attractors]
        if noun_class.get("is_human"):
            # In "la marchande du juge que j'ai vue", the owner could be the antecedent as well.
            shapes = [shape for shape in shapes if shape.complement != "owner"]
        return self._random.choices(shapes, [shape.weight for shape in shapes])[0]

    def _antecedent(
        self, noun_class: _NounClass, complement: str | None, numbers: list[str]
    ) -> _Phrase:
        noun = self._new_noun(noun_class["nouns"], gender=self._cell.gender)
        determiner = "ce" if complement != "owner" and self._happens(0.25) else "le"
        phrase = _noun_phrase(noun, self._antecedent_number, determiner)
        if complement != "bare" and self._happens(0.15):
            phrase.words.append(self._adjective(noun_class).under(phrase.head, "amod"))
        if complement == "bare":
            bare_noun = self._new_noun(noun_class["complements"], number=numbers.pop())
            _add_complement(phrase, _noun_phrase(bare_noun, bare_noun.number, determiner=None))
        elif complement == "owner":
            _add_complement(phrase, self._human(numbers.pop()))
        return phrase

    def _subject(self, shape: str, numbers: list[str]) -> _Phrase:
        if shape == "pronoun":
            return self._pronoun()
        if shape == "noun":
            return self._human(numbers.pop())
        subject = _noun_phrase(self._new_noun(self._lexicon["relatives"]), numbers.pop(), "le")
        _add_complement(subject, self._human(numbers.pop()))
        return subject

    def _relative_clause(
        self, noun_class: _NounClass, antecedent: Word, subject: _Phrase
    ) -> list[Word]:
        gender = self._cell.gender
        number = self._antecedent_number
        lemma, masculine = self._random.choice(noun_class["verbs"]).split()
        form = inflect(masculine, f"{masculine}e", gender, number)
        feats = f"Gender={gender}|Number={number}|Tense=Past|VerbForm=Part"
        participle = Word(form, lemma, "VERB", feats).under(antecedent, "acl:relcl")
        subject.head.under(participle, "nsubj")
        words = [
            Word("que", "que", "PRON", "PronType=Rel").under(participle, "obj"),
            *subject.words,
            self._auxiliary("avoir", subject).under(participle, "aux:tense"),
        ]
        if self._happens(0.12):
            words.append(self._adverb("adverbs", participle))
        words.append(participle)
        if self._happens(0.7):
            words += self._adjunct("closing_phrases", participle)
        return words

    def _adjunct(self, list_name: str, head: Word) -> list[Word]:
        """Draw a phrase such as *après la fête* from a list of the lexicon."""
        preposition, entry = self._random.choice(self._lexicon[list_name]).split(maxsplit=1)
        noun = parse_noun(entry)
        phrase = _noun_phrase(noun, noun.number, "le")
        return _with_preposition(preposition, phrase, head, "obl:mod")

    def _adverb(self, list_name: str, head: Word) -> Word:
        adverb = self._random.choice(self._lexicon[list_name])
        return _invariable(adverb, "ADV").under(head, "advmod")

    def _adjective(self, noun_class: _NounClass) -> Word:
        """Draw an adjective that the sentence does not have yet, to agree with the antecedent."""
        unused = [entry for entry in noun_class["adjectives"] if entry not in self._used_words]
        entry = self._random.choice(unused)
        self._used_words.add(entry)
        masculine, feminine = entry.split()
        gender = self._cell.gender
        number = self._antecedent_number
        form = inflect(masculine, feminine, gender, number)
        return Word(form, masculine, "ADJ", f"Gender={gender}|Number={number}")

    def _new_noun(
        self, entries: list[str], *, gender: str | None = None, number: str | None = None
    ) -> Noun:
        """Draw a noun that the sentence does not have yet, of a gender or a number if asked."""
        while True:
            noun = parse_noun(self._random.choice(entries))
            is_wanted = gender in (None, noun.gender) and number in (None, noun.number)
            if is_wanted and noun.singular not in self._used_words:
                self._used_words.add(noun.singular)
                return noun

    def _human(self, number: str) -> _Phrase:
        if self._happens(0.3):
            noun = self._new_noun(self._lexicon["relatives"])
            determiner = self._random.choice(["mon", "son"])
        else:
            noun = self._new_noun(self._lexicon["people"])
            determiner = self._random.choice(["le", "le", "ce"])
        return _noun_phrase(noun, number, determiner)

    def _pronoun(self) -> _Phrase:
        form, person, number = self._random.choice(_PRONOUNS)
        lemma = form.removesuffix("s") if person == 3 else form
        word = Word(form, lemma, "PRON", f"Number={number}|Person={person}|PronType=Prs")
        return _Phrase([word], word, person, number)

    def _auxiliary(self, lemma: str, subject: _Phrase) -> Word:
        return self._finite(self._agreeing(_AUXILIARIES[lemma], subject), lemma, "AUX", subject)

    def _first_group_verb(self, lemma: str, subject: _Phrase) -> Word:
        stem = lemma.removesuffix("er")
        ending = self._agreeing(_FIRST_GROUP_ENDINGS, subject)
        if stem.endswith("g") and ending.startswith(("a", "o")):
            stem += "e"  # Nous songeons.
        return self._finite(stem + ending, lemma, "VERB", subject)

    def _agreeing(self, conjugation: Mapping[str, str], subject: _Phrase) -> str:
        """Return the one of a conjugation's forms that goes with the subject, in this tense."""
        forms = conjugation[self._tense].split()
        by_person = forms[:3] if subject.number == "Sing" else forms[3:]
        return by_person[subject.person - 1]

    def _finite(self, form: str, lemma: str, upos: str, subject: _Phrase) -> Word:
        marks = f"Number={subject.number}|Person={subject.person}"
        return Word(form, lemma, upos, f"Mood=Ind|{marks}|Tense={self._tense}|VerbForm=Fin")


def _invariable(form: str, upos: str) -> Word:
    return Word(form, form, upos)


def _noun_phrase(noun: Noun, number: str, determiner: str | None) -> _Phrase:
    marks = f"Gender={noun.gender}|Number={number}"
    head = Word(noun.plural if number == "Plur" else noun.singular, noun.singular, "NOUN", marks)
    words = [head]
    if determiner:
        form = _DETERMINERS[determiner]["Plur" if number == "Plur" else noun.gender]
        feats = _DETERMINER_FEATS[determiner].format(marks=marks)
        words.insert(0, Word(form, determiner, "DET", feats).under(head, "det"))
    return _Phrase(words, head, number=number)


def _with_preposition(preposition: str, phrase: _Phrase, head: Word, deprel: str) -> list[Word]:
    """Hang a phrase on a head, and return its words after a preposition."""
    phrase.head.under(head, deprel)
    return [_invariable(preposition, "ADP").under(phrase.head, "case"), *phrase.words]


def _add_complement(phrase: _Phrase, complement: _Phrase) -> None:
    phrase.words.extend(_with_preposition("de", complement, phrase.head, "nmod"))
