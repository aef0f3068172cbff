"""Shards: finished units of a job's work, which wait in the store until a short transaction commits them."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from duckdb import DuckDBPyConnection

from agreebase.database.schema import take_ids
from agreebase.database.sqltext import identifier
from agreebase.database.staging import Staging, load_staged, table_schemas
from agreebase.errors import AgreebaseError
from agreebase.progress import SILENT, Progress
from agreebase.store.activations import write_layer
from agreebase.store.folder import MANIFEST, checksum
from agreebase.store.staleness import marking_stale
from agreebase.warehouse import Warehouse

ItemKey = tuple[int, int, str, str | None, str | None]
"""An item's id, sentence id, text, wrong form and wrong text."""


def _digest(items: Iterable[ItemKey]) -> str:
    return hashlib.sha256(json.dumps(sorted(items, key=lambda item: item[0])).encode()).hexdigest()


class RunShards:
    """The shards of one run. Use it only while holding the run's lock, `lock_name(run)`."""

    def __init__(self, warehouse: Warehouse, run: str) -> None:
        self._warehouse, self._run = warehouse, run
        self._folder = warehouse.store.run_folder(run)
        self._waiting: list[Path] = []
        with warehouse.read() as connection:
            self._schemas = table_schemas(connection)

    @staticmethod
    def lock_name(run: str) -> str:
        return f"the run {run}"

    def write(
        self,
        scratch: Path,
        *,
        run_row: Mapping[str, Any],
        conditions: Mapping[str, str],
        items: Sequence[ItemKey],
        rows: Mapping[str, Sequence[Mapping[str, Any]]],
        words: Sequence[tuple[int, int]],
        vectors: Mapping[int, npt.NDArray[np.float32]],
    ) -> None:
        """Build a shard in `scratch`, and rename it into place when it is whole."""
        draft = scratch / uuid.uuid4().hex
        final = self._folder / draft.name
        draft.mkdir()
        staging = Staging(draft, self._schemas)
        for table, own in rows.items():
            staging.add(table, *({**row, "run": self._run} for row in own))
        if words:
            sentence_ids, positions = np.array(words).T
            places = {"sentence_id": sentence_ids, "position": positions, "row_index": np.arange(len(words))}
            staging.add_columns("activation_rows", places)
            files = [write_layer(draft, layer, matrix) for layer, matrix in vectors.items()]
            columns = {
                "run": [self._run] * len(files),
                "layer": list(vectors),
                "path": [self._warehouse.store.reference(final / file.name) for file in files],
                "n_bytes": [file.stat().st_size for file in files],
                "sha256": list(map(checksum, files)),
            }
            staging.add_columns("activation_files", columns)
        staging.close()
        manifest = {
            "run": run_row,
            "conditions": conditions,
            "ids": [item[0] for item in items],
            "digest": _digest(items),
        }
        (draft / MANIFEST).write_text(json.dumps(manifest))
        self._folder.mkdir(parents=True, exist_ok=True)
        self._waiting.append(draft.rename(final))

    def commit(self, progress: Progress = SILENT, *, patience: float | None = None) -> None:
        """Commit the waiting shards in one transaction."""
        if not self._waiting:
            return
        manifests = {shard: json.loads((shard / MANIFEST).read_text()) for shard in self._waiting}
        item_ids = [item_id for manifest in manifests.values() for item_id in manifest["ids"]]
        with (
            self._warehouse.write(progress, patience=patience) as connection,
            marking_stale(connection, self._run, item_ids),
        ):
            for shard, manifest in manifests.items():
                if conflict := _register(connection, manifest):
                    raise AgreebaseError(f"While this job ran, another gave {conflict} a different meaning.")
                shard_id = {"shard_id": take_ids(connection, "shard_id", 1)}
                connection.execute("insert into shards values (?, ?, ?)", [*shard_id.values(), self._run, shard.name])
                load_staged(connection, shard, {"activation_rows": shard_id, "activation_files": shard_id})
        while self._waiting:
            _keep_arrays(self._waiting.pop())

    def recover(self, progress: Progress = SILENT) -> None:
        """Commit the whole shards that a stopped job left, and clear whatever else it left."""
        if not self._folder.is_dir():
            return
        committed = set(self._warehouse.query("select name from shards where run = ?", [self._run])["name"])
        for shard in sorted(self._folder.iterdir(), key=lambda path: path.lstat().st_mtime_ns):
            if shard.is_symlink() or not shard.is_dir():
                continue
            if shard.name in committed:
                _keep_arrays(shard)
            elif self._still_applies(shard):
                self._waiting.append(shard)
            else:
                shutil.rmtree(shard)
        self.commit(progress)

    def _still_applies(self, shard: Path) -> bool:
        """The database may have been replaced, or items removed, since the shard was written."""
        try:
            manifest = json.loads((shard / MANIFEST).read_text())
        except (OSError, ValueError):
            return False
        with self._warehouse.read() as connection:
            items = connection.execute(
                "select item_id, sentence_id, text, wrong_form, wrong_text from items "
                "inner join sentences using (sentence_id) where item_id in (select unnest(?))",
                [manifest["ids"]],
            ).fetchall()
            return _digest(items) == manifest["digest"] and not _conflict(connection, manifest)


def _conflict(connection: DuckDBPyConnection, manifest: dict[str, Any]) -> str | None:
    run = manifest["run"]
    stored = connection.execute("select fingerprint, dtype from runs where run = ?", [run["run"]]).fetchall()
    if stored and stored[0] != (run["fingerprint"], run["dtype"]):
        return f"the run {run['run']}"
    for name, predicate in connection.execute("select condition, predicate from conditions").fetchall():
        if manifest["conditions"].get(name, predicate) != predicate:
            return f"the condition {name}"
    return None


def _register(connection: DuckDBPyConnection, manifest: dict[str, Any]) -> str | None:
    """Store the shard's run and conditions if they are new; or name the one that clashes."""
    if conflict := _conflict(connection, manifest):
        return conflict
    values, parameters = [], []
    for value in manifest["run"].values():
        values.append("map(?, ?)" if isinstance(value, dict) else "?")
        parameters += [list(value), list(value.values())] if isinstance(value, dict) else [value]
    columns = ", ".join(map(identifier, manifest["run"]))
    connection.execute(f"insert or ignore into runs ({columns}) values ({', '.join(values)})", parameters)
    for condition in manifest["conditions"].items():
        connection.execute("insert or ignore into conditions values (?, ?)", condition)
    return None


def _keep_arrays(shard: Path) -> None:
    for file in [shard / MANIFEST, *shard.glob("*.parquet")]:
        file.unlink(missing_ok=True)
    if not any(shard.iterdir()):
        shard.rmdir()
