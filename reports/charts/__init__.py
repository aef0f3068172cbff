"""Each chart of the report, for a notebook: `charts.table2(warehouse, run=..., dataset=...)`."""

from agreebase.reports.charts.accuracy import (
    accuracy_by_attractors,
    accuracy_by_attractors_and_value,
    accuracy_by_distance,
    accuracy_by_heuristics,
    accuracy_by_pos_after,
    accuracy_by_pos_before,
    accuracy_by_value,
    mask_effects,
    model_against_heuristics,
    table2,
)
from agreebase.reports.charts.example import example_item
from agreebase.reports.charts.interventions import (
    direction_effects,
    erasure_effects,
    head_effects,
    joint_head_effects,
    layer_effects,
    patch_map,
    word_effects,
)
from agreebase.reports.charts.learning import learning_curve
from agreebase.reports.charts.probes import (
    custom_probes,
    probes_by_layer,
    probes_by_layer_and_slot,
    probes_by_pos,
    probes_by_slot,
    sparse_path,
    table1,
)

__all__ = [
    "accuracy_by_attractors",
    "accuracy_by_attractors_and_value",
    "accuracy_by_distance",
    "accuracy_by_heuristics",
    "accuracy_by_pos_after",
    "accuracy_by_pos_before",
    "accuracy_by_value",
    "custom_probes",
    "direction_effects",
    "erasure_effects",
    "example_item",
    "head_effects",
    "joint_head_effects",
    "layer_effects",
    "learning_curve",
    "mask_effects",
    "model_against_heuristics",
    "patch_map",
    "probes_by_layer",
    "probes_by_layer_and_slot",
    "probes_by_pos",
    "probes_by_slot",
    "sparse_path",
    "table1",
    "table2",
    "word_effects",
]
