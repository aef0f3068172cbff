"""The words that agree with a noun, as its tree shows them; and the signs that it shows too few.

A parser's tree may be wrong, and no tree says what a pronoun stands for. So every other word that
has the noun's value must be seen to have it from elsewhere, or the item is given up.
"""

import re

from agreebase.ingest.derived.base import CannotDeriveError, Stimulus
from agreebase.ingest.languages.french import QUE, is_invariable
from agreebase.ingest.languages.morphology import analyse, fits, is_finite
from agreebase.ingest.languages.spelling import word_set
from agreebase.records import NOUNS, Token

_MAY_AGREE = "another word may agree with the controller"
_QUANTIFIED = "a numeral or a quantifier fixes the controller's number"

_HAVE = word_set("avoir haber avere haver ter avea haben hebben have")
_WITH_INVARIABLE_BEEN = word_set("ca es fr pt ro")
_RELATIVE_WORDS = word_set("that who which qui que qu' qu’ dont où")
_QUANTIFIERS = word_set(
    "tous toutes chacun chacune ensemble uns unes plusieurs nombreux nombreuses divers diverses "
    "différents différentes innombrables multiples quelques certains certaines rares "
    "all both each together many several few various numerous multiple different "
    "todos todas ambos ambas varios varias diversos diversas numerosos numerosas muchos muchas "
    "distintos distintas diferentes juntos juntas demás sí "
    "alle beide viele mehrere einige zahlreiche verschiedene все оба обе многие"
)
_TAKE_PLURALS = word_set("parmi entre among between zwischen среди между")
_PARTS_AND_AMOUNTS = re.compile(
    r"une?|plupart|nombre|foule|série|partie|quantité|multitude|liste|suite|tas|moitié|reste|ensemble"
    r"|\w+aine|milliers?|millions?|sorte|espèce|genre|collection|groupe|bande|troupe|paquet|somme"
    r"|uno|una|mayoría|parte|serie|conjunto|grupo|número|resto|one|lot|number|couple|kind|sort"
)
_THIRD_PERSONS = {
    "Sing": word_set(
        "il elle le la l' lui -il -elle -t-il -t-elle celui celle he she it him her "
        "él ella éste ésta este esta"
    ),
    "Plur": word_set(
        "ils elles les eux leur -ils -elles ceux celles they them "
        "ellos ellas éstos éstas estos estas"
    ),
}
_GENDER_OF_PRONOUN = dict.fromkeys(word_set("il ils le eux -il -ils -t-il celui ceux"), "Masc") | (
    dict.fromkeys(word_set("elle elles la -elle -elles -t-elle celle celles"), "Fem")
)
_POSSESSIVES = {
    "Sing": word_set("son sa ses his her its sein seine seinen seinem seiner ihr ihre ihren ihrer"),
    "Plur": word_set("leur leurs their ihr ihre ihren ihrem ihrer"),
}
"""By the number of the possessor."""


def plain(word: Token) -> str:
    """Return a word's form in lower case, with a straight apostrophe."""
    return word.form.lower().replace("’", "'")


class AgreeingWords:
    """Finds all that must change with an item's controller.

    Args:
        source: The item, whose sentence has a tree.
        noun: Its controller.
        language: The language's code.

    Attributes:
        words: The words that agree with the controller, the target among them.

    Raises:
        CannotDeriveError: They cannot be told, or the controller's value is not free to change.
    """

    def __init__(self, source: Stimulus, noun: Token, language: str | None) -> None:
        self._sentence = source.sentence
        self._noun = noun
        self._language = language
        self._feature = source.item.feature or ""
        self._value = source.item.value or ""
        self._clauses: set[Token] = set()
        self.words = {source.target}

        self._check_place()
        self._add_dependents()
        if noun.relation == "nsubj" and noun.head:
            self._add_predicate(self._head(noun))
        if source.item.phenomenon == "object-participle":
            self._add_object_relative(source.target)
        for word in self._sentence.tokens:
            if word != noun and word not in self.words and self._may_agree(word):
                raise CannotDeriveError(_MAY_AGREE, word)

    def _head(self, word: Token) -> Token:
        """Return a word's head, or the word itself if it has none."""
        return self._sentence.word(word.head) if word.head else word

    def _under(self, word: Token, *relations: str) -> list[Token]:
        return self._sentence.dependents(word, *relations)

    def _check_place(self) -> None:
        """Refuse a controller whose value is bound to another word's."""
        noun = self._noun
        head = self._head(noun)
        if noun.relation in ("conj", "appos", "flat", "fixed", "compound"):
            raise CannotDeriveError("the controller is coordinated, or one with another noun", head)
        for other in self._under(noun, "conj", "appos", "flat", "fixed"):
            if other.upos in (*NOUNS, "PRON", "NUM", "X", "DET", "ADP"):
                raise CannotDeriveError(
                    "the controller is coordinated, or one with another noun", other
                )
        if self._under(noun, "cop", "nsubj") or noun.relation == "xcomp":
            raise CannotDeriveError("the controller is a predicate")
        if noun.relation == "nsubj" and self._under(noun, "case"):
            raise CannotDeriveError("the controller is a subject with a preposition")
        for word in (head, *self._under(head, "aux")):
            layers = re.findall(r"\[(\w+)\]", word.feats or "")
            if word != noun and any(one != "psor" or noun.relation == "nmod" for one in layers):
                raise CannotDeriveError("its head agrees with several words", word)
        if self._feature != "number":
            return
        for word in self._under(noun, "nummod", "amod", "det", "case", "nmod", "compound"):
            is_numeral = word.relation == "nummod" or (
                word.upos == "NUM" and word.relation != "nmod"
            )
            if is_numeral or plain(word) in _QUANTIFIERS | _TAKE_PLURALS:
                raise CannotDeriveError(_QUANTIFIED, word)
        is_part = head.upos in ("PRON", "NUM", "ADV", "ADJ", "DET") and noun.relation == "nmod"
        if is_part or (head != noun and _PARTS_AND_AMOUNTS.fullmatch(plain(head))):
            raise CannotDeriveError(_QUANTIFIED, head)

    def _add_dependents(self) -> None:
        for word in self._under(self._noun, "det", "amod", "acl", "conj", "appos", "advcl"):
            pronouns = self._relative_pronouns(word)
            if pronouns:
                self._add_relative_clause(word)
            elif word.relation == "det":
                self.words.add(word)
            elif word.upos == "ADJ" or _is_participle(word):
                if not self._under(word, "nsubj", "mark", "aux"):
                    self._add_predicate(word)
            elif word.relation == "amod":
                raise CannotDeriveError(_MAY_AGREE, word)

    def _relative_pronouns(self, clause: Token) -> list[Token]:
        if clause.relation not in ("acl", "conj"):
            return []
        return [
            word
            for word in self._under(clause, "nsubj", "obj", "iobj", "obl", "nmod")
            if word.position < clause.position and _is_relative(word)
        ]

    def _add_relative_clause(self, clause: Token) -> None:
        for pronoun in self._relative_pronouns(clause):
            if plain(pronoun) not in _RELATIVE_WORDS and pronoun.values(self._feature):
                self.words.add(pronoun)
            self.words.update(self._under(pronoun, "det"))
            if pronoun.relation == "nsubj":
                self._add_predicate(clause)
            elif self._language == "fr" and plain(pronoun) in QUE:
                self._add_object_relative(clause)
        for conjunct in self._under(clause, "conj"):
            self._add_relative_clause(conjunct)

    def _add_object_relative(self, clause: Token) -> None:
        """Add a French participle after *que* and *avoir*, and those that share its object."""
        self._clauses.add(clause)
        if _is_participle(clause) and clause not in self.words:
            if is_invariable(clause.form) or self._under(clause, "xcomp", "ccomp"):
                raise CannotDeriveError(_MAY_AGREE, clause)
            self.words.add(clause)
        for word in self._under(clause, "xcomp", "advcl"):
            if word.upos in ("ADJ", "NOUN") or (
                _is_participle(word) and not self._under(word, "aux")
            ):
                raise CannotDeriveError(_MAY_AGREE, word)
        for conjunct in self._under(clause, "conj"):
            if self._relative_pronouns(conjunct):
                self._add_relative_clause(conjunct)
            elif _is_participle(conjunct) and not self._under(conjunct, "obj", "nsubj"):
                if self._under(conjunct, "aux"):
                    raise CannotDeriveError(_MAY_AGREE, conjunct)
                self._add_object_relative(conjunct)

    def _add_predicate(self, head: Token, *, has_have: bool = False) -> None:
        """Add the words of a clause that agree with its subject, and those of its conjuncts."""
        self._clauses.add(head)
        auxiliaries = self._under(head, "aux", "cop")
        if auxiliaries or is_finite(head):
            has_have = bool(auxiliaries) and all(one.lemma in _HAVE for one in auxiliaries)
        has_have |= self._follows_have(head)
        is_nominal = head.upos in (*NOUNS, "PRON", "NUM", "DET") or self._under(head, "det")
        if is_nominal and not self._under(head, "case"):
            raise CannotDeriveError("the predicate is a noun", head)
        if self._under(head, "mark") and head.upos == "ADJ" and not auxiliaries:
            raise CannotDeriveError(_MAY_AGREE, head)
        has_inflected_been = self._language not in _WITH_INVARIABLE_BEEN
        for word in (head, *auxiliaries):
            is_adjectival = word.upos == "ADJ" or (_is_participle(word) and word.upos != "AUX")
            if (
                is_finite(word)
                or (is_adjectival and not has_have)
                or (word.upos == "AUX" and has_inflected_been and word.values("gender"))
            ):
                self.words.add(word)

        for word in self._under(head, "expl", "nsubj"):
            is_pronoun = plain(word) in _THIRD_PERSONS["Sing"] | _THIRD_PERSONS["Plur"]
            if word == self._noun or _is_relative(word):
                continue
            if word.relation == "nsubj" or is_pronoun or plain(word) in ("c'", "ce", "-ce"):
                raise CannotDeriveError("a pronoun stands in for the subject", word)
        # An infinitive may have an object for its subject, and in Spanish a dative: le hace caer.
        objects = self._under(head, "obj")
        if self._language == "es":
            datives = [one for one in self._under(head, "iobj", "obl") if one.upos == "PRON"]
            objects = [*objects, *datives]
        has_object = any(not _is_reflexive(word) for word in objects)
        for word in self._under(head, "xcomp"):
            if not has_object and not self._under(word, "case"):
                self._add_predicate(word)
        for word in self._under(head, "conj"):
            is_verb_after_adjective = head.relation in ("amod", "acl") and not auxiliaries
            if is_verb_after_adjective and is_finite(word) and not is_finite(head):
                raise CannotDeriveError(_MAY_AGREE, word)
            if not self._under(word, "nsubj", "csubj") and not self._has_dummy_subject(word):
                self._add_predicate(word, has_have=has_have)

    def _follows_have(self, word: Token) -> bool:
        """Return whether a word comes just after the infinitive *have*, whatever its tree says."""
        return word.position > 1 and plain(self._sentence.word(word.position - 1)) in _HAVE

    def _has_dummy_subject(self, clause: Token) -> bool:
        return any(not _is_reflexive(word) for word in self._under(clause, "expl"))

    def _may_agree(self, word: Token) -> bool:
        """Return whether a word that is not known to agree with the controller may yet do so."""
        noun = self._noun
        form = plain(word)
        is_subject = noun.relation == "nsubj"
        if form in _QUANTIFIERS and self._feature == "number":
            return self._head(word) in self._clauses and word.relation != "obj"
        is_determiner = word.upos in ("DET", "PRON") and word.relation in ("det", "nmod")
        if is_determiner and form in _POSSESSIVES.get(self._value, ()):
            return word.position > noun.position and (is_subject or self._value == "Plur")
        if word.upos == "PRON" and not _is_relative(word):
            return self._may_stand_for_noun(word)
        if self._is_conjoined_to_agreeing(word):
            return True
        if self._value not in word.values(self._feature) or word.value("person") in ("1", "2"):
            return False
        if not fits(analyse(word.feats).marks, _without_case(noun)):
            return False
        if is_finite(word):
            return not self._has_other_subject(word)
        if word.upos == "ADJ" or (_is_participle(word) and word.upos != "AUX"):
            return not self._has_other_noun(word)
        is_in_group = noun.position - word.position == 1 or self._head(word) in self.words
        return word.upos == "DET" and is_in_group

    def _is_conjoined_to_agreeing(self, word: Token) -> bool:
        """Return whether a word stands as *couverte* does in *applaudie et couverte*."""
        if word.position < 3 or word.upos not in ("ADJ", "VERB", "NOUN") or word in self._clauses:
            return False
        conjunction = self._sentence.word(word.position - 1)
        return conjunction.upos == "CCONJ" and self._sentence.word(word.position - 2) in self.words

    def _may_stand_for_noun(self, pronoun: Token) -> bool:
        noun = self._noun
        form = plain(pronoun)
        clause = self._head(pronoun)
        if _is_reflexive(pronoun):
            return clause in self._clauses and form.endswith(("self", "selves"))
        number = noun.agreeing_value("number") or ""
        is_personal = pronoun.value("prontype") == "Prs" and pronoun.value("person") == "3"
        has_number = is_personal and number in pronoun.values("number")
        if form not in _THIRD_PERSONS.get(number, ()) and not has_number:
            return False
        gender = _GENDER_OF_PRONOUN.get(form) or pronoun.value("gender")
        if gender and noun.values("gender") and gender not in noun.values("gender"):
            return False
        # In the noun's own clauses, a subject is someone else: le livre qu'il a lu.
        is_own_subject = pronoun.relation in ("nsubj", "expl") and clause in self._clauses
        return pronoun.position > noun.position and not is_own_subject

    def _clause_of(self, word: Token) -> Token:
        return self._head(word) if word.relation in ("aux", "cop") else word

    def _has_other_subject(self, word: Token) -> bool:
        """Return whether a verb or a predicate has its value from a subject of its own."""
        clause = self._clause_of(word)
        if self._under(clause, "csubj") or self._has_dummy_subject(clause):
            return True
        subjects = self._under(clause, "nsubj")
        if self._language == "fr":  # Que is no subject, whatever a parser says.
            subjects = [one for one in subjects if plain(one) not in QUE]
        if not subjects:
            group = [self._noun, *self._under(self._noun, "det", "amod")]
            is_just_before = clause.position + 1 == min(one.position for one in group)
            if is_just_before and clause.relation not in ("conj", "xcomp"):
                return False
            head = self._head(clause)
            if clause.relation in ("conj", "xcomp") and head.position < clause.position:
                return head not in self._clauses and self._has_other_subject(head)
            return clause.position < self._noun.position and self._head(self._noun) != clause
        subject = subjects[-1]
        if _is_relative(subject):
            if subject.position < self._noun.position:
                return True
            # Only the noun just before it is surely its antecedent.
            subject = self._head(clause)
            between = self._sentence.between(subject.position, subjects[-1].position)
            is_near = all(one.upos == "ADJ" for one in between)
            if not is_near or subject.upos not in (*NOUNS, "PRON"):
                return False
        if subject == self._noun:
            return False
        is_coordinated = bool(self._under(subject, "conj"))
        has_preposition = subject == subjects[-1] and self._under(subject, "case")
        has_value = self._value in (subject.values(self._feature) or [self._value])
        return (has_value or is_coordinated) and not has_preposition

    def _has_other_noun(self, word: Token) -> bool:
        """Return whether an adjective or a participle has its value from another noun, or none."""
        auxiliaries = self._under(word, "aux", "cop")
        has_have = auxiliaries and all(one.lemma in _HAVE for one in auxiliaries)
        if has_have or self._follows_have(word):
            objects = [one for one in self._under(word, "obj", "mark") if plain(one) in QUE]
            follows_noun = objects and objects[0].position > self._noun.position
            return not (follows_noun and self._language == "fr")
        if auxiliaries or self._under(word, "nsubj"):
            return self._has_other_subject(word)
        if self._under(word, "det"):
            return self._head(word) != self._noun
        head = self._head(word)
        if head == self._noun or head in self._clauses or head in self.words:
            return word.relation == "advmod"
        if head.upos in (*NOUNS, "PRON"):
            is_far = word.position - head.position > 3 and word.position > self._noun.position
            return fits(analyse(word.feats).marks, analyse(head.feats).marks) and not is_far
        if word.relation == "conj" and head.position < word.position:
            return self._has_other_noun(head)
        is_before = word.position < self._noun.position - 3 and head != self._head(self._noun)
        return is_before or (word.relation == "xcomp" and self._has_other_subject(word))


def _without_case(noun: Token) -> dict[str, frozenset[str]]:
    marks = analyse(noun.feats).marks
    return {name: marks[name] for name in ("number", "gender") if name in marks}


def _is_participle(word: Token) -> bool:
    """Return whether a word is a participle that could agree, as French *aimant* could not."""
    if word.value("verbform") != "Part" or is_finite(word):
        return False
    return word.value("tense") != "Pres" or bool(word.values("number"))


def _is_relative(word: Token) -> bool:
    return "Rel" in (word.feats or "") or plain(word) in _RELATIVE_WORDS


def _is_reflexive(word: Token) -> bool:
    return bool(word.value("reflex")) or plain(word) in ("se", "s'", "sich", "się")
