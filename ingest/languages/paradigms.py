"""What is known of a language's words: from lexicons, from rules, and as treebanks attest them."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from agreebase.ingest.languages import OPPOSITES, rules
from agreebase.ingest.languages.attested import Attested
from agreebase.ingest.languages.case import match_case
from agreebase.ingest.languages.morphology import Inflection, analyse
from agreebase.ingest.languages.neighbours import Neighbours
from agreebase.ingest.languages.unimorph import Lexicon
from agreebase.ingest.languages.usage import Usage
from agreebase.ingest.readers.source import Source
from agreebase.records import Sentence, Token

_USUAL_VALUES = {"number": {"Sing", "Plur"}, "gender": {"Masc", "Fem"}, "person": {"1", "2", "3"}}


class Paradigms:
    def __init__(
        self,
        language: str | None,
        sentences: Iterable[Sentence] = (),
        lexicon: Source | None = None,
    ) -> None:
        self.language = language
        self.lexicon, self.neighbours, self.usage = Lexicon(), Neighbours(language), Usage()
        self._attested = Attested(language)
        self._feats: set[str | None] = set()
        self._values: dict[str, set[str]] = defaultdict(set)
        for sentence in sentences:
            self.attest(sentence)
        if lexicon:
            self.lexicon.read(lexicon)

    def attest(self, sentence: Sentence) -> None:
        self._attested.add(sentence)
        self.neighbours.add(sentence)
        for feats in {word.feats for word in sentence.tokens} - self._feats:
            self._feats.add(feats)
            for name, values in analyse(feats).marks.items():
                self._values[name.partition("[")[0]] |= values

    def values(self, feature: str) -> set[str]:
        """Those that a wrong form may have."""
        return (
            self._values[feature] | _USUAL_VALUES.get(feature, set()) | self.lexicon.values[feature]
        )

    def form(
        self, asked: Inflection, is_usable: Callable[[str], bool] = lambda _: True
    ) -> str | None:
        """In lower case, from the first source that has it. It may be the word's own, and is never made up."""
        if listed := self.lexicon.form(asked, is_usable):
            return listed
        if made := rules.inflected(self.language, asked):
            return made if is_usable(made) else None
        return self._attested.form(asked, is_usable)

    def is_right(self, asked: Inflection, form: str) -> bool:
        """Whether the form with the wrong value is also a form with the right one."""
        if rules.is_also_right(self.language, asked, form) or self.lexicon.is_right(asked, form):
            return True
        # A rule is surer than a treebank's tags.
        return rules.inflected(self.language, asked) != form and self._attested.is_right(
            asked, form
        )

    def may_have(self, controller: Token, feature: str, value: str) -> bool:
        """Whether the controller is spelt the same with this other value."""
        return any(
            own.may_have(controller, feature, value) for own in (self.lexicon, self._attested)
        )

    def other_number(self, verb: Token, gender: str | None) -> str | None:
        """`gender` is the subject's: a Russian past has one in the singular, though not in the plural."""
        number = verb.value("number")
        if number not in ("Sing", "Plur"):
            return None
        subject = {"person": frozenset("3")} | ({"gender": frozenset([gender])} if gender else {})
        form = self.form(
            Inflection(verb, {**subject, **analyse(verb.feats).marks}, "number", OPPOSITES[number])
        )
        return form and match_case(form, verb.form)
