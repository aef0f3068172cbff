"""What the report shows in each section, for each study."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from agreebase.analyses.studies import Study
from agreebase.reports import charts, tables
from agreebase.reports.charts.interventions import head_conditions
from agreebase.reports.charts.learning import family_of
from agreebase.reports.charts.marks import Chart, ChartFunction, NothingToDrawError
from agreebase.reports.charts.probes import probed_patterns
from agreebase.reports.study_results import StudyResults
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

    def draw(self, studies: Sequence[StudyResults], *functions: ChartFunction, **options: Any) -> None:
        for function in functions:
            for results in studies:
                try:
                    chart = function.draw(results, **options)
                except NothingToDrawError:
                    continue
                self.figures.append(Figure("-".join([function.name, *options.values()]), results.study, chart))

    def tabulate(self, studies: Sequence[StudyResults], *makers: Any) -> None:
        made = ((results.study, make(results)) for make in makers for results in studies)
        self.tables += [(study, table) for study, table in made if table.cells]

    def lacks(self, study: Study, name: str) -> bool:
        return not any(figure.study == study and figure.name.startswith(name) for figure in self.figures)


def _command(study: Study, *words: str) -> str:
    return shlex.join(["agreebase", *words, "--run", study.run, "--dataset", study.dataset])


def _has_controllers(results: StudyResults, where: str = "margin is not null") -> bool:
    sql = f"select count(controller_position) from predictions where {results.study.sql()} and {where}"
    return bool(results.query(sql).rows.item())


def _no_controllers(results: StudyResults) -> tuple[Study, str, None]:
    study = results.study
    if results.query(f"select bool_and(needs_suffix) from predictions where {study.sql()}").rows.item():
        has_margins = results.query(f"select count(margin) from predictions where {study.sql()}").rows.item()
        result = "they have no regions" if has_margins else "only whole sentences are compared"
        return study, f"What decides its targets' forms may follow them, so {result}.", None
    return study, "Its items have no controller. Mark one in the stimuli, or add them with --parser.", None


def task(studies: Sequence[StudyResults]) -> Section:
    section = Section()
    for results in studies:
        if all(figure.study.phenomenon != results.study.phenomenon for figure in section.figures):
            section.draw([results], charts.example_item)
    return section


def accuracy(studies: Sequence[StudyResults]) -> Section:
    section = Section()
    first_of_family = {(family_of(results), *results.study[1:]): results for results in reversed(studies)}
    section.draw([own for own in studies if own in first_of_family.values()], charts.learning_curve)
    section.draw(
        studies,
        charts.accuracy_by_attractors,
        charts.accuracy_by_attractors_and_value,
        charts.accuracy_by_distance,
        charts.accuracy_by_value,
        charts.accuracy_by_heuristics,
        charts.model_against_heuristics,
        charts.accuracy_by_pos_before,
        charts.accuracy_by_pos_after,
    )
    for results in studies:
        if results.slice().rows.is_empty():
            section.gaps.append(
                (results.study, "No unmasked scores.", _command(results.study, "ingest", "--conditions", "none"))
            )
    return section


def masking(studies: Sequence[StudyResults]) -> Section:
    section = Section()
    section.draw(studies, charts.table2, charts.mask_effects)
    section.tabulate(studies, tables.table2)
    for results in studies:
        if section.lacks(study := results.study, "mask_effects"):
            section.gaps.append(
                (study, "No masks are scored.", _command(study, "ingest"))
                if _has_controllers(results)
                else _no_controllers(results)
            )
    return section


def probes(studies: Sequence[StudyResults]) -> Section:
    section = Section()
    section.draw(studies, charts.table1)
    _draw_patterns(section, studies, "patterns", charts.probes_by_slot)
    section.draw(studies, charts.sparse_path, charts.probes_by_layer)
    _draw_patterns(section, studies, "layers", charts.probes_by_layer_and_slot)
    section.draw(studies, charts.probes_by_pos, charts.custom_probes)
    section.tabulate(studies, tables.table1, tables.dimensions, tables.probe_problems)
    for results in studies:
        section.gaps += _probe_gaps(section, results)
    return section


def _draw_patterns(section: Section, studies: Sequence[StudyResults], analysis: str, function: ChartFunction) -> None:
    found = {results: probed_patterns(results, analysis) for results in studies}
    for pattern in dict.fromkeys(pattern for own in found.values() for pattern in own):
        section.draw([results for results in studies if pattern in found[results]], function, pattern=pattern)


def _probe_gaps(section: Section, results: StudyResults) -> Iterator[tuple[Study, str, str | None]]:
    study, done = results.study, set(results.analyses["analysis"])
    if not _has_controllers(results, "not needs_suffix"):
        yield _no_controllers(results)
        return
    drawn_by = {"regions": "table1", "patterns": "probes_by_slot", "layers": "probes_by_layer", "sparse": "sparse_path"}
    if missing := [analysis for analysis in drawn_by if analysis not in done]:
        first = "" if results.warehouse.stored_layers(study.run) else f"{_command(study, 'ingest')} && "
        yield study, f"Not probed: {', '.join(missing)}.", first + _command(study, "probe", *missing)
    if stale := [analysis for analysis in results.stale_analyses if analysis in drawn_by]:
        yield study, "These probes are out of date.", _command(study, "probe", *stale)
    if small := [analysis for analysis, chart in drawn_by.items() if analysis in done and section.lacks(study, chart)]:
        yield study, f"Too few items for: {', '.join(small)}.", None


def interventions(studies: Sequence[StudyResults]) -> Section:
    section = Section()
    for by in ("role", "upos", "from_target"):
        section.draw(studies, charts.word_effects, by=by)
    section.draw(studies, charts.layer_effects)
    for results in studies:
        for condition in head_conditions(results):
            section.draw([results], charts.head_effects, condition=condition)
    section.draw(studies, charts.joint_head_effects, charts.erasure_effects)
    drawn_by = {"words": "word_effects", "layers": "layer_effects", "heads": "head_effects", "erase": "erasure_effects"}
    for results in filter(_has_controllers, studies):
        if missing := [name for name, chart in drawn_by.items() if section.lacks(results.study, chart)]:
            section.gaps.append(
                (results.study, f"Not run: {', '.join(missing)}.", _command(results.study, "intervene", *missing))
            )
        done = results.query(f"select distinct experiment from interventions where is_stale and {results.study.sql()}")
        if stale := sorted(done.rows["experiment"]):
            command = _command(results.study, "intervene", *stale)
            section.gaps.append((results.study, f"Older than some of the items: {', '.join(stale)}.", command))
    return section
