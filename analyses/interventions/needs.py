# ruff: noqa: I001
# fmt: off
from agreebase.analyses.interventions.registry import check_experiment as check_experiment  # MOVED
from agreebase.analyses.interventions.registry import needs_stored_layer as needs_stored_layer  # MOVED
