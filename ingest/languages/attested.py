"""The forms that treebanks attest. Their tags have slips, so a form counts by how often it is seen."""

from collections import Counter, defaultdict
from collections.abc import Callable
from difflib import SequenceMatcher

import regex

from agreebase.ingest.languages.morphology import Inflection, Marks, analyse, fits, is_finite
from agreebase.ingest.languages.neighbours import written_before
from agreebase.records import NOUNS, Sentence, Token

_LETTERS = regex.compile(r"[\p{L}\p{M}]+(?:-[\p{L}\p{M}]+)*")
_NO_SLIP = 0.25
"""A form that is this common, beside the one that it is compared with, is not taken for a slip of the tagger."""


class Attested:
    def __init__(self, language: str | None) -> None:
        self._language = language
        self._forms: dict[tuple[str, str], Counter[tuple[str, str | None]]] = defaultdict(Counter)
        """By lemma and kind of word: how often each form has each set of features."""
        self._controllers: dict[tuple[str, str | None], Counter[str | None]] = defaultdict(Counter)

    def add(self, sentence: Sentence) -> None:
        for word in sentence.tokens:
            if (
                not word.feats
                or word.value("typo")
                or word.value("abbr")
                or not _LETTERS.fullmatch(word.form)
            ):
                continue
            if word.upos in (*NOUNS, "PRON"):
                self._controllers[word.form.lower(), word.upos][word.feats] += 1
            if written_before(self._language, sentence, word) is not None:
                self._forms[_lexeme(word)][word.form.lower(), word.feats] += 1

    def form(self, asked: Inflection, is_usable: Callable[[str], bool]) -> str | None:
        """Where the tags leave a choice, the nearest in spelling; unless that is nearer to another right form."""
        form = asked.word.form.lower()
        right = self._shares(
            asked, lambda marks: asked.key in marks and fits(marks, asked.place), is_usable
        )
        wrong = self._shares(asked, asked.is_answered_by, is_usable)
        ranked = sorted(
            (_distance(form, other), -share, other)
            for other, share in wrong.items()
            if share >= _NO_SLIP * right.get(form, 1)
        )
        if not ranked or (len(ranked) > 1 and ranked[0][:2] == ranked[1][:2]):
            return None
        distance, _, found = ranked[0]
        rivals = (
            other
            for other, share in right.items()
            if share >= _NO_SLIP * wrong[found] and other != found
        )
        rivals = (other for other in rivals if other.casefold() != form.casefold())
        return None if any(_distance(other, found) < distance for other in rivals) else found

    def _shares(
        self,
        asked: Inflection,
        is_wanted: Callable[[Marks], bool],
        is_usable: Callable[[str], bool],
    ) -> dict[str, float]:
        """The forms of one cell. Those that mark all that the word does go before those with fewer tags."""
        own, full, partial = analyse(asked.word.feats), Counter[str](), Counter[str]()
        for (form, feats), n in self._forms.get(_lexeme(asked.word), {}).items():
            marks, others = analyse(feats)
            if others == own.others and is_wanted(marks) and is_usable(form):
                (full if own.marks.keys() <= marks.keys() else partial)[form] += n
        counts = full or partial
        return {form: n / counts.total() for form, n in counts.items()}

    def is_right(self, asked: Inflection, form: str) -> bool:
        """Whether a form is also used with the right value, in whatever tense or mood."""
        n_right = n_all = 0
        for (other, feats), n in self._forms.get(_lexeme(asked.word), {}).items():
            if other == form and asked.key in (marks := analyse(feats).marks):
                n_right, n_all = n_right + n * fits(marks, asked.place), n_all + n
        return n_right > 0 and n_right >= _NO_SLIP * n_all

    def may_have(self, controller: Token, feature: str, value: str) -> bool:
        """Whether a noun or a pronoun is spelt the same with another value, and in the same case."""
        uses = self._controllers.get((controller.form.lower(), controller.upos), Counter())
        case = {"case": controller.values("case")} if controller.values("case") else {}
        seen = [
            (marks, n) for feats, n in uses.items() if fits(marks := analyse(feats).marks, case)
        ]
        n_other = sum(n for marks, n in seen if value in marks.get(feature, ()))
        return n_other > 1 and n_other >= _NO_SLIP * sum(n for _, n in seen)


def _lexeme(word: Token) -> tuple[str, str]:
    return (word.lemma or word.form).lower(), "finite" if is_finite(word) else word.upos or ""


def _distance(one: str, other: str) -> int:
    """The letters to take out and to put in."""
    n_shared = sum(block.size for block in SequenceMatcher(None, one, other).get_matching_blocks())
    return len(one) + len(other) - 2 * n_shared
