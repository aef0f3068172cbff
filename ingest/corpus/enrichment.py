"""Giving a pair the tags, controller and attractors of a parse."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from agreebase.ingest.phenomena import phenomena
from agreebase.ingest.phenomena.measures import with_measures
from agreebase.ingest.readers.pairs import with_shown_value
from agreebase.ingest.readers.words import positions_of
from agreebase.records import Entry, Item, Sentence, Token


class Enricher:
    def __init__(self, language: str | None) -> None:
        self._language = language
        self._phenomena = [
            kind for kind in phenomena().values() if language in (kind.languages or [language])
        ]
        for kind in self._phenomena:
            kind.language = language

    def enrich_file(
        self, entries: Sequence[Entry], parses: Iterable[tuple[Token, ...]]
    ) -> list[Entry]:
        """A file stays one study: what it does not state of its items' kind is kept only if all are alike."""
        enriched = list(itertools.starmap(self.enrich, zip(entries, parses, strict=True)))
        pairs = [
            (index, stated, found)
            for index, (before, after) in enumerate(zip(entries, enriched, strict=True))
            for stated, found in zip(before.findings, after.findings, strict=True)
            if isinstance(stated, Item) and isinstance(found, Item)
        ]
        n_phenomena = len({found.phenomenon for _, stated, found in pairs if not stated.phenomenon})
        n_features = len(
            {found.feature for _, stated, found in pairs if not stated.feature} - {None}
        )
        for index, stated, found in pairs:
            phenomenon = stated.phenomenon if n_phenomena > 1 else found.phenomenon
            feature = stated.feature if n_features > 1 else found.feature
            enriched[index] = replace(
                enriched[index], findings=(replace(found, phenomenon=phenomenon, feature=feature),)
            )
        return enriched

    def enrich(self, entry: Entry, tokens: tuple[Token, ...]) -> Entry:
        """The entry over the parser's words. It stays as it was if they do not line up with its target."""
        parsed = replace(entry.sentence, tokens=tokens)
        if region := entry.sentence.region_of_interest:
            span = entry.sentence.span(region[0], region[-1])
            parsed = replace(parsed, region_of_interest=tuple(positions_of(parsed, *span)))
        findings = []
        for finding in entry.findings:
            if isinstance(finding, Item) and finding.target_position:
                moved = _moved(finding, entry.sentence, parsed)
                if moved is None:
                    return entry
                # The word that differs is the subject, so the pair has no single target.
                if (
                    parsed.word(moved.target_position or 0).relation == "nsubj"
                    and moved.phenomenon is None
                    and not moved.controller_position
                ):
                    moved = Item(
                        feature=moved.feature, wrong_text=moved.wrong_text, extra=moved.extra
                    )
                finding = with_measures(self._linked(moved, parsed), parsed)
            findings.append(finding)
        return replace(entry, sentence=parsed, findings=tuple(findings))

    def _linked(self, item: Item, sentence: Sentence) -> Item:
        """Fill in the roles that the source left out, where the parse fits what the source does say."""
        target = sentence.word(item.target_position or 0)
        for kind in self._phenomena:
            link = kind.link(sentence, target) if item.phenomenon in (None, kind.name) else None
            if link is None or item.controller_position not in (None, link.controller.position):
                continue
            item = replace(
                item, needs_suffix=item.needs_suffix or link.controller.position > target.position
            )
            stated = {
                name: getattr(item, name) or position for name, position in link.positions().items()
            }
            linked = with_shown_value(replace(item, phenomenon=kind.name, **stated), self._language)
            if linked.value is None or link.controller.value(linked.feature or "") in (
                None,
                linked.value,
            ):
                return linked
        return item


def _moved(item: Item, old: Sentence, new: Sentence) -> Item | None:
    span = old.span(item.target_position or 0, item.target_end_position or 0)
    target = positions_of(new, *span)
    if not target or new.span(target[0], target[-1]) != span:
        return None

    def moved(position: int | None) -> int | None:
        return position and positions_of(new, *old.span(position, position))[0]

    def all_moved(positions: tuple[int, ...] | None) -> tuple[int, ...] | None:
        return positions and tuple(
            sorted({to for own in positions for to in positions_of(new, *old.span(own, own))})
        )

    attractors = item.attractor_positions
    return replace(
        item,
        target_position=target[0],
        target_end_position=target[-1],
        controller_position=moved(item.controller_position),
        controller_group=all_moved(item.controller_group),
        relativizer_position=moved(item.relativizer_position),
        auxiliary_position=moved(item.auxiliary_position),
        attractor_positions=attractors and tuple(moved(position) or 0 for position in attractors),
    )
