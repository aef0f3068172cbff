"""`Warehouse`: the way in to a database and its store."""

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
from agreebase.database.catalog import Catalog, inspect
from agreebase.database.connections import Reader, connect
from agreebase.database.reading import require_reading
from agreebase.database.results import Parameters, fetch
from agreebase.database.sqltext import internal_sql, named_query, packaged
from agreebase.diagnostics import Diagnostic, Remedy
from agreebase.display import Block, displayed
from agreebase.errors import AgreebaseError, BusyError, require_utf8
from agreebase.paths import default_path
from agreebase.progress import IN_NOTEBOOKS, SILENT, Progress
from agreebase.requests import (
    AddRequest,
)
from agreebase.source_columns import unpacked
from agreebase.store.activations import read_vectors, verify_files
from agreebase.store.folder import MANIFEST, Store


@displayed
class Warehouse:
    """A database `NAME.duckdb` and its folder `NAME.store`.

    No connection is kept between calls, so a Warehouse in a notebook never blocks a job.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        create: bool = False,
        progress: Progress = IN_NOTEBOOKS,
    ) -> None:
        """Open `path` (by default `$AGREEBASE_DB`, else `agreebase.duckdb`), migrating it if it is old."""
        self.path = Path(path).expanduser().resolve() if path else default_path()
        self.store = Store(self.path)
        self.notes: list[Diagnostic] = []
        """What the user should know of how it was opened."""
        self._reader = Reader(self.path)
        self._inspected: tuple[object, Catalog] = (None, Catalog())
        require_utf8(self.path)
        if self.path.is_dir() or self.path.suffix == ".store":
            raise AgreebaseError(
                f"{self.path} cannot be a database. Name a file, such as study.duckdb."
            )
        if not self.path.exists():
            if not create:
                raise AgreebaseError(
                    f"There is no warehouse at {self.path}.",
                    code="no-warehouse",
                    remedy=Remedy("To start one", AddRequest(files=("FILE",))),
                )
            self._create()
        # The one call from storage to a higher layer: checking old results needs readers and models.
        from agreebase.ingest.upgrade.review import bring_up_to_date

        version = self.format_version
        self.store.claim()
        self.notes += bring_up_to_date(self, version, progress)
        if altered := self._catalog().altered:
            self.notes.append(
                Diagnostic(
                    f"In {self.path.name}, {', '.join(altered)} is not as agreebase defines it. agreebase uses its own "
                    "definition; another DuckDB client gets the file's.",
                    code="altered-view",
                    severity="warning",
                )
            )

    def __repr__(self) -> str:
        return f"Warehouse({str(self.path)!r})"

    def summary(self) -> list[Block]:
        """Its datasets, its runs and what was skipped, as `status` prints them."""
        from agreebase.status import status

        with self.unchanging():
            return list(status(self))

    def _create(self) -> None:
        self._require_own_store()
        with self.store.lock("the new warehouse"), self.store.scratch() as scratch:
            if not self.path.exists():
                with connect(scratch / "new.duckdb", read_only=False, patience=0) as connection:
                    connection.begin()
                    schema.create(connection)
                    connection.commit()
                    connection.execute("checkpoint")
                self.path.with_name(f"{self.path.name}.wal").unlink(missing_ok=True)
                (scratch / "new.duckdb").rename(self.path)

    def _require_own_store(self) -> None:
        root = self.store.root
        self.store.claim()
        if any(not file.with_name(MANIFEST).exists() for file in root.glob("runs/*/*/*.npy")):
            raise AgreebaseError(
                f"There is no {self.path.name}, but {root} holds a database's activations. If you renamed the "
                "database, rename that folder likewise; if you deleted it, delete the folder too."
            )

    @property
    def format_version(self) -> int:
        with self.read() as connection:
            version = schema.stored_version(connection)
        if version is None:
            raise AgreebaseError(f"{self.path} is not an agreebase warehouse.")
        if version > schema.current_version():
            raise AgreebaseError(
                f"{self.path} has format {version}, newer than this agreebase reads "
                f"({schema.current_version()}). Upgrade agreebase."
            )
        return version

    def _catalog(self) -> Catalog:
        """The file's views and macros, which are inspected again whenever it has changed."""
        if self._inspected[0] != (state := self._reader.state()):
            with self._reader.open(is_sealed=True) as connection:
                self._inspected = (state, inspect(connection, self.path))
        return self._inspected[1]

    @contextmanager
    def read(self, *, is_sealed: bool = False) -> Iterator[DuckDBPyConnection]:
        """A read-only connection. Jobs cannot commit while it is open, so keep it short.

        A sealed one reaches no other file: it is for SQL that comes from the warehouse.
        """
        catalog = self._catalog()
        with self._reader.open(is_sealed=is_sealed) as connection:
            catalog.mend(connection)
            yield connection

    @contextmanager
    def unchanging(self) -> Iterator[None]:
        """Keep the file open over many reads, which then see one state, and are quicker. Jobs wait to commit."""
        with ExitStack() as stack:
            # A sealed connection cannot be opened beside this one, and other SQL than ours needs those.
            if not self._catalog().foreign:
                stack.enter_context(self._reader.open(is_sealed=False))
                if self._inspected[0] != self._reader.state():
                    stack.close()
            yield

    @contextmanager
    def write(
        self, progress: Progress = SILENT, *, patience: float | None = None, is_sealed: bool = False
    ) -> Iterator[DuckDBPyConnection]:
        """One transaction, committed if the block succeeds.

        While another process holds the file, wait for `patience` seconds and raise BusyError. By default,
        tell `progress` who holds it and wait for as long as it takes; or for a minute, if no listener was chosen.
        """
        if patience is None:
            patience = 60 if progress is SILENT or progress is IN_NOTEBOOKS else float("inf")
        deadline, is_told = time.monotonic() + patience, False
        with ExitStack() as stack:
            while True:
                try:
                    opened = connect(
                        self.path, read_only=False, patience=min(patience, 2), is_sealed=is_sealed
                    )
                    connection = stack.enter_context(opened)
                    break
                except BusyError as error:
                    if time.monotonic() >= deadline:
                        raise
                    if not is_told:
                        progress.note(f"{error} Waiting for it to let go.")
                    is_told = True
            self._inspected[1].mend(connection)
            connection.begin()
            try:
                yield connection
            except BaseException:
                with suppress(duckdb.Error):
                    connection.rollback()
                raise
            connection.commit()

    def query(
        self, sql: str, parameters: Parameters = None, *, unpack_extra: bool = False
    ) -> pl.DataFrame:
        """The result of one read-only statement, or of a named query such as `table2`.

        It may read files, unless it uses a view or a macro of the warehouse that is not one of ours.
        With `unpack_extra`, the sources' own columns are ordinary typed columns, in place of the map `extra`.
        """
        if unpack_extra:
            frame = self.query(sql, parameters)
            with self.read() as connection:
                return unpacked(connection, frame)
        if sql in packaged("queries"):
            sql = named_query(sql)
        require_utf8(sql)
        require_reading(sql)
        if (catalog := self._catalog()).foreign:
            with self.read(is_sealed=True) as connection:
                try:
                    return fetch(connection, sql, parameters)
                except duckdb.PermissionException as error:
                    if names := catalog.foreign_in(sql):
                        raise AgreebaseError(
                            f"A query that uses {names[0]}, whose SQL is stored in the warehouse, cannot read files. "
                            f"Write that SQL into the query itself. ({error})"
                        ) from error
        with self.read() as connection:
            return fetch(connection, sql, parameters)

    def names(
        self, kind: Literal["run", "dataset"], chosen: str | Sequence[str] | None = None
    ) -> list[str]:
        """The chosen runs or datasets, checked to exist; all of them if none is chosen."""
        table = {"run": "runs", "dataset": "files"}[kind]
        known = self.query(f"select distinct {kind} from {table} order by 1").to_series().to_list()
        wanted = [chosen] if isinstance(chosen, str) else list(dict.fromkeys(chosen or known))
        for name in wanted:
            if name not in known:
                raise AgreebaseError(
                    f"There is no {kind} {name!r}. There is: {', '.join(known) or 'none yet'}."
                )
        return wanted

    def stored_layers(self, run: str) -> list[int]:
        sql = "select distinct layer from activation_files where run = ? order by layer"
        return self.query(sql, [run]).to_series().to_list()

    def activations(
        self, words: str | pl.DataFrame, *, run: str | None = None, layer: int | None = None
    ) -> npt.NDArray[np.float32]:
        """A matrix with one row for each row of `words`, in the same order.

        `words` is a frame or a query with the columns `sentence_id` and `position`; and `item_id`, if a word has
        a vector for each item of its sentence. SQL promises no order without `order by`, so to pair vectors
        with labels pass the frame that holds the labels.
        `run` may be left out if there is only one. `layer` is by default the last stored.
        """
        runs = self.names("run", run)
        if len(runs) != 1:
            raise AgreebaseError(f"Say which run. There is: {', '.join(runs) or 'none yet'}.")
        layers = self.stored_layers(runs[0])
        if not layers or (layer is not None and layer not in layers):
            raise self._no_layer(runs[0], layers, layer)
        frame = self.query(words) if isinstance(words, str) else words
        if not {"sentence_id", "position"} <= set(frame.columns):
            raise AgreebaseError("The words need the columns sentence_id and position.")
        key = [runs[0], layers[-1] if layer is None else layer]
        places = frame.select(
            "sentence_id", "position", item_id=frame.get_column("item_id", default=None)
        )
        with self.read() as connection:
            connection.register(
                "words",
                places.cast({"item_id": pl.Int64}, strict=False)
                .with_row_index("wanted")
                .to_arrow(),
            )
            width = connection.execute("select width from runs where run = ?", runs).fetchall()[0][
                0
            ]
            references = fetch(connection, internal_sql("vector_references"), key)
        if references["wanted"].explode().is_duplicated().any():
            raise AgreebaseError(
                f"In the run {runs[0]!r}, each item has vectors of its own. Give the words an item_id."
            )
        self.verify(references["path"])
        return read_vectors(self.store, references, len(frame), width)

    def _no_layer(self, run: str, stored: list[int], layer: int | None) -> AgreebaseError:
        lack = f"Run {run!r} has the layers {stored or 'none'} stored."
        last = self.query("select n_layers from runs where run = ?", [run]).item()
        if layer is not None and not 0 <= layer <= last:
            return AgreebaseError(f"{lack} Its model has the layers 0 (the embeddings) to {last}.")
        wanted = last if layer is None else layer
        return AgreebaseError(
            f"{lack} To add layer {wanted}, give `ingest` run={run!r} and layers=[{wanted}]."
        )

    def verify(self, paths: Iterable[str]) -> None:
        """Raise an error if one of these activation files is damaged."""
        sql = (
            "select path, sha256 from activation_files where path in (select unnest(?::varchar[]))"
        )
        verify_files(self.store, dict(self.query(sql, [list(paths)]).rows()))
