"""The published figures of Li, Wisniewski and Crabbé, which come from another model and another dataset."""

from agreebase.analyses.probes.cells import PAPER_PATTERNS
from agreebase.analyses.studies import Study

CREDIT = "the paper (another model and dataset)"

CONDITIONS = ("none", "mask_others", "mask_controller", "mask_relativizer", "mask_both")
TABLE2 = {
    "all": (68_200, (0.936, 0.853, 0.84, 0.79, 0.766)),
    "0": (59_915, (0.954, 0.873, 0.875, 0.829, 0.813)),
    "1": (7_090, (0.828, 0.713, 0.611, 0.533, 0.446)),
    "2+": (1_195, (0.714, 0.683, 0.47, 0.364, 0.272)),
}
"""By attractors: the number of items, and the accuracy under each of CONDITIONS."""

TABLE1 = {
    "prefix": {"all": 0.594, "model_right": 0.602, "model_wrong": 0.516},
    "context": {"all": 0.944, "model_right": 0.946, "model_wrong": 0.839},
    "suffix": {"all": 0.716, "model_right": 0.722, "model_wrong": 0.621},
}
SPARSE = {"selected": (90, 0.901), "all": (768, 0.948), "without_selected": (678, 0.938)}
"""The number of dimensions, and the accuracy."""
PATTERN_FIGURES = dict(zip(PAPER_PATTERNS, ("Figure 2", "Figure 5"), strict=True))


def applies(study: Study) -> bool:
    return (study.phenomenon, study.feature) == ("object-participle", "number")
