"""What is measured on an item: its attractors, the surface heuristics, and its sets of words."""

import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from hashlib import blake2b
from typing import Any

from agreebase.ingest.languages import QUE
from agreebase.ingest.languages.noun_groups import n_determiners_left_out, n_words_of_group
from agreebase.records import NOUNS, Guesses, Item, Sentence, Token


def with_measures(item: Item, sentence: Sentence) -> Item:
    """Count attractors and apply the heuristics, on a sentence whose words carry their features."""
    feature, target = item.feature, item.target_position
    if feature is None or target is None or item.value is None:
        return item
    before = sentence.tokens[: target - 1]
    marked = [(word, value) for word in before if (value := word.agreeing_value(feature))]
    nouns = [(word, value) for word, value in marked if word.upos in NOUNS]
    que = max(
        (word.position for word in before if word.form.lower() in QUE),
        default=item.relativizer_position or 0,
    )
    # Counter breaks ties by first appearance, so counting backwards gives them to the closest word.
    counts = Counter(value for _, value in reversed(marked))
    guesses = Guesses(
        first_noun=_last(reversed(nouns)),
        closest_noun=_last(nouns),
        closest_word=_last(marked),
        majority=counts.most_common(1)[0][0] if counts else None,
        noun_before_que=_last((word, value) for word, value in nouns if word.position < que),
    )
    if item.needs_suffix:
        guesses = Guesses()
    if item.controller_position is None or item.n_attractors is not None:
        return replace(item, guesses=guesses)
    attractors = tuple(
        word.position
        for word in sentence.between(*sorted((item.controller_position, target)))
        if word.upos in NOUNS and word.values(feature) and item.value not in word.values(feature)
    )
    return replace(
        item, guesses=guesses, n_attractors=len(attractors), attractor_positions=attractors
    )


def _last(marked: Iterable[tuple[Token, str]]) -> str | None:
    values = [value for _, value in marked]
    return values[-1] if values else None


def item_columns(item: Item, sentence: Sentence, language: str | None) -> dict[str, Any]:
    """The item as a row of `items`, with the columns that follow from its positions."""
    columns = {name: getattr(item, name) for name in Item.__slots__ if name != "guesses"}
    columns |= {
        f"guess_{name}": guess for name, guess in zip(Guesses._fields, item.guesses, strict=True)
    }
    if item.value and all(item.guesses):
        columns["n_heuristics"] = item.guesses.count(item.value)
    if item.n_attractors == 0:
        columns["attractor_positions"] = ()
    controller, target = item.controller_position, item.target_position
    columns["controller_form"] = sentence.word(controller).form if controller else None
    columns["target_lemma"] = sentence.word(target).lemma if target else None
    columns["is_group_known"] = True
    if not (controller and target):
        return columns
    if item.controller_group:
        known_group: list[int] | None = _with_determiners(
            sentence, list(item.controller_group), target, language
        )
    else:
        known_group = controller_group(sentence, controller, target, language)
    group = known_group or [controller]
    columns |= {
        "distance": target - controller,
        "controller_group": group,
        "is_group_known": known_group is not None,
    }
    if controller < target:
        tags = [word.upos or "" for word in sentence.tokens[controller - 1 : target]]
        others = [
            p
            for p in range(controller, target - 1)
            if p not in group and p != item.relativizer_position
        ]
        seed = zlib.crc32(sentence.text.encode()) + target
        columns |= {
            "pattern": item.pattern or (" ".join(tags) if all(tags) else None),
            "random_order": sorted(
                others, key=lambda p: blake2b(f"{seed} {p}".encode(), digest_size=8).digest()
            ),
        }
    return columns


def _forms_before(sentence: Sentence, position: int, target: int) -> list[str]:
    """Back to the start of the sentence, or to the target if that comes earlier."""
    return [word.form for word in sentence.between(target if target < position else 0, position)]


def _with_determiners(
    sentence: Sentence, marked: list[int], target: int, language: str | None
) -> list[int]:
    """A marked group of several untagged words, with the determiner that stands just before it."""
    first = sentence.word(marked[0])
    if len(marked) == 1 or first.upos is not None:
        return marked
    n_left_out = n_determiners_left_out(
        _forms_before(sentence, first.position, target), first.form, language
    )
    return [*range(first.position - n_left_out, first.position), *marked]


def controller_group(
    sentence: Sentence, controller: int, target: int, language: str | None
) -> list[int] | None:
    """By the tree; or else by the tags; or else by the words, which may not show it."""
    if sentence.word(controller).head is not None:
        modifiers = sentence.dependents(sentence.word(controller), "det", "amod", "nummod")
        positions = [word.position for word in modifiers if word.position != target]
        return sorted(
            [controller, *(own for own in positions if own < target or controller > target)]
        )
    if sentence.word(controller).upos is None:
        earlier = _forms_before(sentence, controller, target)
        n_before = n_words_of_group(earlier, sentence.word(controller).form, language)
        return None if n_before is None else list(range(controller - n_before, controller + 1))
    first = controller
    while first - 1 not in (0, target) and sentence.word(first - 1).upos in ("DET", "ADJ", "NUM"):
        first -= 1
    return list(range(first, controller + 1))
