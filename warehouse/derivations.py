"""Which datasets `derive` made, from which, and how far each has followed its source."""

from typing import NamedTuple

from duckdb import DuckDBPyConnection

from agreebase.diagnostics import Diagnostic, Remedy
from agreebase.errors import AgreebaseError
from agreebase.requests import DeriveRequest, RemoveDatasetRequest


class Derivation(NamedTuple):
    """A row of `agreebase_derivations`, which the schema describes."""

    job_id: int
    dataset: str
    request: DeriveRequest
    lexicon: str | None

    @property
    def source(self) -> str:
        """The dataset that it was made from."""
        return self.request.dataset


def all_derivations(connection: DuckDBPyConnection) -> list[Derivation]:
    """Return every call of `derive` that stored something, the earliest first."""
    rows = connection.execute(
        "select job_id, dataset, request, lexicon from agreebase_derivations order by job_id"
    )
    return [
        Derivation(job_id, dataset, DeriveRequest.from_json(request), lexicon)
        for job_id, dataset, request, lexicon in rows.fetchall()
    ]


def latest_derivations(connection: DuckDBPyConnection) -> dict[str, Derivation]:
    """Return the last call that added to each derived dataset. Each comes after its source."""
    return {derivation.dataset: derivation for derivation in all_derivations(connection)}


def record_derivation(connection: DuckDBPyConnection, derivation: Derivation) -> None:
    """Record a call, within the transaction that stores its items."""
    job_id, dataset, request, lexicon = derivation
    connection.execute(
        "insert into agreebase_derivations "
        "(job_id, dataset, source, kind, request, lexicon) values (?, ?, ?, ?, ?, ?)",
        [job_id, dataset, request.dataset, request.kind, request.to_json(), lexicon],
    )


def derived_from(connection: DuckDBPyConnection, dataset: str) -> list[Derivation]:
    """Return the datasets that come from this one, by any steps, each after its source."""
    found: dict[str, Derivation] = {}
    for derivation in latest_derivations(connection).values():
        if derivation.source == dataset or derivation.source in found:
            found[derivation.dataset] = derivation
    return list(found.values())


def lineage(connection: DuckDBPyConnection, dataset: str) -> list[str]:
    """Return a dataset, its source, and so on to the one that was added from files."""
    derivations = latest_derivations(connection)
    names = [dataset]
    while names[-1] in derivations:
        names.append(derivations.pop(names[-1]).source)
    return names


def require_no_derived_sets(connection: DuckDBPyConnection, dataset: str) -> None:
    """Refuse to remove a dataset that others rest on."""
    names = [derivation.dataset for derivation in derived_from(connection, dataset)]
    if names:
        removals = [RemoveDatasetRequest(dataset=name) for name in [*reversed(names), dataset]]
        raise AgreebaseError(
            f"The dataset {dataset} is the source of {', '.join(names)}.",
            code="source-of-derived-sets",
            remedy=Remedy("To remove them all", *removals),
        )


def require_not_derived(connection: DuckDBPyConnection, dataset: str) -> None:
    """Refuse to add files to a dataset whose every item must have a source."""
    derivation = latest_derivations(connection).get(dataset)
    if derivation:
        raise AgreebaseError(
            f"The dataset {dataset} is derived, and takes no files. Add them to "
            f"{derivation.source},",
            code="derived-dataset",
            remedy=Remedy("and then run", derivation.request),
        )


def pending_items(connection: DuckDBPyConnection, source: str, dataset: str) -> set[int]:
    """Return the ids of the source's items that a dataset has neither derived nor skipped."""
    rows = connection.execute(
        "select item_id from items where dataset = $1 "
        "except select source_item_id from items where dataset = $2 "
        "except select item_id from agreebase_skips where dataset = $2",
        [source, dataset],
    )
    return {item_id for (item_id,) in rows.fetchall()}


def lag_behind_source(connection: DuckDBPyConnection, derivation: Derivation) -> Diagnostic | None:
    """Return a note if the source has gained items since this call."""
    n_new = len(pending_items(connection, derivation.source, derivation.dataset))
    if not n_new:
        return None
    return Diagnostic(
        f"{derivation.source} has {n_new:,} items that are newer than {derivation.dataset}.",
        code="derived-set-behind",
        remedy=Remedy("To derive those too", derivation.request),
    )
