"""Accuracy slices, probes and interventions: a warehouse in, result tables out."""

from typing import TYPE_CHECKING

from agreebase._lazy import lazy_names

if TYPE_CHECKING:
    from agreebase.analyses.interventions.intervening import intervene
    from agreebase.analyses.probes.probing import probe
    from agreebase.analyses.slices import slice_accuracy, slice_sql
    from agreebase.analyses.studies import Study, find_studies

__all__ = ["Study", "find_studies", "intervene", "probe", "slice_accuracy", "slice_sql"]
__getattr__ = lazy_names(
    __name__,
    {
        "Study": "studies",
        "find_studies": "studies",
        "intervene": "interventions.intervening",
        "probe": "probes.probing",
        "slice_accuracy": "slices",
        "slice_sql": "slices",
    },
)
