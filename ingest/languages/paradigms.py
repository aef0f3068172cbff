"""What is known of a language's words: from lexicons, from rules, and from treebanks."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from agreebase.ingest.languages import rules
from agreebase.ingest.languages.morphology import Inflection, analyse
from agreebase.ingest.languages.spelling import Neighbours
from agreebase.ingest.languages.treebank import AttestedForms, Usage
from agreebase.ingest.languages.unimorph import Lexicon
from agreebase.records import Sentence, Token

if TYPE_CHECKING:
    from agreebase.ingest.readers.source import Source

_USUAL_VALUES = {"number": {"Sing", "Plur"}, "gender": {"Masc", "Fem"}, "person": {"1", "2", "3"}}


class Paradigms:
    """The forms of one language's words. A phenomenon asks it for an item's wrong form.

    Args:
        language: The language's ISO 639 code, or None if it is not known.
        sentences: Tagged sentences whose forms it learns. `attest` adds more.
        lexicon: A UniMorph file.

    Attributes:
        language: As given.
        lexicon: The forms that were read from UniMorph files.
        neighbours: Says whether a form can be written in a word's place.
        usage: How often the treebank makes each agreement. `Phenomenon.survey` fills it.
    """

    def __init__(
        self,
        language: str | None,
        sentences: Iterable[Sentence] = (),
        lexicon: "Source | None" = None,
    ) -> None:
        self.language = language
        self.lexicon = Lexicon(language)
        self.neighbours = Neighbours(language)
        self.usage = Usage()
        self._attested = AttestedForms(language)
        self._seen_feats: set[str | None] = set()
        self._attested_values: dict[str, set[str]] = defaultdict(set)
        for sentence in sentences:
            self.attest(sentence)
        if lexicon:
            self.lexicon.read(lexicon)

    def attest(self, sentence: Sentence) -> None:
        """Learn the forms, the contractions and the features' values of a tagged sentence."""
        self._attested.add(sentence)
        self.neighbours.add(sentence)
        for feats in {word.feats for word in sentence.tokens} - self._seen_feats:
            self._seen_feats.add(feats)
            for name, values in analyse(feats).marks.items():
                feature = name.partition("[")[0]
                self._attested_values[feature] |= values

    def values(self, feature: str) -> set[str]:
        """Return the values of a feature that a wrong form may have in this language."""
        usual = _USUAL_VALUES.get(feature, set())
        return self._attested_values[feature] | usual | self.lexicon.values[feature]

    def form(
        self, asked: Inflection, is_usable: Callable[[str], bool] = lambda _: True
    ) -> str | None:
        """Look a form up in the lexicon, then by the rules, then in the treebank.

        Args:
            asked: The word, and the value to give it.
            is_usable: Says whether a form, in lower case, may be the answer.

        Returns:
            The form in lower case, which may be the word's own. It is None if no source is sure:
            a form is never made up.
        """
        if listed := self.lexicon.form(asked, is_usable):
            return listed
        if by_rule := rules.inflect(self.language, asked):
            return by_rule if is_usable(by_rule) else None
        return self._attested.form(asked, is_usable)

    def is_right(self, asked: Inflection, form: str) -> bool:
        """Return whether the form with the wrong value is also a form with the right one."""
        if rules.is_also_right(self.language, asked, form) or self.lexicon.is_right(asked, form):
            return True
        if rules.inflect(self.language, asked) == form:
            return False  # A rule is surer than a treebank's tags.
        return self._attested.is_right(asked, form)

    def may_have(self, controller: Token, feature: str, value: str) -> bool:
        """Return whether the controller is spelt the same with this other value of a feature."""
        sources = (self.lexicon, self._attested)
        return any(source.may_have(controller, feature, value) for source in sources)
