"""Why a stored run's model cannot be loaded from its name."""

from pathlib import Path

from agreebase.diagnostics import Remedy
from agreebase.paths import is_absolute
from agreebase.requests import (
    IngestRequest,
)
from agreebase.runs import Run


def why_absent(run: Run) -> Remedy | None:
    """Return why a run's model cannot be loaded, and what to do about it; or None if it can."""
    if run.source == "python":
        return Remedy(
            f"The run {run.run!r} is of a model that was loaded in Python. Give it to `ingest` or `intervene` there "
            "again, as `model=`."
        )
    if run.source == "folder" and not Path(run.model).exists():
        folder, moved = run.model, IngestRequest(run=run.run, model=("FOLDER",), limit=0)
    elif run.adapter and is_absolute(run.adapter) and not Path(run.adapter).exists():
        folder, moved = run.adapter, IngestRequest(run=run.run, adapter="FOLDER", limit=0)
    else:
        return None
    return Remedy(f"There is no model folder {folder}. If it has moved, say where", moved)
