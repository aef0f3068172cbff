"""One note in place of many like ones, as a study of many runs on many datasets would get."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from agreebase.analyses.advice import Step
from agreebase.diagnostics import Diagnostic, Part, Remedy, Subject
from agreebase.display import some_names
from agreebase.requests import (
    InterveneRequest,
    ProbeRequest,
    Request,
    StatusRequest,
)

MOST_APART = 5
"""More like notes than this become one."""
_MOST_REQUESTS = 3
_MOST_DATASETS_NAMED = 8


class Case(NamedTuple):
    """A note on some runs or a dataset, with what it has in common with others of its kind.

    Attributes:
        note: The note, as it stands alone.
        about: What it concerns.
        gist: Its message without its names and counts, and with no full stop. Notes are alike if
            they have the same code and gist.
        share: The share of the dataset that it concerns, if it counts that.
    """

    note: Diagnostic
    about: Subject
    gist: str
    share: float | None = None


def merged(cases: Iterable[Case], all_datasets: Collection[str]) -> list[Diagnostic]:
    """Return the notes of these cases in order, with one in place of many that are alike.

    Args:
        cases: What was found.
        all_datasets: The warehouse's datasets. A remedy that is for all of them names none.
    """
    cases = list(cases)
    alike = defaultdict(list)
    for case in cases:
        alike[case.note.code, case.gist].append(case)
    notes = []
    for case in cases:
        group = alike[case.note.code, case.gist]
        if len(group) <= MOST_APART:
            notes.append(case.note)
        elif case is group[0]:
            notes.append(_one_for_all(group, all_datasets))
    return notes


def _one_for_all(group: Sequence[Case], all_datasets: Collection[str]) -> Diagnostic:
    first = group[0]
    runs = list(dict.fromkeys(run for case in group for run in case.about.runs))
    datasets = list(dict.fromkeys(case.about.dataset for case in group if case.about.dataset))
    subjects = [_counted(runs, "runs"), _counted(datasets, "datasets")]
    parts: list[Part] = [" on ".join(filter(None, subjects)), ": ", first.gist]
    if first.share is not None:
        largest = max(case.share or 0 for case in group)
        parts.append(f" (at worst {100 * largest:.3g}% of a dataset)")
    parts += [". ", Remedy(f"To list these {len(group):,} notes", StatusRequest(full=True))]
    remedy = _remedy(group, all_datasets)
    if remedy:
        parts.append("\n ")
    return Diagnostic(*parts, code=first.note.code, severity=first.note.severity, remedy=remedy)


def _counted(names: Sequence[str], kind: str) -> str:
    if len(names) <= 1:
        return "".join(names)
    return f"{len(names):,} {kind} ({some_names(names)})"


def _remedy(group: Sequence[Case], all_datasets: Collection[str]) -> Remedy | None:
    """Return what mends all the cases, or the first run's, or the first: the most that is short."""
    remedies = {
        case.about: case.note.remedy
        for case in group
        if case.note.remedy and case.note.remedy.requests
    }
    if not remedies:
        return group[0].note.remedy
    first = next(iter(remedies))
    of_first_run = [about for about in remedies if first.runs and about.runs == first.runs]
    for chosen in (list(remedies), of_first_run, [first]):
        requests = [request for about in chosen for request in remedies[about].requests]
        requests = _across_datasets(requests, all_datasets)
        if chosen and _is_short(requests):
            break
    lead = remedies[first].lead
    if len(chosen) < len(group):
        lead += f", starting with {first if len(chosen) == 1 else Subject(first.runs)}"
    return Remedy(lead, *requests)


def _is_short(requests: Sequence[Request]) -> bool:
    n_datasets = sum(len(request.datasets) for request in requests if isinstance(request, Step))
    return len(requests) <= _MOST_REQUESTS and n_datasets <= _MOST_DATASETS_NAMED


def _across_datasets(requests: Sequence[Request], all_datasets: Collection[str]) -> list[Request]:
    """Join the requests that differ only in their datasets. What ingests stays before the rest."""
    general: list[Request] = []
    datasets: dict[int, list[str]] = defaultdict(list)
    for request in requests:
        names: tuple[str, ...] = ()
        if isinstance(request, Step):
            names = request.datasets
            request = replace(request, datasets=())
        if request not in general:
            general.append(request)
        datasets[general.index(request)] += names

    joined = []
    for index, request in enumerate(general):
        is_for_all = set(datasets[index]) == set(all_datasets)
        if isinstance(request, Step) and not is_for_all:
            request = replace(request, datasets=tuple(datasets[index]))
        joined.append(request)
    return sorted(joined, key=lambda request: isinstance(request, InterveneRequest | ProbeRequest))
