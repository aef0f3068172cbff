"""What `add` says of the files that it has read, on the command line and in a notebook."""

import codecs
import operator
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import reduce

import polars as pl

from agreebase.diagnostics import Diagnostic, Message, Remedy
from agreebase.display import Block, displayed
from agreebase.errors import readable
from agreebase.ingest.corpus.added import Added
from agreebase.requests import (
    QueryRequest,
)

_MOST_IN_DETAIL = 10
"""The counts of a dataset of more files are summed."""


@displayed
class AddedFiles(list[Added]):
    """What each file gave."""

    def __init__(self, files: Iterable[Added], *, of_all_phenomena: bool) -> None:
        super().__init__(files)
        self._most_in_detail = 1 if of_all_phenomena else _MOST_IN_DETAIL

    def summary(self) -> Iterator[Block]:
        for dataset in dict.fromkeys(added.dataset for added in self):
            own = [added for added in self if added.dataset == dataset]
            is_summed = len(own) > self._most_in_detail
            for added in own:
                yield from _file(added, () if is_summed else _counts([added]))
            if is_summed and (new := [added for added in own if not added.is_repeat]):
                yield f"In all, from {len(new):,} files -> dataset {dataset}"
                yield from _counts(new)
            if n_twins := own[-1].n_twins:
                yield f"  {n_twins:,} items have a twin"
            if design := own[-1].design:
                yield f"  {design.description}"
                yield from (
                    Diagnostic(
                        f"{dataset}: warning: ", warning, code="doubtful-design", severity="warning"
                    )
                    for warning in design.warnings
                )


def _file(added: Added, counts: Iterable[Block]) -> Iterator[Block]:
    read_as = f"{added.format}, language {added.language or 'not known'}"
    path, encoding = readable(added.path), _encoding_name(added.encoding)
    read_as += "" if encoding.startswith("UTF-8") else f", read as {encoding}"
    yield f"{path} ({read_as}) -> dataset {added.dataset}"
    if added.is_repeat:
        yield "; ".join(
            ["  already added" + ": nothing to do" * (added.design is None), *added.notes]
        )
        return
    if not encoding.startswith("UTF-8"):
        sample = (
            f"“{added.word_as_read}” is not what the file says"
            if added.word_as_read
            else "that is wrong"
        )
        yield f"  if {sample}, remove the dataset and add it again with --encoding"
    yield from counts
    for note in added.notes:
        yield Message("  ", note)
    for warning in added.warnings:
        yield Diagnostic(f"{path}: warning: ", warning, code="doubtful-file", severity="warning")
    if repeats := added.repeats:
        yield Diagnostic(
            f"{path}: {repeats.n_items:,} items are in the dataset already, as in {repeats.path}. Each copy is counted.",
            code="repeated-items",
            severity="warning",
        )
    if added.why_no_items:
        yield Diagnostic(
            f"{path}: no items, because ",
            added.why_no_items,
            ".",
            code="no-items",
            severity="warning",
        )


def _encoding_name(encoding: str) -> str:
    """As an editor's menu has it. `--encoding` takes these names too."""
    return re.sub("^CP(?=125)", "Windows-", codecs.lookup(encoding).name.upper()).replace(
        "ISO8859", "ISO-8859"
    )


def _counts(files: list[Added]) -> Iterator[Block]:
    n_read, n_stored = (
        sum(added.n_read for added in files),
        sum(added.n_sentences for added in files),
    )
    yield f"  {n_read:,} sentences read, {n_stored:,} stored"
    items, sentence_only, adjacent, skipped = (
        reduce(operator.add, (getattr(added, name) for added in files))
        for name in ("items", "sentence_only", "adjacent", "skipped")
    )
    if len({kind for added in files for kind in added.losses}) > 1:
        yield from _table(files)
        return
    for kind, n in items.items():
        yield ", ".join([f"  {n:,} items", *filter(None, kind)])
    for n, what in (
        (
            sum(added.n_without_target for added in files),
            "have no single target, and get a sentence score only",
        ),
        (
            sentence_only.total(),
            "may agree with a later word: a causal model gives them a sentence score only",
        ),
        (
            adjacent.total(),
            "have the controller just before the target, where it cannot be masked in a causal model",
        ),
        (sum(added.n_repeats for added in files), "repeat an earlier item, and count once with it"),
        (
            sum(added.n_without_group for added in files),
            "cannot have their controller masked until all its words are marked, as in [les vieux amis] or [[Marie]]",
        ),
    ):
        if n:
            yield f"  {n:,} of them {what}"
    for reason, n in skipped.most_common():
        yield f"  {n:,} skipped: {reason}"


def _table(files: list[Added]) -> Iterator[Block]:
    rows = []
    for kind in sorted(
        {kind for added in files for kind in (*added.items, *added.losses)}, key=str
    ):
        counts = [
            sum(getattr(added, name)[kind] for added in files)
            for name in ("items", "sentence_only", "adjacent")
        ]
        losses = sum((added.losses[kind] for added in files), Counter[str]())
        rows.append(
            [
                *kind,
                *counts,
                losses.total(),
                "".join(f"{n:,}: {why}" for why, n in losses.most_common(1)),
            ]
        )
    header = [
        "phenomenon",
        "feature",
        "items",
        "controller last",
        "adjacent",
        "skipped",
        "main loss",
    ]
    yield pl.DataFrame(rows, header, orient="row")
    yield Message(
        "In a causal model, an item whose controller comes last gets a sentence score only, and an adjacent "
        "controller cannot be masked. ",
        Remedy("For all the losses", QueryRequest(sql="skip_reasons")),
    )
