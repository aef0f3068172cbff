"""How often a treebank makes an agreement: where it often does not, the other form is no error."""

from collections import Counter, defaultdict
from typing import NamedTuple

from scipy.special import betaincinv

_FEWEST = 3
_STRAY_MARKS = 0.04
_SLIPS = 0.15
"""The share of disagreements that tags and typing may account for."""


class Setting(NamedTuple):
    """Agreements that are counted together."""

    phenomenon: str
    feature: str
    value: str
    is_controller_first: bool
    is_pronoun: bool
    person: str | None
    number: str | None
    """The controller's: Arabic's masculine plurals take a feminine, and its singulars do not."""


class Usage:
    def __init__(self) -> None:
        self._counts: dict[Setting | tuple[Setting, str], Counter[bool]] = defaultdict(Counter)
        self._links: dict[tuple[str, str], Counter[bool]] = defaultdict(Counter)

    def count(self, setting: Setting, lemma: str, *, agrees: bool) -> None:
        self._counts[setting][agrees] += 1
        self._counts[setting, lemma][agrees] += 1

    def count_link(self, phenomenon: str, feature: str, *, is_marked: bool) -> None:
        self._links[phenomenon, feature][is_marked] += 1

    def has_seen(self, phenomenon: str, feature: str) -> bool:
        return bool(self._links[phenomenon, feature])

    def shows(self, phenomenon: str, feature: str) -> bool:
        """Whether both words have the feature more often than slips would give it to them."""
        links = self._links[phenomenon, feature]
        return links[True] > _STRAY_MARKS * links.total()

    def is_optional(self, setting: Setting, lemma: str | None = None) -> bool:
        """For one noun, or for all: whether the 95% interval of the share of disagreements lies above `_SLIPS`."""
        counts = self._counts.get((setting, lemma) if lemma else setting, Counter())
        return counts[False] >= _FEWEST and bool(
            betaincinv(counts[False], counts[True] + 1, 0.025) > _SLIPS
        )

    def described(self, setting: Setting) -> str:
        counts = self._counts[setting]
        return f"{counts[False]:,} of {counts.total():,} such controllers take another value"
