"""Accuracy slices, probes and interventions: a warehouse in, result tables out."""

from typing import TYPE_CHECKING

from agreebase._lazy import lazy_names

if TYPE_CHECKING:
    from agreebase.analyses.interventions.intervene import intervene
    from agreebase.analyses.probes.probe import probe
    from agreebase.analyses.slices import slice_accuracy, slice_sql
    from agreebase.analyses.studies import Study, find_studies

__all__ = ["Study", "find_studies", "intervene", "probe", "slice_accuracy", "slice_sql"]
__getattr__ = lazy_names(
    __name__,
    {
        "Study": "studies",
        "find_studies": "studies",
        "intervene": "interventions.intervene",
        "probe": "probes.probe",
        "slice_accuracy": "slices",
        "slice_sql": "slices",
    },
)
