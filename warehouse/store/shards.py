"""Shards: finished parts of a job's work, which wait in the store until they are committed.

A shard is a folder with its rows as Parquet files, an array for each layer, and a manifest. It is
built elsewhere and renamed into place, so it is there whole or not at all. One short transaction
commits all that wait, and then only their arrays are kept.
"""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database.rows import load_staged, stage_frame
from agreebase.database.schema import take_ids
from agreebase.errors import AgreebaseError
from agreebase.job_records import JobRecord, record_job
from agreebase.progress import SILENT, Progress
from agreebase.requests import Request
from agreebase.runs import Run, store_run
from agreebase.skips import fold_mask_skips
from agreebase.store.activations import write_layer
from agreebase.store.folder import MANIFEST, checksum

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

ItemKey: TypeAlias = tuple[int, int, str, str | None, str | None]
"""An item's id, sentence id, text, wrong form and wrong text. A lone sentence has the id 0."""

_REPLACING_KEYS = {
    "scores": ("run", "item_id", "condition"),
    "intervention_scores": ("run", "item_id", "experiment", "intervention"),
}
"""A row of these tables may come again, and then replaces the stored one.

It may come with its whole sentences' score, or in float32 from a shard that format 10 left waiting.
"""
_STORED_KEYS = """
select item_id, sentence_id, text, wrong_form, wrong_text
from items inner join sentences using (sentence_id)
where item_id in (select unnest(?::bigint[]))
union all
select 0, sentence_id, text, null, null
from sentences
where sentence_id in (select unnest(?::bigint[]))
"""
"""The `ItemKey` of some items, and of some lone sentences."""


@dataclass(frozen=True, kw_only=True)
class Shard:
    """What a job has computed for some items of one dataset."""

    run: Run
    job: JobRecord
    conditions: Mapping[str, str]
    """The predicate of each condition that its rows name."""
    items: Sequence[ItemKey]
    rows: Mapping[str, pl.DataFrame]
    """The rows to insert, by table, without the column `run`."""
    words: pl.DataFrame
    """The `sentence_id`, `position` and `item_id` of each row of the vectors."""
    vectors: Mapping[int, npt.NDArray[np.float32]]
    """An array of shape (words, width) for each layer."""


@dataclass(frozen=True, kw_only=True)
class _Manifest:
    """What a waiting shard says of itself. The fields are the keys of its JSON."""

    run: Run
    conditions: Mapping[str, str]
    ids: list[int]
    """Its items."""
    sentence_ids: list[int]
    """Its sentences that are scored with no item."""
    digest: str
    """A checksum of the keys of both."""
    job: JobRecord | None
    """None in a shard that format 5 left."""

    @classmethod
    def of(cls, shard: Shard) -> "_Manifest":
        return cls(
            run=shard.run,
            conditions=shard.conditions,
            ids=[item_id for item_id, *_ in shard.items if item_id],
            sentence_ids=[sentence_id for item_id, sentence_id, *_ in shard.items if not item_id],
            digest=_digest(shard.items),
            job=shard.job,
        )

    @classmethod
    def read(cls, folder: Path) -> "_Manifest":
        stored = json.loads((folder / MANIFEST).read_text())
        stored["run"] = Run(**stored["run"])
        if stored["job"]:
            run, dataset, request = stored["job"]
            stored["job"] = JobRecord(run, dataset, Request.from_json(request))
        return cls(**stored)

    def write(self, folder: Path) -> None:
        stored = {**vars(self), "run": asdict(self.run)}
        if self.job:
            stored["job"] = [self.job.run, self.job.dataset, self.job.request.to_json()]
        (folder / MANIFEST).write_text(json.dumps(stored))


def _digest(items: Iterable[ItemKey]) -> str:
    return hashlib.sha256(json.dumps(sorted(items)).encode()).hexdigest()


class RunShards:
    """Writes, commits and recovers the shards of one run. Use it only under that run's lock."""

    def __init__(self, warehouse: "Warehouse", run: str) -> None:
        self._warehouse = warehouse
        self._run = run
        self._folder = warehouse.store.run_folder(run)
        self._waiting: list[Path] = []

    def write(self, scratch: Path, shard: Shard) -> None:
        """Build a shard in a scratch folder, and rename it into place when it is whole."""
        draft = scratch / uuid.uuid4().hex
        final = self._folder / draft.name
        draft.mkdir()
        for table, rows in shard.rows.items():
            stage_frame(draft, table, rows.with_columns(run=pl.lit(self._run)))
        if len(shard.words):
            stage_frame(draft, "activation_files", self._write_arrays(shard, draft, final))
            stage_frame(draft, "activation_rows", shard.words.with_row_index("row_index"))
        _Manifest.of(shard).write(draft)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._waiting.append(draft.rename(final))

    def _write_arrays(self, shard: Shard, draft: Path, final: Path) -> pl.DataFrame:
        """Write a shard's vectors in `draft`, and return the rows that name them in `final`."""

        def write(layer: int) -> dict[str, object]:
            file = write_layer(draft, layer, shard.vectors[layer])
            return {
                "run": self._run,
                "layer": layer,
                "path": self._warehouse.store.reference(final / file.name),
                "n_bytes": file.stat().st_size,
                "sha256": checksum(file),
            }

        with ThreadPoolExecutor() as threads:
            return pl.DataFrame(list(threads.map(write, shard.vectors)))

    def commit(self, progress: Progress = SILENT, *, patience: float | None = None) -> None:
        """Commit the waiting shards in one transaction. The arguments are `Warehouse.write`'s."""
        if not self._waiting:
            return
        manifests = {folder: _Manifest.read(folder) for folder in self._waiting}
        with self._warehouse.write(progress, patience=patience) as connection:
            first_id = take_ids(connection, "shard_id", len(manifests))
            registered = None
            for shard_id, (folder, manifest) in enumerate(manifests.items(), first_id):
                origin = (manifest.run.fingerprint, manifest.conditions, manifest.job)
                if origin != registered:
                    _register(connection, manifest)
                    registered = origin
                self._load(connection, folder, shard_id)
            fold_mask_skips(connection, self._run)
            store_run(connection, manifest.run)
        while self._waiting:
            _keep_only_arrays(self._waiting.pop())

    def _load(self, connection: DuckDBPyConnection, folder: Path, shard_id: int) -> None:
        connection.execute(
            "insert into shards values (?, ?, ?)", [shard_id, self._run, folder.name]
        )
        key = {"shard_id": shard_id}
        constants = {"activation_rows": key, "activation_files": key}
        load_staged(connection, folder, constants, replacing=_REPLACING_KEYS)

    def recover(self, progress: Progress = SILENT) -> None:
        """Commit the whole shards that a stopped job left, and clear whatever else it left."""
        if not self._folder.is_dir():
            return
        rows = self._warehouse.query("select name from shards where run = ?", [self._run])
        committed = set(rows["name"])
        for folder in sorted(self._folder.iterdir(), key=lambda path: path.lstat().st_mtime_ns):
            if folder.is_symlink() or not folder.is_dir():
                continue
            if folder.name in committed:
                _keep_only_arrays(folder)
            elif self._still_applies(folder):
                self._waiting.append(folder)
            else:
                shutil.rmtree(folder)
        self.commit(progress)

    def _still_applies(self, folder: Path) -> bool:
        """Return whether a shard fits the database, which may have been replaced or lost items."""
        try:
            manifest = _Manifest.read(folder)
        except (KeyError, OSError, TypeError, ValueError):
            return False
        with self._warehouse.read() as connection:
            keys = connection.execute(_STORED_KEYS, [manifest.ids, manifest.sentence_ids])
            is_same = _digest(keys.fetchall()) == manifest.digest
            return is_same and not _conflict(connection, manifest)


def _conflict(connection: DuckDBPyConnection, manifest: _Manifest) -> str | None:
    """Return a run or a condition that a shard and the database define in different ways."""
    run = manifest.run
    stored = connection.execute(
        "select fingerprint, dtype, context, pll, start_token, leading_space, word_end "
        "from runs where run = ?",
        [run.run],
    ).fetchall()
    settings = (run.dtype, run.context, run.pll, *astuple(run.conventions))
    if stored and stored[0] != (run.fingerprint, *settings):
        return f"the run {run.run}"
    conditions = connection.execute("select condition, predicate from conditions").fetchall()
    for name, predicate in conditions:
        if manifest.conditions.get(name, predicate) != predicate:
            return f"the condition {name}"
    return None


def _register(connection: DuckDBPyConnection, manifest: _Manifest) -> None:
    """Record a shard's job, and its conditions if they are new."""
    conflict = _conflict(connection, manifest)
    if conflict:
        raise AgreebaseError(
            f"While this job ran, another gave {conflict} a different meaning.",
            code="conflicting-job",
        )
    connection.execute(
        "insert or ignore into conditions select unnest(?::varchar[]), unnest(?::varchar[])",
        [list(manifest.conditions), list(manifest.conditions.values())],
    )
    if manifest.job:
        record_job(connection, manifest.job)


def _keep_only_arrays(folder: Path) -> None:
    """Delete what a committed shard no longer needs, and its folder if that is everything."""
    for file in [folder / MANIFEST, *folder.glob("*.parquet")]:
        file.unlink(missing_ok=True)
    if not any(folder.iterdir()):
        folder.rmdir()
