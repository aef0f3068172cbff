"""Clearing the files that an interrupted `remove` left in the store.

`remove` deletes rows first and files afterwards, so the database never lists a file that is gone.
The files that it did not reach are no longer listed, and the next job that writes clears them.
"""

import shutil
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

from agreebase.errors import BusyError
from agreebase.store.folder import DATASETS_LOCK, FRAMES, INPUTS, MANIFEST, run_key

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse


def clear_leftovers(warehouse: "Warehouse") -> None:
    """Delete what the database does not list and no job will commit.

    A folder that a job is working on is left for later. Each is looked at again under its lock,
    since a job may have committed meanwhile.
    """
    store = warehouse.store
    for run_folder in _unlisted_folders(warehouse):
        with suppress(BusyError), store.lock_of_run_folder(run_folder):
            for folder in _unlisted_folders(warehouse).get(run_folder, []):
                shutil.rmtree(folder, ignore_errors=True)
    if _unlisted_frames(warehouse):
        with suppress(BusyError), store.lock(DATASETS_LOCK, wait=False):
            for file in _unlisted_frames(warehouse):
                file.unlink()
    if _unlisted_inputs(warehouse):
        with suppress(BusyError), store.lock(DATASETS_LOCK, wait=False):
            for folder in _unlisted_inputs(warehouse):
                shutil.rmtree(folder, ignore_errors=True)


def _unlisted_folders(warehouse: "Warehouse") -> dict[Path, list[Path]]:
    """Return the folders to delete, by the folder of their run, which may itself be the one."""
    run_folders = folders_in(warehouse.store.root / "runs")
    if not run_folders:
        return {}
    shards = warehouse.query("select run, name from runs full join shards using (run)")
    listed = {run_key(run): set(names) for run, names in shards.group_by("run").agg("name").rows()}
    unlisted = {}
    for run_folder in run_folders:
        committed = listed.get(run_folder.name, set())
        others = [folder for folder in folders_in(run_folder) if folder.name not in committed]
        leftovers = [folder for folder in others if not (folder / MANIFEST).exists()]
        has_waiting_shards = len(leftovers) < len(others)
        if run_folder.name not in listed and not has_waiting_shards:
            unlisted[run_folder] = [run_folder]
        elif leftovers:
            unlisted[run_folder] = leftovers
    return unlisted


def folders_in(folder: Path) -> list[Path]:
    """Return the folders in a folder. A link is none of ours, and is never followed."""
    if folder.is_symlink():
        return []
    return [path for path in folder.glob("*/") if not path.is_symlink()]


def _unlisted_frames(warehouse: "Warehouse") -> list[Path]:
    folder = warehouse.store.root / FRAMES
    frames = [] if folder.is_symlink() else list(folder.glob("*.csv"))
    if not frames:
        return []
    paths = warehouse.query("select path from files")["path"]
    # The warehouse may have been made on Windows, whose paths may have either slash.
    in_use = {PureWindowsPath(path).name for path in paths}
    return [file for file in frames if file.name not in in_use]


def _unlisted_inputs(warehouse: "Warehouse") -> list[Path]:
    folders = folders_in(warehouse.store.root / INPUTS)
    if not folders:
        return []
    in_use = set(warehouse.query("select left(sha256, 16) from agreebase_inputs").to_series())
    return [folder for folder in folders if folder.name not in in_use]
