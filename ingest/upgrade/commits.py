"""Finding the commit of a model on the Hub that format 5 scored, and did not record."""

from contextlib import suppress
from dataclasses import replace

from agreebase.errors import AgreebaseError
from agreebase.ingest.models import hub
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.spec import ModelSpec
from agreebase.runs import Run, start_of
from agreebase.warehouse import Warehouse


def find_unrecorded_commit(warehouse: Warehouse, run: Run, spec: ModelSpec) -> ModelFiles | None:
    """Return the files that have a run's fingerprint, wherever the main branch is now.

    They are looked for on this machine, and then at the commit of the day when the run started.
    """
    for repository in hub.cached_revisions(run.model):
        with suppress(AgreebaseError):
            files = ModelFiles(repository, None, spec.trust_remote_code)
            if files.fingerprint == run.fingerprint:
                return files
    with suppress(AgreebaseError):
        commit = hub.main_at(run.model, start_of(warehouse, run.run))
        files = replace(spec, revision=commit).find()
        if files.fingerprint == run.fingerprint:
            return files
    return None
