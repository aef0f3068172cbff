"""Drawing frames: each of them once, with all words used about equally often.

A frame is drawn one choice at a time, as its sentences come to need them. The choices that have
been tried form a tree. A branch is closed once it has given a frame, or has shown that it can give
none. So no frame is drawn twice, the drawing knows when none is left, and the product of the lists
is never written out.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple


class Question(NamedTuple):
    """Something that a frame decides once, for all its cells.

    Attributes:
        slot: The slot that it is about.
        words: The list from which a word is to be chosen, or "" if a value is.
        feature: The feature whose value is to be chosen, or "" if a word is.
        given: The values that the word must have, or those among which the value is chosen.
    """

    slot: str
    words: str
    feature: str = ""
    given: tuple[str, ...] = ()


@dataclass
class _Branch:
    """The choices so far, and what has been tried after them."""

    n_options: int = 0
    closed: set[str] = field(default_factory=set)
    children: dict[str, "_Branch"] = field(default_factory=dict)


class Frames:
    """Draws one frame after another. Call `choose` for the frame at hand, and `keep` or `drop`.

    After the same answers, the same question must come next, with the same options.

    Attributes:
        answers: The choices of the frame at hand, in the order in which they were made.
        is_exhausted: Whether every frame has been kept or dropped.
    """

    def __init__(self, seed: int) -> None:
        self.answers: dict[Question, str] = {}
        self.is_exhausted = False
        self._random = Random(seed)
        self._path = [_Branch()]
        self._uses: defaultdict[Question, Counter[str]] = defaultdict(Counter)

    def choose(self, question: Question, options: Sequence[str]) -> str:
        """Answer a question: as before in this frame, or else by an option that is least used."""
        if question in self.answers:
            return self.answers[question]
        branch = self._path[-1]
        branch.n_options = len(options)
        uses = self._uses[question]
        still_open = [option for option in options if option not in branch.closed]
        fewest = min(uses[option] for option in still_open)
        least_used = [option for option in still_open if uses[option] == fewest]
        # Of `Random`'s methods, only this one gives the same numbers in every version of Python.
        answer = least_used[int(self._random.random() * len(least_used))]
        self._path.append(branch.children.setdefault(answer, _Branch()))
        self.answers[question] = answer
        return answer

    def keep(self) -> None:
        """Count the words of the frame at hand as used, and start the next."""
        for question, answer in self.answers.items():
            self._uses[question][answer] += 1
        self.drop()

    def drop(self) -> None:
        """Never again start a frame with the choices of the one at hand, and start the next."""
        steps = list(zip(self._path, self.answers.values(), strict=False))
        for branch, answer in reversed(steps):
            del branch.children[answer]
            branch.closed.add(answer)
            if len(branch.closed) < branch.n_options:
                break
        else:
            self.is_exhausted = True
        del self._path[1:]
        self.answers = {}
