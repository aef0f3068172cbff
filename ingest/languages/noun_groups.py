"""Which untagged words go with a noun, as far as a few languages' closed classes can show."""

from collections.abc import Sequence
from typing import NamedTuple

from agreebase.ingest.languages.spelling import word_set


class _ClosedClasses(NamedTuple):
    determiners: frozenset[str]
    predeterminers: frozenset[str]
    """These may stand before a determiner."""
    boundaries: frozenset[str]
    """Prepositions and conjunctions, which are never a part of the next noun's group."""
    pronouns: frozenset[str]
    """These have no group."""


# A word that may be of either kind, such as the English "that", is in no list.
_LANGUAGES = {
    "de": _ClosedClasses(
        determiners=word_set(
            "der die das den dem des ein eine einen einem einer eines dieser diese dieses diesen "
            "diesem kein keine mein meine dein deine seine ihre unser unsere eure jeder jede "
            "jedes alle viele einige"
        ),
        predeterminers=word_set("all alle"),
        boundaries=word_set("und oder aber dass weil wenn ob als von mit für in auf"),
        pronouns=word_set("ich du er sie es wir man"),
    ),
    "en": _ClosedClasses(
        determiners=word_set(
            "the a an this these those my your his her its our their each every some any no both "
            "all many several few"
        ),
        predeterminers=word_set("all both"),
        boundaries=word_set("and or but if when because while of in on at by for with from"),
        pronouns=word_set("i you he she it we they who"),
    ),
    "es": _ClosedClasses(
        determiners=word_set(
            "el la los las un una unos unas este esta estos estas ese esa esos esas aquel aquella "
            "aquellos aquellas mi mis tu tus su sus nuestro nuestra nuestros nuestras cada "
            "algunos algunas"
        ),
        predeterminers=word_set("todo toda todos todas"),
        boundaries=word_set("y o pero que si cuando de a en con por para"),
        pronouns=word_set("yo tú él ella nosotros ellos ellas"),
    ),
    "fr": _ClosedClasses(
        determiners=word_set(
            "le la les l' un une des du au aux ce cet cette ces mon ma mes ton ta tes son sa ses "
            "notre nos votre vos leur leurs chaque quel quelle quels quelles plusieurs quelques "
            "certains certaines aucun aucune"
        ),
        predeterminers=word_set("tout toute tous toutes"),
        boundaries=word_set("et ou mais que qu' si quand de d' à en dans sur avec pour par"),
        pronouns=word_set("je j' tu il elle on nous vous ils elles celui celle ceux celles qui"),
    ),
    "it": _ClosedClasses(
        determiners=word_set(
            "il lo la i gli le l' un uno una un' questo questa questi queste quel quella quei "
            "quegli quelle ogni alcuni alcune"
        ),
        predeterminers=word_set("tutto tutta tutti tutte"),
        boundaries=word_set("e o ma che se quando di a da in con per"),
        pronouns=word_set("io tu lui lei noi voi"),
    ),
    "nl": _ClosedClasses(
        determiners=word_set(
            "de het een deze dit mijn jouw haar ons onze hun elke ieder alle sommige"
        ),
        predeterminers=word_set("al"),
        boundaries=word_set("en of maar omdat als van met voor in op"),
        pronouns=word_set("ik jij hij zij wij we ze"),
    ),
    "pt": _ClosedClasses(
        determiners=word_set(
            "o a os as um uma uns umas este esta estes estas esse essa esses essas aquele aquela "
            "aqueles aquelas cada"
        ),
        predeterminers=word_set("todo toda todos todas"),
        boundaries=word_set("e ou mas que se quando de em com por para"),
        pronouns=word_set("eu tu ele ela nós eles elas"),
    ),
}


def n_words_of_group(earlier: Sequence[str], noun: str, language: str | None) -> int | None:
    """Count the words just before a noun that belong to its group.

    Args:
        earlier: The words before the noun, in order.
        noun: The noun, which may also be a pronoun.
        language: The language's code.

    Returns:
        The count, or None if the words do not show it. In *les vieux amis*, nothing shows that
        *vieux* is an adjective and not the noun of another group.
    """
    if not earlier or not any(map(str.isalnum, earlier[-1])):
        return 0
    if language not in _LANGUAGES:
        return None
    classes = _LANGUAGES[language]
    previous = _as_listed(earlier[-1])
    if _as_listed(noun) in classes.pronouns or previous in classes.boundaries:
        return 0
    if previous not in classes.determiners:
        return None
    has_predeterminer = len(earlier) > 1 and _as_listed(earlier[-2]) in classes.predeterminers
    return 2 if has_predeterminer else 1


def n_determiners_left_out(earlier: Sequence[str], first: str, language: str | None) -> int:
    """Count the determiners that a user left outside a group that they marked.

    That is 1 in `les [vieux amis]`, and 0 in `told her [the dogs]`.

    Args:
        earlier: The words before the group, in order.
        first: The group's first word.
        language: The language's code.
    """
    if is_determiner(language, first):
        return 0
    return n_words_of_group(earlier, first, language) or 0


def is_determiner(language: str | None, word: str) -> bool:
    """Return whether a word is known to be a determiner."""
    return language in _LANGUAGES and _as_listed(word) in _LANGUAGES[language].determiners


def _as_listed(word: str) -> str:
    return word.lower().replace("’", "'")
