"""`mirror`: each item beside its twin, whose controller has the other value."""

from collections.abc import Iterator
from dataclasses import replace

from agreebase.ingest.derived.agreeing import AgreeingWords, plain
from agreebase.ingest.derived.base import CannotDeriveError, Deriver, Stimulus
from agreebase.ingest.derived.knowledge import Knowledge
from agreebase.ingest.derived.rewriting import (
    UNSURE_SPELLING,
    fitted,
    rewritten,
    with_form,
    with_target,
    with_value,
)
from agreebase.ingest.languages import french, nominals
from agreebase.ingest.languages.elision import CONTRACTIONS, before_word
from agreebase.ingest.languages.morphology import OPPOSITES, Inflection, analyse, is_finite
from agreebase.ingest.languages.spelling import written_prefix
from agreebase.ingest.phenomena import wrong_forms
from agreebase.ingest.phenomena.measures import with_measures
from agreebase.records import NOUNS, SPELT_ALIKE, Skip, Token

_NO_FORM = "the other form of a word that agrees is not known"
_ONE_NUMBER = "the controller is not used in the other number"
_UNSURE_ARTICLE = "the article may be a preposition, or hold one"
_FEWEST_TELLING_USES = 12
"""A noun that is seen this often, and always in one number, is taken to lack the other."""
_FRENCH_CONTRACTIONS = {"du": "de", "des": "de", "au": "à", "aux": "à"}
"""Parsers leave these as one word."""
_DOUBTS = (
    wrong_forms.ALSO_RIGHT,
    wrong_forms.AMBIGUOUS_CONTROLLER,
    wrong_forms.EITHER_NUMBER,
    wrong_forms.OTHER_CONTROLLER,
)
"""The reasons why a twin's wrong form may be right."""


class Mirror(Deriver):
    """Yields an item as it is, and then its twin. Their forms are each other's."""

    needs = "trees"

    def variants(self, source: Stimulus) -> Iterator[Stimulus]:
        twin = _Flip(source, self.knowledge).twin()
        # Both are measured by the tags, whatever the source's file says of its attractors.
        for stimulus in (source, twin):
            item = replace(stimulus.item, n_attractors=None, attractor_positions=None)
            yield stimulus._replace(item=with_measures(item, stimulus.sentence))


class _Flip:
    """The change of one item's controller to the value of its wrong form."""

    def __init__(self, source: Stimulus, knowledge: Knowledge) -> None:
        item = source.item
        if source.controller is None or item.value is None:
            raise CannotDeriveError("its controller or its value is not known")
        if item.target_end_position != item.target_position:
            raise CannotDeriveError("the target is several words")
        self._source = source
        self._sentence = source.sentence
        self._knowledge = knowledge
        self._language = knowledge.language
        self._noun = source.controller
        self._feature = item.feature or ""
        self._old_value = item.value
        self._value = item.wrong_value or OPPOSITES.get(item.value, "")
        if self._feature not in ("number", "gender") or not self._value:
            raise CannotDeriveError("only a controller's number or gender can be flipped")
        if self._noun.upos not in ("NOUN", "PRON"):
            raise CannotDeriveError("the controller is not a common noun or a pronoun", self._noun)

    def twin(self) -> Stimulus:
        """Return the item with its controller flipped, and all that agrees with it."""
        source = self._source
        target = source.target
        agreeing = AgreeingWords(source, self._noun, self._language).words
        forms = {self._noun: self._form_of_controller()}
        forms.update(self._french_articles(forms[self._noun], agreeing))
        for word in sorted(agreeing - forms.keys() - {target}):
            forms[word] = self._form_of(word)
        self._require_determiner(forms)
        prefix = written_prefix(self._language, self._sentence, target) or ""
        forms[target] = (source.item.wrong_form or "").removeprefix(prefix).lower()

        changed = {}
        for word, form in forms.items():
            changed[word.position] = with_value(with_form(word, form), self._feature, self._value)
        changed = fitted(self._sentence, changed, self._language)
        sentence = rewritten(self._sentence, changed, self._knowledge)
        item = replace(source.item, value=self._value, wrong_value=self._old_value)
        flipped = Stimulus(sentence, item, not source.is_mirrored)
        twin = with_target(flipped, sentence, source.item.correct_form or "")
        self._check(twin)
        return twin

    def _check(self, twin: Stimulus) -> None:
        """Refuse a twin in which the source's form would not be surely wrong, or not fit."""
        source = self._source
        if twin.item.correct_form != source.item.wrong_form:
            raise CannotDeriveError(UNSURE_SPELLING, source.target)
        is_first = source.target.position < self._noun.position
        old_form = source.target.form.lower()
        neighbours = self._knowledge.paradigms.neighbours
        if not neighbours.admit(twin.sentence, twin.target, old_form, precedes_controller=is_first):
            raise CannotDeriveError(UNSURE_SPELLING, source.target)
        cues = slice(None if is_first else source.target.position - 1)
        pairs = zip(source.sentence.tokens[cues], twin.sentence.tokens[cues], strict=True)
        if all(old.form == new.form or old == source.target for old, new in pairs):
            raise CannotDeriveError("no word but the target would show the other value")
        found = self._knowledge.contrast(twin.sentence, twin.item)
        if isinstance(found, Skip) and found.reason in _DOUBTS:
            raise CannotDeriveError(f"in the twin, {found.reason}")

    def _new(self, feature: str) -> str:
        """Return the flipped controller's value of a feature, or "" if it has none."""
        if feature == self._feature:
            return self._value
        of_target = self._source.target.agreeing_value(feature)
        return self._noun.agreeing_value(feature) or of_target or ""

    def _looked_up(self, word: Token) -> str | None:
        """Return a word's form from a lexicon, the rules of wrong forms, or the treebank."""
        marks = dict(analyse(word.feats).marks)
        for feature in ("number", "gender", "person", "animacy"):
            if self._noun.values(feature):
                marks.setdefault(feature, self._noun.values(feature))
        marks[self._feature] = frozenset([self._old_value])
        return self._knowledge.paradigms.form(Inflection(word, marks, self._feature, self._value))

    def _listed(self, word: Token) -> str | None:
        """Return a determiner or a pronoun. If the gender is not known, it must not matter."""
        genders = [self._new("gender")] if self._new("gender") else ["Masc", "Fem"]
        number = self._new("number")
        forms = {nominals.closed_class_form(self._language, word, one, number) for one in genders}
        return forms.pop() if len(forms) == 1 else None

    def _form_of_controller(self) -> str:
        noun = self._noun
        if noun.upos == "PRON":
            has_list = nominals.has_closed_classes(self._language)
            form = self._listed(noun) if has_list and self._language != "en" else None
        elif self._feature == "gender":
            form = self._looked_up(noun)
        else:
            uses = self._knowledge.uses_by_number(noun)
            is_never_seen = not uses[self._value] and uses.total() >= _FEWEST_TELLING_USES
            if is_never_seen or nominals.has_one_number(self._language, noun):
                raise CannotDeriveError(_ONE_NUMBER, noun)
            is_capitalised = noun.position > 1 and noun.form[0].isupper()
            if is_capitalised and self._language != "de":
                raise CannotDeriveError("the controller may be a name", noun)
            form = nominals.in_number(self._language, noun, self._value) or self._looked_up(noun)
        if not form:
            raise CannotDeriveError("the controller's other form is not known", noun)
        self._require_unjoined(noun)
        return form

    def _require_unjoined(self, word: Token) -> None:
        """Refuse a word that is a part of a compound, or has an ending that depends on it."""
        before = self._sentence.text[: word.char_start]
        after = self._sentence.text[word.char_end :]
        is_demonstrative = after.startswith(("-là", "-ci"))
        has_ending = after.startswith(("-", "'", "’")) and not is_demonstrative
        if has_ending or (before.endswith("-") and before[-2:-1].isalpha()):
            raise CannotDeriveError(UNSURE_SPELLING, word)

    def _form_of(self, word: Token) -> str:
        """Return the new form of a word that agrees with the controller."""
        values = word.values(self._feature)
        is_epicene = self._feature == "gender" and not values
        if values and self._old_value not in values:
            raise CannotDeriveError("a word that should agree with the controller does not", word)
        if word.relation == "det" or word.upos in ("DET", "PRON"):
            genders = {word.value("gender"), self._noun.value("gender")}
            if genders == {"Masc", "Fem"}:
                raise CannotDeriveError("the controller's gender is not its determiner's", word)
            if nominals.has_closed_classes(self._language):
                form = self._listed(word)
            else:
                form = self._looked_up(word)
            if not form:
                raise CannotDeriveError("the determiner has no form for the other value", word)
            return form

        form = self._by_rule(word) or self._looked_up(word)
        is_invariable = not values and not self._knowledge.is_usually_marked(word, self._feature)
        if not form and (is_invariable or (is_epicene and is_finite(word))):
            form = word.form.lower()
        if not form:
            raise CannotDeriveError(_NO_FORM, word)
        if form != word.form.lower():
            self._require_unjoined(word)
        return form

    def _by_rule(self, word: Token) -> str | None:
        """Return an adjective or a participle in the other number, where its spelling tells."""
        if is_finite(word) or self._feature != "number":
            return None
        if self._language == "de" and word.relation == "amod":
            determiners = self._sentence.dependents(self._noun, "det")
            if [one.lemma for one in determiners] not in (["der"], ["dieser"]):
                raise CannotDeriveError(_NO_FORM, word)
            marks = (self._new("gender"), self._value, self._new("case"))
            return nominals.german_weak_adjective(word, *marks) if all(marks) else None
        if self._language == "fr" and word.value("verbform") == "Part":
            gender = self._new("gender") or None
            found = french.wrong_participle(
                word.form, "number", number=self._old_value, gender=gender
            )
            if isinstance(found, Skip):
                if found.reason != SPELT_ALIKE:
                    raise CannotDeriveError(_NO_FORM, word)
                return word.form.lower()
            return found[1].lower()
        return nominals.in_number(self._language, word, self._value)

    def _require_determiner(self, forms: dict[Token, str]) -> None:
        """Refuse a bare noun where the language has articles: *dogs bark*, but not *dog barks*."""
        noun = self._noun
        if self._language not in nominals.WITH_ARTICLES or noun.upos != "NOUN":
            return
        determiners = self._sentence.dependents(noun, "det")
        possessors = [
            one for one in self._sentence.dependents(noun, "nmod") if one.deprel == "nmod:poss"
        ]
        has_contraction = any(plain(word) in _FRENCH_CONTRACTIONS for word in forms)
        if self._feature == "number" and not (determiners or possessors or has_contraction):
            raise CannotDeriveError("the controller has no determiner", noun)

    def _french_articles(self, noun_form: str, agreeing: set[Token]) -> dict[Token, str]:
        """Return the articles that may hold a preposition: *du*, *des*, *au*, *aux* and *de*."""
        if self._language != "fr":
            return {}
        forms = {}
        for word in self._sentence.dependents(self._noun, "det", "case"):
            previous = self._sentence.word(word.position - 1) if word.position > 1 else None
            following = self._sentence.word(word.position + 1)
            after_de = previous is not None and plain(previous) in ("de", "d'")
            if word == self._source.target:
                continue
            if plain(word) in ("un", "une") and self._value == "Plur":
                # De and des make de, which would be a word less.
                if after_de:
                    raise CannotDeriveError(_UNSURE_ARTICLE, word)
                is_before_adjective = following != self._noun
                forms[word] = "de" if is_before_adjective else "des"
            elif plain(word) in _FRENCH_CONTRACTIONS and not self._is_indefinite(word, previous):
                is_noun_next = following == self._noun
                if not is_noun_next and following not in agreeing:
                    raise CannotDeriveError(_UNSURE_ARTICLE, word)
                next_form = noun_form if is_noun_next else self._form_of(following)
                forms[word] = self._contracted(word, next_form)
        return forms

    def _is_indefinite(self, article: Token, previous: Token | None) -> bool:
        """Tell *des*, the plural of *un*, from *de les*; or refuse it if its place does not."""
        if plain(article) != "des":
            return False
        is_argument = self._noun.relation in ("nsubj", "obj")
        after_preposition = previous is not None and previous.upos == "ADP"
        after_noun = previous is not None and previous.upos in (*NOUNS, "ADJ")
        if article.upos == "DET" and (after_preposition or is_argument) and not after_noun:
            if self._noun.relation == "obj" and self._knowledge.is_parsed:
                # A parser cannot tell lire des livres from parler des livres.
                raise CannotDeriveError(_UNSURE_ARTICLE, article)
            return True
        if article.upos == "ADP" and after_noun and self._noun.relation == "nmod":
            return False
        raise CannotDeriveError(_UNSURE_ARTICLE, article)

    def _contracted(self, word: Token, next_form: str) -> str:
        """Return a preposition with the flipped article, as the form of one word."""
        article = self._listed(word._replace(form="le"))
        article = article and before_word("fr", article, next_form)
        if not article:
            raise CannotDeriveError(UNSURE_SPELLING, word)
        preposition = _FRENCH_CONTRACTIONS[plain(word)]
        apart = f"{preposition} {article}"
        if "’" in self._sentence.text:
            apart = apart.replace("'", "’")
        return CONTRACTIONS["fr"].get((preposition, article), apart)
