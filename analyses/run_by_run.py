"""What `intervene` and `inspect` share: they load each stored run's model once for its studies."""

import itertools
from collections.abc import Iterator, Mapping, Sized

from agreebase.analyses.studies import Study, find_studies
from agreebase.diagnostics import Diagnostic, Option
from agreebase.errors import AgreebaseError
from agreebase.ingest.jobs.identity import files_of
from agreebase.ingest.models.files import ModelFiles
from agreebase.progress import Progress
from agreebase.requests import InspectRequest, InterveneRequest
from agreebase.runs import Run, stored_runs
from agreebase.warehouse import Warehouse


def studies_by_run(
    warehouse: Warehouse, request: InterveneRequest | InspectRequest, loaded: dict[str, ModelFiles]
) -> Iterator[tuple[Run, ModelFiles, list[Study]]]:
    """Yield each of a request's runs, with its model's files and its studies.

    Args:
        warehouse: Where the runs are.
        request: It chooses the runs and the datasets.
        loaded: By run, the models that were given as objects.

    Raises:
        AgreebaseError: If a model's weights have changed since its run.
    """
    studies = find_studies(warehouse, request.runs or list(loaded), request.datasets)
    for name, of_run in itertools.groupby(studies, key=lambda study: study.run):
        run = stored_runs(warehouse)[name]
        files = loaded.get(name) or files_of(
            warehouse, run, trust_remote_code=request.trust_remote_code
        )
        if files.fingerprint != run.fingerprint:
            raise AgreebaseError(
                f"The weights of {run.model} have changed since the run {run.run!r}. ",
                "Choose a later ",
                Option("runs"),
                ".",
                code="changed-weights",
            )
        yield run, files, list(of_run)


def tell_refusals(
    refusals: Mapping[str, list[Diagnostic]], results: Mapping[str, Sized], progress: Progress
) -> None:
    """Tell of the studies that each analysis refused. It is an error if one has no result."""
    for name, of_analysis in refusals.items():
        if of_analysis and not results[name]:
            raise AgreebaseError.of(of_analysis[0])
        for refusal in of_analysis:
            progress.note(refusal)
