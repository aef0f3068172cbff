"""Which untagged words go with a noun, as far as the closed classes of a few languages can show."""

from collections.abc import Sequence
from typing import NamedTuple


class _Words(NamedTuple):
    determiners: str
    predeterminers: str
    """These may stand before a determiner."""
    boundaries: str
    """Prepositions and conjunctions, which are never a part of the next noun's group."""
    pronouns: str
    """These have no group."""


# A word that may be of either kind, such as the English "that", is in no list.
_LANGUAGES = {
    "de": _Words(
        "der die das den dem des ein eine einen einem einer eines dieser diese dieses diesen diesem kein keine mein "
        "meine dein deine seine ihre unser unsere eure jeder jede jedes alle viele einige",
        "all alle",
        "und oder aber dass weil wenn ob als von mit für in auf",
        "ich du er sie es wir man",
    ),
    "en": _Words(
        "the a an this these those my your his her its our their each every some any no both all many several few",
        "all both",
        "and or but if when because while of in on at by for with from",
        "i you he she it we they who",
    ),
    "es": _Words(
        "el la los las un una unos unas este esta estos estas ese esa esos esas aquel aquella aquellos aquellas mi mis "
        "tu tus su sus nuestro nuestra nuestros nuestras cada algunos algunas",
        "todo toda todos todas",
        "y o pero que si cuando de a en con por para",
        "yo tú él ella nosotros ellos ellas",
    ),
    "fr": _Words(
        "le la les l' un une des du au aux ce cet cette ces mon ma mes ton ta tes son sa ses notre nos votre vos leur "
        "leurs chaque quel quelle quels quelles plusieurs quelques certains certaines aucun aucune",
        "tout toute tous toutes",
        "et ou mais que qu' si quand de d' à en dans sur avec pour par",
        "je j' tu il elle on nous vous ils elles celui celle ceux celles qui",
    ),
    "it": _Words(
        "il lo la i gli le l' un uno una un' questo questa questi queste quel quella quei quegli quelle "
        "ogni alcuni alcune",
        "tutto tutta tutti tutte",
        "e o ma che se quando di a da in con per",
        "io tu lui lei noi voi",
    ),
    "nl": _Words(
        "de het een deze dit mijn jouw haar ons onze hun elke ieder alle sommige",
        "al",
        "en of maar omdat als van met voor in op",
        "ik jij hij zij wij we ze",
    ),
    "pt": _Words(
        "o a os as um uma uns umas este esta estes estas esse essa esses essas aquele aquela aqueles aquelas cada",
        "todo toda todos todas",
        "e ou mas que se quando de em com por para",
        "eu tu ele ela nós eles elas",
    ),
}


def n_words_of_group(earlier: Sequence[str], noun: str, language: str | None) -> int | None:
    """How many of the words before a noun are of its group. None if they may be adjectives, or are not known.

    In `les vieux amis`, nothing shows that `vieux` is an adjective and not the noun of another group.
    """
    if not earlier or not any(map(str.isalnum, earlier[-1])):
        return 0
    if language not in _LANGUAGES:
        return None
    words = _LANGUAGES[language]
    if _is_among(noun, words.pronouns) or _is_among(earlier[-1], words.boundaries):
        return 0
    if not _is_among(earlier[-1], words.determiners):
        return None
    return 2 if len(earlier) > 1 and _is_among(earlier[-2], words.predeterminers) else 1


def n_determiners_left_out(earlier: Sequence[str], first: str, language: str | None) -> int:
    """Of a marked group that starts with the word `first`: 1 in `les [vieux amis]`, and 0 in `told her [the dogs]`."""
    if language in _LANGUAGES and _is_among(first, _LANGUAGES[language].determiners):
        return 0
    return n_words_of_group(earlier, first, language) or 0


def _is_among(word: str, listed: str) -> bool:
    return word.lower().replace("’", "'") in listed.split()
