"""Runs that earlier formats described by their names, their paths and a map of strings."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from duckdb import DuckDBPyConnection

from agreebase.diagnostics import Diagnostic, Remedy
from agreebase.ingest.models.spec import source_of, training_of
from agreebase.requests import IngestRequest
from agreebase.runs import RunDetails, set_family, store_details


def add_details(connection: DuckDBPyConnection) -> None:
    """Fill `agreebase_run_details` for the runs of a format before 13."""
    columns = ["run", "model", "kind", "context", "n_layers", "settings"]
    for row in connection.execute(f"select {', '.join(columns)} from runs").fetchall():
        store_details(connection, _details_of(dict(zip(columns, row, strict=True))))


def completed(run: Mapping[str, Any]) -> dict[str, Any]:
    """Return all the fields of a `Run`, from those that a waiting shard has."""
    known = {"kind": "causal", "context": None, "scoring_version": 1, **run}
    return known | vars(_details_of(known))


def _details_of(run: Mapping[str, Any]) -> RunDetails:
    settings = run["settings"]
    is_masked = run["kind"] == "masked"
    if "asked_as" in settings:
        recipe = settings.get("recipe")
        seed = settings.get("seed")
    else:  # Format 5 recorded neither, but the model's folder may still be here.
        recipe, seed = training_of(run["model"])
    return RunDetails(
        run=run["run"],
        source=source_of(run["model"]),
        asked_as=settings.get("asked_as", run["model"]),
        asked_dtype=settings.get("asked_dtype"),
        recipe=recipe,
        seed=seed,
        module_checksum=settings.get("checksum"),
        module_sample=settings.get("sample"),
        tokenizer_warning=settings.get("tokenizer_warning"),
        takes_masks=settings.get("takes_masks") == "true",
        takes_scopes=settings.get("takes_scopes") == "true",
        why_no_masks=settings.get("why_not_takes_masks"),
        why_no_scopes=settings.get("why_not_takes_scopes"),
        has_item_vectors=is_masked,
        last_hidden_word={None: -2, "prefix": -1, "sentence": None}[run["context"]],
        last_editable_layer=run["n_layers"] - 1 if is_masked else run["n_layers"],
    )


def join_seeds(connection: DuckDBPyConnection) -> Iterator[Diagnostic]:
    """Give format 5's runs their families: one for those that differ only in their seed."""
    runs = connection.execute(
        "select run, model, dtype, recipe, seed "
        "from (select run, model, dtype, created_at from runs) "
        "inner join agreebase_run_details using (run) order by created_at"
    ).fetchall()
    n_runs = Counter((model, dtype) for _, model, dtype, _, _ in runs)
    by_recipe: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for run, model, dtype, recipe, seed in runs:
        set_family(connection, run, run, None)
        # A folder that two runs name may have been trained again, so its recipe need not be theirs.
        if recipe and n_runs[model, dtype] == 1:
            by_recipe[recipe, dtype].setdefault(seed, run)

    alone = [run for run, *_ in runs]
    for by_seed in by_recipe.values():
        members = list(by_seed.values())
        if len(members) < 2:
            continue
        for run in members:
            set_family(connection, run, members[0], None)
            alone.remove(run)
        yield Diagnostic(
            f"The runs {', '.join(members)} differ only in their seed, and are now the family "
            f"{members[0]}.",
            code="seeds-joined",
        )
    if alone and len(runs) > 1:
        yield Diagnostic(
            "Runs are now averaged only within a family, and these stand alone: "
            f"{', '.join(alone)}.",
            code="runs-without-family",
            remedy=Remedy(
                "If some are seeds of one model, say so for each",
                IngestRequest(run="RUN", family="NAME", limit=0),
            ),
        )
