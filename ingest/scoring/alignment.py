"""From an item's words to the paths of pieces that score it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from agreebase.ingest.models.tokenization import Pieces, Span, Speller, Text
from agreebase.ingest.scoring.paths import Path, Treatment
from agreebase.ingest.scoring.tasks import Task, Variant
from agreebase.records import NO_TARGET

TOO_LONG = "it does not fit the model's context window"
UNKNOWN_FORM = "the model cannot spell one of the forms"
SAME_PIECES = "the model's tokenizer spells both forms alike"
HIDES_OWN_ROW = "the mask would hide a piece of the word before the target"
NO_OWN_ROW = "the word before the target has no piece of its own to mask"
NO_EFFECT = "at the last layer, this cannot change the choice between the forms"


def texts_of(task: Task, *, with_sentence: bool) -> dict[str, Text]:
    """The strings to tokenise. A form is tokenised with its prefix, and without what follows it."""
    whole = Text(task.text, task.spans)
    texts = {"whole": whole} if with_sentence or task.wrong_text else {}
    if task.wrong_text:
        texts["wrong whole"] = whole.edited(task.wrong_text)
    if task.target and task.wrong_form:
        first, last = task.target
        correct = texts["correct"] = Text(task.text[: task.spans[last - 1][1]], task.spans[:last])
        texts["wrong"] = correct.edited(task.text[: task.spans[first - 1][0]] + task.wrong_form)
    return texts


class _Places:
    """Finds the pieces that overlap a word's characters."""

    def __init__(self, pieces: Pieces) -> None:
        self._starts, self._ends = zip(*pieces.spans, strict=True)

    def of(self, *words: Span) -> list[int]:
        ranges = (range(bisect_right(self._ends, start), bisect_left(self._starts, end)) for start, end in words)
        return sorted({at for found in ranges for at in found if self._starts[at] < self._ends[at]})


class Alignment:
    """One item, as one model reads it."""

    def __init__(self, task: Task, spelt: dict[str, Pieces], speller: Speller, context: int) -> None:
        self.task, self._spelt, self._speller, self._context = task, spelt, speller, context
        self._forms = [spelt[name].ids for name in ("correct", "wrong") if name in spelt]
        known = spelt["correct" if self._forms else "whole"]
        self._places = _Places(known)
        self._fork = self._find_fork() if self._forms else len(known.ids)
        unknown = {at for at, piece in enumerate(known.ids[1 : self._fork], 1) if piece == speller.unknown_id}
        before = task.spans[: task.target[0] - 1] if task.target else task.spans
        self.n_unknown = sum(not unknown.isdisjoint(self._places.of(word)) for word in set(before)) if unknown else 0

    def _find_fork(self) -> int:
        """Where the forms' pieces begin: after the last piece of the prefix that both spellings share.

        A piece that is only the space before the target goes with the target.
        """
        correct, wrong = self._spelt["correct"], self._spelt["wrong"]
        prefix = self.task.text[: self.task.spans[(self.task.target or (1,))[0] - 1][0]]
        n_prefix, n_text = len(prefix), len(prefix.rstrip())
        fork = 1
        for own, other, (start, end), (_, other_end) in zip(
            correct.ids[1:], wrong.ids[1:], correct.spans[1:], wrong.spans[1:], strict=False
        ):
            if own != other or start >= n_text or max(end, other_end) > n_prefix:
                break
            fork += 1
        return fork

    def obstacle(self) -> str | None:
        """Why the item cannot be scored at all."""
        if not self._forms:
            return self._sentence_obstacle()
        if any(self._speller.unknown_id in ids[self._fork :] or len(ids) == self._fork for ids in self._forms):
            return UNKNOWN_FORM
        if self._forms[0] == self._forms[1]:
            return SAME_PIECES
        return TOO_LONG if max(map(len, self._forms)) > self._context else None

    def _sentence_obstacle(self) -> str | None:
        good, bad = self._spelt["whole"].ids, self._spelt["wrong whole"].ids
        if max(len(good), len(bad)) > self._context:
            return TOO_LONG
        unknown = self._speller.unknown_id
        if unknown in good[1:] or unknown in bad[1:]:
            # An unknown word is harmless only where both sentences have it, spelt the same.
            texts = {"whole": self.task.text, "wrong whole": self.task.wrong_text or ""}
            own, other = (
                sorted(text[a:b] for piece, (a, b) in zip(*self._spelt[name], strict=True) if piece == unknown)
                for name, text in texts.items()
            )
            if own != other:
                return UNKNOWN_FORM
        return SAME_PIECES if good == bad else None

    def sentence_paths(self) -> list[Path]:
        """A pair's two whole sentences, if the model can read them."""
        if not self.task.wrong_text or self._sentence_obstacle():
            return []
        return [Path(self._spelt[name].ids, 1) for name in ("whole", "wrong whole")]

    def form_paths(self, variant: Variant, n_layers: int | None = None) -> list[Path] | str:
        """The correct and the wrong form's paths, or why the variant does not apply."""
        if not self.task.target:
            return NO_TARGET
        wants_end = not self._speller.is_word_level
        if not variant.words:
            return [Path(ids, self._fork, wants_end) for ids in self._forms]
        places = self._places_of(variant.words)
        if variant.edit:
            treatment, treated = Treatment(edit=variant.edit), {at for at in places if at < self._fork}
            # After the last block, an edit reaches only the prediction of the forms' first piece.
            is_decisive = self._fork - 1 in treated and self._forms[0][self._fork] != self._forms[1][self._fork]
            if variant.edit.layer == n_layers and not is_decisive:
                return NO_EFFECT
        else:
            before = self._places_of([self.task.target[0] - 1])
            if not before or before[0] >= self._fork:
                return NO_OWN_ROW
            if places and places[-1] >= before[0]:
                return HIDES_OWN_ROW
            treatment = Treatment(frozenset(places), variant.scope)
            treated = {*before, *range(self._fork, max(map(len, self._forms)))}
        return [Path(ids, self._fork, wants_end, treatment, treated) for ids in self._forms]

    def _places_of(self, positions: Iterable[int]) -> list[int]:
        return self._places.of(*(self.task.spans[position - 1] for position in positions))

    def vector_path(self) -> tuple[Path, list[int], bool]:
        """The sentence with its words' last pieces; those words' positions; and whether it had to be cut."""
        whole = self._spelt["whole"]
        places = _Places(whole)
        last = {position: found[-1] for position, word in enumerate(self.task.spans, 1) if (found := places.of(word))}
        kept = {position: at for position, at in last.items() if at < self._context}
        pieces = whole.ids[: max(kept.values(), default=1) + 1]
        return Path(pieces, len(pieces), vector_places=list(kept.values())), list(kept), len(kept) < len(last)
