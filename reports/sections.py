"""What the report shows in each section, for each study."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from agreebase.analyses.studies import Study
from agreebase.reports import charts, tables
from agreebase.reports.charts.interventions import donor_kinds, head_conditions
from agreebase.reports.charts.learning import family_of
from agreebase.reports.charts.marks import Chart, ChartFunction, NothingToDrawError
from agreebase.reports.charts.probes import probed_patterns
from agreebase.reports.gaps import Gap, intervention_gaps, no_accuracy, no_masks, probe_gaps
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
    gaps: list[Gap] = field(default_factory=list)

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

    def undrawn(self, study: Study, drawn_by: dict[str, str]) -> list[str]:
        """The analyses whose chart the study lacks."""
        return [analysis for analysis, chart in drawn_by.items() if self.lacks(study, chart)]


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
    section.gaps += [no_accuracy(results) for results in studies if results.slice().rows.is_empty()]
    return section


def masking(studies: Sequence[StudyResults]) -> Section:
    section = Section()
    section.draw(studies, charts.table2, charts.mask_effects)
    section.tabulate(studies, tables.table2)
    section.gaps += [no_masks(results) for results in studies if section.lacks(results.study, "mask_effects")]
    return section


def probes(studies: Sequence[StudyResults]) -> Section:
    section = Section()
    section.draw(studies, charts.table1)
    _draw_patterns(section, studies, "patterns", charts.probes_by_slot)
    section.draw(studies, charts.sparse_path, charts.probes_by_layer)
    _draw_patterns(section, studies, "layers", charts.probes_by_layer_and_slot)
    section.draw(studies, charts.probes_by_pos, charts.custom_probes)
    section.tabulate(studies, tables.table1, tables.dimensions, tables.probe_problems)
    drawn_by = {"regions": "table1", "patterns": "probes_by_slot", "layers": "probes_by_layer", "sparse": "sparse_path"}
    for results in studies:
        section.gaps += probe_gaps(results, section.undrawn(results.study, drawn_by))
    return section


def _draw_patterns(section: Section, studies: Sequence[StudyResults], analysis: str, function: ChartFunction) -> None:
    found = {results: probed_patterns(results, analysis) for results in studies}
    for pattern in dict.fromkeys(pattern for own in found.values() for pattern in own):
        section.draw([results for results in studies if pattern in found[results]], function, pattern=pattern)


def interventions(studies: Sequence[StudyResults]) -> Section:
    section = Section()
    for by in ("role", "upos", "from_target"):
        section.draw(studies, charts.word_effects, by=by)
    section.draw(studies, charts.layer_effects)
    for results in studies:
        for condition in head_conditions(results):
            section.draw([results], charts.head_effects, condition=condition)
    section.draw(studies, charts.joint_head_effects, charts.erasure_effects)
    for results in studies:
        for donors, method in itertools.product(donor_kinds(results), ("other_value", "same_value")):
            section.draw([results], charts.patch_map, donors=donors, method=method)
    section.draw(studies, charts.direction_effects)
    drawn_by = {"words": "word_effects", "layers": "layer_effects", "heads": "head_effects", "erase": "erasure_effects"}
    drawn_by |= {"patch": "patch_map", "direction": "direction_effects"}
    for results in studies:
        section.gaps += intervention_gaps(results, section.undrawn(results.study, drawn_by))
    return section
