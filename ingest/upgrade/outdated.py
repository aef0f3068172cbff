"""What to tell of a run or a file that today's rules would make otherwise."""

from dataclasses import replace
from pathlib import Path
from typing import cast

from agreebase.diagnostics import Diagnostic, Remedy
from agreebase.job_records import stored_additions
from agreebase.requests import AddRequest, IngestRequest, RemoveDatasetRequest, RemoveRunRequest
from agreebase.runs import IMPRECISE, Run, with_model
from agreebase.warehouse import Warehouse


def outdated_run(run: Run) -> Diagnostic:
    """Return why an outdated run is so, with the requests that score it again."""
    again = with_model(IngestRequest(run=run.run), run)
    if run.outdated == IMPRECISE:
        again = replace(again, dtype="auto")
    return Diagnostic(
        f"The run {run.run} is outdated: {run.outdated}.",
        code="outdated-run",
        severity="warning",
        remedy=Remedy("To score it again", RemoveRunRequest(run=run.run), again),
    )


def outdated_dataset(warehouse: Warehouse, dataset: str) -> Diagnostic:
    """Return why a dataset with an outdated file is so, with the requests that add it again."""
    files = warehouse.query(
        "select path, outdated from files where dataset = ? and outdated is not null "
        "order by file_id",
        [dataset],
    )
    name, cause = files.row(0)
    if len(files) > 1:
        name += f" (and {len(files) - 1:,} more files)"
    additions = [cast(AddRequest, job.request) for job in stored_additions(warehouse, [dataset])]
    gone = [path for addition in additions for path in addition.files if not Path(path).exists()]
    if gone:
        remedy = Remedy(f"It cannot be added again until {gone[0]} is back in its place.")
    else:
        removal = RemoveDatasetRequest(dataset=dataset)
        remedy = Remedy("To add it again", removal, *_merged(additions))
    return Diagnostic(
        f"{name} in the dataset {dataset} is outdated: {cause}.",
        code="outdated-file",
        severity="warning",
        remedy=remedy,
    )


def _merged(additions: list[AddRequest]) -> list[AddRequest]:
    """Join neighbours that differ only in their file, so that a folder of files is one request."""
    merged = additions[:1]
    for addition in additions[1:]:
        last = merged[-1]
        if replace(addition, files=last.files) == last:
            merged[-1] = replace(last, files=last.files + addition.files)
        else:
            merged.append(addition)
    return merged


def format_5_max_words(width: int) -> int:
    """Return the `max_words` to which format 5 lowered the probes of a model this wide, unasked."""
    return 160 * 2**20 // (4 * width)
