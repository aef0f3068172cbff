"""What is measured on an item: its attractors, the surface heuristics, and its sets of words."""

import zlib
from collections import Counter
from dataclasses import replace
from hashlib import blake2b
from typing import Any

from agreebase.ingest.languages.french import QUE
from agreebase.ingest.languages.noun_groups import n_determiners_left_out, n_words_of_group
from agreebase.records import NOUNS, Guesses, Item, Sentence


def with_measures(item: Item, sentence: Sentence) -> Item:
    """Return an item with the heuristics' guesses, and with its attractors unless it states them.

    An attractor is a noun between the controller and the target that cannot have the item's value.
    The sentence's words must carry their features. An item that lacks a target, a feature or a
    value comes back as it is.
    """
    feature = item.feature
    target = item.target_position
    if feature is None or target is None or item.value is None:
        return item
    guesses = Guesses()
    if not item.needs_suffix:
        guesses = _guesses(sentence, target, feature, item.relativizer_position)
    if item.controller_position is None or item.n_attractors is not None:
        return replace(item, guesses=guesses)

    attractors = []
    for word in sentence.between(*sorted((item.controller_position, target))):
        if word.upos in NOUNS and word.values(feature) and item.value not in word.values(feature):
            attractors.append(word.position)
    return replace(
        item, guesses=guesses, n_attractors=len(attractors), attractor_positions=tuple(attractors)
    )


def _guesses(sentence: Sentence, target: int, feature: str, relativizer: int | None) -> Guesses:
    """Apply the five surface heuristics to the words before the target."""
    before = sentence.tokens[: target - 1]
    ques = [word.position for word in before if word.form.lower() in QUE]
    que = max(ques, default=relativizer or 0)

    of_words = []
    of_nouns = []
    of_noun_before_que = None
    for word in before:
        value = word.agreeing_value(feature)
        if not value:
            continue
        of_words.append(value)
        if word.upos in NOUNS:
            of_nouns.append(value)
            if word.position < que:
                of_noun_before_que = value
    if not of_words:
        return Guesses()
    # Counter breaks ties by first appearance, so counting backwards gives them to the closest word.
    majority, _ = Counter(reversed(of_words)).most_common(1)[0]
    return Guesses(
        first_noun=of_nouns[0] if of_nouns else None,
        closest_noun=of_nouns[-1] if of_nouns else None,
        closest_word=of_words[-1],
        majority=majority,
        noun_before_que=of_noun_before_que,
    )


def item_columns(item: Item, sentence: Sentence, language: str | None) -> dict[str, Any]:
    """Return an item as a row of `items`, with the columns that follow from its positions.

    Args:
        item: The item.
        sentence: Its sentence.
        language: The language's code, by which the controller's group is found in untagged text.

    Returns:
        Values by the column's name. A column that is left out is null.
    """
    columns = {name: getattr(item, name) for name in Item.__slots__ if name != "guesses"}
    for heuristic, guess in zip(Guesses._fields, item.guesses, strict=True):
        columns[f"guess_{heuristic}"] = guess
    if item.value and all(item.guesses):
        columns["n_heuristics"] = item.guesses.count(item.value)
    if item.n_attractors == 0:
        columns["attractor_positions"] = ()

    controller = item.controller_position
    target = item.target_position
    columns["controller_form"] = sentence.word(controller).form if controller else None
    columns["target_lemma"] = sentence.word(target).lemma if target else None
    columns["is_group_known"] = True
    columns["is_mirrored"] = False
    if not (controller and target):
        return columns

    group: list[int] | None
    if item.controller_group:
        group = _with_determiners(sentence, list(item.controller_group), target, language)
    else:
        group = _controller_group(sentence, controller, target, language)
    columns["is_group_known"] = group is not None
    group = group or [controller]
    columns["controller_group"] = group
    columns["distance"] = target - controller
    if controller < target:
        tags = [word.upos or "" for word in sentence.tokens[controller - 1 : target]]
        columns["pattern"] = item.pattern or (" ".join(tags) if all(tags) else None)
        cues = {*group, item.relativizer_position}
        others = [position for position in range(controller, target - 1) if position not in cues]
        columns["random_order"] = _shuffled(others, zlib.crc32(sentence.text.encode()) + target)
    return columns


def _shuffled(positions: list[int], seed: int) -> list[int]:
    """Order positions by a hash, which no version of Python or numpy changes."""

    def rank(position: int) -> bytes:
        return blake2b(f"{seed} {position}".encode(), digest_size=8).digest()

    return sorted(positions, key=rank)


def _controller_group(
    sentence: Sentence, controller: int, target: int, language: str | None
) -> list[int] | None:
    """Return the positions of the controller, its determiners and its adjectives.

    They are found by the tree, or else by the tags, or else by the words. The result is None if the
    words do not show them.
    """
    noun = sentence.word(controller)
    if noun.head is not None:
        modifiers = [word.position for word in sentence.dependents(noun, "det", "amod", "nummod")]
        if controller > target:
            return sorted([controller, *(position for position in modifiers if position != target)])
        return sorted([controller, *(position for position in modifiers if position < target)])

    if noun.upos is not None:
        first = controller
        while first - 1 not in (0, target):
            if sentence.word(first - 1).upos not in ("DET", "ADJ", "NUM"):
                break
            first -= 1
        return list(range(first, controller + 1))

    n_before = n_words_of_group(_forms_before(sentence, controller, target), noun.form, language)
    return None if n_before is None else list(range(controller - n_before, controller + 1))


def _with_determiners(
    sentence: Sentence, marked: list[int], target: int, language: str | None
) -> list[int]:
    """Add to a marked group of several untagged words the determiner that stands just before it."""
    first = sentence.word(marked[0])
    if len(marked) == 1 or first.upos is not None:
        return marked
    earlier = _forms_before(sentence, first.position, target)
    n_left_out = n_determiners_left_out(earlier, first.form, language)
    return [*range(first.position - n_left_out, first.position), *marked]


def _forms_before(sentence: Sentence, position: int, target: int) -> list[str]:
    """Return the forms back to the start of the sentence, or to the target if that is earlier."""
    start = target if target < position else 0
    return [word.form for word in sentence.between(start, position)]
