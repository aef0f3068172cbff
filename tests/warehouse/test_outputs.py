"""A file is replaced by a whole one, or stays as it was."""

import errno
import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agreebase.errors import AgreebaseError
from agreebase.outputs import Outputs, whole_file, write_whole

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs links, modes and pipes")


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.rglob("*")}


def write_two_and_fail(folder, error):
    with Outputs() as outputs:
        outputs.write(folder / "a.csv", "new")
        outputs.make_folder(folder / "new" / "figures")
        with outputs.draft(folder / "new" / "figures" / "b.svg") as draft:
            draft.write_text("half")
            raise error


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        RuntimeError(f"I/O error: {os.strerror(errno.EDQUOT)} (os error 122)"),
    ],
)
def test_a_failure_replaces_no_file_and_leaves_nothing(tmp_path, error):
    (tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(AgreebaseError, match=r"b\.svg") as raised:
        write_two_and_fail(tmp_path, error)
    assert raised.value.code == "cannot-write"
    assert contents(tmp_path) == {"a.csv": "earlier"}


def test_an_interruption_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        write_two_and_fail(tmp_path, KeyboardInterrupt())
    assert contents(tmp_path) == {}


def test_a_folder_and_its_files_appear_at_the_end(tmp_path):
    with Outputs() as outputs:
        with outputs.drafts_in(tmp_path) as drafts:
            (drafts / "weights").write_text("1")
        with outputs.draft(tmp_path / "step") as draft:
            draft.mkdir()
            (draft / "inner").write_text("2")
        assert not list(tmp_path.glob("[!.]*"))
    assert contents(tmp_path) == {"weights": "1", "step": False, "inner": "2"}


def test_the_drafts_of_a_killed_process_go_after_a_day(tmp_path):
    with whole_file(tmp_path / "a") as draft:
        draft.write_text("a")
        write_whole(tmp_path / "b", "b")  # It leaves the living draft alone.
    draft.parent.mkdir()
    os.utime(draft.parent, (0, 0))
    write_whole(tmp_path / "b", "c")
    assert contents(tmp_path) == {"a": "a", "b": "c"}


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    (tmp_path / "a").write_text("earlier")
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(AgreebaseError) as raised:
        write_whole(tmp_path / "a", "new")
    assert raised.value.code == "cannot-write"
    assert contents(tmp_path) == {"a": "earlier"}


@posix_only
def test_a_link_stays_and_its_file_keeps_its_permissions(tmp_path):
    file = tmp_path / "file"
    file.write_text("earlier")
    file.chmod(0o640)
    (tmp_path / "link").symlink_to("file")
    write_whole(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert file.read_text() == "new"
    assert stat.S_IMODE(file.stat().st_mode) == 0o640


@posix_only
def test_a_pipe_gets_the_content_and_stays_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as threads:
        received = threads.submit(pipe.read_text)
        write_whole(pipe, "rows")
    assert received.result() == "rows"
    assert pipe.is_fifo()


@posix_only
def test_a_descriptor_is_appended_to_as_the_shell_opened_it(tmp_path):
    log = tmp_path / "log"
    log.write_text("earlier ")
    with log.open("a") as file:
        write_whole(Path(f"/dev/fd/{file.fileno()}"), "rows")
    assert log.read_text() == "earlier rows"
