"""A small grammar of French sentences, each with one object relative in a compound tense."""

from random import Random
from typing import Any, NamedTuple

from agreebase.ingest.generator.words import Noun, Word, inflected, lexicon, noun_of

NUMBERS, GENDERS = ("Sing", "Plur"), ("Masc", "Fem")

# A shape is the antecedent's complement and the relative clause's subject, and how many nouns these bring.
# The first two are the paper's fixed patterns.
_SHAPES = {
    (None, "noun"): 1,
    ("bare", "pronoun"): 1,
    (None, "pronoun"): 0,
    ("owner", "pronoun"): 1,
    ("owner", "noun"): 2,
    ("bare", "noun"): 2,
    (None, "noun of noun"): 2,
}
_SHAPE_WEIGHTS = [5, 5, 1, 1, 1, 1, 1]
_PRONOUNS = [("je", 1, "Sing"), ("tu", 2, "Sing"), ("il", 3, "Sing"), ("elle", 3, "Sing")]
_PRONOUNS += [("nous", 1, "Plur"), ("vous", 2, "Plur"), ("ils", 3, "Plur"), ("elles", 3, "Plur")]
# The six persons, in the present and the imperfect.
_AVOIR = {"Pres": "ai as a avons avez ont", "Imp": "avais avais avait avions aviez avaient"}
_ETRE = {"Pres": "suis es est sommes êtes sont", "Imp": "étais étais était étions étiez étaient"}
_ENDINGS = {"Pres": "e es e ons ez ent", "Imp": "ais ais ait ions iez aient"}
_DETERMINERS = {
    "le": ("le", "la", "les"),
    "ce": ("ce", "cette", "ces"),
    "mon": ("mon", "ma", "mes"),
    "son": ("son", "sa", "ses"),
}
_DETERMINER_FEATS = {"le": "Definite=Def|{}|PronType=Art", "ce": "{}|PronType=Dem"}


class Design(NamedTuple):
    """What is controlled in a sentence."""

    number: str
    gender: str
    n_attractors: int


class Phrase(NamedTuple):
    words: list[Word]
    head: Word
    person: int = 3
    number: str = "Sing"


def _noun_phrase(noun: Noun, number: str, determiner: str | None) -> Phrase:
    marks = f"Gender={noun.gender}|Number={number}"
    head = Word(noun.plural if number == "Plur" else noun.singular, noun.singular, "NOUN", marks)
    if determiner is None:
        return Phrase([head], head, 3, number)
    form = _DETERMINERS[determiner][2 if number == "Plur" else GENDERS.index(noun.gender)]
    feats = _DETERMINER_FEATS.get(determiner, "{}|Poss=Yes|PronType=Prs").format(marks)
    return Phrase([Word(form, determiner, "DET", feats).under(head, "det"), head], head, 3, number)


def _introduced(preposition: str, phrase: Phrase, head: Word, deprel: str) -> list[Word]:
    return [
        Word(preposition, preposition, "ADP").under(phrase.head.under(head, deprel), "case"),
        *phrase.words,
    ]


class SentenceMaker:
    def __init__(self, random: Random, design: Design, *, is_twin: bool = False) -> None:
        """From the same random draws, a twin has the other number in its antecedent and in what agrees with that."""
        self._number = NUMBERS[design.number == "Sing"] if is_twin else design.number
        self._random, self._design, self._lexicon = random, design, lexicon()
        self._tense = random.choice(["Pres", "Imp"])
        self._used: set[str] = set()

    def _noun(self, entries: list[str], **wanted: str) -> Noun:
        """A noun that the sentence does not have yet."""
        while True:
            noun = noun_of(self._random.choice(entries))
            if noun.singular not in self._used and wanted.items() <= noun._asdict().items():
                self._used.add(noun.singular)
                return noun

    def _person(self, number: str) -> Phrase:
        if self._random.random() < 0.3:
            return _noun_phrase(
                self._noun(self._lexicon["relatives"]), number, self._random.choice(["mon", "son"])
            )
        return _noun_phrase(
            self._noun(self._lexicon["people"]), number, self._random.choice(["le", "le", "ce"])
        )

    def _pronoun(self) -> Phrase:
        form, person, number = self._random.choice(_PRONOUNS)
        word = Word(
            form,
            form.removesuffix("s") if person == 3 else form,
            "PRON",
            f"Number={number}|Person={person}|PronType=Prs",
        )
        return Phrase([word], word, person, number)

    def _finite(
        self, lemma: str, upos: str, subject: Phrase, forms: dict[str, str] | None = None
    ) -> Word:
        form = (forms or _ENDINGS)[self._tense].split()[
            subject.person - 1 + 3 * NUMBERS.index(subject.number)
        ]
        if forms is None:
            stem = lemma.removesuffix("er")
            form = stem + ("e" if stem.endswith("g") and form[0] in "ao" else "") + form
        return Word(
            form,
            lemma,
            upos,
            f"Mood=Ind|Number={subject.number}|Person={subject.person}|Tense={self._tense}|VerbForm=Fin",
        )

    def _adjunct(self, entries: list[str], head: Word) -> list[Word]:
        preposition, entry = self._random.choice(entries).split(maxsplit=1)
        return _introduced(
            preposition, _noun_phrase(noun_of(entry), noun_of(entry).number, "le"), head, "obl:mod"
        )

    def _adjective(self, kind: dict[str, Any]) -> Word:
        masculine, feminine = self._random.choice(
            [pair for pair in kind["adjectives"] if pair not in self._used]
        ).split()
        self._used.add(f"{masculine} {feminine}")
        number, gender = self._number, self._design.gender
        return Word(
            inflected(masculine, feminine, gender, number),
            masculine,
            "ADJ",
            f"Gender={gender}|Number={number}",
        )

    def _antecedent_with_clause(self, kind: dict[str, Any]) -> Phrase:
        random, (number, gender, n_attractors) = self._random, self._design
        # "La marchande du juge que j'ai vue": a person's owner could be the antecedent just as well.
        fits = [
            n >= n_attractors and not (shape[0] == "owner" and kind.get("is_human"))
            for shape, n in _SHAPES.items()
        ]
        complement, subject_shape = shape = random.choices(
            list(_SHAPES), [w * fit for w, fit in zip(_SHAPE_WEIGHTS, fits, strict=True)]
        )[0]
        numbers = [NUMBERS[number == "Sing"]] * n_attractors + [number] * (
            _SHAPES[shape] - n_attractors
        )
        random.shuffle(numbers)
        number = self._number

        phrase = _noun_phrase(
            self._noun(kind["nouns"], gender=gender),
            number,
            "ce" if complement != "owner" and random.random() < 0.25 else "le",
        )
        words, antecedent = phrase.words, phrase.head
        if complement != "bare" and random.random() < 0.15:
            words.append(self._adjective(kind).under(antecedent, "amod"))
        if complement == "bare":
            noun = self._noun(kind["complements"], number=numbers.pop())
            words += _introduced("de", _noun_phrase(noun, noun.number, None), antecedent, "nmod")
        elif complement == "owner":
            words += _introduced("de", self._person(numbers.pop()), antecedent, "nmod")

        if subject_shape == "noun of noun":
            subject = _noun_phrase(self._noun(self._lexicon["relatives"]), numbers.pop(), "le")
            subject.words.extend(
                _introduced("de", self._person(numbers.pop()), subject.head, "nmod")
            )
        else:
            subject = self._person(numbers.pop()) if subject_shape == "noun" else self._pronoun()
        lemma, masculine = random.choice(kind["verbs"]).split()
        feats = f"Gender={gender}|Number={number}|Tense=Past|VerbForm=Part"
        participle = Word(
            inflected(masculine, f"{masculine}e", gender, number), lemma, "VERB", feats
        ).under(antecedent, "acl:relcl")
        subject.head.under(participle, "nsubj")
        words += [
            Word("que", "que", "PRON", "PronType=Rel").under(participle, "obj"),
            *subject.words,
        ]
        words.append(self._finite("avoir", "AUX", subject, _AVOIR).under(participle, "aux:tense"))
        if random.random() < 0.12:
            adverb = random.choice(self._lexicon["adverbs"])
            words.append(Word(adverb, adverb, "ADV").under(participle, "advmod"))
        words.append(participle)
        if random.random() < 0.7:
            words += self._adjunct(self._lexicon["closing_phrases"], participle)
        return Phrase(words, antecedent, 3, number)

    def _main_clause(self) -> Phrase:
        random = self._random
        kind = random.choice(self._lexicon["antecedents"])
        phrase = self._antecedent_with_clause(kind)
        if random.random() < 0.3:
            quality = self._adjective(kind)
            phrase.head.under(quality, "nsubj")
            return Phrase(
                [
                    *phrase.words,
                    self._finite("être", "AUX", phrase, _ETRE).under(quality, "cop"),
                    quality,
                ],
                quality,
            )
        subject = self._pronoun() if random.random() < 0.5 else self._person(random.choice(NUMBERS))
        lemma, *preposition = random.choice(
            self._lexicon["main_verbs"] + self._lexicon["oblique_verbs"]
        ).split()
        verb = self._finite(lemma, "VERB", subject)
        subject.head.under(verb, "nsubj")
        phrase.head.under(verb, "obj")
        rest = _introduced(preposition[0], phrase, verb, "obl:arg") if preposition else phrase.words
        return Phrase([*subject.words, verb, *rest], verb)

    def make(self) -> list[Word]:
        random = self._random
        words, root, *_ = self._main_clause()
        if (draw := random.random()) < 0.35:
            adverb = random.choice(self._lexicon["openers"])
            opening = Word(adverb, adverb, "ADV").under(root, "advmod")
            words = [opening, Word(",", ",", "PUNCT").under(opening, "punct"), *words]
        elif draw < 0.7 and root.upos == "VERB":
            phrase = self._adjunct(self._lexicon["opening_phrases"], root)
            words = [*phrase, Word(",", ",", "PUNCT").under(phrase[-1], "punct"), *words]
        if random.random() < 0.4 and root.upos == "VERB":
            subject = self._person(random.choice(NUMBERS))
            lemma, *forms = random.choice(self._lexicon["comments"]).split()
            table = {
                "Pres": "- - {} - - {}".format(*forms[:2]),
                "Imp": "- - {} - - {}".format(*forms[2:]),
            }
            verb = self._finite(lemma, "VERB", subject, table).under(root, "conj")
            subject.head.under(verb, "nsubj")
            link = random.choice(["et", "mais"])
            words += [
                Word(",", ",", "PUNCT").under(verb, "punct"),
                Word(link, link, "CCONJ").under(verb, "cc"),
                *subject.words,
                verb,
            ]
        return [*words, Word(".", ".", "PUNCT").under(root, "punct")]
