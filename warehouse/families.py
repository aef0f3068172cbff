"""Families: runs that are seeds of one model, and so may be averaged."""

import hashlib
import json
from collections import defaultdict
from importlib.resources import files
from pathlib import Path

from duckdb import DuckDBPyConnection

from agreebase.errors import AgreebaseError
from agreebase.location import command_at


def how_to_join(database: Path) -> str:
    command = command_at(database, "ingest", "--run", "RUN", "--family", "NAME", "--limit", "0")
    return f"If some are seeds of one model, say so for each: {command}"


def set_family(connection: DuckDBPyConnection, run: str, family: str | None, step: int | None) -> None:
    """None leaves either as it is."""
    connection.execute(
        "update runs set family = coalesce(?, family), step = coalesce(?, step) where run = ?", [family, step, run]
    )


def check_family(family: str | None, step: int | None) -> None:
    if family is not None and not family.strip():
        raise AgreebaseError("A family's name cannot be empty.")
    if step is not None and not 0 <= step < 2**63:
        raise AgreebaseError(f"A step is a whole number from 0, not {step}.")


def join_seeds(connection: DuckDBPyConnection, database: Path) -> list[str]:
    """Give format 5's runs their families: one for those whose recipes differ only in the seed. Returns notes."""
    runs = connection.execute("select run, model, dtype from runs where family is null order by created_at").fetchall()
    models = [(model, dtype) for _, model, dtype in runs]
    groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for run, model, dtype in runs:
        set_family(connection, run, run, None)
        # A folder that two runs name may have been trained again, so its recipe need not be theirs.
        if models.count((model, dtype)) == 1 and (trained := recipe_of(model)):
            groups[trained["recipe"], dtype].setdefault(trained["seed"], run)
    families = [list(seeds.values()) for seeds in groups.values() if len(seeds) > 1]
    notes = []
    for members in families:
        for run in members:
            set_family(connection, run, members[0], None)
        notes.append(f"The runs {', '.join(members)} differ only in their seed, and are now the family {members[0]}.")
    alone = [run for run, *_ in runs if not any(run in members for members in families)]
    if alone and len(runs) > 1:
        notes.append(
            f"Runs are now averaged only within a family, and these stand alone: {', '.join(alone)}. "
            + how_to_join(database)
        )
    return notes


def recipe_of(model: str) -> dict[str, str]:
    """What `train` recorded of a model, if anything: its `seed`, and as its `recipe` a checksum of all else."""
    bundled = str(files("agreebase.ingest.models") / model) if model == "french-small" else None
    path = Path(bundled or model, "training.json")
    try:
        record = json.loads(path.read_bytes()) if path.is_absolute() and path.is_file() else {}
        recipe = json.dumps([record["preset"], record["text"]], sort_keys=True)
        return {"recipe": hashlib.sha256(recipe.encode()).hexdigest()[:16], "seed": str(record["seed"])}
    except (KeyError, OSError, TypeError, ValueError):
        return {}
