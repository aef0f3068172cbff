"""Commands to suggest, as this system's shell reads them."""

import re
import shlex
import sys
from collections.abc import Iterable

IS_WINDOWS = sys.platform == "win32"


def quote(word: str) -> str:
    """One word of a command. On Windows it gets double quotes, which cmd.exe and PowerShell both read."""
    if not IS_WINDOWS:
        return shlex.quote(word)
    if re.fullmatch(r"[\w.:/\\=+-]+", word):
        return word
    # A backslash is special only before a quote, and the closing one counts.
    escaped = re.sub(r'\\+(?="|\Z)', r"\g<0>\g<0>", word).replace('"', '""')
    return f'"{escaped}"'


def join(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))


def one_after_another(commands: Iterable[str]) -> str:
    """Several commands on one line. The PowerShell that comes with Windows has no `&&`."""
    return (" and then: " if IS_WINDOWS else " && ").join(commands)
