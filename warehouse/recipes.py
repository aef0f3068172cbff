"""The jobs that make a warehouse's results again, as the report and an exported study list them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from agreebase.inputs import StoredInput, StoredInputs, inputs_of, partner_of, with_inputs
from agreebase.job_records import StoredJob, stored_jobs, stored_makings
from agreebase.requests import AddRequest, IngestRequest, ProbeRequest, Request
from agreebase.runs import Run, stored_runs, with_model

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse


class RecipeJob(NamedTuple):
    """A job, as it would be asked of an empty warehouse.

    Attributes:
        job: Its record.
        request: It names its model, and its files where their content of that time is now.
        run: The run that it works on, if any.
        inputs: Those files, by the request's paths.
        partners: The files that are read along with some of them, by the same paths.
    """

    job: StoredJob
    request: Request
    run: Run | None
    inputs: dict[str, StoredInput]
    partners: dict[str, StoredInput]


def recipe(warehouse: "Warehouse", runs: Sequence[str], datasets: Sequence[str]) -> list[RecipeJob]:
    """Return the jobs that make the results of these runs on these datasets, the earliest first."""
    jobs = stored_jobs(warehouse, runs, datasets)
    # A probe may be tested on a dataset that is not among these.
    probes = [job.request for job in jobs if isinstance(job.request, ProbeRequest)]
    tested = {probe.test_dataset for probe in probes if probe.test_dataset} - set(datasets)
    of_tested = stored_jobs(warehouse, runs, sorted(tested))
    jobs += [job for job in of_tested if isinstance(job.request, IngestRequest)]
    jobs = stored_makings(warehouse, [*datasets, *tested]) + jobs
    jobs.sort(key=lambda job: job.job_id)
    stored = stored_runs(warehouse)
    inputs = StoredInputs(warehouse)
    located = [_located(job, stored[job.run] if job.run else None, inputs) for job in jobs]
    treebanks = warehouse.query("select distinct dataset from files where format = 'conllu'")
    merged: list[RecipeJob] = []
    for _, together in itertools.groupby(located, key=lambda one: one.job.job_id):
        merged += _with_treebanks_together(list(together), set(treebanks["dataset"]))
    return merged


def _located(job: StoredJob, run: Run | None, stored: StoredInputs) -> RecipeJob:
    found = {path: stored.find(job.dataset, path) for path in inputs_of(job.request)}
    request = with_inputs(job.request, lambda path: found[path].path)
    if run and isinstance(request, IngestRequest):
        request = with_model(request, run)
    partners = {}
    for path, one in found.items():
        partner = stored.find(job.dataset, partner_of(path) or path)
        if partner != one and (partner.sha256 or not partner.is_lost):
            partners[one.path] = partner
    return RecipeJob(job, request, run, {one.path: one for one in found.values()}, partners)


def _with_treebanks_together(jobs: list[RecipeJob], treebanks: set[str]) -> Iterator[RecipeJob]:
    """Join the files of one `add` again, since a treebank's supply each other's wrong forms."""
    groups: dict[str, list[tuple[RecipeJob, AddRequest]]] = {}
    datasets = [one.job.dataset for one in jobs]
    for one in jobs:
        request = one.request
        if not isinstance(request, AddRequest) or one.job.dataset not in treebanks:
            yield one
            continue
        has_own_dataset = len(set(datasets)) > 1 and datasets.count(one.job.dataset) == 1
        stem = Path(request.files[0]).name.partition(".conllu")[0]
        if has_own_dataset and stem == request.dataset:
            request = replace(request, dataset=None)
        groups.setdefault(replace(request, files=()).to_json(), []).append((one, request))
    for group in groups.values():
        first, request = group[0]
        files = tuple(path for _, asked in group for path in asked.files)
        inputs = {path: found for one, _ in group for path, found in one.inputs.items()}
        yield first._replace(request=replace(request, files=files), inputs=inputs)
