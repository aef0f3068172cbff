"""`derive`: a control set from a dataset, all of it or none. Its kinds are in `ingest.derived`."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from agreebase.database.connections import quick_reads
from agreebase.database.schema import take_ids
from agreebase.derivations import Derivation, latest_derivations, pending_items, record_derivation
from agreebase.diagnostics import Diagnostic, Message, Option, Remedy
from agreebase.display import Block, displayed
from agreebase.errors import AgreebaseError, readable
from agreebase.ingest.corpus.clusters import relate_derived_items
from agreebase.ingest.derived.base import CannotDeriveError, Deriver, Stimulus
from agreebase.ingest.derived.knowledge import Knowledge, is_verb_list
from agreebase.ingest.derived.mirror import Mirror
from agreebase.ingest.derived.nonce import Nonce
from agreebase.ingest.derived.permuted import Permuted
from agreebase.ingest.derived.source import StoredItem, StoredSentence, stored_sentences
from agreebase.ingest.derived.storing import DerivedRows
from agreebase.ingest.derived.targets import Targets
from agreebase.ingest.readers.containers import sources_in
from agreebase.ingest.readers.source import Source
from agreebase.ingest.upgrade.outdated import outdated_dataset
from agreebase.inputs import record_inputs
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.records import NO_TARGET
from agreebase.requests import DerivedKind, DeriveRequest, RemoveDatasetRequest, as_names
from agreebase.result_views import store_result_view
from agreebase.store.folder import DATASETS_LOCK, checksum
from agreebase.warehouse import Warehouse

PathLike = str | os.PathLike[str]

_DERIVERS: dict[str, type[Deriver]] = {
    "mirror": Mirror,
    "nonce": Nonce,
    "permuted": Permuted,
    "targets": Targets,
}
_DEFAULT_COPIES = {"nonce": 1, "permuted": 1, "targets": 50}
_MOST_REASONS = 8


@displayed
@dataclass
class Derived:
    """What one call of `derive` gave. The counts are of what is new to the warehouse.

    Attributes:
        dataset: The derived dataset.
        source: The dataset that it is made from.
        is_repeat: Whether there was nothing to do.
        n_items: The new items.
        n_sources: The source's items that they were made from.
        skipped: The source's items that gave none, by reason.
        notes: What else the user should know.
    """

    dataset: str
    source: str
    is_repeat: bool = False
    n_items: int = 0
    n_sources: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[Diagnostic] = field(default_factory=list)

    def summary(self) -> list[Block]:
        """Return the counts, and the commonest reasons for a skip."""
        if self.is_repeat:
            return [f"{self.dataset} is up to date with {self.source}."]
        line = f"{self.dataset}: {self.n_items:,} items, from {self.n_sources:,} of {self.source}."
        if not self.skipped:
            return [line, *self.notes]
        reasons = self.skipped.most_common(_MOST_REASONS)
        n_others = self.skipped.total() - sum(n for _, n in reasons)
        if n_others:
            reasons.append(("other reasons, which are in skipped", n_others))
        table = pl.DataFrame(reasons, ["reason", "n"], orient="row")
        return [f"{line} Skipped {self.skipped.total():,}:", table, *self.notes]


@quick_reads()
def derive(
    warehouse: Warehouse,
    kind: DerivedKind,
    *,
    dataset: str,
    copies: int | None = None,
    lexicon: PathLike | Iterable[PathLike] | None = None,
    seed: int | None = None,
    progress: Progress = IN_NOTEBOOKS,
) -> Derived:
    """Make a control set from a dataset, with each item tied to its source.

        derive(warehouse, "mirror", dataset="novels")  # Makes novels-mirror.

    A second call derives only the source's new items, and the further copies. What it does not
    give is as in the first.

    Args:
        warehouse: Where the dataset is.
        kind: `mirror` flips each controller's value, `nonce` replaces the content words, `permuted`
            shuffles the words before the target, and `targets` puts other verbs in its place.
        dataset: The source. The new dataset has its name, a hyphen, and the kind.
        copies: The most variants of an item: by default 1, and 50 for `targets`.
        lexicon: UniMorph or CoNLL-U files, as a source of words and forms. For `targets`, also a
            table of verbs with the columns `sing` and `plur`.
        seed: The same seed gives the same items. By default it is 0.
        progress: It hears the notes, and counts the items.

    Returns:
        The counts of new items, and of those that were skipped.
    """
    request = DeriveRequest(
        kind=kind, dataset=dataset, copies=copies, lexicon=as_names(lexicon), seed=seed
    )
    warehouse.prepare_to_write()
    with warehouse.store.lock(DATASETS_LOCK, progress), warehouse.store.scratch() as scratch:
        return _Job(warehouse, request, scratch, progress).carry_out()


class _Job:
    """One call of `derive`, which holds the datasets' lock."""

    def __init__(
        self, warehouse: Warehouse, request: DeriveRequest, scratch: Path, progress: Progress
    ) -> None:
        self._warehouse = warehouse
        self._scratch = scratch
        self._progress = progress
        self._kind = _DERIVERS[request.kind]
        self._result = Derived(f"{request.dataset}-{request.kind}", request.dataset)
        warehouse.names("dataset", request.dataset)
        with warehouse.read() as connection:
            self._earlier = latest_derivations(connection).get(self._result.dataset)
            self._pending = pending_items(connection, request.dataset, self._result.dataset)
        self._request = _completed(request, self._earlier)
        self._has_new_lexicon = bool(request.lexicon)
        self._n_short = 0

    def carry_out(self) -> Derived:
        """Derive and commit what is left to do."""
        earlier = self._earlier
        request = self._request
        result = self._result
        self._require_source()
        has_more_copies = earlier is not None and request.copies != earlier.request.copies
        result.is_repeat = earlier is not None and not (self._pending or has_more_copies)
        lexicons = self._lexicons() if self._has_new_lexicon or not result.is_repeat else None
        checksums = earlier.lexicon if earlier and lexicons is None else _checksums(lexicons or [])
        self._require_place(checksums)
        if result.is_repeat:
            return result

        rows = DerivedRows(self._warehouse, self._scratch, request.dataset, result.dataset)
        item_ids = None if has_more_copies else self._pending
        self._stage(rows, self._derivers(rows, lexicons or []), item_ids)
        if earlier is None and not result.n_items:
            raise self._nothing_derived()
        with self._warehouse.write(self._progress) as connection:
            rows.commit(connection)
            job_id = take_ids(connection, "job_id", 1)
            derivation = Derivation(job_id, result.dataset, request, checksums)
            record_derivation(connection, derivation)
            if self._has_new_lexicon:
                record_inputs(self._warehouse, connection, result.dataset, request.lexicon)
            relate_derived_items(connection, derivation)
            store_result_view(connection, result.dataset)
        if self._n_short:
            text = f"{self._n_short:,} items have fewer than {request.copies:,} variants."
            result.notes.append(Diagnostic(text, code="fewer-copies"))
        return result

    def _require_source(self) -> None:
        """Refuse a source that can give no item."""
        source = self._request.dataset
        has_items, has_tags, has_trees, is_outdated = self._warehouse.query(
            "select exists (from items where dataset = $1), "
            "count(feats) > 0, count(deprel) > 0, "
            "exists (from files where dataset = $1 and outdated is not null) "
            "from tokens where dataset = $1",
            [source],
        ).row(0)
        if is_outdated:
            raise AgreebaseError.of(outdated_dataset(self._warehouse, source))
        if not has_items:
            raise AgreebaseError(f"The dataset {source} has no items.", code="no-items-to-derive")
        needs = self._kind.needs
        if needs and not (has_tags and (has_trees or needs == "tags")):
            hint = Message("Add its files with a ", Option("parser"), ", under another name.")
            raise AgreebaseError(
                f"The words of {source} have no {needs}, so {self._request.kind} cannot tell "
                "their features.",
                code=f"no-{needs}",
                remedy=Remedy(hint),
            )

    def _lexicons(self) -> list[Source]:
        lexicons = []
        for path in self._request.lexicon:
            lexicons += sources_in(Path(path), self._scratch, self._progress)
        for lexicon in lexicons:
            if self._kind is not Targets and is_verb_list(lexicon):
                raise lexicon.error(None, "a list of verbs is for targets", code="list-of-verbs")
        return lexicons

    def _require_place(self, checksums: str | None) -> None:
        """Refuse to add to a dataset that came from files, or was derived in another way."""
        name = self._result.dataset
        earlier = self._earlier
        request = self._request
        if earlier is None:
            held = "items from files" if name in self._warehouse.names("dataset") else None
        elif request.seed != earlier.request.seed:
            held = f"items of the seed {earlier.request.seed}"
        elif (request.copies or 0) < (earlier.request.copies or 0):
            held = f"{earlier.request.copies} copies"
        else:
            held = "items of another lexicon" if checksums != earlier.lexicon else None
        if held:
            raise AgreebaseError(
                f"The dataset {name} holds {held}.",
                code="derived-otherwise" if earlier else "dataset-name-taken",
                remedy=Remedy("To replace it", RemoveDatasetRequest(dataset=name), request),
            )

    def _derivers(self, rows: DerivedRows, lexicons: Sequence[Source]) -> dict[int, Deriver]:
        """Return the deriver of each file of the source, which has seen all of its language."""
        files = rows.source_files
        by_language = {
            language: self._kind(Knowledge(language, lexicons), self._request.seed or 0)
            for language in {file["language"] for file in files.values()}
        }
        derivers = {file_id: by_language[file["language"]] for file_id, file in files.items()}
        if self._kind.needs_survey:
            for stored in stored_sentences(self._warehouse, self._request.dataset):
                is_parsed = files[stored.file_id]["parser"] is not None
                knowledge = derivers[stored.file_id].knowledge
                knowledge.survey(stored.sentence, is_parsed=is_parsed)
                for stored_item in stored.items:
                    knowledge.survey_item(stored_item.item)
        return derivers

    def _stage(
        self, rows: DerivedRows, derivers: dict[int, Deriver], item_ids: set[int] | None
    ) -> None:
        source = self._request.dataset
        with self._progress.task(f"deriving {self._result.dataset}", None, "items") as advance:
            for stored in stored_sentences(self._warehouse, source, item_ids=item_ids):
                for item in stored.items:
                    self._stage_item(rows, derivers[stored.file_id], stored, item)
                advance(len(stored.items))

    def _stage_item(
        self, rows: DerivedRows, deriver: Deriver, stored: StoredSentence, item: StoredItem
    ) -> None:
        earlier = self._earlier
        is_old = item.item_id not in self._pending
        n_done = earlier.request.copies if earlier and is_old else 0
        source = Stimulus(stored.sentence, item.item, item.is_mirrored)
        variants = []
        try:
            _require_derivable(deriver, source, item)
            for variant in itertools.islice(deriver.variants(source), n_done, self._request.copies):
                variants.append(variant)
        except CannotDeriveError as why:
            if variants:
                self._n_short += 1
            elif not is_old:
                rows.add_skip(stored, item, why)
                self._result.skipped[why.reason] += 1
        rows.add_items(stored, item, variants, are_twins=self._kind is Mirror)
        self._result.n_items += len(variants)
        self._result.n_sources += bool(variants)

    def _nothing_derived(self) -> AgreebaseError:
        request = self._request
        reasons = [f"{reason} ({n:,})" for reason, n in self._result.skipped.most_common(3)]
        hint = Message("A ", Option("lexicon"), " gives more words and forms.")
        return AgreebaseError(
            f"No item of {request.dataset} can be derived: {'; '.join(reasons)}.",
            code="nothing-derived",
            remedy=Remedy(hint) if self._kind.needs_survey and not request.lexicon else None,
        )


def _completed(request: DeriveRequest, earlier: Derivation | None) -> DeriveRequest:
    """Return a request with what it leaves out as in the earlier one, or else as by default."""
    usual = replace(request, copies=_DEFAULT_COPIES.get(request.kind), lexicon=(), seed=0)
    fallback = earlier.request if earlier else usual
    return replace(
        request,
        copies=request.copies or fallback.copies,
        lexicon=tuple(map(readable, request.lexicon)) or fallback.lexicon,
        seed=fallback.seed if request.seed is None else request.seed,
    )


def _checksums(lexicons: Sequence[Source]) -> str | None:
    return " ".join(sorted({checksum(lexicon.file) for lexicon in lexicons})) or None


def _require_derivable(deriver: Deriver, source: Stimulus, stored: StoredItem) -> None:
    """Refuse an item that lacks what its kind of set needs."""
    item = source.item
    if not (item.target_position and item.target_end_position and item.wrong_form):
        raise CannotDeriveError(NO_TARGET)
    wrong_text = source.sentence.replaced(
        item.target_position, item.target_end_position, item.wrong_form
    )
    if item.wrong_text not in (None, wrong_text):
        raise CannotDeriveError("its two sentences differ in more than the target")
    if deriver.needs_cue_first and not stored.is_cue_first:
        raise CannotDeriveError("what decides the target's form is not known to come first")
    if (
        deriver.needs
        and (source.target.deprel if deriver.needs == "trees" else source.target.upos) is None
    ):
        raise CannotDeriveError(f"its words have no {deriver.needs}")
