"""What to tell of a run or a file that an earlier release stored, and that today's rules would make otherwise."""

import shlex

from agreebase.history import command_line, flags
from agreebase.runs import Run
from agreebase.warehouse import Warehouse

_MOST_COMMANDS = 5


def outdated_run(warehouse: Warehouse, run: Run) -> str:
    model = {"--model": run.model, "--revision": run.revision, "--adapter": run.adapter, "--dtype": run.dtype}
    family = {"--family": None if run.family == run.run else run.family, "--step": run.step}
    removal = command_line(warehouse, "remove", "--run", run.run)
    again = command_line(warehouse, "ingest", "--run", run.run, *flags(model | family))
    return f"The run {run.run} is outdated: {run.outdated}. To score it again: {removal} && {again}"


def outdated_dataset(warehouse: Warehouse, dataset: str) -> str:
    files = warehouse.query(
        "select path, outdated from files where dataset = ? and outdated is not null order by file_id", [dataset]
    )
    recorded = warehouse.query(
        "select command from extractions inner join files using (file_id) where dataset = ? "
        "group by command order by min(job_id), min(file_id)",
        [dataset],
    )["command"]
    commands = [command_line(warehouse, "remove", "--dataset", dataset)]
    commands += [command_line(warehouse, *shlex.split(command)[1:]) for command in recorded[:_MOST_COMMANDS]]
    others = f" (and {len(files) - 1:,} more files)" * (len(files) > 1)
    rest = ", and so on for each row of `extractions`" * (len(recorded) > _MOST_COMMANDS)
    return (
        f"{files['path'][0]}{others} in the dataset {dataset} is outdated: {files['outdated'][0]}. "
        f"To add it again: {' && '.join(commands)}{rest}"
    )
