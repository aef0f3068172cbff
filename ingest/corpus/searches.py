"""What a file is searched for: one phenomenon and one feature at a time."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from agreebase.errors import AgreebaseError
from agreebase.ingest.languages.morphology import FEATURES
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.phenomena import Phenomenon, phenomena
from agreebase.ingest.phenomena.declarations import CONTROLLERS, ORDERS, built_in, read_declaration
from agreebase.ingest.phenomena.declared import Declared
from agreebase.records import Entry, Item, Skip


@dataclass(frozen=True)
class Search:
    name: str | None
    feature: str | None
    phenomenon: Phenomenon | None = None
    """None for a file that gives its own items."""
    definition: str | None = None
    """What the user defined it with: a declaration's checksum, or a table's roles."""

    @property
    def reach(self) -> tuple[str, str]:
        """Which controllers, and which orders."""
        kind = self.phenomenon or Phenomenon
        return kind.controllers, kind.order

    def widened(self, controllers: str | None, order: str | None) -> Self:
        """With all that an earlier search took in, too."""
        if (kind := copy.copy(self.phenomenon)) is not None:
            kind.controllers = "all" if controllers == "all" else kind.controllers
            kind.order = "any" if order == "any" else kind.order
        return replace(self, phenomenon=kind)

    def is_shown(self, paradigms: Paradigms) -> bool:
        return self.phenomenon is None or self.phenomenon.is_shown(self.feature or "", paradigms)

    def find(
        self, entry: Entry, paradigms: Paradigms, *, is_parsed: bool
    ) -> tuple[Item | Skip, ...]:
        if self.phenomenon is None:
            return self.labelled(entry.findings)
        return self.labelled(
            self.phenomenon.extract(
                entry.sentence, self.feature or "", paradigms, is_parsed=is_parsed
            )
        )

    def labelled(self, findings: Iterable[Item | Skip]) -> tuple[Item | Skip, ...]:
        return tuple(
            replace(own, phenomenon=self.name, feature=self.feature)
            if isinstance(own, Skip)
            else own
            for own in findings
        )


def choose_searches(
    name: str | None,
    feature: str | None,
    language: str | None,
    controllers: str | None,
    order: str | None,
) -> list[Search]:
    """`name` is a phenomenon's, a declaration's path, or all. None is each option's default."""
    for option, value, known in (
        ("controllers", controllers, CONTROLLERS),
        ("order", order, ORDERS),
    ):
        if value not in (None, *known):
            raise AgreebaseError(f"--{option} is {' or '.join(known)}, not {value!r}.")
    kinds, definition = _phenomena(
        name or ("object-participle" if language == "fr" else "subject-verb"), language
    )
    searches = []
    for kind in kinds:
        kind.language, kind.controllers, kind.order = (
            language,
            controllers or kind.controllers,
            order or kind.order,
        )
        features = [feature] if feature else kind.features if name == "all" else kind.features[:1]
        searches += [
            Search(kind.name, own, kind, definition) for own in features if own in kind.features
        ]
    if not searches:
        tested = FEATURES if name == "all" else kinds[0].features
        raise AgreebaseError(
            f"{name or kinds[0].name} items test {' or '.join(tested)}, not {feature}."
        )
    return searches


def _phenomena(name: str, language: str | None) -> tuple[list[Phenomenon], str | None]:
    known = phenomena()
    if name == "all":
        return [
            known[own] for own in built_in() if language in (known[own].languages or [language])
        ], None
    if name in known:
        return [known[name]], None
    if not name.lower().endswith(".toml"):
        raise AgreebaseError(
            f"Unknown phenomenon {name!r}. There is: {', '.join(known)}; all; or your own FILE.toml."
        )
    declaration = read_declaration(Path(name))
    if (ours := built_in().get(declaration.name)) and ours.checksum == declaration.checksum:
        return [known[declaration.name]], None
    return [Declared(declaration)], declaration.checksum
