"""How much of the machine's memory this process may still take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_CONTROL_GROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "anon"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
}
"""For Linux's versions 2 and 1: the folder, the file with the limit, and the name of what is in use, caches apart."""


def available_memory(root: Path = Path("/")) -> int:
    """In bytes. A container or a cluster's job may have much less than the machine has free."""
    return max(0, min([int(psutil.virtual_memory().available), *_left_in_control_groups(root)]))


def _left_in_control_groups(root: Path) -> Iterator[int]:
    """A group's limit also binds the groups inside it."""
    lines = []
    with suppress(OSError):
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    for _, controller, path in (line.split(":", 2) for line in lines):
        if controller not in _CONTROL_GROUPS:
            continue
        top, limit, used = _CONTROL_GROUPS[controller]
        own = PurePosixPath(path.lstrip("/"))
        for folder in (root / top / group for group in (own, *own.parents)):
            with suppress(OSError, ValueError, KeyError):  # A group with no limit has no file, or the word "max".
                counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                yield int((folder / limit).read_text()) - int(counts[used])
