"""French: les amis que mon père a rencontrés."""

import re

from agreebase.ingest.languages import QUE, french_participles
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.phenomena.base import Link, Phenomenon
from agreebase.ingest.phenomena.object_participle_doubts import doubt
from agreebase.records import Sentence, Skip, Token

_AVOIR = (
    r"a[is]?|ont|av(?:ons|ez|ai[st]|aient|ions|iez|oit|oient)|aur\w+|e[uû](?:s|t|mes|tes|"
    r"rent|ss\w+)|ai(?:es?|t|ent)|ay(?:ons|ez)"
)
_PARTICIPLE = r"\w*(?:[éiuûït]|is|os|us)e?s?"


class ObjectParticiple(Phenomenon):
    name = "object-participle"
    features = ("number", "gender")
    languages = ("fr",)
    cue = re.compile(
        rf"\w[,»]? qu(?:e\W|['’])(?:[^\s;:!?]+ ){{0,12}}?(?:\w['’])?(?:{_AVOIR}),? (?:\S+ ){{0,6}}?{_PARTICIPLE}\b",
        re.IGNORECASE,
    )
    looks_for = "a past participle attached as acl:relcl to a noun, with que as its obj and avoir as its aux"

    def link(self, sentence: Sentence, target: Token) -> Link | None:
        if target.deprel != "acl:relcl" or not target.head or sentence.word(target.head).upos != "NOUN":
            return None
        if target.value("verbform") not in (None, "Part"):
            return None
        relativizers = [word for word in sentence.dependents(target, "obj") if word.form.lower() in QUE]
        auxiliaries = sentence.dependents(target, "aux")
        is_avoir = [word.lemma == "avoir" or bool(re.fullmatch(_AVOIR, word.form.lower())) for word in auxiliaries]
        if not relativizers or not auxiliaries or not all(is_avoir):
            return None
        if max(relativizers[0].position, auxiliaries[-1].position) > target.position:
            return None
        return Link(sentence.word(target.head), target, relativizers[0], auxiliaries[-1])

    def contrast(self, sentence: Sentence, link: Link, feature: str, paradigms: Paradigms) -> tuple[str, str] | Skip:
        noun, que = link.controller, link.relativizer or link.target
        if any(word.position < que.position for word in sentence.dependents(noun, "conj")):
            return Skip("the antecedent is coordinated")
        if noun.value(feature) is None:
            return Skip(f"the controller is not marked for {feature}")
        return french_participles.contrast(
            link.target.form, feature, number=noun.value("number"), gender=noun.value("gender")
        )

    def doubt(self, sentence: Sentence, link: Link) -> str | None:
        return doubt(sentence, link)
