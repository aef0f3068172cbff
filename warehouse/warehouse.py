"""`Warehouse`: the way in to a database and its store."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal, Self

import duckdb
import numpy as np
import numpy.typing as npt
import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database import schema
from agreebase.database.connections import Parameters, Reader, connect, fetch
from agreebase.database.sqltext import internal_sql, named_query, packaged
from agreebase.errors import AgreebaseError, BusyError
from agreebase.progress import SILENT, Progress
from agreebase.store.activations import read_vectors, verify_file
from agreebase.store.folder import MANIFEST, Store

_PIVOT_STEPS = {duckdb.StatementType.CREATE, duckdb.StatementType.MULTI, duckdb.StatementType.TRANSACTION}
_READING = {duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN}


class Warehouse:
    """A database `NAME.duckdb` and its folder `NAME.store`.

    No connection is kept between calls, so a Warehouse in a notebook never blocks a job.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, *, create: bool = False) -> None:
        """Open `path` (by default `$AGREEBASE_DB`, else `agreebase.duckdb`), migrating it if it is old."""
        self.path = Path(path or os.environ.get("AGREEBASE_DB") or "agreebase.duckdb").expanduser().resolve()
        self.store = Store(self.path)
        self._reader = Reader(self.path)
        if self.path.is_dir() or self.path.suffix == ".store":
            raise AgreebaseError(f"{self.path} cannot be a database. Name a file, such as study.duckdb.")
        if not self.path.exists():
            if not create:
                raise AgreebaseError(f"There is no warehouse at {self.path}. `agreebase add FILE` starts one.")
            self._create()
        if self.format_version < schema.current_version():
            with self.write() as connection:
                schema.migrate(connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """There is nothing to close; `with Warehouse(...)` is accepted for habit's sake."""

    def __repr__(self) -> str:
        return f"Warehouse({str(self.path)!r})"

    def _create(self) -> None:
        self._require_own_store()
        with self.store.lock("the new warehouse"), self.store.scratch() as scratch:
            if not self.path.exists():
                with connect(scratch / "new.duckdb", read_only=False, patience=0) as connection:
                    connection.begin()
                    schema.migrate(connection)
                    connection.commit()
                    connection.execute("checkpoint")
                self.path.with_name(f"{self.path.name}.wal").unlink(missing_ok=True)
                (scratch / "new.duckdb").rename(self.path)

    def _require_own_store(self) -> None:
        """A job clears the shards that its database does not list, which would be all of another database's."""
        root = self.store.root
        twin = root.with_suffix("" if self.path.suffix == ".duckdb" else ".duckdb")
        if root.is_dir() and twin.is_file():
            raise AgreebaseError(
                f"{self.path.name} would share the folder {root} with {twin.name}. Choose another name."
            )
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

    @contextmanager
    def read(self) -> Iterator[DuckDBPyConnection]:
        """A read-only connection. Jobs cannot commit while it is open, so keep it short."""
        with self._reader.open() as connection:
            yield connection

    @contextmanager
    def write(self, progress: Progress = SILENT, *, patience: float | None = None) -> Iterator[DuckDBPyConnection]:
        """One transaction, committed if the block succeeds.

        While another process holds the file, wait for `patience` seconds and raise BusyError. By default,
        tell `progress` who holds it and wait for as long as it takes; or for a minute, if nobody listens.
        """
        if patience is None:
            patience = 60 if progress is SILENT else float("inf")
        deadline, is_told = time.monotonic() + patience, False
        with ExitStack() as stack:
            while True:
                try:
                    opened = connect(self.path, read_only=False, patience=min(patience, 2))
                    connection = stack.enter_context(opened)
                    break
                except BusyError as error:
                    if time.monotonic() >= deadline:
                        raise
                    if not is_told:
                        progress.note(f"{error} Waiting for it to let go.")
                    is_told = True
            connection.begin()
            try:
                yield connection
            except BaseException:
                with suppress(duckdb.Error):
                    connection.rollback()
                raise
            connection.commit()

    def query(self, sql: str, parameters: Parameters = None) -> pl.DataFrame:
        """The result of one read-only statement, or of a named query such as `table2`."""
        if sql in packaged("queries"):
            sql = named_query(sql)
        with self.read() as connection:
            kinds = [statement.type for statement in connection.extract_statements(sql)]
            # DuckDB turns a PIVOT into a temporary type for its columns, and then a query.
            if "pivot" in sql.lower() and ";" not in sql.strip().rstrip(";"):
                kinds = [kind for kind in kinds if kind not in _PIVOT_STEPS] or [duckdb.StatementType.SELECT]
            if len(kinds) != 1 or kinds[0] not in _READING:
                raise AgreebaseError("Give one statement that only reads, such as SELECT, DESCRIBE or SUMMARIZE.")
            return fetch(connection, sql, parameters)

    def names(self, kind: Literal["run", "dataset"], chosen: str | Sequence[str] | None = None) -> list[str]:
        """The chosen runs or datasets, checked to exist; all of them if none is chosen."""
        table = {"run": "runs", "dataset": "files"}[kind]
        known = self.query(f"select distinct {kind} from {table} order by 1").to_series().to_list()
        wanted = [chosen] if isinstance(chosen, str) else list(dict.fromkeys(chosen or known))
        for name in wanted:
            if name not in known:
                raise AgreebaseError(f"There is no {kind} {name!r}. There is: {', '.join(known) or 'none yet'}.")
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
            raise AgreebaseError(
                f"Run {runs[0]!r} has the layers {layers or 'none'} stored. `agreebase ingest --layers` adds more."
            )
        frame = self.query(words) if isinstance(words, str) else words
        if not {"sentence_id", "position"} <= set(frame.columns):
            raise AgreebaseError("The words need the columns sentence_id and position.")
        key = [runs[0], layers[-1] if layer is None else layer]
        places = frame.select("sentence_id", "position", item_id=frame.get_column("item_id", default=None))
        with self.read() as connection:
            connection.register(
                "words", places.cast({"item_id": pl.Int64}, strict=False).with_row_index("wanted").to_arrow()
            )
            width = connection.execute("select width from runs where run = ?", runs).fetchall()[0][0]
            references = fetch(connection, internal_sql("vector_references"), key)
        if references["wanted"].explode().is_duplicated().any():
            raise AgreebaseError(
                f"In the run {runs[0]!r}, each item has vectors of its own. Give the words an item_id."
            )
        self.verify(references["path"])
        return read_vectors(self.store, references, len(frame), width)

    def verify(self, paths: Iterable[str]) -> None:
        """Raise an error if one of these activation files is damaged."""
        sql = "select path, sha256 from activation_files where path in (select unnest(?::varchar[]))"
        for path, sha256 in self.query(sql, [list(paths)]).rows():
            verify_file(self.store, path, sha256)
