"""Shards: finished units of a job's work, which wait in the store until a short transaction commits them."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt
import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database.schema import take_ids
from agreebase.database.staging import load_staged, stage_frame
from agreebase.errors import AgreebaseError
from agreebase.job_records import JobRecord, record_job
from agreebase.progress import SILENT, Progress
from agreebase.requests import (
    Request,
)
from agreebase.runs import Run, store_run
from agreebase.store.activations import write_layer
from agreebase.store.folder import MANIFEST, checksum
from agreebase.warehouse import Warehouse

ItemKey = tuple[int, int, str, str | None, str | None]
"""An item's id, sentence id, text, wrong form and wrong text. The id is 0 for a sentence that is scored alone."""

_KEYS = {
    "scores": ("run", "item_id", "condition"),
    "intervention_scores": ("run", "item_id", "experiment", "intervention"),
}
"""A row may come again: with its whole sentences' score, or in float32 from a shard that format 10 left waiting."""


@dataclass(frozen=True, kw_only=True)
class Shard:
    run: Run
    job: JobRecord
    conditions: Mapping[str, str]
    """The predicate of each condition that its rows name."""
    items: Sequence[ItemKey]
    rows: Mapping[str, pl.DataFrame]
    """By table, without the column `run`."""
    words: pl.DataFrame
    """`sentence_id`, `position` and `item_id`, for each row of the vectors."""
    vectors: Mapping[int, npt.NDArray[np.float32]]


@dataclass(frozen=True)
class _Manifest:
    """What a waiting shard says of itself."""

    run: Run
    conditions: Mapping[str, str]
    ids: list[int]
    digest: str
    job: JobRecord | None
    """None in a shard that format 5 left."""
    sentence_ids: list[int]
    """Those that are scored with no item."""

    @classmethod
    def read(cls, folder: Path) -> "_Manifest":
        found = json.loads((folder / MANIFEST).read_text())
        if found["job"]:
            run, dataset, request = found["job"]
            found["job"] = JobRecord(run, dataset, Request.from_json(request))
        return cls(**found | {"run": Run(**found["run"])})

    def write(self, folder: Path) -> None:
        job = self.job and [self.job.run, self.job.dataset, self.job.request.to_json()]
        (folder / MANIFEST).write_text(
            json.dumps(vars(self) | {"run": asdict(self.run), "job": job})
        )


def _digest(items: Iterable[ItemKey]) -> str:
    return hashlib.sha256(json.dumps(sorted(items)).encode()).hexdigest()


class RunShards:
    """The shards of one run. Use it only while holding the run's lock."""

    def __init__(self, warehouse: Warehouse, run: str) -> None:
        self._warehouse, self._run = warehouse, run
        self._folder = warehouse.store.run_folder(run)
        self._waiting: list[Path] = []

    def write(self, scratch: Path, shard: Shard) -> None:
        """Build a shard in `scratch`, and rename it into place when it is whole."""
        draft = scratch / uuid.uuid4().hex
        final = self._folder / draft.name
        draft.mkdir()
        for table, rows in shard.rows.items():
            stage_frame(draft, table, rows.with_columns(run=pl.lit(self._run)))
        if len(shard.words):

            def write(layer: int) -> tuple[str, int, str, int, str]:
                file = write_layer(draft, layer, shard.vectors[layer])
                path = self._warehouse.store.reference(final / file.name)
                return self._run, layer, path, file.stat().st_size, checksum(file)

            with ThreadPoolExecutor() as threads:
                files = list(threads.map(write, shard.vectors))
            columns = ["run", "layer", "path", "n_bytes", "sha256"]
            stage_frame(draft, "activation_files", pl.DataFrame(files, columns, orient="row"))
            stage_frame(draft, "activation_rows", shard.words.with_row_index("row_index"))
        ids, alone = (
            [own[0] for own in shard.items if own[0]],
            [own[1] for own in shard.items if not own[0]],
        )
        _Manifest(shard.run, shard.conditions, ids, _digest(shard.items), shard.job, alone).write(
            draft
        )
        self._folder.mkdir(parents=True, exist_ok=True)
        self._waiting.append(draft.rename(final))

    def commit(self, progress: Progress = SILENT, *, patience: float | None = None) -> None:
        """Commit the waiting shards in one transaction."""
        if not self._waiting:
            return
        manifests = {shard: _Manifest.read(shard) for shard in self._waiting}
        with self._warehouse.write(progress, patience=patience) as connection:
            first_id, earlier = take_ids(connection, "shard_id", len(manifests)), None
            for shard_id, (shard, manifest) in enumerate(manifests.items(), first_id):
                if (
                    own := (manifest.run.fingerprint, manifest.conditions, manifest.job)
                ) != earlier:
                    _register(connection, manifest)
                    earlier = own
                connection.execute(
                    "insert into shards values (?, ?, ?)", [shard_id, self._run, shard.name]
                )
                constants = {
                    table: {"shard_id": shard_id}
                    for table in ("activation_rows", "activation_files")
                }
                load_staged(connection, shard, constants, replacing=_KEYS)
            store_run(connection, manifest.run)
        while self._waiting:
            _keep_arrays(self._waiting.pop())

    def recover(self, progress: Progress = SILENT) -> None:
        """Commit the whole shards that a stopped job left, and clear whatever else it left."""
        if not self._folder.is_dir():
            return
        committed = set(
            self._warehouse.query("select name from shards where run = ?", [self._run])["name"]
        )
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
            manifest = _Manifest.read(shard)
        except (KeyError, OSError, TypeError, ValueError):
            return False
        with self._warehouse.read() as connection:
            items = connection.execute(
                "select item_id, sentence_id, text, wrong_form, wrong_text from items "
                "inner join sentences using (sentence_id) where item_id in (select unnest(?::bigint[])) union all "
                "select 0, sentence_id, text, null, null from sentences "
                "where sentence_id in (select unnest(?::bigint[]))",
                [manifest.ids, manifest.sentence_ids],
            ).fetchall()
            return _digest(items) == manifest.digest and not _conflict(connection, manifest)


def _conflict(connection: DuckDBPyConnection, manifest: _Manifest) -> str | None:
    run = manifest.run
    stored = connection.execute(
        "select fingerprint, dtype, context, pll from runs where run = ?", [run.run]
    ).fetchall()
    if stored and stored[0] != (run.fingerprint, run.dtype, run.context, run.pll):
        return f"the run {run.run}"
    for name, predicate in connection.execute(
        "select condition, predicate from conditions"
    ).fetchall():
        if manifest.conditions.get(name, predicate) != predicate:
            return f"the condition {name}"
    return None


def _register(connection: DuckDBPyConnection, manifest: _Manifest) -> None:
    """Store the shard's command, and its conditions if they are new."""
    if conflict := _conflict(connection, manifest):
        raise AgreebaseError(f"While this job ran, another gave {conflict} a different meaning.")
    connection.execute(
        "insert or ignore into conditions select unnest(?::varchar[]), unnest(?::varchar[])",
        [list(manifest.conditions), list(manifest.conditions.values())],
    )
    if manifest.job:
        record_job(connection, manifest.job)


def _keep_arrays(shard: Path) -> None:
    for file in [shard / MANIFEST, *shard.glob("*.parquet")]:
        file.unlink(missing_ok=True)
    if not any(shard.iterdir()):
        shard.rmdir()
