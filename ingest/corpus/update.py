"""Putting the new versions of files in the place of the stored ones, within one transaction.

A new version is staged and loaded as any new file is. Its rows are then matched with the stored
ones, and take over their ids, and so their results. Nothing else of the stored version is left.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.datasets import FACTORS_COLUMN, WITHIN_COLUMN, Design, source_columns, store_design
from agreebase.derivations import Derivation, derived_from, lag_behind_source
from agreebase.diagnostics import Diagnostic
from agreebase.errors import readable
from agreebase.ingest.corpus.control_sets import follow_update
from agreebase.ingest.corpus.matching import Matches, match_versions
from agreebase.ingest.corpus.stored_results import PEOPLE, Losses, StoredResults
from agreebase.ingest.corpus.versions import StoredFile

_MOST_NAMED = 5
_TABLES_WITH_ID = {
    "sentence_id": ("sentences", "tokens", "items"),
    "item_id": ("items",),
}


@dataclass(frozen=True, kw_only=True)
class Updated:
    """What an update did. It counts items; or sentences, in files that have no items.

    Attributes:
        unit: `items` or `sentences`.
        n_kept: Those that have kept their ids.
        n_new: Those that the warehouse did not have.
        n_gone: Those that the files no longer have.
        gone_texts: The sentences that are gone, or have lost an item.
        gone_files: The files that a folder or an archive no longer has.
        gone_derived: By control set, how many items went because their sources have changed.
        dropped: By run, how many results of each kind were no longer true. People's are under "".
        notes: What is left to do.
    """

    unit: str
    n_kept: int
    n_new: int
    n_gone: int
    gone_texts: list[str]
    gone_files: list[str]
    gone_derived: dict[str, int]
    dropped: Losses
    notes: list[Diagnostic]

    def losses(self) -> Iterator[str]:
        """Yield a line for each thing that goes."""
        for path in self.gone_files:
            yield f"  the file {path}"
        for text in self.gone_texts[:_MOST_NAMED]:
            yield f"  “{text[:100]}”"
        if len(self.gone_texts) > _MOST_NAMED:
            yield f"  and {len(self.gone_texts) - _MOST_NAMED:,} more sentences"
        for dataset, n_items in self.gone_derived.items():
            yield f"  of the control set {dataset}: {n_items:,} items"
        for run, counts in sorted(self.dropped.items()):
            listed = ", ".join(f"{n:,} {kind}" for kind, n in counts.items())
            if run == PEOPLE:
                yield f"  of people: {listed}, which `responses` can match again from their file"
            else:
                yield f"  of the run {run}: {listed}"

    def question(self) -> Diagnostic:
        """Return what the user must agree to before the results are dropped."""
        lines = [f"The update would keep {self.n_kept:,} {self.unit}, and drop:", *self.losses()]
        return Diagnostic("\n".join(lines), code="update-drops-results", severity="warning")

    def summary(self) -> Iterator[str]:
        """Yield the lines that tell of it."""
        yield (
            f"Updated: {self.n_kept:,} {self.unit} kept their ids, {self.n_new:,} are new, "
            f"and {self.n_gone:,} are gone."
        )
        losses = list(self.losses())
        if losses:
            yield "Dropped:"
            yield from losses
        yield from self.notes


class Update:
    """Replaces stored files, in the caller's transaction. Call its three methods in their order.

    Args:
        connection: A connection within a transaction.
        outgoing: The stored files that are replaced or dropped, by their ids.
    """

    def __init__(self, connection: DuckDBPyConnection, outgoing: Mapping[int, StoredFile]) -> None:
        self._connection = connection
        self._outgoing = outgoing
        self._first_ids = dict(connection.execute("select name, next_id from counters").fetchall())
        self._searches: list[tuple[object, ...]] = []
        self._stated_designs = {
            dataset: self._stated_design(dataset)
            for dataset in {file.dataset for file in outgoing.values()}
        }

    def make_room(self) -> None:
        """Delete what describes the stored files, so that the new versions can have their ids."""
        file_ids = [list(self._outgoing)]
        self._searches = self._connection.execute(
            "select min(job_id), file_id, phenomenon, feature from extractions "
            "where list_contains(?, file_id) group by all",
            file_ids,
        ).fetchall()
        for table in ("extractions", "agreebase_skips", "files"):
            self._connection.execute(
                f"delete from {table} where list_contains(?, file_id)", file_ids
            )

    def take_over(self) -> None:
        """Give the rows that have been loaded the stored ones' ids, and delete those."""
        first_id = self._first_ids["sentence_id"]
        self._sentences, self._items = match_versions(self._connection, self._outgoing, first_id)
        self._results = StoredResults(self._connection, self._sentences, self._items)
        self._results.drop_untrue()
        stored = "select sentence_id from sentences where list_contains(?, file_id)"
        for table in ("items", "tokens", "sentences"):
            self._connection.execute(
                f"delete from {table} where sentence_id < ? and sentence_id in ({stored})",
                [first_id, list(self._outgoing)],
            )
        self._renumber("sentence_id", self._sentences)
        self._renumber("item_id", self._items)
        self._keep_places_in_recipe()
        for dataset, earlier in self._stated_designs.items():
            stated = self._stated_design(dataset)
            if stated and stated != earlier:
                store_design(self._connection, dataset, Design())  # The files' is then taken.

    def finish(self) -> Updated:
        """Settle the results that rest on twins and repeats, once those have been found again."""
        self._results.finish()
        derivations = [
            derivation
            for dataset in sorted({file.dataset for file in self._outgoing.values()})
            for derivation in derived_from(self._connection, dataset)
        ]
        gone_derived = self._update_control_sets(derivations)
        lags = [lag_behind_source(self._connection, derivation) for derivation in derivations]
        sentences = self._sentences
        items = self._items
        has_items = len(items.kept) + len(items.gone) + len(items.added) > 0
        counted = items if has_items else sentences
        have_lost_items = sentences.kept.join(
            items.gone, left_on="id", right_on="sentence_id", how="semi"
        )
        file_ids = {file_id for (file_id,) in self._connection.table("files")["file_id"].fetchall()}
        gone_files = [file for file in self._outgoing.values() if file.file_id not in file_ids]
        return Updated(
            unit="items" if has_items else "sentences",
            n_kept=len(counted.kept),
            n_new=len(counted.added),
            n_gone=len(counted.gone),
            gone_texts=[*sentences.gone["text"], *have_lost_items["text"]],
            gone_files=[readable(file.place.name) for file in gone_files],
            gone_derived=gone_derived,
            dropped=self._results.losses,
            notes=[lag for lag in lags if lag],
        )

    def _update_control_sets(self, derivations: list[Derivation]) -> dict[str, int]:
        """Return how many items each loses. Their lost results are counted with the others."""
        items = self._items
        sentence_ids = self._sentences.changed("own_columns")["id"].implode()
        altered = [
            items.changed("words", "labels", "own_columns")["id"],
            items.kept.filter(pl.col("sentence_id").is_in(sentence_ids))["id"],
        ]
        n_gone = {}
        for derivation in derivations:
            followed = follow_update(self._connection, derivation, pl.concat(altered))
            if followed.n_gone:
                n_gone[derivation.dataset] = followed.n_gone
            for run, counts in followed.losses.items():
                self._results.losses[run].update(counts)
        return n_gone

    def _stated_design(self, dataset: str) -> set[tuple[str, str]]:
        """Return each column in which a dataset's files declare their design, with what it says."""
        columns = source_columns(self._connection, [dataset])
        stated: set[tuple[str, str]] = set()
        for name in columns.keys() & {FACTORS_COLUMN, WITHIN_COLUMN}:
            cells = self._connection.execute(
                f"select distinct {columns[name].as_text} from (select dataset, extra from items "
                "union all select dataset, extra from sentences) where dataset = ?",
                [dataset],
            )
            stated.update((name, cell) for (cell,) in cells.fetchall() if cell)
        return stated

    def _renumber(self, name: str, matches: Matches) -> None:
        """Give the new rows their ids for good, and give back those that were only borrowed."""
        first_id = self._first_ids[name]
        self._connection.register("agreebase_ids", matches.final_ids(first_id).to_arrow())
        for table in _TABLES_WITH_ID[name]:
            self._connection.execute(
                f"update {table} set {name} = agreebase_ids.id from agreebase_ids "
                f"where {table}.{name} = staged_id"
            )
        self._connection.execute(
            "update counters set next_id = ? where name = ?", [first_id + len(matches.added), name]
        )

    def _keep_places_in_recipe(self) -> None:
        """Date each search as its earlier version, since the jobs that followed need it first."""
        for file_id, file in self._outgoing.items():
            self._connection.execute(
                "update extractions set job_id = ? where file_id = ?", [max(file.job_ids), file_id]
            )
        for search in self._searches:
            self._connection.execute(
                "update extractions set job_id = ? where file_id = ? "
                "and phenomenon is not distinct from ? and feature is not distinct from ?",
                search,
            )
