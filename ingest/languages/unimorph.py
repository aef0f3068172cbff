"""UniMorph lexicons, which have a lemma, a form and its tags on each line."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from agreebase.errors import InputError
from agreebase.ingest.languages.dictionary_spelling import (
    as_in_texts,
    diacritics,
    is_form,
    without_diacritics,
)
from agreebase.ingest.languages.morphology import Analysis, Inflection, analyse, fits, is_finite
from agreebase.records import Token

if TYPE_CHECKING:
    from agreebase.ingest.readers.source import Source

_VALUES_OF_TAGS = {
    "number": {"SG": "Sing", "PL": "Plur", "DU": "Dual", "PAUC": "Pauc", "TRI": "Tri"},
    "gender": {"MASC": "Masc", "FEM": "Fem", "NEUT": "Neut"},
    "person": {"1": "1", "2": "2", "3": "3"},
    "animacy": {"HUM": "Hum Anim", "NHUM": "Nhum Inan", "ANIM": "Anim Hum Nhum", "INAN": "Inan"},
    "case": {
        "NOM": "Nom",
        "ACC": "Acc",
        "GEN": "Gen",
        "DAT": "Dat",
        "INS": "Ins",
        "VOC": "Voc",
        "LOC": "Loc",
        "ERG": "Erg",
        "ABS": "Abs",
        "ESS": "Loc Ess",  # The Slavic locative is tagged as an essive.
        "PRT": "Par",
        "ABL": "Abl",
    },
}
"""By feature: UniMorph's tags, each with the values of Universal Dependencies that it covers."""
_MARK_OF_TAG = {
    tag: (feature, frozenset(values.split()))
    for feature, tags in _VALUES_OF_TAGS.items()
    for tag, values in tags.items()
}
_TAG = re.compile(r"(\w+)\(([^()]*)\)|ARG(ABS|ERG|IO)(\w+)|([^;]+)")
"""A tag is nested, as NOM(3,SG); of one of a Basque verb's arguments, as ARGERGSG; or plain."""
_NESTED_CASE = re.compile(r"\b(?!PSS)([A-Z]+)\(([^()]*)\)")
"""On a word that declines, DAT(PL) is its own case and number. PSS(1,SG) is its possessor."""
_DECLINING = {"N", "PROPN", "ADJ", "DET", "ART", "PRO", "NUM"}
_LAYER_OF_ARGUMENT = {
    "NOM": "",
    "ACC": "[obj]",
    "ABS": "[abs]",
    "ERG": "[erg]",
    "DAT": "[dat]",
    "IO": "[dat]",
}
_TAGS_OF_UPOS = {
    "VERB": {"V", "V.PTCP"},
    "AUX": {"V", "AUX", "V.PTCP"},
    "ADJ": {"ADJ", "V.PTCP"},
    "DET": {"DET", "ART", "ADJ", "PRO"},
    "NOUN": {"N"},
}
_TAGS_OF_OTHER_FEATURES = {
    "mood": {"Ind": "IND", "Sub": "SBJV", "Cnd": "COND", "Imp": "IMP"},
    "tense": {"Pres": "PRS", "Past": "PST", "Imp": "PST IPFV", "Fut": "FUT", "Pqp": "PST PRF"},
    "aspect": {"Perf": "PFV", "Imp": "IPFV"},
    "degree": {"Cmp": "CMPR", "Sup": "SPRL"},
    "variant": {"Short": "LGSPEC1"},
    "polarity": {"Neg": "NEG"},
    "voice": {"Pass": "PASS"},
}
_OPTIONAL_TAGS = {"V", "ADJ", "FIN", "IND", "POS", "ACT", "PFV", "IPFV"}
"""Tags that one lexicon has and another leaves out."""
_ASPECTS = {"PFV", "IPFV"}
_NOT_FINITE = {"NFIN", "V.PTCP", "V.CVB", "V.MSDR"}

_Entry = tuple[str, Analysis]
"""A form, and its parsed tags."""
_Series = frozenset[tuple[str, str]]
"""The tags that agreement leaves alone, such as those of the present indicative."""


class Lexicon:
    """The forms that UniMorph files list. Their tags are parsed only when they are looked up.

    Args:
        language: Its ISO 639 code, which says what marks only a dictionary writes.

    Attributes:
        values: By feature, the values that its forms have.
        n_passed_over: How many rows lacked a lemma, tags or a form that is one word.
    """

    def __init__(self, language: str | None) -> None:
        self._language = language
        self.n_passed_over = 0
        self.values: dict[str, set[str]] = defaultdict(set)
        # By lemma: each form, with its tags.
        self._paradigms: dict[str, list[tuple[str, str]]] = defaultdict(list)
        # By form: one of the lemmas that have it, for a treebank that cites its words otherwise.
        self._lemmas: dict[str, str] = {}

    def read(self, source: "Source") -> None:
        """Add the forms of a UniMorph file, as texts spell them, and count its other rows."""
        all_tags = set()
        for number, line in source.filled_lines():
            cells = line.split("\t")
            if len(cells) < 3:
                cause = "a UniMorph line has a lemma, a form and tags, separated by tabs"
                raise InputError(source.path, number, cause, code="bad-lexicon")
            lemma = as_in_texts(cells[0].strip().lower(), self._language)
            form = as_in_texts(cells[1].strip().lower(), self._language)
            tags = sys.intern(cells[2].strip())
            if lemma and tags and is_form(form, lemma, self._language):
                self._paradigms[lemma].append((form, tags))
                self._lemmas[form] = lemma
            else:
                self.n_passed_over += 1
            all_tags.add(tags)

        analyses = [_analyse_tags(tags) for tags in all_tags]
        parts_of_speech = set().union(*_TAGS_OF_UPOS.values())
        if not any(_other_tags(analysis) & parts_of_speech for analysis in analyses):
            cause = "no forms: is this a UniMorph file (lemma, form, tags such as V;PRS;3;SG)?"
            raise InputError(source.path, None, cause, code="bad-lexicon")
        for analysis in analyses:
            for feature, values in analysis.marks.items():
                if len(values) == 1:
                    self.values[feature] |= values

    def lemmas(self) -> list[str]:
        """Return the lemmas that it has forms of."""
        return list(self._paradigms)

    def form(self, asked: Inflection, is_usable: Callable[[str], bool]) -> str | None:
        """Return the usable form that is asked for, if the lexicon has exactly one."""
        entries = list(self._entries(asked.word))
        series = _series_of(asked, entries)
        # A form for the masculine animate goes before one for all the rest.
        by_n_marks = defaultdict(set)
        for form, (marks, others) in entries:
            if others in series and asked.is_answered_by(marks) and is_usable(form):
                by_n_marks[len(marks.keys() & asked.right_marks.keys())].add(form)
        forms = [
            form for form in by_n_marks[max(by_n_marks, default=0)] if self.suits(asked.word, form)
        ]
        return forms[0] if len(forms) == 1 else None

    def suits(self, word: Token, form: str) -> bool:
        """Return whether a form is spelt as the text that has this word would spell it.

        It is not if it has a mark that the lexicon also puts on the word, and the text leaves out.
        """
        own_form = word.form.lower()
        is_plain = all(as_in_texts(one, self._language) == one for one in (form, own_form))
        if not is_plain or not is_form(form, (word.lemma or own_form).lower(), self._language):
            return False
        own_marks = analyse(word.feats).marks
        fitting = {listed for listed, (marks, _) in self._entries(word) if fits(marks, own_marks)}
        if own_form in fitting:
            return True
        letters = without_diacritics(own_form)
        left_out = set()
        for listed in fitting:
            if without_diacritics(listed) == letters:
                left_out |= diacritics(listed) - diacritics(own_form)
        return not left_out & diacritics(form)

    def is_right(self, asked: Inflection, form: str) -> bool:
        """Return whether a form also has the right value, in any tense or mood but the imperative.

        A form with no marks at all is right everywhere.
        """
        for listed, analysis in self._entries(asked.word):
            if listed != form or "IMP" in _other_tags(analysis):
                continue
            marks = analysis.marks
            if not marks or (asked.feature in marks and fits(marks, asked.right_marks)):
                return True
        return False

    def may_have(self, noun: Token, feature: str, value: str) -> bool:
        """Return whether a noun is spelt the same with this other value of a feature."""
        if noun.upos != "NOUN":
            return False
        wanted = {**analyse(noun.feats).marks, feature: frozenset([value])}
        return any(
            form == noun.form.lower() and feature in marks and fits(marks, wanted)
            for form, (marks, _) in self._entries(noun)
        )

    def _entries(self, word: Token) -> Iterator[_Entry]:
        """Yield the forms of a word's paradigm that are of its part of speech and finiteness."""
        lemma = (word.lemma or "").lower()
        if lemma not in self._paradigms:
            lemma = self._lemmas.get(word.form.lower(), "")
        parts_of_speech = _TAGS_OF_UPOS.get(word.upos or "VERB", set())
        is_word_finite = is_finite(word)
        for form, written_tags in self._paradigms.get(lemma, []):
            analysis = _analyse_tags(written_tags)
            tags = _other_tags(analysis)
            is_form_finite = bool(tags & {"V", "AUX"}) and not tags & _NOT_FINITE
            if tags & parts_of_speech and is_form_finite == is_word_finite:
                yield form, analysis


@cache
def _analyse_tags(tags: str) -> Analysis:
    """Parse tags such as `V;PRS;3;SG`, in any order.

    The result's `others` are pairs of a tag and the argument that it is of.
    """
    marks: dict[str, frozenset[str]] = {}
    others = set()
    tags = tags.replace(" ", "")
    if has_nested_case(tags):
        tags = _NESTED_CASE.sub(r"\1;\2", tags)
    for match in _TAG.finditer(tags):
        argument = match[1] or match[3] or ""
        layer = _LAYER_OF_ARGUMENT.get(argument) if argument else ""
        for tag in re.split("[,;+]", match[2] or match[4] or match[5]):
            if layer is not None and tag in _MARK_OF_TAG:
                feature, values = _MARK_OF_TAG[tag]
                marks[feature + layer] = marks.get(feature + layer, frozenset()) | values
            else:
                others.add((tag, argument))
        if layer:
            others.add((layer, ""))
    return Analysis(marks, frozenset(others))


def has_nested_case(tags: str) -> bool:
    """Return whether tags such as `N;DAT(PL)` nest a word's own case, and no verb's argument."""
    nested = _NESTED_CASE.search(tags)
    if nested is None:
        return False
    outer_tags = set(tags.split(";"))
    has_person = any(map(str.isdigit, nested[2]))
    return bool(outer_tags & _DECLINING) or ("V.PTCP" in outer_tags and not has_person)


def _other_tags(analysis: Analysis) -> set[str]:
    return {tag for tag, _ in analysis.others}


def _series_of(asked: Inflection, entries: list[_Entry]) -> set[_Series]:
    """Return the series that the word may be of.

    They are those in which the lexicon lists its form. In a paradigm with gaps, which lacks the
    form, they follow from the word's features.
    """
    word = asked.word
    stated_tags: set[str] = set()
    for feature, tags in _TAGS_OF_OTHER_FEATURES.items():
        stated_tags.update(tags.get(word.value(feature) or "", "").split())

    by_n_stated = defaultdict(set)
    for form, analysis in entries:
        if form == word.form.lower() and fits(analysis.marks, asked.right_marks):
            by_n_stated[len(_other_tags(analysis) & stated_tags)].add(analysis.others)
    if by_n_stated:
        return by_n_stated[max(by_n_stated)]

    if word.value("verbform") not in (None, "Fin") or (is_finite(word) and not word.value("tense")):
        return set()
    return {
        analysis.others for _, analysis in entries if _matches(_other_tags(analysis), stated_tags)
    }


def _matches(tags: set[str], stated_tags: set[str]) -> bool:
    """Return whether a form's tags say what the word's features do. A plain past is perfective."""
    aspects = stated_tags & _ASPECTS
    if not aspects and "PST" in stated_tags:
        aspects = {"PFV"}
    if aspects and not tags & _ASPECTS <= aspects:
        return False
    return tags - _OPTIONAL_TAGS == stated_tags - _OPTIONAL_TAGS
