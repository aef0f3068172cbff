"""Requests and options as they are typed on the command line.

`cli/` declares the flags. Their spelling stands here, below it, because a report prints commands
whoever writes it. An option `max_words` is the flag `--max-words`, unless `_FLAGS` says otherwise.
"""

import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from agreebase.diagnostics import Option, Terms
from agreebase.errors import readable
from agreebase.paths import DEFAULT_NAME, FORMAT_OF_ENDING, default_path, path_from
from agreebase.requests import Request

if TYPE_CHECKING:
    from agreebase.public_paths import PublicPaths

IS_WINDOWS = sys.platform == "win32"

_FLAGS = {
    "datasets": "--dataset",
    "intervene conditions": "--condition",
    "masks": "--mask",
    "n_checkpoints": "--checkpoints",
    "n_items": "--items",
    "n_tokens": "--tokens",
    "open path": "--db",
    "path": "-o",
    "patterns": "--pattern",
    "references": "--reference",
    "relation": "--from",
    "runs": "--run",
}
"""By an option's name, or by its command and its name."""
_ARGUMENTS = ("file", "files", "kind", "analyses", "experiments", "formula", "sql")
"""The options whose values follow the command, with no flag."""
_TAKE_COMMAS = ("--by", "--columns", "--conditions", "--factors", "--units")
"""These flags take a list as one word. The others are repeated."""


class CommandLine(Terms):
    """Spells options as flags, and requests as commands for this system's shell.

    Args:
        database: The warehouse that the commands must reach from the working folder.
    """

    def __init__(self, database: Path | None = None) -> None:
        self._database = database.expanduser().resolve() if database else default_path()

    def option(self, option: Option) -> str:
        if option.value is not None:
            return join(_words(option))
        return option.name.upper() if option.name in _ARGUMENTS else flag_of(option)

    def requests(self, requests: Sequence[Request]) -> str:
        # The PowerShell that comes with Windows has no `&&`.
        separator = " and then: " if IS_WINDOWS else " && "
        return separator.join(self.command(*words_of(request)) for request in requests)

    def command(self, *words: str) -> str:
        """Return `agreebase` with these words, and with `--db` if the warehouse needs it.

        $AGREEBASE_DB may have been set for one command or one notebook only, so the command does
        not count on it.
        """
        if not self._database == default_path() == Path(DEFAULT_NAME).resolve():
            words += ("--db", path_from(Path.cwd(), self._database))
        return join(["agreebase", *words])


class PublicCommandLine(CommandLine):
    """Spells commands for a report, which others will read: from the study's folder."""

    def __init__(self, paths: "PublicPaths") -> None:
        super().__init__()
        self.paths = paths

    def option(self, option: Option) -> str:
        if isinstance(option.value, str):
            option = replace(option, value=self.paths.in_text(option.value))
        return super().option(option)

    def requests(self, requests: Sequence[Request]) -> str:
        return super().requests([self.paths.in_request(request) for request in requests])

    def saving(self, request: Request, kinds: Mapping[Path, str], *, raw: bool) -> str:
        """Return the command that saves a question's answer in files of these formats."""
        words = words_of(self.paths.in_request(request))
        for path, kind in kinds.items():
            words += ["-o", self.paths.of_output(readable(path))]
            if kind != FORMAT_OF_ENDING.get(path.suffix.lower(), "table"):
                words += ["--format", kind]
        if raw:
            words.append("--raw")
        return self.command(*words)

    def command(self, *words: str) -> str:
        if self.paths.database != DEFAULT_NAME or default_path() != Path(DEFAULT_NAME).resolve():
            words += ("--db", self.paths.database)
        return join(["agreebase", *words])


def words_of(request: Request) -> list[str]:
    """Return the words of a request's command, after `agreebase`."""
    arguments = [request.command]
    flags = []
    for name, value in request.arguments().items():
        words = _words(Option(name, value, request.command))
        if name in _ARGUMENTS:
            arguments += words
        else:
            flags += words
    return arguments + flags


def flag_of(option: Option) -> str:
    """Return the flag that sets an option."""
    usual = _FLAGS.get(option.name, "--" + option.name.replace("_", "-"))
    return _FLAGS.get(f"{option.command} {option.name}", usual)


def _words(option: Option) -> list[str]:
    flag = flag_of(option)
    if option.value is True:
        return [flag]
    if isinstance(option.value, Mapping):
        values = [f"{name}={value}" for name, value in option.value.items()]
    elif isinstance(option.value, list | tuple):
        values = [str(value) for value in option.value]
    else:
        values = [str(option.value)]
    if option.name in _ARGUMENTS:
        return values
    if flag in _TAKE_COMMAS:
        values = [",".join(values)]
    return [word for value in values for word in (flag, value)]


def quote(word: str) -> str:
    """Return one word of a command, quoted if it must be.

    On Windows it gets double quotes, which cmd.exe and PowerShell both read.
    """
    if not IS_WINDOWS:
        return shlex.quote(word)
    if re.fullmatch(r"[\w.:/\\=+-]+", word):
        return word
    # A backslash is special only before a quote, and the closing one counts.
    escaped = re.sub(r'\\+(?="|\Z)', r"\g<0>\g<0>", word).replace('"', '""')
    return f'"{escaped}"'


def join(words: Iterable[str]) -> str:
    """Return the words of a command as one line."""
    return " ".join(map(quote, words))
