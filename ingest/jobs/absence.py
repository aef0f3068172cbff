"""Why a stored run's model cannot be loaded from its name."""

from pathlib import Path

from agreebase.history import command_line
from agreebase.ingest.models.spec import OWN_MODEL
from agreebase.location import is_absolute
from agreebase.runs import Run
from agreebase.warehouse import Warehouse


def why_absent(warehouse: Warehouse, run: Run) -> str | None:
    if run.model.startswith(OWN_MODEL):
        return (
            f"The run {run.run!r} is of a model that was loaded in Python. Give it to `ingest` or `intervene` there "
            "again, as `model=`."
        )
    for flag, folder in (("--model", run.model), ("--adapter", run.adapter)):
        if folder and is_absolute(folder) and not Path(folder).exists():
            command = command_line(warehouse, "ingest", "--run", run.run, flag, "FOLDER", "--limit", "0")
            return f"There is no model folder {folder}. If it has moved, say where: {command}"
    return None
