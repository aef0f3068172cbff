"""A run: one model with one set of scoring settings."""

from dataclasses import dataclass, fields, replace
from datetime import datetime

import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database.sqltext import internal_sql
from agreebase.warehouse import Warehouse

SCORING_VERSION = 2
"""It grows when a correction changes the scores of some models under the same fingerprint."""
TOLERANCE = 0.1
"""In nats: the largest error of a margin or of a word's surprisal at which `auto` takes a 16-bit precision."""
IMPRECISE = f"bfloat16 put its margins off by more than {TOLERANCE} nat"
"""Why a run is outdated whose precision an earlier release chose."""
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
    def asked_dtype(self) -> str:
        """The precision that it was started with: "auto", or its `dtype`. Formats before 11 did not record "auto"."""
        return self.settings.get("asked_dtype", self.dtype)

    @property
    def scoring(self) -> tuple[str, str | None, str | None]:
        """What sets it apart from another run of the same weights. Whatever `auto` chose stands for float32."""
        return self.asked_dtype.replace("auto", "float32"), self.context, self.pll

    def can(self, ability: str) -> bool:
        return self.settings[ability] == "true"

    def why_not(self, ability: str) -> str:
        """A sentence on what its self-test met, with a space before it. Formats before 11 did not record that."""
        obstacle = self.settings.get(f"why_not_{ability}") or self.settings.get("why_not_takes_masks")
        return f" Its self-test found: {obstacle}." if obstacle else ""


def sentence_items(warehouse: Warehouse, run: Run, datasets: list[str], limit: int | None = None) -> pl.DataFrame:
    """The items that a run must score as whole sentences too, though their files give only two forms.

    Each has its `item_id`, and `is_waiting` if the run has scored only its target.
    """
    parameters = {"run": run.run, "kind": run.kind, "sees_suffix": run.sees_suffix, "datasets": datasets}
    items = warehouse.query(internal_sql("sentence_items"), parameters | {"limit": 2**62 if limit is None else limit})
    return items.clear() if run.pll == "none" else items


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
        # A run of format 5 learns its error only when it is extended, and one of format 10 from a waiting shard.
        is_imprecise = "asked_dtype" not in run.settings and (run.largest_error or 0) > TOLERANCE
        measured = {"run": run.run, "band": run.band, "largest_error": run.largest_error}
        measured["outdated"] = IMPRECISE if is_imprecise else None
        connection.execute(internal_sql("record_rescoring"), measured)
