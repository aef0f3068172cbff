"""A run: one model with one set of scoring settings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.conventions import Conventions
from agreebase.database.sqltext import internal_sql
from agreebase.diagnostics import Diagnostic, Message, Option, Subject
from agreebase.requests import IngestRequest, StartToken, WordEnd, as_names

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

SCORING_VERSION = 3
"""It grows when a correction changes the scores of some models under the same fingerprint."""
TOLERANCE = 0.1
"""In nats: the largest error of a margin or a surprisal at which `auto` takes 16 bits."""
IMPRECISE = f"bfloat16 put its margins off by more than {TOLERANCE} nat"
"""Why a run is outdated whose precision an earlier release chose."""
READS_BOTH_SIDES = Message(
    Option("context", "prefix"),
    " applies to the target's score alone. Surprisal and sentence margins are a "
    "pseudo-log-likelihood's, which reads both sides of each word.",
)

Source = Literal["bundled", "folder", "hub", "python"]


@dataclass(frozen=True, kw_only=True)
class RunDetails:
    """What a run is known by, and what it can do: a row of `agreebase_run_details`.

    The back end says what a run can do when it starts, so no other code asks what kind it is.
    """

    run: str
    source: Source
    """Where its model is. One from Python was given as an object, and has no files."""
    asked_as: str
    """The model as the user named it."""
    asked_dtype: str | None
    """The precision that was asked for, which may be "auto". None if that was not recorded."""
    recipe: str | None = None
    """For a model that `train` made: a checksum of all its settings but the seed."""
    seed: str | None = None
    module_checksum: str | None = None
    """For a model from Python: a checksum of its weights, its layers and its tokenizer."""
    module_sample: str | None = None
    """For a model from Python: some of its outputs, as JSON."""
    tokenizer_warning: str | None = None
    takes_masks: bool
    """Whether words can be hidden from it."""
    takes_scopes: bool
    """Whether words can be hidden from single blocks and heads."""
    why_no_masks: str | None = None
    """What its self-test found against masks."""
    why_no_scopes: str | None = None
    """What its self-test found against masks in single blocks and heads."""
    has_item_vectors: bool
    """Whether a word has a vector for each item of its sentence, and not one for all."""
    last_hidden_word: int | None
    """The `from_target` of the last word that can be hidden. None if later words can be too."""
    last_editable_layer: int
    """The last layer whose states bear on a score."""

    @property
    def sees_suffix(self) -> bool:
        """Whether the words after a target take part in its score."""
        return self.last_hidden_word is None

    @property
    def predicts_from_previous_word(self) -> bool:
        """Whether a target is predicted at the word before it, which then cannot be hidden."""
        return self.last_hidden_word == -2

    @property
    def vector_key(self) -> list[str]:
        """The columns that name one of its stored vectors."""
        if self.has_item_vectors:
            return ["sentence_id", "position", "item_id"]
        return ["sentence_id", "position"]


@dataclass(frozen=True, kw_only=True)
class Run(RunDetails):
    """A row of `runs`, whose columns the schema describes, with its details."""

    model: str
    fingerprint: str
    kind: str
    dtype: str
    device: str
    architecture: str
    n_layers: int
    n_heads: int | None
    width: int
    settings: dict[str, str]
    """A record for people. No code reads it."""
    versions: dict[str, str]
    revision: str | None = None
    adapter: str | None = None
    band: float | None = None
    largest_error: float | None = None
    family: str | None = None
    """None, until the run is stored, stands for the run's own name."""
    step: int | None = None
    scoring_version: int = SCORING_VERSION
    outdated: str | None = None
    context: str | None = None
    pll: str | None = None
    start_token: StartToken = "auto"
    leading_space: bool = False
    word_end: WordEnd = "auto"

    @property
    def conventions(self) -> Conventions:
        """How its model is given a text, and what counts as a form's probability."""
        return Conventions(self.start_token, self.leading_space, self.word_end)

    @property
    def starting_dtype(self) -> str:
        """The `dtype` to ask for, to start this run again."""
        return self.asked_dtype or self.dtype

    @property
    def scoring(self) -> tuple[str, str | None, str | None, Conventions]:
        """What sets it apart from another run of the same weights.

        Whatever `auto` chose stands for float32.
        """
        dtype = self.starting_dtype.replace("auto", "float32")
        return dtype, self.context, self.pll, self.conventions


_DETAILS = [field.name for field in fields(RunDetails)]
_COLUMNS = ["run", *(field.name for field in fields(Run) if field.name not in _DETAILS)]


def with_model(request: IngestRequest, run: Run) -> IngestRequest:
    """Return an `ingest` with the options that would start this run again in another warehouse."""
    options: dict[str, Any] = {
        "model": (run.model,),
        "revision": as_names(run.revision),
        "adapter": run.adapter,
        "dtype": run.starting_dtype,
        "context": run.context,
        "pll": run.pll,
        **run.conventions.arguments(),
        "family": None if run.family == run.run else run.family,
        "step": run.step,
    }
    return replace(request, **options)


def stored_runs(warehouse: "Warehouse") -> dict[str, Run]:
    """Return the warehouse's runs by name, the earliest first."""
    names = [field.name for field in fields(Run)]
    with warehouse.read() as connection:
        rows = connection.execute(
            f"select {', '.join(names)} from (select {', '.join(_COLUMNS)}, created_at from runs) "
            "inner join agreebase_run_details using (run) order by created_at"
        ).fetchall()
    return {row[0]: Run(**dict(zip(names, row, strict=True))) for row in rows}


def start_of(warehouse: "Warehouse", run: str) -> datetime:
    """Return when a run was started."""
    started: datetime = warehouse.query("select created_at from runs where run = ?", [run]).item()
    return started


def store_run(connection: DuckDBPyConnection, run: Run) -> None:
    """Insert a new run. Of a stored one, only the band and the largest error change, and grow."""
    _insert(connection, "runs", _COLUMNS, replace(run, family=run.family or run.run))
    store_details(connection, run)
    if run.band is None:
        return
    # Where an earlier release chose 16 bits, their error may be measured only now.
    is_imprecise = run.asked_dtype is None and (run.largest_error or 0) > TOLERANCE
    measured = {
        "run": run.run,
        "band": run.band,
        "largest_error": run.largest_error,
        "outdated": IMPRECISE if is_imprecise else None,
    }
    connection.execute(internal_sql("record_rescoring"), measured)


def store_details(connection: DuckDBPyConnection, details: RunDetails) -> None:
    """Insert a run's details, unless it has them."""
    _insert(connection, "agreebase_run_details", _DETAILS, details)


def _insert(connection: DuckDBPyConnection, table: str, columns: list[str], row: object) -> None:
    placeholders = []
    parameters: list[object] = []
    for column in columns:
        value = getattr(row, column)
        if isinstance(value, dict):
            placeholders.append("map(?, ?)")
            parameters += [list(value.keys()), list(value.values())]
        else:
            placeholders.append("?")
            parameters.append(value)
    connection.execute(
        f"insert or ignore into {table} ({', '.join(columns)}) values ({', '.join(placeholders)})",
        parameters,
    )


def set_family(
    connection: DuckDBPyConnection, run: str, family: str | None, step: int | None
) -> None:
    """Set a stored run's family and training step. None leaves either as it is."""
    connection.execute(
        "update runs set family = coalesce(?, family), step = coalesce(?, step) where run = ?",
        [family, step, run],
    )


def sentence_items(
    warehouse: "Warehouse",
    run: Run,
    datasets: list[str],
    limit: int | None = None,
    item_ids: list[int] | None = None,
) -> pl.DataFrame:
    """Return the items that a run must score as whole sentences, though they have only two forms.

    Args:
        warehouse: Where the items are.
        run: The run, which need not be stored yet.
        datasets: The datasets to look in.
        limit: Look only at this many of the first items.
        item_ids: Look only at these of the datasets' items.

    Returns:
        Each `item_id`, with `is_waiting` true if the run has scored only its target.
    """
    parameters = {
        "run": run.run,
        "kind": run.kind,
        "sees_suffix": run.sees_suffix,
        "datasets": datasets,
        "item_ids": item_ids,
        "limit": 2**62 if limit is None else limit,
    }
    items = warehouse.query(internal_sql("sentence_items"), parameters)
    return items.clear() if run.pll == "none" else items


def same_weights(runs: Iterable[Run]) -> Iterator[Diagnostic]:
    """Yield a warning for each set of runs that are one model at several steps of a family."""
    alike = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.step or 0, run.run)):
        if run.step is not None:
            alike[run.family, run.fingerprint, run.scoring].append(run)
    for copies in alike.values():
        if len({run.step for run in copies}) > 1:
            yield Diagnostic(
                "these checkpoints have the very same weights, so their points on a learning curve "
                "are one measurement. Was one saved or copied in place of another?",
                code="same-weights",
                severity="warning",
                about=Subject(tuple(run.run for run in copies)),
            )
