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


def _read_manual():
    """Return the table's outcome for each architecture that it names, and its count of each."""
    page = (Path(__file__).parents[2] / "docs/models.md").read_text()
    section = page.partition("### Architectures")[2].partition("\n#")[0]
    outcomes = {}
    counts = {}
    for outcome, count, names in re.findall(r"^\| ([\w ,]+) \| (\d+) \|(.*)$", section, re.M):
        counts[outcome] = int(count)
        for name in re.findall(r"`([\w-]+)`", names):
            outcomes[name] = outcome
    return outcomes, counts


DOCUMENTED, DOCUMENTED_COUNTS = _read_manual()
"""An architecture that the manual does not name has the outcome "all"."""
TESTED = [name for name in architectures.NAMES if DOCUMENTED.get(name) != "not tested"]


def outcome_of(name, tokenizer, device="cpu"):
    """Check a tiny model against the slow scorer, and return what the manual must say of it."""
    model = architectures.shrunk(name, len(tokenizer))
    reference = slow.Slow(copy.deepcopy(model), tokenizer)
    loaded = LoadedModel(
        model.to(device), tokenizer_for(tokenizer, model.config, name), torch.device(device)
    )
    try:
        backend = CausalBackend(loaded, name, "float32")
    except AgreebaseError:
        return "refused"
    abilities = backend.facts.abilities
    tasks = TASKS[:2]  # These are longer than the models' windows, which the self-test's are not.
    if not abilities.takes_masks:
        tasks = [task._replace(variants=[PLAIN]) for task in tasks]
    found = Outcome(backend, tasks, range(backend.facts.n_layers + 1))
    assert found.logps[1, "none"] == pytest.approx(reference.score(tasks[1]), rel=1e-4, abs=2e-3)
    n_words = sum(len(task.spans) for task in tasks)
    assert {len(vectors) for vectors in found.vectors.values()} == {n_words}
    if not abilities.takes_masks:
        return "no masks"
    assert found.logps[1, "both"] != found.logps[1, "none"]
    if not abilities.takes_trees:
        return "no tree"
    return "all" if abilities.takes_scopes else "no masks by head"
