"""What a treebank shows of its language: which forms it has, and which agreements it makes.

Its tags have slips, so everything here goes by how often it is seen.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from difflib import SequenceMatcher
from typing import NamedTuple

import regex
from scipy.special import betaincinv

from agreebase.ingest.languages.morphology import Inflection, Marks, analyse, fits, is_finite
from agreebase.ingest.languages.spelling import written_prefix
from agreebase.records import NOUNS, Sentence, Token

_LETTERS = regex.compile(r"[\p{L}\p{M}]+(?:-[\p{L}\p{M}]+)*")
_LEAST_SHARE = 0.25
"""A form that is this common, beside the one that it is compared with, is no slip of the tagger."""
_LEAST_MARKED_SHARE = 0.04
"""Slips may give a feature to both words of this share of the links."""
_LEAST_DISAGREEMENTS = 3
_SHARE_OF_SLIPS = 0.15
"""The share of disagreements that tags and typing may account for."""


class AttestedForms:
    """The forms that a treebank has of each word, with their features."""

    def __init__(self, language: str | None) -> None:
        self._language = language
        # By lexeme: how often each form has each set of features.
        self._forms: dict[tuple[str, str], Counter[tuple[str, str | None]]] = defaultdict(Counter)
        # By the form and the tag of a noun or a pronoun: how often it has each set of features.
        self._controllers: dict[tuple[str, str | None], Counter[str | None]] = defaultdict(Counter)

    def add(self, sentence: Sentence) -> None:
        """Count a sentence's words, but for misspellings and abbreviations."""
        for word in sentence.tokens:
            if not word.feats or word.value("typo") or word.value("abbr"):
                continue
            if not _LETTERS.fullmatch(word.form):
                continue
            if word.upos in (*NOUNS, "PRON"):
                self._controllers[word.form.lower(), word.upos][word.feats] += 1
            if written_prefix(self._language, sentence, word) is not None:
                self._forms[_lexeme(word)][word.form.lower(), word.feats] += 1

    def form(self, asked: Inflection, is_usable: Callable[[str], bool]) -> str | None:
        """Return the usable form that is asked for, in lower case, or None if none is sure.

        Where the tags leave a choice, it is the nearest in spelling to the word's own form, unless
        it is nearer still to another right form.
        """
        form = asked.word.form.lower()
        right_shares = self._shares(
            asked.word,
            lambda marks: asked.feature in marks and fits(marks, asked.right_marks),
            is_usable,
        )
        wrong_shares = self._shares(asked.word, asked.is_answered_by, is_usable)
        least_share = _LEAST_SHARE * right_shares.get(form, 1)
        ranked = sorted(
            (_distance(form, candidate), -share, candidate)
            for candidate, share in wrong_shares.items()
            if share >= least_share
        )
        is_tie = len(ranked) > 1 and ranked[0][:2] == ranked[1][:2]
        if not ranked or is_tie:
            return None

        distance, _, nearest = ranked[0]
        for rival, share in right_shares.items():
            if rival == nearest or rival.casefold() == form.casefold():
                continue
            is_common = share >= _LEAST_SHARE * wrong_shares[nearest]
            if is_common and _distance(rival, nearest) < distance:
                return None
        return nearest

    def _shares(
        self, word: Token, is_wanted: Callable[[Marks], bool], is_usable: Callable[[str], bool]
    ) -> dict[str, float]:
        """Return the forms of one cell of a word's paradigm, each with its share of the uses.

        Those that mark every feature that the word does go before those with fewer tags.
        """
        analysis = analyse(word.feats)
        fully_marked = Counter[str]()
        partly_marked = Counter[str]()
        for (form, feats), n_uses in self._forms.get(_lexeme(word), {}).items():
            marks, others = analyse(feats)
            if others == analysis.others and is_wanted(marks) and is_usable(form):
                counts = fully_marked if analysis.marks.keys() <= marks.keys() else partly_marked
                counts[form] += n_uses
        counts = fully_marked or partly_marked
        return {form: n_uses / counts.total() for form, n_uses in counts.items()}

    def is_right(self, asked: Inflection, form: str) -> bool:
        """Return whether a form is also used with the right value, in whatever tense or mood."""
        n_right = 0
        n_all = 0
        for (attested, feats), n_uses in self._forms.get(_lexeme(asked.word), {}).items():
            if attested != form:
                continue
            marks = analyse(feats).marks
            if asked.feature in marks:
                n_all += n_uses
                if fits(marks, asked.right_marks):
                    n_right += n_uses
        return n_right > 0 and n_right >= _LEAST_SHARE * n_all

    def may_have(self, controller: Token, feature: str, value: str) -> bool:
        """Return whether a noun or a pronoun is spelt the same with another value, in its case."""
        cases = controller.values("case")
        same_case = {"case": cases} if cases else {}
        uses = self._controllers.get((controller.form.lower(), controller.upos), Counter())
        n_with_value = 0
        n_all = 0
        for feats, n_uses in uses.items():
            marks = analyse(feats).marks
            if fits(marks, same_case):
                n_all += n_uses
                if value in marks.get(feature, ()):
                    n_with_value += n_uses
        return n_with_value > 1 and n_with_value >= _LEAST_SHARE * n_all


def _lexeme(word: Token) -> tuple[str, str]:
    """Return a word's lemma and its kind. All finite verbs are of one kind, auxiliaries too."""
    kind = "finite" if is_finite(word) else word.upos or ""
    return (word.lemma or word.form).lower(), kind


def _distance(one: str, other: str) -> int:
    """Count the letters to take out and to put in, to turn one word into the other."""
    n_shared = sum(block.size for block in SequenceMatcher(None, one, other).get_matching_blocks())
    return len(one) + len(other) - 2 * n_shared


class Setting(NamedTuple):
    """A kind of agreement whose instances are counted together.

    `value`, `is_pronoun`, `person` and `number` are the controller's. Its number matters to other
    features too: Arabic's masculine plurals take a feminine, and its singulars do not.
    """

    phenomenon: str
    feature: str
    value: str
    is_controller_first: bool
    is_pronoun: bool
    person: str | None
    number: str | None


class Usage:
    """How often a treebank makes each agreement. Where it often does not, no form is an error."""

    def __init__(self) -> None:
        # By setting, and by setting and controller's lemma: how many agree, and how many do not.
        self._agrees: dict[Setting | tuple[Setting, str], Counter[bool]] = defaultdict(Counter)
        # By phenomenon and feature: how many links mark it on both words, and how many do not.
        self._is_marked: dict[tuple[str, str], Counter[bool]] = defaultdict(Counter)

    def count(self, setting: Setting, lemma: str, *, agrees: bool) -> None:
        """Count one agreement or disagreement, whose controller has this lemma."""
        self._agrees[setting][agrees] += 1
        self._agrees[setting, lemma][agrees] += 1

    def count_link(self, phenomenon: str, feature: str, *, is_marked: bool) -> None:
        """Count one link, and whether both of its words are marked for the feature."""
        self._is_marked[phenomenon, feature][is_marked] += 1

    def has_seen(self, phenomenon: str, feature: str) -> bool:
        """Return whether any link was counted for this phenomenon and feature."""
        return bool(self._is_marked[phenomenon, feature])

    def shows(self, phenomenon: str, feature: str) -> bool:
        """Return whether both words have the feature more often than slips would give it them."""
        links = self._is_marked[phenomenon, feature]
        return links[True] > _LEAST_MARKED_SHARE * links.total()

    def is_optional(self, setting: Setting, lemma: str | None = None) -> bool:
        """Return whether disagreements are surely commoner than slips.

        Args:
            setting: The kind of agreement.
            lemma: Count only the controllers of this lemma. With None, count all.
        """
        agrees = self._agrees.get((setting, lemma) if lemma else setting, Counter())
        if agrees[False] < _LEAST_DISAGREEMENTS:
            return False
        # The lower end of the 95% Clopper-Pearson interval of their share.
        least_share = betaincinv(agrees[False], agrees[True] + 1, 0.025)
        return bool(least_share > _SHARE_OF_SLIPS)

    def describe(self, setting: Setting) -> str:
        """Say how many of a setting's controllers disagree, as the detail of a skipped item."""
        agrees = self._agrees[setting]
        return f"{agrees[False]:,} of {agrees.total():,} such controllers take another value"
