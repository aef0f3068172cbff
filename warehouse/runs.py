"""A run: one model with one set of scoring settings."""

from dataclasses import dataclass, fields, replace
from datetime import datetime

from duckdb import DuckDBPyConnection

from agreebase.database.sqltext import internal_sql
from agreebase.warehouse import Warehouse

SCORING_VERSION = 2
"""It grows when a correction changes the scores of some models under the same fingerprint."""
READS_BOTH_SIDES = (
    "--context prefix applies to the target's score alone. Surprisal and sentence margins are a "
    "pseudo-log-likelihood's, which reads both sides of each word."
)


@dataclass(frozen=True, kw_only=True)
class Run:
    """A row of `runs`. Those of format 5, in shards that it left waiting, lack the fields that have defaults."""

    run: str
    model: str
    fingerprint: str
    dtype: str
    device: str
    architecture: str
    n_layers: int
    n_heads: int | None
    width: int
    settings: dict[str, str]
    versions: dict[str, str]
    kind: str = "causal"
    revision: str | None = None
    adapter: str | None = None
    band: float | None = None
    largest_error: float | None = None
    family: str | None = None
    """None, until it is stored, for the run's own name."""
    step: int | None = None
    scoring_version: int = 1
    outdated: str | None = None
    context: str | None = None
    """With `pll`: a masked model's settings."""
    pll: str | None = None

    @property
    def sees_suffix(self) -> bool:
        """Whether the words after a target take part in its score."""
        return self.context == "sentence"

    @property
    def scoring(self) -> tuple[str, str | None, str | None]:
        """What sets it apart from another run of the same weights."""
        return self.dtype, self.context, self.pll

    def can(self, ability: str) -> bool:
        return self.settings[ability] == "true"


def stored_runs(warehouse: Warehouse) -> dict[str, Run]:
    """By name, the earliest first."""
    names = [field.name for field in fields(Run)]
    with warehouse.read() as connection:
        rows = connection.execute(f"select {', '.join(names)} from runs order by created_at").fetchall()
    return {row[0]: Run(**dict(zip(names, row, strict=True))) for row in rows}


def start_of(warehouse: Warehouse, run: str) -> datetime:
    started: datetime = warehouse.query("select created_at from runs where run = ?", [run]).item()
    return started


def store_run(connection: DuckDBPyConnection, run: Run) -> None:
    """Insert a new run. Of a stored one, only the band and the largest error change, and they only grow."""
    values, parameters = [], []
    for value in vars(replace(run, family=run.family or run.run)).values():
        values.append("map(?, ?)" if isinstance(value, dict) else "?")
        parameters += [list(value), list(value.values())] if isinstance(value, dict) else [value]
    connection.execute(f"insert or ignore into runs ({', '.join(vars(run))}) values ({', '.join(values)})", parameters)
    if run.band is not None:
        measured = {"run": run.run, "band": run.band, "largest_error": run.largest_error}
        connection.execute(internal_sql("record_rescoring"), measured)
