"""Telling a text's language from its commonest words."""

import re
from collections import Counter, defaultdict

from agreebase.errors import AgreebaseError

_COMMON_WORDS = {
    "fr": "le la les l' de d' des du un une et est sont que qu' qui il ils elle elles je j' nous vous a ai ont avait "
    "avons avez au aux dans pour pas ne n' ce cette ces sur avec mon ma mes son sa ses en se s' c' à était très "
    "tu as on avais avaient étaient lui leur mais où voici voilà",
    "en": "the of and to a an in is are was were that who which has have had it he she they this these those with for "
    "on not by at from some all many most every near herself himself themselves does do can i you we",
    "de": "der die das den dem des und ist sind ein eine einen einer nicht mit von zu auf für ich sie er es im in hat "
    "haben wurde auch sich war",
    "es": "el la los las de del y que en un una es son por con para se su sus al no lo como más está están fue a",
    "it": "il lo la i gli le l' di del della dei e è sono che un una per con non si da dalla nel nella ha hanno in a",
    "pt": "o a os as de do da dos das e é são que um uma em no na não com para por se ao foi",
    "ca": "el la els les l' de d' del dels i és són que un una en amb per no es al va aquest aquesta a ha han",
    "ro": "și în de la cu un o este sunt care nu pe din pentru că a au se să",
    "nl": "de het een en van is zijn dat die niet met op voor ik hij ze te in heeft hebben",
    "pl": "i w na z się nie do to że jest są o jak ale po od przez",
    "cs": "a v na se je jsou že s z o do to ve pro ale jako který by",
    "sv": "och i att det som en ett på är av för med till den har de inte om",
    "ru": "и в не на что с по он она они как это из к был была были от для его года который",
    "uk": "і в у не на що з та він вона вони як це до був була були від для його року який",
    "bg": "и в не на че с по той тя те като това от за се да е са който",
}
_LANGUAGES_OF: dict[str, list[str]] = {}
for _language, _words in _COMMON_WORDS.items():
    for _word in _words.split():
        _LANGUAGES_OF.setdefault(_word, []).append(_language)

_NAMES = {"french": "fr", "français": "fr", "fra": "fr", "fre": "fr", "english": "en", "eng": "en"}
_NAMES |= {"german": "de", "deu": "de", "spanish": "es", "spa": "es", "russian": "ru", "rus": "ru", "italian": "it"}


def detect_language(text: str) -> str | None:
    """An ISO 639-1 code, or None unless one language's common words fill the text and no other's do."""
    words = re.findall(r"\b(?:[cdjlmnst]|qu)'|[^\W\d_]+", text.lower().replace("’", "'"))
    scores: dict[str, float] = defaultdict(float)
    hits: Counter[str] = Counter()
    for word in words:
        for language in _LANGUAGES_OF.get(word, ()):
            scores[language] += 1 / len(_LANGUAGES_OF[word]) ** 2
            hits[language] += 1
    ranked = [*sorted(scores.items(), key=lambda pair: -pair[1]), ("", 0), ("", 0)]
    (best, score), (_, second) = ranked[:2]
    is_clear = score >= max(1, 1.8 * second) and hits[best] == max(hits.values())
    return best if is_clear and hits[best] >= max(2, 0.08 * len(words)) else None


def language_code(name: str) -> str:
    code = _NAMES.get(name.lower(), re.split("[-_]", name.lower())[0])
    if not re.fullmatch("[a-z]{2,3}", code):
        raise AgreebaseError(f"Give the language as an ISO 639 code, such as fr or en, not {name!r}.")
    return code
