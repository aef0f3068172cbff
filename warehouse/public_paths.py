"""Paths as a report or an export gives them: with no user's name, and nothing of their machine.

The warehouse keeps whole paths, by which it finds a model again. What leaves it for other readers
names a file from the *study's folder*, as `data/train.conllu` or `./models/small`. A file from
anywhere else keeps only its own name, as in `.../train.conllu`.
"""

import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, Any, TypeVar

import polars as pl

from agreebase.database.sqltext import identifier, literal
from agreebase.paths import is_absolute
from agreebase.requests import Request

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

_AnyRequest = TypeVar("_AnyRequest", bound=Request)

_ELSEWHERE = "..."
_FOLDERS_OF_HOMES = ("home", "users")
_MODEL_FIELDS = ("model", "adapter")
_INPUT_FIELDS = ("file", "files", "lexicon", "phenomenon", "parser")
"""The fields of a request that may name a file to read."""
_OUTPUT_FIELDS = ("path", "figures")
_COLUMNS = ("model", "adapter", "path", "location", "outdated", "reason", "settings")
"""The columns of our relations that may hold a path, alone or in a message."""

_STORED_TEXTS = """
select unnest([model, adapter, outdated] || map_values(settings)) as text from runs
union select unnest([path, location, outdated]) from files
union select asked_as from agreebase_run_details
union select request from extractions
union select unnest([path, location]) from agreebase_inputs
union select unnest([location, request]) from agreebase_saved
union select request from agreebase_derivations
union select request from agreebase_response_files
union select request from agreebase_frequency_sources
union select reason from skip_reasons where reason like '%/%' or contains(reason, chr(92))
"""
_START = r"(?<![\w.~/\\<>)\]*-])"
"""Where a path may start in a message. It does not in `and/or`, `</s>` or a web address."""
_END = r"(?![\w-]|\.\w)"
_WHOLE_FOLDER = r"(?:[A-Za-z]:|\\|\.\.)?[/\\](?:[^\s/\\<>'\"|]+[/\\])+(?=[\w.])"
"""The folders of a whole path, or of one that leaves the working folder."""


class PublicPaths:
    """Rewrites the paths of one warehouse, wherever they stand.

    Args:
        warehouse: Whose paths to rewrite.
        for_commands: Whether paths go into commands. The study's folder is then the working folder,
            if the warehouse lies within that. Otherwise it is the warehouse's own.

    Attributes:
        database: The way to the warehouse from the study's folder.
    """

    def __init__(self, warehouse: "Warehouse", *, for_commands: bool = False) -> None:
        self._warehouse = warehouse
        self._home = Path(os.path.expanduser("~"))  # noqa: PTH111 Path.home raises if there is none.
        self._folder = warehouse.path.parent
        if for_commands and self._is_study_folder(Path.cwd()):
            self._folder = Path.cwd()
        self.database = warehouse.path.relative_to(self._folder).as_posix()
        self._other_folders: dict[str, list[PurePath]] = {}
        """By a file's name: the folders outside the study's in which one has that name."""
        self._stored = self._stored_paths()
        self._pattern = self._private_pattern()

    def _stored_paths(self) -> dict[str, str]:
        """Return the public form of each path that the warehouse holds, if that differs."""
        warehouse = self._warehouse
        public = {}
        for names in warehouse.query("select model, adapter from runs order by created_at").rows():
            for name in filter(None, names):
                public[name] = self._of_model(name)
        files = warehouse.query("select path, location from files order by file_id")
        for path, location in files.rows():
            public[path] = self._of_file(path)
            if location.startswith("../") or is_absolute(location):
                whole = os.path.normpath(warehouse.path.parent / location)
                public.setdefault(location, self._of_file(whole))
        return {name: other for name, other in public.items() if other != name}

    def _is_study_folder(self, folder: Path) -> bool:
        """A folder such as /tmp or /home holds other people's too, and is no study's."""
        if len(folder.parts) < 3 or not self._warehouse.path.is_relative_to(folder):
            return False
        return not self._names_a_user(self._warehouse.path.parent.relative_to(folder))

    def _names_a_user(self, path: PurePath) -> bool:
        parts = [part.lower() for part in path.parts]
        return self._home.name.lower() in parts or any(name in parts for name in _FOLDERS_OF_HOMES)

    def _is_public(self, folder: str) -> bool:
        """A relative path stays as it was typed, unless it goes far up or through a home."""
        path = _pure(folder)
        return not (
            is_absolute(folder) or path.parts[:2] == ("..", "..") or self._names_a_user(path)
        )

    def _of_file(self, name: str) -> str:
        path = _pure(name)
        if self._is_public(str(path.parent)):
            return name
        if is_absolute(name):
            path = self._without_links(path)
            if path.is_relative_to(self._folder):
                way = path.relative_to(self._folder)
                if not self._names_a_user(way.parent):
                    return way.as_posix()
        folders = self._other_folders.setdefault(path.name, [])
        if path.parent not in folders:
            folders.append(path.parent)
        number = folders.index(path.parent) + 1
        # Two models must not become one because their folders have the same name.
        return f"{_ELSEWHERE}/{path.name}" if number == 1 else f"{_ELSEWHERE}/{number}/{path.name}"

    def _without_links(self, path: PurePath) -> PurePath:
        """The study's folder is resolved, and a path may have been typed through a link to it."""
        if path.is_relative_to(self._folder) or not Path(path).is_absolute():
            return _pure(posixpath.normpath(path.as_posix()))
        return Path(path).parent.resolve() / path.name

    def _of_model(self, name: str) -> str:
        """A model's folder starts with a dot, which tells it from a name on the Hub."""
        if not is_absolute(name):
            return name
        public = self._of_file(name)
        return public if public.startswith(f"{_ELSEWHERE}/") else f"./{public}"

    def _private_pattern(self) -> re.Pattern[str]:
        """Match a stored path, or a folder above one, since those may have spaces in them."""
        folders: set[str] = set()
        for name in [*self._stored, str(self._warehouse.path), str(self._home / "file")]:
            if is_absolute(name):
                folders.update(str(folder) for folder in _pure(name).parents if folder.name)
        stored = f"(?P<stored>{_any_of(self._stored)}){_END}"
        folder = rf"(?P<folder>{_any_of(folders)})[/\\]"
        return re.compile(f"{_START}(?:{stored}|{folder})")

    def in_text(self, text: str) -> str:
        """Return any text without the paths of this warehouse and this user. The rest stays."""
        if "/" not in text and "\\" not in text:
            return text
        return self._pattern.sub(self._public_match, text)

    def _public_match(self, match: re.Match[str]) -> str:
        if match["stored"]:
            return self._stored[match["stored"]]
        return f"{self._of_folder(_pure(match['folder']))}/"

    def _of_folder(self, folder: PurePath) -> str:
        if folder.is_relative_to(self._folder):
            way = folder.relative_to(self._folder)
            if not self._names_a_user(way):
                return way.as_posix()
        return _ELSEWHERE

    def in_message(self, text: str) -> str:
        """Return a message of ours with no whole path, even one that an error once quoted."""
        if text in self._stored:
            return self._stored[text]
        return re.sub(_START + _WHOLE_FOLDER, self._public_folder, self.in_text(text))

    def _public_folder(self, match: re.Match[str]) -> str:
        return match[0] if self._is_public(match[0]) else f"{_ELSEWHERE}/"

    def in_request(self, request: _AnyRequest) -> _AnyRequest:
        """Return a request as it is made from the study's folder."""
        changes: dict[str, Any] = {}
        for field, value in vars(request).items():
            if isinstance(value, str):
                changes[field] = self._in_field(field, value)
            elif isinstance(value, tuple) and all(isinstance(each, str) for each in value):
                changes[field] = tuple(self._in_field(field, each) for each in value)
        return replace(request, **changes)

    def of_output(self, name: str) -> str:
        """Return where a command writes a file: from the study's folder, or else in that folder."""
        public = self._of_file(name)
        return _pure(name).name if public.startswith(f"{_ELSEWHERE}/") else public

    def _in_field(self, field: str, value: str) -> str:
        if field in _MODEL_FIELDS:
            return self._of_model(value)
        if field in _OUTPUT_FIELDS:
            return self.of_output(value)
        if field not in _INPUT_FIELDS:
            return self.in_text(value)
        is_typed_elsewhere = self._folder != Path.cwd() and os.path.lexists(value)
        return self._of_file(os.path.abspath(value) if is_typed_elsewhere else value)  # noqa: PTH100

    def in_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return a query's result, with each stored path or message in its public form."""
        public = self._public_texts
        if not public:
            return frame
        return pl.DataFrame([_replaced(column, public) for column in frame])

    def in_relation(self, relation: str, columns: list[str]) -> str:
        """Return what follows `from`, to read one of our relations with its paths made public.

        Args:
            relation: Its name, which the result keeps.
            columns: All its columns.
        """
        cases = " ".join(
            f"when {literal(text)} then {literal(public)}"
            for text, public in self._public_texts.items()
        )
        replaced = []
        for name in filter(_COLUMNS.__contains__, columns):
            column = identifier(name)
            sql = f"case {column} {cases} else {column} end"
            if name == "settings":
                value = f"case setting {cases} else setting end"
                sql = f"map(map_keys(settings), [{value} for setting in map_values(settings)])"
            replaced.append(f"{sql} as {column}")
        if not (cases and replaced):
            return relation
        return f"(select * replace ({', '.join(replaced)}) from {relation}) as {relation}"

    @cached_property
    def _public_texts(self) -> dict[str, str]:
        """The public form of each stored text that holds a private path."""
        texts = self._warehouse.query(_STORED_TEXTS)["text"].drop_nulls()
        public = {text: self.in_message(text) for text in texts}
        return {text: other for text, other in public.items() if other != text}


def _pure(name: str) -> PurePath:
    """Return a path of any system, since a warehouse may come from another."""
    is_of_windows = PureWindowsPath(name).is_absolute() or os.name == "nt"
    return PureWindowsPath(name) if is_of_windows else PurePosixPath(name)


def _any_of(texts: Iterable[str]) -> str:
    """Return a pattern that prefers the longest of some texts, and with none matches nothing."""
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"


def _replaced(column: pl.Series, public: dict[str, str]) -> pl.Series:
    """Replace whole texts, also those within a list, a map or a struct."""
    if column.dtype == pl.String:
        return column.replace(public)
    if not column.dtype.is_nested() or "String" not in str(column.dtype):
        return column
    cells = column.to_list()
    replaced = _replaced_within(cells, public)
    return column if replaced == cells else pl.Series(column.name, replaced, column.dtype)


def _replaced_within(value: Any, public: dict[str, str]) -> Any:
    if isinstance(value, list):
        return [_replaced_within(each, public) for each in value]
    if isinstance(value, dict):
        return {key: _replaced_within(each, public) for key, each in value.items()}
    return public.get(value, value) if isinstance(value, str) else value
