"""Each chart of the report, for a notebook.

    >>> charts.accuracy_by_mask(warehouse, run="french-small").save("masks.svg")

Each takes a warehouse, with as many of `run`, `dataset`, `phenomenon` and `feature` as choose one
study, and returns an Altair chart. They are defined in `sections/`, with the rest of their section.
"""

from agreebase.reports.sections.accuracy.charts import (
    accuracy_by_attractors,
    accuracy_by_attractors_and_recovery,
    accuracy_by_attractors_and_value,
    accuracy_by_distance,
    accuracy_by_heuristics,
    accuracy_by_pos_after,
    accuracy_by_pos_before,
    accuracy_by_value,
    accuracy_overall,
    attraction,
    learning_curve,
    model_against_heuristics,
)
from agreebase.reports.sections.inspection import (
    attention_map,
    attention_shifts,
    lens_attraction,
    lens_by_layer,
)
from agreebase.reports.sections.interventions.charts import (
    direction_effects,
    erasure_effects,
    head_effects,
    joint_head_effects,
    layer_effects,
    patch_map,
    word_effects,
)
from agreebase.reports.sections.interventions.components import (
    block_patches,
    head_patches,
    unit_curve,
)
from agreebase.reports.sections.masks import accuracy_by_mask, mask_effects
from agreebase.reports.sections.probes.charts import (
    custom_probes,
    probes_by_layer,
    probes_by_layer_and_slot,
    probes_by_pos,
    probes_by_region,
    probes_by_slot,
    probes_by_slot_not_recovered,
    sparse_path,
    transfer_by_slot,
    transfer_custom,
)
from agreebase.reports.sections.task import example_item

# The paper's names for these two, which are also those of their queries.
table1 = probes_by_region
table2 = accuracy_by_mask

__all__ = [
    "accuracy_by_attractors",
    "accuracy_by_attractors_and_recovery",
    "accuracy_by_attractors_and_value",
    "accuracy_by_distance",
    "accuracy_by_heuristics",
    "accuracy_by_mask",
    "accuracy_by_pos_after",
    "accuracy_by_pos_before",
    "accuracy_by_value",
    "accuracy_overall",
    "attention_map",
    "attention_shifts",
    "attraction",
    "block_patches",
    "custom_probes",
    "direction_effects",
    "erasure_effects",
    "example_item",
    "head_effects",
    "head_patches",
    "joint_head_effects",
    "layer_effects",
    "learning_curve",
    "lens_attraction",
    "lens_by_layer",
    "mask_effects",
    "model_against_heuristics",
    "patch_map",
    "probes_by_layer",
    "probes_by_layer_and_slot",
    "probes_by_pos",
    "probes_by_region",
    "probes_by_slot",
    "probes_by_slot_not_recovered",
    "sparse_path",
    "table1",
    "table2",
    "transfer_by_slot",
    "transfer_custom",
    "unit_curve",
    "word_effects",
]
