"""The experiments, by name, and what the report asks of each."""

from agreebase.analyses.interventions.attention import Heads, Layers, Words
from agreebase.analyses.interventions.components import ComponentPatching
from agreebase.analyses.interventions.direction import Direction
from agreebase.analyses.interventions.erasure import Erase
from agreebase.analyses.interventions.experiment import Experiment
from agreebase.analyses.interventions.patch import Patching
from agreebase.analyses.needs import StudyItems, check_targets
from agreebase.diagnostics import Diagnostic
from agreebase.requests import InterveneRequest

EXPERIMENTS: dict[str, type[Experiment]] = {
    kind.name: kind for kind in (Words, Layers, Heads, Erase, Patching, Direction)
}


def experiment_for(name: str, request: InterveneRequest) -> type[Experiment]:
    """Return the class that carries out one of a request's experiments."""
    if name == ComponentPatching.name and request.component != "residual":
        return ComponentPatching
    return EXPERIMENTS[name]


def check_experiment(items: StudyItems, name: str) -> Diagnostic | None:
    """Explain why a study has no figure of an experiment.

    Returns:
        The reason why the experiment, with its default options, would give none. None if it only
        has to be run.
    """
    kind = EXPERIMENTS[name]
    request = kind.narrowed(InterveneRequest(), items.study)
    return check_targets(items) or _check_skipped(items, name) or kind(items, request).check()


def _check_skipped(items: StudyItems, name: str) -> Diagnostic | None:
    """Explain an experiment that has been run, and has skipped every item."""
    rows = f"{items.study.sql()} and experiment = $name"
    reason = items.warehouse.query(
        f"select mode(reason order by reason) from skipped where {rows}", {"name": name}
    ).item()
    has_scores = f"select exists (from interventions where {rows} and margin is not null)"
    if not reason or items.warehouse.query(has_scores, {"name": name}).item():
        return None
    return Diagnostic(f"Its items were skipped: {reason}.", code="all-skipped")


def needs_stored_layer(name: str) -> bool:
    """Return whether an experiment reads vectors that `ingest` must have stored."""
    return EXPERIMENTS[name].needs_stored_layer
