"""What has been found out about a model on this machine, kept in the cache folder so that it loads faster next time."""

import hashlib
import json
import platform
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from agreebase.ingest.models.facts import package_versions
from agreebase.ingest.models.files import cache_folder


class Remembered:
    """One entry of JSON. It holds only on this machine, with these versions of the packages and this very code."""

    def __init__(self, *circumstances: object) -> None:
        """`circumstances` are all else that the entry depends on, such as the model's fingerprint and its device."""
        key = json.dumps(
            [circumstances, platform.node(), package_versions(), _checksum_of_code()], default=str
        )
        self._path = cache_folder() / "models" / f"{hashlib.sha256(key.encode()).hexdigest()}.json"

    def read(self) -> Any:
        """None if there is no such entry, or it is damaged."""
        with suppress(OSError, ValueError):
            return json.loads(self._path.read_bytes())
        return None

    def write(self, value: object) -> None:
        """A cache that cannot be written to only costs time."""
        draft = self._path.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(json.dumps(value).encode())
            draft.replace(self._path)


@cache
def _checksum_of_code() -> str:
    """Of the modules that load and run a model. A checkout changes more often than its version number."""
    ingest = Path(__file__).parents[1]
    modules = sorted([*ingest.glob("models/**/*.py"), *ingest.glob("scoring/**/*.py")])
    return hashlib.sha256(b"".join(module.read_bytes() for module in modules)).hexdigest()
