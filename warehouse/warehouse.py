"""`Warehouse`: the way in to a database and its store."""

import math
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

import duckdb
import numpy as np
import numpy.typing as npt
import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database import schema
from agreebase.database.catalog import Catalog, current_catalog
from agreebase.database.connections import Reader, connect, log_path
from agreebase.database.rows import Parameters, fetch
from agreebase.database.sqltext import internal_sql, named_query, packaged, require_reading
from agreebase.datasets import with_source_columns
from agreebase.diagnostics import Diagnostic, Remedy
from agreebase.display import Block, displayed
from agreebase.errors import AgreebaseError, BusyError, ReadOnlyError, require_utf8
from agreebase.paths import default_path
from agreebase.progress import IN_NOTEBOOKS, SILENT, Progress
from agreebase.requests import AddRequest, IngestRequest
from agreebase.result_views import result_queries
from agreebase.status import status
from agreebase.store.activations import read_vectors, verify_files
from agreebase.store.folder import Store
from agreebase.store.leftovers import clear_leftovers


class _CreateRequest(AddRequest):
    """Start a warehouse. The command `add` does so unasked, and Python's function does not."""

    def as_python(self) -> str:
        return "Warehouse(path, create=True)"


@displayed
class Warehouse:
    """A database `NAME.duckdb` and its store, the folder `NAME.store` beside it.

        >>> warehouse = Warehouse("study.duckdb", create=True)
        >>> warehouse.query("select count(*) from items").item()
        0

    Opening a warehouse of an earlier format migrates it, or a temporary copy if it is read-only. No
    connection is kept between calls, so a Warehouse in a notebook never blocks a job.

    Args:
        path: The database. By default it is `$AGREEBASE_DB`, or else `agreebase.duckdb`.
        create: Whether to make an empty warehouse if there is none.
        is_sealed: Whether to keep all its SQL from other files, as a study file's must be.
        progress: Hears how the check of an earlier release's results goes.

    Attributes:
        path: The database's whole path.
        store: Its store.
        notes: What the user should know of how it was opened, such as what a migration renamed.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        create: bool = False,
        is_sealed: bool = False,
        progress: Progress = IN_NOTEBOOKS,
    ) -> None:
        # The one call from storage to a higher layer: checking old results takes their models.
        from agreebase.ingest.upgrade.review import bring_up_to_date

        self.path = Path(path).expanduser().resolve() if path else default_path()
        self.store = Store(self.path)
        self._reader = Reader(self.path, is_sealed=is_sealed)
        self._last_catalog = Catalog()
        self._require_file(create=create)
        version = self.format_version
        self.store.claim()
        self._is_opening = True
        self.notes: list[Diagnostic] = bring_up_to_date(self, version, progress)
        self._is_opening = False
        self._note_copy()
        self._note_altered_views()

    def __repr__(self) -> str:
        return f"Warehouse({str(self.path)!r})"

    def _require_file(self, *, create: bool) -> None:
        require_utf8(self.path)
        if self.path.is_dir() or self.path.suffix == ".store":
            raise AgreebaseError(
                f"{self.path} cannot be a database. Name a file, such as study.duckdb.",
                code="bad-database-name",
            )
        if self.path.exists():
            return
        if not create:
            raise AgreebaseError(
                f"There is no warehouse at {self.path}.",
                code="no-warehouse",
                remedy=Remedy("To start one", _CreateRequest(files=("FILE",))),
            )
        self._create()

    def _create(self) -> None:
        """Build an empty warehouse in the store, and rename it into place when it is whole."""
        self.store.claim()
        self.store.require_no_activations()
        with self.store.lock("the new warehouse"), self.store.scratch() as scratch:
            if self.path.exists():
                return  # Another process came first.
            draft = scratch / "new.duckdb"
            with connect(draft, read_only=False, patience=0) as connection:
                connection.begin()
                schema.create(connection)
                connection.commit()
                connection.execute("checkpoint")
            log_path(self.path).unlink(missing_ok=True)  # A deleted database may have left it.
            draft.rename(self.path)

    @property
    def is_copy(self) -> bool:
        """Whether the database is read through a temporary copy. Its store is read where it is."""
        return self._reader.path != self.path

    def _note_copy(self) -> None:
        if self.is_copy:
            note = Diagnostic(
                f"{self.path.name} is read-only and of an earlier release, so it is read through "
                "an upgraded temporary copy. To upgrade it once, open it where it can be written.",
                code="read-through-copy",
            )
            self.notes.append(note)

    def _read_only_place(self) -> Path | None:
        """Return the database, or the folder in which DuckDB keeps its log, if it is read-only."""
        for place in (self.path.parent, self.path):
            if not os.access(place, os.W_OK):
                return place
        return None

    def _require_writable(self) -> None:
        place = self._read_only_place()
        if place or self.is_copy:
            raise ReadOnlyError(place or self.path)

    def prepare_to_write(self) -> None:
        """Refuse a read-only warehouse, and clear what an interrupted `remove` left in its store.

        A job calls this before it takes a lock.
        """
        self._require_writable()
        clear_leftovers(self)

    def _note_altered_views(self) -> None:
        altered = self._catalog().altered
        if altered:
            note = Diagnostic(
                f"In {self.path.name}, {', '.join(altered)} is not as agreebase defines it. "
                "agreebase uses its own definition; another DuckDB client gets the file's.",
                code="altered-view",
                severity="warning",
            )
            self.notes.append(note)
        altered_results = self._catalog().altered_results
        if altered_results:
            note = Diagnostic(
                f"In {self.path.name}, these views may not give what agreebase defines, and count "
                f"as the file's own SQL: {', '.join(altered_results)}.",
                code="altered-results",
                severity="warning",
            )
            self.notes.append(note)

    def _catalog(self) -> Catalog:
        self._last_catalog = current_catalog(self._reader, result_queries)
        return self._last_catalog

    @property
    def format_version(self) -> int:
        """The file's format. A file that this release cannot read is refused."""
        version = self._catalog().version
        if version is None:
            raise AgreebaseError(
                f"{self.path} is not an agreebase warehouse.", code="not-a-warehouse"
            )
        if version > schema.current_version():
            raise AgreebaseError(
                f"{self.path} has format {version}, newer than this agreebase reads "
                f"({schema.current_version()}). Upgrade agreebase.",
                code="newer-format",
            )
        return version

    def summary(self, *, full: bool = False) -> list[Block]:
        """Return its datasets, its runs and what was skipped, as `status` prints them.

        Args:
            full: Whether to give every row, where a large warehouse would be summarised.
        """
        with self.unchanging():
            return status(self, full=full)

    @contextmanager
    def read(self, *, is_sealed: bool = False) -> Iterator[DuckDBPyConnection]:
        """Open a read-only connection. Jobs cannot commit while it is open, so keep it short.

        Args:
            is_sealed: Whether to keep it from all other files, as SQL from the warehouse must be.
        """
        catalog = self._catalog()
        with self._reader.open(is_sealed=is_sealed) as connection:
            catalog.use_our_definitions(connection)
            yield connection

    @contextmanager
    def unchanging(self) -> Iterator[None]:
        """Keep the file open over many reads, which then see one state of it, and are quicker.

        Jobs wait to commit meanwhile.
        """
        catalog = self._catalog()
        with ExitStack() as stack:
            # SQL that is not ours needs a sealed connection, which could not open beside this one.
            if not catalog.foreign:
                stack.enter_context(self._reader.open(is_sealed=False))
                if catalog.state != self._reader.state():
                    stack.close()  # A job has just committed, and inspecting needs one too.
            yield

    @contextmanager
    def write(
        self, progress: Progress = SILENT, *, patience: float | None = None, is_sealed: bool = False
    ) -> Iterator[DuckDBPyConnection]:
        """Open one transaction, which is committed if the block succeeds.

        Args:
            progress: Hears who holds the file, if another process does.
            patience: For how many seconds to wait for that process, before raising BusyError. By
                default, for as long as it takes if a `progress` was chosen, and else for a minute.
            is_sealed: Whether to keep the connection from all other files.
        """
        if not self._is_opening:
            self._require_writable()
        elif self._read_only_place() and not self.is_copy:
            self._reader.move_to_copy()
        if patience is None:
            patience = 60 if progress is SILENT or progress is IN_NOTEBOOKS else math.inf
        with self._writing_connection(progress, patience, is_sealed=is_sealed) as connection:
            self._last_catalog.use_our_definitions(connection)
            connection.begin()
            try:
                yield connection
            except BaseException:
                with suppress(duckdb.Error):
                    connection.rollback()
                raise
            connection.commit()

    @contextmanager
    def _writing_connection(
        self, progress: Progress, patience: float, *, is_sealed: bool
    ) -> Iterator[DuckDBPyConnection]:
        deadline = time.monotonic() + patience
        has_told = False
        with ExitStack() as stack:
            while True:
                attempt = connect(
                    self._reader.path,
                    read_only=False,
                    patience=min(patience, 2),
                    is_sealed=is_sealed or self._reader.is_sealed,
                )
                try:
                    connection = stack.enter_context(attempt)
                    break
                except BusyError as error:
                    if time.monotonic() >= deadline:
                        raise
                    if not has_told:
                        waiting = " Waiting for it to let go."
                        progress.note(
                            Diagnostic(error.diagnostic, waiting, code="waiting-for-database")
                        )
                    has_told = True
            yield connection

    def query(
        self, sql: str, parameters: Parameters = None, *, unpack_extra: bool = False
    ) -> pl.DataFrame:
        """Run one statement that only reads, and return its result.

        It may read files, unless it uses a view or a macro of the warehouse that is not ours.

        Args:
            sql: The statement, or the name of a named query such as `table2`.
            parameters: The values of its `?` in order, or of its `$names`.
            unpack_extra: Whether to give the sources' own columns as ordinary typed columns, in
                place of the map `extra`.
        """
        if sql in packaged("queries"):
            sql = named_query(sql)
        require_utf8(sql)
        require_reading(sql)
        result = self._fetch(sql, parameters)
        if not unpack_extra:
            return result
        with self.read() as connection:
            return with_source_columns(connection, result)

    def _fetch(self, sql: str, parameters: Parameters) -> pl.DataFrame:
        """Run a query. Where the file holds foreign SQL, try first with no access to files."""
        catalog = self._catalog()
        if catalog.foreign:
            with self.read(is_sealed=True) as connection:
                try:
                    return fetch(connection, sql, parameters)
                except duckdb.PermissionException as error:
                    foreign = catalog.foreign_in(sql)
                    if foreign:
                        raise AgreebaseError(
                            f"A query that uses {foreign[0]}, whose SQL is stored in the "
                            "warehouse, cannot read files. Write that SQL into the query itself. "
                            f"({error})",
                            code="untrusted-sql",
                        ) from error
        with self.read() as connection:
            try:
                return fetch(connection, sql, parameters)
            except duckdb.PermissionException as error:
                if not self._reader.is_sealed:
                    raise
                raise AgreebaseError(
                    f"A study's SQL cannot read files. Add the file as a dataset. ({error})",
                    code="untrusted-sql",
                ) from error

    def names(
        self, kind: Literal["run", "dataset"], chosen: str | Sequence[str] | None = None
    ) -> list[str]:
        """Return the chosen runs or datasets, each once, and refuse any that does not exist.

        Args:
            kind: Whether they are runs or datasets.
            chosen: One name or several. With none, all are returned in alphabetical order.
        """
        table = {"run": "runs", "dataset": "files"}[kind]
        known = self.query(f"select distinct {kind} from {table} order by 1")[kind].to_list()
        wanted = [chosen] if isinstance(chosen, str) else list(dict.fromkeys(chosen or known))
        for name in wanted:
            if name not in known:
                raise AgreebaseError(
                    f"There is no {kind} {name!r}. {_there_is(known)}",
                    code="unknown-run" if kind == "run" else "unknown-dataset",
                )
        return wanted

    def stored_layers(self, run: str) -> list[int]:
        """Return the layers at which a run has stored vectors, in order."""
        sql = "select distinct layer from activation_files where run = ? order by layer"
        return self.query(sql, [run])["layer"].to_list()

    def activations(
        self, words: str | pl.DataFrame, *, run: str | None = None, layer: int | None = None
    ) -> npt.NDArray[np.float32]:
        """Return the stored vectors of some words.

        SQL promises no order without `order by`. So to pair vectors with labels, pass the frame
        that holds the labels.

        Args:
            words: A frame or a query with the columns `sentence_id` and `position`. It needs
                `item_id` too, if a word has a vector for each item of its sentence.
            run: Whose vectors to read. It may be left out if there is only one run.
            layer: The layer, where 0 is the embeddings. By default, the last that is stored.

        Returns:
            A matrix of shape (words, width), with the rows in the order of `words`.
        """
        runs = self.names("run", run)
        if len(runs) != 1:
            raise AgreebaseError(f"Say which run. {_there_is(runs)}", code="ambiguous-run")
        run = runs[0]
        layers = self.stored_layers(run)
        if layer is None and layers:
            layer = layers[-1]
        if layer not in layers:
            raise self._no_layer(run, layers, layer)
        frame = self.query(words) if isinstance(words, str) else words
        with self.read() as connection:
            connection.register("words", _numbered_words(frame).to_arrow())
            [(width,)] = connection.execute(
                "select width from runs where run = ?", [run]
            ).fetchall()
            references = fetch(connection, internal_sql("vector_references"), [run, layer])
        if references["wanted"].explode().is_duplicated().any():
            raise AgreebaseError(
                f"In the run {run!r}, each item has vectors of its own. Give the words an item_id.",
                code="needs-item-id",
            )
        self.verify(references["path"])
        return read_vectors(self.store, references, len(frame), width)

    def _no_layer(self, run: str, stored: list[int], layer: int | None) -> AgreebaseError:
        lack = f"Run {run!r} has the layers {stored or 'none'} stored."
        last = self.query("select n_layers from runs where run = ?", [run]).item()
        wanted = last if layer is None else layer
        if not 0 <= wanted <= last:
            return AgreebaseError(
                f"{lack} Its model has the layers 0 (the embeddings) to {last}.",
                code="unknown-layer",
            )
        remedy = Remedy(f"To add layer {wanted}", IngestRequest(run=run, layers=str(wanted)))
        return AgreebaseError(lack, code="layer-not-stored", remedy=remedy)

    def verify(self, paths: Iterable[str]) -> None:
        """Raise an error if one of these files, as `activation_files` names them, is damaged."""
        checksums = self.query(
            "select path, sha256 from activation_files where path in (select unnest(?::varchar[]))",
            [list(paths)],
        )
        verify_files(self.store, dict(checksums.rows()))


def _there_is(names: list[str]) -> str:
    return f"There is: {', '.join(names) or 'none yet'}."


def _numbered_words(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the columns that name each word's vector, with the word's row number as `wanted`."""
    if not {"sentence_id", "position"} <= set(frame.columns):
        raise AgreebaseError(
            "The words need the columns sentence_id and position.", code="missing-columns"
        )
    item_ids = frame.get_column("item_id", default=None)
    words = frame.select("sentence_id", "position", item_id=item_ids)
    return words.cast({"item_id": pl.Int64}, strict=False).with_row_index("wanted")
