"""UniMorph lexicons: a lemma, a form and its tags on each line."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache

from agreebase.ingest.languages.morphology import Analysis, Inflection, analyse, fits, is_finite
from agreebase.ingest.readers.source import Source
from agreebase.records import Token

_TAGS = {
    "number": {"SG": "Sing", "PL": "Plur", "DU": "Dual", "PAUC": "Pauc", "TRI": "Tri"},
    "gender": {"MASC": "Masc", "FEM": "Fem", "NEUT": "Neut"},
    "person": {"1": "1", "2": "2", "3": "3"},
    "animacy": {"HUM": "Hum Anim", "NHUM": "Nhum Inan", "ANIM": "Anim Hum Nhum", "INAN": "Inan"},
    # The Slavic locative is tagged as an essive.
    "case": {
        case.upper(): case
        for case in ("Nom", "Acc", "Gen", "Dat", "Ins", "Voc", "Loc", "Erg", "Abs")
    }
    | {"ESS": "Loc Ess", "PRT": "Par", "ABL": "Abl"},
}
_MARKS = {
    tag: (name, frozenset(values.split()))
    for name, tags in _TAGS.items()
    for tag, values in tags.items()
}
_TAG = re.compile(r"(\w+)\(([^()]*)\)|ARG(ABS|ERG|IO)(\w+)|([^;]+)")
"""Nested, as NOM(3,SG); of one of a Basque verb's arguments, as ARGERGSG; or plain."""
_LAYERS = {"NOM": "", "ACC": "[obj]", "ABS": "[abs]", "ERG": "[erg]", "DAT": "[dat]", "IO": "[dat]"}
_KINDS = {
    "VERB": {"V", "V.PTCP"},
    "AUX": {"V", "AUX", "V.PTCP"},
    "ADJ": {"ADJ", "V.PTCP"},
    "DET": {"DET", "ART", "ADJ", "PRO"},
    "NOUN": {"N"},
}
_STATED = {
    "mood": {"Ind": "IND", "Sub": "SBJV", "Cnd": "COND", "Imp": "IMP"},
    "tense": {"Pres": "PRS", "Past": "PST", "Imp": "PST IPFV", "Fut": "FUT", "Pqp": "PST PRF"},
    "aspect": {"Perf": "PFV", "Imp": "IPFV"},
    "degree": {"Cmp": "CMPR", "Sup": "SPRL"},
    "variant": {"Short": "LGSPEC1"},
    "polarity": {"Neg": "NEG"},
    "voice": {"Pass": "PASS"},
}
_UNMARKED = {"V", "ADJ", "FIN", "IND", "POS", "ACT", "PFV", "IPFV"}
"""Tags that one lexicon has and another leaves out."""
_NOT_FINITE = {"NFIN", "V.PTCP", "V.CVB", "V.MSDR"}


@cache
def _analyse(tags: str) -> Analysis:
    """The order of the tags makes no difference."""
    marks: dict[str, frozenset[str]] = {}
    others = set()
    for match in _TAG.finditer(tags.replace(" ", "")):
        argument, inner = match[1] or match[3], match[2] or match[4] or match[5]
        layer = _LAYERS.get(argument) if argument else ""
        for tag in re.split("[,;+]", inner):
            if layer is not None and tag in _MARKS:
                name, values = _MARKS[tag]
                marks[name + layer] = marks.get(name + layer, frozenset()) | values
            else:
                others.add((tag, argument or ""))
        others |= {(layer, "")} if layer else set()
    return Analysis(marks, frozenset(others))


def _tags(analysis: Analysis) -> set[str]:
    return {tag for tag, _ in analysis.others}


class Lexicon:
    def __init__(self) -> None:
        self.values: dict[str, set[str]] = defaultdict(set)
        """Those that it has of each feature."""
        self._paradigms: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._lemmas: dict[str, str] = {}
        """By form: one of the lemmas that have it, for a treebank that cites its words otherwise."""

    def read(self, source: Source) -> None:
        """Tags are parsed only when they are looked up."""
        known, all_tags = set().union(*_KINDS.values()), set()
        for number, line in source.lines():
            cells = line.strip().split("\t")
            if len(cells) < 3:
                if cells == [""]:
                    continue
                raise source.error(
                    number, "a UniMorph line has a lemma, a form and tags, separated by tabs"
                )
            lemma, form, tags = (
                cells[0].strip().lower(),
                cells[1].strip().lower(),
                sys.intern(cells[2]),
            )
            if form and " " not in form:
                self._paradigms[lemma].append((form, tags))
                self._lemmas[form] = lemma
                all_tags.add(tags)
        if not any(_tags(_analyse(tags)) & known for tags in all_tags):
            raise source.error(
                None, "no forms: is this a UniMorph file (lemma, form, tags such as V;PRS;3;SG)?"
            )

        for name, values in {pair for tags in all_tags for pair in _analyse(tags).marks.items()}:
            self.values[name] |= values if len(values) == 1 else set()

    def _entries(self, word: Token) -> Iterator[tuple[str, Analysis]]:
        """The forms of the word's own paradigm, and of its own kind: finite or not."""
        lemma, kinds, finite = (
            (word.lemma or "").lower(),
            _KINDS.get(word.upos or "VERB", set()),
            is_finite(word),
        )
        lemma = lemma if lemma in self._paradigms else self._lemmas.get(word.form.lower(), "")
        for form, tags in self._paradigms.get(lemma, []):
            own = _tags(analysis := _analyse(tags))
            if own & kinds and finite == bool(own & {"V", "AUX"} and not own & _NOT_FINITE):
                yield form, analysis

    def form(self, asked: Inflection, is_usable: Callable[[str], bool]) -> str | None:
        entries = list(self._entries(asked.word))
        cells = _cells_of(asked, entries)
        found = [
            (len(marks.keys() & asked.place.keys()), form)
            for form, (marks, others) in entries
            if others in cells and asked.is_answered_by(marks) and is_usable(form)
        ]
        # A form for the masculine animate goes before one for all the rest.
        forms = {form for n_marks, form in found if n_marks == max(found)[0]}
        return forms.pop() if len(forms) == 1 else None

    def is_right(self, asked: Inflection, form: str) -> bool:
        """In whatever tense or mood, the imperative aside. A form that marks the feature with no value is right."""
        return any(
            other == form and fits(analysis.marks, asked.place) and "IMP" not in _tags(analysis)
            for other, analysis in self._entries(asked.word)
            if asked.key in analysis.marks or not analysis.marks
        )

    def may_have(self, noun: Token, feature: str, value: str) -> bool:
        wanted = {**analyse(noun.feats).marks, feature: frozenset([value])}
        own = (marks for form, (marks, _) in self._entries(noun) if form == noun.form.lower())
        return noun.upos == "NOUN" and any(
            feature in marks and fits(marks, wanted) for marks in own
        )


def _cells_of(
    asked: Inflection, entries: list[tuple[str, Analysis]]
) -> set[frozenset[tuple[str, str]]]:
    """The word's other tags: those that the lexicon gives its form; or, in a paradigm with gaps, its features'."""
    word = asked.word
    stated = {
        tag
        for name, tags in _STATED.items()
        for tag in tags.get(word.value(name) or "", "").split()
    }
    readings = [
        own for form, own in entries if form == word.form.lower() and fits(own.marks, asked.place)
    ]
    if readings:
        best = max(len(_tags(own) & stated) for own in readings)
        return {own.others for own in readings if len(_tags(own) & stated) == best}
    if word.value("verbform") not in (None, "Fin") or (is_finite(word) and not word.value("tense")):
        return set()
    aspect = stated & {"PFV", "IPFV"} or ({"PFV"} if "PST" in stated else set())
    return {
        own.others
        for _, own in entries
        if _tags(own) - _UNMARKED == stated - _UNMARKED
        and (not aspect or _tags(own) & {"PFV", "IPFV"} <= aspect)
    }
