"""What the manual says of each architecture, and what a tiny model of it does."""

import copy
import re
from pathlib import Path

import pytest
import torch

from agreebase import AgreebaseError
from agreebase.ingest.models.loading import LoadedModel
from agreebase.ingest.models.tokenizer_setup import tokenizer_for
from agreebase.ingest.scoring.causal.backend import CausalBackend

from support import architectures, slow
from support.causal import TASKS
from support.tasks import PLAIN, Outcome

_MANUAL = (
    (Path(__file__).parents[2] / "docs/models.md").read_text().partition("### Architectures")[2]
)


_ROWS = re.findall(r"^\| ([\w ,]+) \| (\d+) \|(.*)$", _MANUAL.partition("\n#")[0], re.MULTILINE)


DOCUMENTED = {
    name: outcome for outcome, _, names in _ROWS for name in re.findall(r"`([\w-]+)`", names)
}


TESTED = [name for name in architectures.NAMES if DOCUMENTED.get(name) != "not tested"]


def outcome_of(name, tokenizer, device="cpu"):
    model = architectures.shrunk(name, len(tokenizer))
    reference = slow.Slow(copy.deepcopy(model), tokenizer)
    loaded = LoadedModel(
        model.to(device), tokenizer_for(tokenizer, model.config, name), torch.device(device)
    )
    try:
        backend = CausalBackend(loaded, name, "float32")
    except AgreebaseError:
        return "refused"
    abilities = backend.engine.abilities
    # These sentences are longer than the models' windows, which the self-test's are not.
    tasks = [
        task if abilities.takes_masks else task._replace(variants=[PLAIN]) for task in TASKS[:2]
    ]
    found = Outcome(backend, tasks, range(backend.facts.n_layers + 1))
    assert found.logps[1, "none"] == pytest.approx(reference.score(tasks[1]), rel=1e-4, abs=2e-3)
    assert {len(vectors) for vectors in found.vectors.values()} == {
        sum(len(task.spans) for task in tasks)
    }
    if not abilities.takes_masks:
        return "no masks"
    assert found.logps[1, "both"] != found.logps[1, "none"]
    return (
        "no tree"
        if not abilities.takes_trees
        else "no masks by head"
        if not abilities.takes_scopes
        else "all"
    )
