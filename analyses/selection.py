"""What `slice` and `contrast` share: which rows they take, and the SQL of the columns that users name."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from agreebase.analyses import bins
from agreebase.database.sqltext import children, expression, identifier, literal, syntax_tree
from agreebase.designs import GRAMMATICALITY, stored_designs
from agreebase.errors import AgreebaseError, did_you_mean
from agreebase.ingest.corpus.clusters import SENTENCE_KEY, merged_frames
from agreebase.progress import SILENT, Progress
from agreebase.source_columns import SourceColumn, source_columns
from agreebase.warehouse import Warehouse

_WORD_COLUMN = re.compile(
    r"(form|lemma|upos|number|gender|deprel)@(target|controller|relativizer|)([+-]?\d+)?"
)
_ALIAS = re.compile(r"(?is)(.+)\s+as\s+(\w+)")
_DOTTED = re.compile(r"""(?i)'[^']*'|"[^"]*"|(?<![\w.])extra\.(?:(\w+)|"([^"]+)")""")
"""`extra.name` in an expression. Quoted text is matched too, so that nothing is found within it."""
_FIGURES = (
    "n",
    "accuracy",
    "ci_low",
    "ci_high",
    "balanced_accuracy",
    "majority_baseline",
    "score",
    "share",
)
_NEWER_FIGURES = ("mean_margin", "margin_low", "margin_high", "n_frames", "mean")
_NEWER_COLUMNS = {
    *("family", "step", "wrong_value", "needs_suffix", "n_pieces_correct", "n_pieces_wrong"),
    *("target_lemma", "controller_form", "is_recovered", GRAMMATICALITY),
    *(
        "score",
        "target_margin",
        "is_target_fair",
        "why_no_margin",
        "cluster_id",
        "is_repeat",
        "repeat_of",
    ),
    *("is_cue_first", "benchmark_score", "is_group_known"),
}
"""The columns that format 5 lacks. A source's own column of such a name goes first."""
_READ_INTO_ITEMS = ("value", "n_attractors", "phenomenon", "feature", "text", "source_id")


class Selection:
    """Rows of `predictions`, or of a query with its columns. Naming a column adds the joins that it needs."""

    def __init__(
        self,
        warehouse: Warehouse,
        relation: str = "predictions",
        *,
        where: str | None = None,
        runs: Sequence[str] = (),
        datasets: Sequence[str] = (),
        progress: Progress = SILENT,
    ) -> None:
        self.warehouse, self._progress = warehouse, progress
        self.datasets = warehouse.names("dataset", datasets) if datasets else []
        with warehouse.read() as connection:
            self._extras = source_columns(connection, self.datasets)
            columns = connection.sql(f"from {relation}").columns
        hidden = sorted(_NEWER_COLUMNS & set(self._extras) & set(columns))
        self.own = [
            name for name in columns if name not in hidden and not name.startswith("agreebase_")
        ]
        """The relation's columns that users may name."""
        self._relation, self._hidden = relation, hidden
        self._star = (
            f"* rename ({', '.join(f'{name} as agreebase_{name}' for name in hidden)})"
            if hidden
            else "*"
        )
        self._exposed: dict[str, str] = {}
        """The SQL of the source's columns that expressions name."""
        self._joins: dict[str, str] = {}
        self._kinds: dict[tuple[str, ...], SourceColumn] = {}
        self.filters: list[str] = []
        self.columns: dict[str, str] = {}
        """The SQL of those that rows are grouped by, by their names in the result."""
        self.mentions: dict[str, set[str]] = {}
        """For each of those, the columns of the relation that it reads."""
        if runs:
            self.filters.append(f"run in ({', '.join(map(literal, warehouse.names('run', runs)))})")
        if self.datasets:
            self.filters.append(f"dataset in ({', '.join(map(literal, self.datasets))})")
        self.filtered_by = _column_names(syntax_tree(where)) & set(self.own) if where else set()
        if where:
            self.filters.append(self._expression(where))

    @property
    def source(self) -> str:
        """What follows `from`, with the `where` clause."""
        joins = "".join(f"\n    {join}" for join in self._joins.values())
        filters = "\n        and ".join(self.filters or ["true"])
        selected = ", ".join(
            [self._star, *(f"{sql} as {identifier(name)}" for name, sql in self._exposed.items())]
        )
        relation = (
            self._relation if selected == "*" else f"(select {selected} from {self._relation})"
        )
        return f"{relation}{' as predictions' * (relation != 'predictions')}{joins}\n    where {filters}"

    def column(self, name: str) -> str:
        """SQL for a column of the relation, even if the source has one of the same name."""
        return f"predictions.agreebase_{name}" if name in self._hidden else f"predictions.{name}"

    def reads(self, column: str) -> bool:
        """Whether the rows are grouped by this column of the relation, or by something made from it."""
        return any(column in own for own in self.mentions.values())

    def split(self, listed: str | Sequence[str]) -> list[str]:
        """Cut lists at their commas, except within an expression or a column's name."""
        return [
            own
            for text in ([listed] if isinstance(listed, str) else listed)
            for own in self._parts(text)
        ]

    def _parts(self, text: str) -> Iterator[str]:
        pieces = text.split(",")
        while pieces:
            starts = (",".join(pieces[:n]).strip() for n in range(1, len(pieces) + 1))
            n = next(
                (n for n, start in enumerate(starts, 1) if not start or self._is_whole(start)),
                len(pieces),
            )
            if part := ",".join(pieces[:n]).strip():
                yield part
            del pieces[:n]

    def _is_whole(self, text: str) -> bool:
        is_name = _source_name(text) in self._extras or _WORD_COLUMN.fullmatch(text)
        return bool(is_name) or _is_expression(_without_alias(text)[0])

    def group_by(self, text: str) -> str:
        """Returns the column's name in the result."""
        name, sql, mentioned = self.resolve(text)
        if self.columns.setdefault(name, sql) != sql:
            raise AgreebaseError(f"There is a column {name} already. Give {text!r} another name.")
        self.mentions[name] = mentioned
        return name

    def resolve(self, text: str) -> tuple[str, str, set[str]]:
        """A name or an expression: its name in the result, its SQL, and the relation's columns that it reads."""
        key = text.lower()
        if key in self.own:
            self._tell_whose(key)
            return key, f"predictions.{identifier(key)}", {key}
        if word := _WORD_COLUMN.fullmatch(text):
            return text, self._word_column(*word.groups()), set()
        if found := self._extras.get(_source_name(text)):
            name = (
                f"extra.{found.name}"
                if found.name.lower() in (*self.own, *_FIGURES)
                else found.name
            )
            return name, self._typed(text).as_typed, set()
        sql, name = _without_alias(text)
        if not _is_expression(sql) or (re.fullmatch(r"(extra\.)?[^\W\d]\w*", sql) and sql == text):
            raise self._unknown(text)
        if sql != text and name.lower() in (*_FIGURES, *_NEWER_FIGURES):
            raise AgreebaseError(f"There is a column {name} already. Give {sql!r} another name.")
        if (call := bins.parse_call(sql, self.split)) is None:
            return name, self._expression(sql), _column_names(syntax_tree(sql)) & set(self.own)
        _, binned, mentioned = self.resolve(call.column)
        if self._kind(binned) == "VARCHAR":
            raise AgreebaseError(
                f"{self._why_text([call.column])}{call.function} needs numbers, and {call.column} is text."
            )
        return name, bins.bins_sql(self.warehouse, call, binned, self.source), mentioned

    def cluster(self, within: str | None, *, is_across: bool = False) -> str:
        """SQL for a row's unit of independence, once the columns to group by are chosen.

        That is its `cluster_id`; or by `within`, its frame, which is joined to those that share a sentence with it.
        An empty `within` leaves the sentence. With `is_across`, datasets are compared, and share declared frames.
        """
        if within is not None:
            return (
                self._merged(self._frame(within), is_across=is_across) if within else SENTENCE_KEY
            )
        designs = {
            name: own
            for name, own in stored_designs(self.warehouse).items()
            if name in (self.datasets or [name])
        }
        declared = {
            designs[name].declared_within if name in designs else None for name in self.datasets
        }
        if is_across and len(declared - {""}) > 1:
            raise AgreebaseError(
                "These datasets declare different frames. Say which to use with --within."
            )
        if is_across and len(declared) == 1 and (shared := declared.pop()):
            return self.cluster(shared, is_across=True)
        cases = []
        grouped_by = set(map(_source_name, self.columns))
        for dataset, design in designs.items():
            if design.within and design.is_guessed and _source_name(design.within) in grouped_by:
                cases.append(
                    f"when predictions.dataset = {literal(dataset)} then {SENTENCE_KEY}::varchar"
                )
            elif design.within and self._relation != "predictions":
                frame = f"predictions.dataset || {self._frame(design.within, dataset)}"
                cases.append(
                    f"when predictions.dataset = {literal(dataset)} and predictions.item_id is null then {frame}"
                )
        stored = self.column("cluster_id")
        if not (cases or is_across or self._relation != "predictions"):
            return stored
        cases.append(f"when true then coalesce({stored}, {SENTENCE_KEY})::varchar")
        return self._merged(f"case {' '.join(cases)} end", is_across=is_across)

    def _frame(self, within: str, dataset: str | None = None) -> str:
        """A row with none has its sentence as one. A column of the source is read as it is in `dataset`, or in all."""
        name = within.strip()
        is_theirs = name.lower() not in self.own and _source_name(name) in self._extras
        sql = self._typed(name, dataset).as_typed if is_theirs else self.resolve(name)[1]
        return f"coalesce({sql}::varchar, md5(predictions.text))"

    def _merged(self, frame: str, *, is_across: bool) -> str:
        """Frames that share a sentence get one name. Unless `is_across`, each dataset's are its own."""
        scope = "" if is_across else "predictions.dataset || ' ' || "
        frame = f"({scope}{frame})"
        members = self.warehouse.query(
            f"select distinct {frame} as frame, hash({scope}predictions.text) as sentence from {self.source}"
        )
        if not members["sentence"].is_duplicated().any():
            return frame
        renamed = merged_frames(members).with_columns(name=pl.col("frame").min().over("cluster_id"))
        renamed = renamed.filter(pl.col("frame") != pl.col("name")).sort("frame")
        old, new = (", ".join(map(literal, renamed[column])) for column in ("frame", "name"))
        self._joins["merged"] = (
            f"left join (select unnest([{old}]) as agreebase_frame, unnest([{new}]) as agreebase_cluster)\n"
            f"        on agreebase_frame = {frame}"
        )
        return f"coalesce(agreebase_cluster, {frame})"

    def _tell_whose(self, key: str) -> None:
        if key in self._extras and key not in (*_READ_INTO_ITEMS, "run", "dataset"):
            ours = "the mask" if key == "condition" else "agreebase's own column"
            self._progress.note(
                f"{key} is {ours}. Your file's column is extra.{self._extras[key].name}."
            )

    def _typed(self, name: str, dataset: str | None = None) -> SourceColumn:
        key, datasets = _source_name(name), [dataset] if dataset else self.datasets
        if (key, *datasets) not in self._kinds:
            with self.warehouse.read() as connection:
                self._kinds[key, *datasets] = self._extras[key].typed(connection, datasets)
        return self._kinds[key, *datasets]

    def _kind(self, sql: str) -> str:
        return str(
            self.warehouse.query(f"describe select {sql} from {self.source}")["column_type"].item()
        )

    def _why_text(self, names: Iterable[str]) -> str:
        causes = {
            name: self._typed(name).why_text for name in names if _source_name(name) in self._extras
        }
        return "".join(
            f"{name} is text, since it has the value {why}. " for name, why in causes.items() if why
        )

    def _word_column(self, column: str, anchor: str, offset: str | None) -> str:
        shift = int(offset or 0)
        alias = (
            f"word_{column}_{anchor or 'target'}_{'before' if shift < 0 else 'after'}_{abs(shift)}"
        )
        self._joins[alias] = (
            f"left join (select item_id, position, {column} from item_tokens) as {alias} "
            f"({alias}_item, {alias}_position, {alias}_value)\n"
            f"        on {alias}_item = predictions.item_id "
            f"and {alias}_position = {anchor or 'target'}_position + {shift}"
        )
        return f"{alias}_value"

    def _expression(self, text: str) -> str:
        """It may name the source's own columns. Those of numbers are numbers, unless it works only on text."""
        sql = _DOTTED.sub(self._as_one_name, expression(text))
        names = _column_names(syntax_tree(sql))
        for name in sorted(names & set(self.own)):
            self._tell_whose(name)
        wanted = sorted(names - set(self.own) - set(self._exposed))
        own = {name: self._typed(name) for name in wanted if _source_name(name) in self._extras}
        if not own:
            return sql
        failure = None
        for is_typed in (True, False):
            self._exposed |= {
                name: column.as_typed if is_typed else column.as_text
                for name, column in own.items()
            }
            try:
                self.warehouse.query(
                    f"select max(hash(found)) from (select {sql} as found from {self.source})"
                )
            except AgreebaseError as error:
                failure = failure or error
                continue
            if not is_typed:
                self._progress.note(
                    f"`{text}` works only on text, so it takes {' and '.join(own)} as text."
                )
            return sql
        raise AgreebaseError(self._why_text(own) + str(failure).partition("\n\nLINE")[0])

    def _as_one_name(self, match: re.Match[str]) -> str:
        key = (match[1] or match[2] or "").lower()
        return identifier(f"extra.{key}") if key in self._extras else match[0]

    def _unknown(self, name: str) -> AgreebaseError:
        theirs = [own.name for own in self._extras.values()]
        for own in theirs:
            if " " in own and own.lower() in name.lower():
                return AgreebaseError(
                    f"{name!r} is not a SQL expression. Within one, write {identifier(own)}."
                )
        return AgreebaseError(
            f"There is no column {name!r}.{did_you_mean(name.removeprefix('extra.'), [*theirs, *self.own])} "
            f"Use a column of predictions ({', '.join(self.own)}), "
            + f"one of the source's ({', '.join(theirs)}), " * bool(theirs)
            + "a word's, such as upos@target-1, or a SQL expression."
        )


def _source_name(text: str) -> str:
    return text.lower().removeprefix("extra.")


def _is_expression(text: str) -> bool:
    with suppress(AgreebaseError):
        return bool(syntax_tree(text))
    return False


def _without_alias(text: str) -> tuple[str, str]:
    """The expression and the name of `distance // 3 as band`. One with no name is its own."""
    match = _ALIAS.fullmatch(text)
    return (match[1], match[2]) if match and _is_expression(match[1]) else (text, text)


def _column_names(node: dict[str, Any]) -> set[str]:
    own = node.get("column_names")
    if isinstance(own, list):
        return {own[own[0].lower() == "predictions" and len(own) > 1].lower()}
    return set().union(*map(_column_names, children(node)))
