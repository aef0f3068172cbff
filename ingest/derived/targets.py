"""`targets`: other verbs in each context, after Newman et al. (2021)."""

import zlib
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from agreebase.ingest.derived.base import CannotDeriveError, Deriver, Stimulus
from agreebase.ingest.derived.knowledge import Knowledge
from agreebase.ingest.derived.rewriting import fitted, rewritten, with_form, with_target
from agreebase.ingest.languages.elision import onset
from agreebase.ingest.languages.morphology import OPPOSITES, Inflection, analyse, is_finite
from agreebase.ingest.languages.rules import value_of_pair
from agreebase.ingest.languages.spelling import match_case
from agreebase.records import Skip, Token

_PRESENT = "Mood=Ind|Number={}|Person=3|Tense=Pres|VerbForm=Fin"
"""What an untagged verb is replaced by."""


class _Verb(NamedTuple):
    """What may stand for a target, in lower case. With no wrong form, the phenomenon makes one."""

    form: str
    wrong_form: str | None
    lemma: str | None = None


class Targets(Deriver):
    """Takes its verbs from a list; else from a UniMorph lexicon; else from the tagged sentences.

    They come in one seeded order, so that like contexts get the same verbs. The words after the
    target stay, whether or not they suit the new verb.
    """

    needs_cue_first = True

    def __init__(self, knowledge: Knowledge, seed: int) -> None:
        super().__init__(knowledge, seed)
        self._from_lexicon: dict[Hashable, _Verb | None] = {}

    def variants(self, source: Stimulus) -> Iterator[Stimulus]:
        target = source.target
        if source.item.target_end_position != target.position:
            raise CannotDeriveError("the target is several words")
        if target.relation == "aux":
            raise CannotDeriveError("the target is an auxiliary", target)
        if target.upos not in (None, "VERB", "AUX"):
            raise CannotDeriveError("the target is not a verb", target)
        if source.sentence.text[target.char_end :].startswith(("-", "n't", "n’t", "'", "’")):
            raise CannotDeriveError("the target is joined to the next word", target)

        seen = set()
        for verb in self._verbs(source):
            if verb.form not in seen and (variant := self._variant(source, verb)):
                seen.add(verb.form)
                yield variant
        raise CannotDeriveError("no other verb is known in both forms", target)

    def _rank(self, name: str) -> tuple[int, str]:
        return zlib.crc32(f"{name} {self.seed} {name}".encode()), name

    @cached_property
    def _listed(self) -> list[dict[str, str]]:
        return sorted(self.knowledge.listed_verbs, key=lambda forms: self._rank(forms["Plur"]))

    @cached_property
    def _lemmas(self) -> list[str]:
        return sorted(self.knowledge.paradigms.lexicon.lemmas(), key=self._rank)

    def _verbs(self, source: Stimulus) -> Iterator[_Verb]:
        target = source.target
        if self._listed:
            number = self._number_of_finite_verb(source)
            for forms in self._listed:
                yield _Verb(forms[number].lower(), forms[OPPOSITES[number]].lower())
        elif self.knowledge.has_lexicon and (target.upos is None or is_finite(target)):
            yield from self._verbs_of_lexicon(source)
        elif target.upos is None:
            raise CannotDeriveError("it has no tags, and no list or lexicon gives verbs")
        elif source.controller and source.item.feature:
            verb = target._replace(upos="VERB")
            pool = self.knowledge.words_like(source.sentence, verb, "consonant")
            pool = pool + self.knowledge.words_like(source.sentence, verb, "vowel")
            for lexeme in sorted(pool, key=lambda one: self._rank(one.lemma or one.form)):
                yield _Verb(lexeme.form, None, lexeme.lemma)

    def _number_of_finite_verb(self, source: Stimulus) -> str:
        """Return the number of a verb of the third person, and refuse any other target."""
        item = source.item
        target = source.target
        forms = (item.correct_form or "", item.wrong_form or "")
        shown = value_of_pair(self.language, "subject-verb", *forms)
        if target.upos:
            is_verb = is_finite(target)
        else:
            is_verb = bool(shown) or item.phenomenon == "subject-verb"
        controller = source.controller or target
        if not is_verb or {target.value("person"), controller.value("person")} - {None, "3"}:
            raise CannotDeriveError("the target is not known to be a verb of the third person")
        feature, value = (item.feature, item.value) if item.value else shown or (None, None)
        if feature not in (None, "number") or value not in ("Sing", "Plur"):
            raise CannotDeriveError("the item is not known to test singular against plural")
        return value

    def _verbs_of_lexicon(self, source: Stimulus) -> Iterator[_Verb]:
        number = self._number_of_finite_verb(source)
        target = source.target
        # An English past has one form for both numbers, but for was and were.
        is_own_tense = target.upos and self.language != "en"
        feats = target.feats if is_own_tense else _PRESENT.format(number)
        for lemma in self._lemmas:
            key = (lemma, feats, number)
            if key not in self._from_lexicon:
                self._from_lexicon[key] = self._inflected(
                    Token(0, "", 0, 0, lemma, "VERB", feats), number
                )
            if verb := self._from_lexicon[key]:
                yield verb

    def _inflected(self, verb: Token, number: str) -> _Verb | None:
        """Return a lemma's two forms. The lexicon must list one, and a rule may give the other."""
        paradigms = self.knowledge.paradigms

        def asking(form: str, wanted: str) -> Inflection:
            marks = {**analyse(verb.feats).marks, "number": frozenset([OPPOSITES[wanted]])}
            return Inflection(verb._replace(form=form), marks, "number", wanted)

        wrong_number = OPPOSITES[number]
        right = paradigms.lexicon.form(asking("", number), str.isalpha)
        wrong = paradigms.lexicon.form(asking("", wrong_number), str.isalpha)
        if right and not wrong:
            wrong = paradigms.form(asking(right, wrong_number))
        elif wrong and not right:
            right = paradigms.form(asking(wrong, number))
        if not (right and wrong) or paradigms.is_right(asking(right, wrong_number), wrong):
            return None
        return _Verb(right, wrong, verb.lemma)

    def _variant(self, source: Stimulus, verb: _Verb) -> Stimulus | None:
        """Return the item with this verb, or None if its two forms cannot both stand there."""
        target = source.target
        word = with_form(target, verb.form)._replace(lemma=verb.lemma)
        if target.upos:
            word = word._replace(upos="VERB")
        if verb.wrong_form and target.feats and (self._listed or self.language == "en"):
            word = word._replace(feats=_PRESENT.format(self._number_of_finite_verb(source)))
        try:
            changed = fitted(source.sentence, {target.position: word}, self.language)
            sentence = rewritten(source.sentence, changed, self.knowledge)
        except CannotDeriveError:
            return None
        if verb.wrong_form is None:
            found = self.knowledge.contrast(sentence, source.item)
            return None if isinstance(found, Skip) else with_target(source, sentence, found[1])

        begin_alike = onset(self.language, verb.form) == onset(self.language, verb.wrong_form)
        if verb.form == verb.wrong_form or (self.language == "fr" and not begin_alike):
            return None
        return with_target(source, sentence, match_case(verb.wrong_form, target.form))
