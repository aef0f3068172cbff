"""What to tell of a run or a file that an earlier release stored, and that today's rules would make otherwise."""

from pathlib import Path

from agreebase.history import additions, command_line, flags
from agreebase.runs import IMPRECISE, Run
from agreebase.shell import one_after_another
from agreebase.warehouse import Warehouse

_MOST_COMMANDS = 5


def outdated_run(warehouse: Warehouse, run: Run) -> str:
    model = {"--model": run.model, "--revision": run.revision, "--adapter": run.adapter}
    model["--dtype"] = None if run.outdated == IMPRECISE else run.asked_dtype
    family = {"--family": None if run.family == run.run else run.family, "--step": run.step}
    removal = command_line(warehouse, "remove", "--run", run.run)
    again = command_line(warehouse, "ingest", "--run", run.run, *flags(model | family))
    return f"The run {run.run} is outdated: {run.outdated}. To score it again: {one_after_another([removal, again])}"


def outdated_dataset(warehouse: Warehouse, dataset: str) -> str:
    files = warehouse.query(
        "select path, outdated from files where dataset = ? and outdated is not null order by file_id", [dataset]
    )
    others = f" (and {len(files) - 1:,} more files)" * (len(files) > 1)
    verdict = f"{files['path'][0]}{others} in the dataset {dataset} is outdated: {files['outdated'][0]}."
    recorded = list(additions(warehouse, [dataset]).values())
    if gone := [path for _, path, *_ in recorded if not Path(path).exists()]:
        return f"{verdict} It cannot be added again until {gone[0]} is back in its place."
    commands = [command_line(warehouse, "remove", "--dataset", dataset)]
    commands += [command_line(warehouse, *words) for words in recorded[:_MOST_COMMANDS]]
    rest = ", and so on for each row of `extractions`" * (len(recorded) > _MOST_COMMANDS)
    return f"{verdict} To add it again: {one_after_another(commands)}{rest}"
