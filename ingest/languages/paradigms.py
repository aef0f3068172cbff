"""A finite verb's form in the other number: from a lexicon, from rules, or as the treebank attests it."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from agreebase.ingest.languages import other_verb_number
from agreebase.ingest.languages.case import match_case
from agreebase.ingest.readers.source import Source
from agreebase.records import Sentence, Token, parse_feats

_OTHER = {"Sing": "Plur", "Plur": "Sing"}
_UNIMORPH_NUMBER = {"Sing": "SG", "Plur": "PL"}
_UNIMORPH_GENDER = {"Masc": "MASC", "Fem": "FEM", "Neut": "NEUT"}
_UNIMORPH_TAGS = {
    "mood": {"Ind": {"IND"}, "Sub": {"SBJV"}, "Cnd": {"COND"}},
    "tense": {"Pres": {"PRS"}, "Past": {"PST"}, "Imp": {"PST", "IPFV"}, "Fut": {"FUT"}},
}

_Cell = tuple[str, frozenset[tuple[str, str]], str, str | None]


class Paradigms:
    def __init__(self, language: str | None, sentences: Iterable[Sentence] = (), lexicon: Source | None = None) -> None:
        self._language = language
        self._attested: dict[_Cell, Counter[str]] = defaultdict(Counter)
        self._lexicon: dict[str, list[tuple[str, frozenset[str]]]] = defaultdict(list)
        for sentence in sentences:
            for word in sentence.tokens:
                is_written = sentence.text[word.char_start : word.char_end] == word.form
                if word.value("verbform") == "Fin" and is_written and word.form.isalpha() and not word.value("typo"):
                    cell = _cell(word, word.value("number") or "", word.value("gender"))
                    self._attested[cell][word.form.lower()] += 1
        if lexicon:
            self._read_unimorph(lexicon)

    def _read_unimorph(self, source: Source) -> None:
        for number, line in source.lines():
            cells = [cell.strip() for cell in line.strip().split("\t")]
            if line.strip() and len(cells) < 3:
                raise source.error(number, "a UniMorph line has a lemma, a form and tags, separated by tabs")
            if line.strip() and "V" in (tags := frozenset(cells[2].split(";"))) and " " not in cells[1]:
                self._lexicon[cells[0].lower()].append((cells[1].lower(), tags))
        if not self._lexicon:
            raise source.error(None, "no verb forms: is this a UniMorph file (lemma, form, tags such as V;PRS;3;SG)?")

    def other_number(self, verb: Token, gender: str | None) -> str | None:
        """`gender` is the subject's: a Russian past has one in the singular, though not in the plural."""
        number = verb.value("number") or ""
        if number not in _OTHER:
            return None
        form = self._listed(verb, number, gender) or other_verb_number(self._language, verb, number)
        form = form or self._seen(verb, number, gender)
        return form and match_case(form.lower(), verb.form)

    def _listed(self, verb: Token, number: str, gender: str | None) -> str | None:
        entries = self._lexicon.get((verb.lemma or "").lower(), [])
        own, other, genders = (
            _UNIMORPH_NUMBER[number],
            _UNIMORPH_NUMBER[_OTHER[number]],
            set(_UNIMORPH_GENDER.values()),
        )
        readings = [
            tags for form, tags in entries if form == verb.form.lower() and own in tags and not tags & {"1", "2"}
        ]
        stated = set().union(*(tags.get(verb.value(name) or "", ()) for name, tags in _UNIMORPH_TAGS.items()))
        best = max((len(tags & stated) for tags in readings), default=0)
        wanted = {tags - {own} - genders | {other} for tags in readings if len(tags & stated) == best}
        allowed = {_UNIMORPH_GENDER.get(gender or "")}
        forms = {form for form, tags in entries if tags - genders in wanted and tags & genders <= allowed}
        return forms.pop() if len(forms) == 1 else None

    def _seen(self, verb: Token, number: str, gender: str | None) -> str | None:
        own = self._attested.get(_cell(verb, number, verb.value("gender")), Counter())
        for wanted in (verb.value("gender") or gender, None):
            if forms := self._attested.get(_cell(verb, _OTHER[number], wanted)):
                (form, n), *rest = forms.most_common(2)
                # A tie, or a form that is as often tagged with the first number, is too likely a tagging slip.
                is_doubtful = (rest and rest[0][1] == n) or (own[form] >= n and form != verb.form.lower())
                return None if is_doubtful else form
        return None


def _cell(verb: Token, number: str, gender: str | None) -> _Cell:
    others = frozenset(pair for pair in parse_feats(verb.feats).items() if pair[0] not in ("number", "gender"))
    return (verb.lemma or verb.form).lower(), others, number, gender
