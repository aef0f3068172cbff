"""What the report shows in each section, for each study."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from agreebase.analyses.studies import Study
from agreebase.reports import charts, tables
from agreebase.reports.charts.interventions import head_conditions
from agreebase.reports.charts.marks import Chart, ChartFunction, NothingToDrawError
from agreebase.reports.charts.probes import probed_patterns
from agreebase.reports.evidence import Evidence
from agreebase.reports.tables import Table


@dataclass(frozen=True)
class Figure:
    name: str
    study: Study
    chart: Chart


@dataclass
class Section:
    figures: list[Figure] = field(default_factory=list)
    """Those of one kind come together, so that studies stand side by side."""
    tables: list[tuple[Study, Table]] = field(default_factory=list)
    gaps: list[tuple[Study, str, str | None]] = field(default_factory=list)
    """What is missing, and the command that fills it if one does."""

    def draw(self, everything: Sequence[Evidence], *functions: ChartFunction, **options: Any) -> None:
        for function in functions:
            for evidence in everything:
                try:
                    chart = function.draw(evidence, **options)
                except NothingToDrawError:
                    continue
                self.figures.append(Figure("-".join([function.name, *options.values()]), evidence.study, chart))

    def tabulate(self, everything: Sequence[Evidence], *makers: Any) -> None:
        made = ((evidence.study, make(evidence)) for make in makers for evidence in everything)
        self.tables += [(study, table) for study, table in made if table.cells]

    def lacks(self, study: Study, name: str) -> bool:
        return not any(figure.study == study and figure.name.startswith(name) for figure in self.figures)


def _command(study: Study, *words: str) -> str:
    return shlex.join(["agreebase", *words, "--run", study.run, "--dataset", study.dataset])


def _has_controllers(evidence: Evidence) -> bool:
    return bool(
        evidence.query(f"select count(controller_position) from predictions where {evidence.study.sql()}").rows.item()
    )


def _no_controllers(study: Study) -> tuple[Study, str, None]:
    return study, "Its items have no controller. Mark one in the stimuli, or add them with --parser.", None


def task(everything: Sequence[Evidence]) -> Section:
    section = Section()
    for evidence in everything:
        if all(figure.study.phenomenon != evidence.study.phenomenon for figure in section.figures):
            section.draw([evidence], charts.example_item)
    return section


def accuracy(everything: Sequence[Evidence]) -> Section:
    section = Section()
    section.draw(
        everything,
        charts.accuracy_by_attractors,
        charts.accuracy_by_attractors_and_value,
        charts.accuracy_by_distance,
        charts.accuracy_by_value,
        charts.accuracy_by_heuristics,
        charts.model_against_heuristics,
        charts.accuracy_by_pos_before,
        charts.accuracy_by_pos_after,
    )
    for evidence in everything:
        if evidence.slice().rows.is_empty():
            section.gaps.append(
                (evidence.study, "No unmasked scores.", _command(evidence.study, "ingest", "--conditions", "none"))
            )
    return section


def masking(everything: Sequence[Evidence]) -> Section:
    section = Section()
    section.draw(everything, charts.table2, charts.mask_effects)
    section.tabulate(everything, tables.table2)
    for evidence in everything:
        if section.lacks(study := evidence.study, "mask_effects"):
            section.gaps.append(
                (study, "No masks are scored.", _command(study, "ingest"))
                if _has_controllers(evidence)
                else _no_controllers(study)
            )
    return section


def probes(everything: Sequence[Evidence]) -> Section:
    section = Section()
    section.draw(everything, charts.table1)
    _draw_patterns(section, everything, "patterns", charts.probes_by_slot)
    section.draw(everything, charts.sparse_path, charts.probes_by_layer)
    _draw_patterns(section, everything, "layers", charts.probes_by_layer_and_slot)
    section.draw(everything, charts.probes_by_pos, charts.custom_probes)
    section.tabulate(everything, tables.table1, tables.dimensions, tables.probe_problems)
    for evidence in everything:
        section.gaps += _probe_gaps(section, evidence)
    return section


def _draw_patterns(section: Section, everything: Sequence[Evidence], analysis: str, function: ChartFunction) -> None:
    found = {evidence: probed_patterns(evidence, analysis) for evidence in everything}
    for pattern in dict.fromkeys(pattern for own in found.values() for pattern in own):
        section.draw([evidence for evidence in everything if pattern in found[evidence]], function, pattern=pattern)


def _probe_gaps(section: Section, evidence: Evidence) -> Iterator[tuple[Study, str, str | None]]:
    study, done = evidence.study, set(evidence.analyses["analysis"])
    if not _has_controllers(evidence):
        yield _no_controllers(study)
        return
    drawn_by = {"regions": "table1", "patterns": "probes_by_slot", "layers": "probes_by_layer", "sparse": "sparse_path"}
    if missing := [analysis for analysis in drawn_by if analysis not in done]:
        first = "" if evidence.warehouse.stored_layers(study.run) else f"{_command(study, 'ingest')} && "
        yield study, f"Not probed: {', '.join(missing)}.", first + _command(study, "probe", *missing)
    if stale := [analysis for analysis in evidence.stale_analyses if analysis in drawn_by]:
        yield study, "These probes predate some of the items or activations.", _command(study, "probe", *stale)
    if small := [analysis for analysis, chart in drawn_by.items() if analysis in done and section.lacks(study, chart)]:
        yield study, f"Too few items for: {', '.join(small)}.", None


def interventions(everything: Sequence[Evidence]) -> Section:
    section = Section()
    for by in ("role", "upos", "from_target"):
        section.draw(everything, charts.word_effects, by=by)
    section.draw(everything, charts.layer_effects)
    for evidence in everything:
        for condition in head_conditions(evidence):
            section.draw([evidence], charts.head_effects, condition=condition)
    section.draw(everything, charts.joint_head_effects, charts.erasure_effects)
    drawn_by = {"words": "word_effects", "layers": "layer_effects", "heads": "head_effects", "erase": "erasure_effects"}
    for evidence in filter(_has_controllers, everything):
        if missing := [name for name, chart in drawn_by.items() if section.lacks(evidence.study, chart)]:
            section.gaps.append(
                (evidence.study, f"Not run: {', '.join(missing)}.", _command(evidence.study, "intervene", *missing))
            )
    return section
