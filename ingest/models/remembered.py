"""The cache folder, which keeps what has been found out about models so that they load faster.

Nothing in it is needed: an entry that cannot be read or written only costs time.
"""

import hashlib
import json
import os
import platform
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from agreebase.ingest.models.facts import package_versions

_DIGEST_BYTES = 32


def cache_folder() -> Path:
    """Return $AGREEBASE_CACHE, or else the folder `agreebase` among the user's caches."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "agreebase")
    return Path(os.environ.get("AGREEBASE_CACHE") or default).expanduser()


def file_hash(path: Path) -> bytes:
    """Return a file's SHA-256.

    It is remembered until the file is replaced, or its size or one of its times changes. Copying
    can set the time of modification, but not that of the last change of status, which only Windows
    lacks.
    """
    path = path.resolve()
    state = path.stat()
    stamp = f"{state.st_ino} {state.st_size} {state.st_mtime_ns} {state.st_ctime_ns}\n".encode()
    entry = cache_folder() / "hashes" / hashlib.sha256(os.fsencode(path)).hexdigest()
    with suppress(OSError):
        remembered = entry.read_bytes()
        if remembered[:-_DIGEST_BYTES] == stamp:
            return remembered[-_DIGEST_BYTES:]
    # Where times are whole seconds, a file written just now could change again and keep them.
    has_exact_times = state.st_ctime_ns % 10**9 != 0
    is_settled = has_exact_times or time.time() - state.st_ctime > 2
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    if is_settled:
        with suppress(OSError):
            entry.parent.mkdir(parents=True, exist_ok=True)
            entry.write_bytes(stamp + digest)
    return digest


class Remembered:
    """One value of JSON, which holds only for this machine, these packages and this very code.

    Args:
        circumstances: All else that the value depends on, such as a model's fingerprint and its
            device.
    """

    def __init__(self, *circumstances: object) -> None:
        key = json.dumps(
            [circumstances, platform.node(), package_versions(), _checksum_of_code()], default=str
        )
        self._path = cache_folder() / "models" / f"{hashlib.sha256(key.encode()).hexdigest()}.json"

    def read(self) -> Any:
        """Return the value, or None if there is none or its file is damaged."""
        with suppress(OSError, ValueError):
            return json.loads(self._path.read_bytes())
        return None

    def write(self, value: object) -> None:
        """Keep a value, if the folder can be written to. No reader sees half of it."""
        draft = self._path.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(json.dumps(value).encode())
            draft.replace(self._path)


@cache
def _checksum_of_code() -> str:
    """Hash the modules that load and run a model: a checkout changes more than its version does."""
    ingest = Path(__file__).parents[1]
    modules = sorted([*ingest.glob("models/**/*.py"), *ingest.glob("scoring/**/*.py")])
    return hashlib.sha256(b"".join(module.read_bytes() for module in modules)).hexdigest()
