"""Writes the pages that are made from the schema's comments, the help, and the docstrings."""

import inspect
import pkgutil
import tempfile
import textwrap
from pathlib import Path

import click

from agreebase import Warehouse
from agreebase.cli.main import main
from agreebase.database.sqltext import packaged
from agreebase.exporting import PUBLIC_RELATIONS
from agreebase.reports import charts

SCHEMA = """# Schema

These relations are public: later versions keep their names and columns. A warehouse's other tables
are its workings, and also carry comments. What an input does not say is null. `make docs` writes
this page from the comments in a new database, of format version {version}.

| to ask about | start from |
|---|---|
| accuracy and margins | [`unmasked`](#unmasked) |
| those by your own columns | [`results.DATASET`](#resultsdataset) |
| masks | `mask_effects`, or [`predictions`](#predictions) for single items |
| surprisal in an item's two versions | [`item_words`](#item_words) |
| surprisal in single sentences and texts | [`word_scores`](#word_scores) |
| patching, and single heads | [`patches`](#patches), [`head_masks`](#head_masks) |
| attention, and the logit lens | [`attention`](#attention), [`lens`](#lens) |
| people's responses | [`responses`](#responses), [`reading_times`](#reading_times) |
| probes | `probes_by_region` and the other [named queries](#named-queries) |

Runs and datasets share each relation, so group by both or choose one of each. Relations of items
join with `using (run, item_id)`. A share is `avg(is_correct::int)`.
"""
RELATION = """## `{name}`

{comment}

| column | type | meaning |
|---|---|---|
{columns}
"""
VIEWS = """## `unmasked`

{comment}

## `results.DATASET`

One row is a row of `unmasked` in that dataset, with its files'
[own columns](experiments.md#your-own-columns), bare and typed.

## Named queries

Each is a view, in any DuckDB client. `agreebase sql NAME` and `warehouse.query(NAME)` run it too,
and `agreebase sql "describe NAME"` says what its columns mean.

| name | answers |
|---|---|
{queries}
"""
COMMANDS = """# Commands

Results go to stdout, and progress and notes to stderr. A mistake gives one message and a non-zero
status. Repeating a command repeats no work. `make docs` writes this page from
`agreebase COMMAND --help`.
"""
FUNCTIONS = """# Python reference

[Python API](python.md) shows these at work. `make docs` writes this page from their docstrings.
"""
PACKAGES = ("agreebase", "agreebase.ingest", "agreebase.analyses", "agreebase.reports")
OTHER_FUNCTIONS = (
    "agreebase.Warehouse.query",
    "agreebase.Warehouse.activations",
    "agreebase.exporting.export",
    "agreebase.integrity.check",
    "agreebase.removal.remove_dataset",
    "agreebase.removal.remove_responses",
    "agreebase.removal.remove_run",
)
CHARTS = """## `agreebase.reports.charts`

Each takes a warehouse and [the study to draw](python.md#charts), and returns an Altair chart.

| function | what it does |
|---|---|
"""


def schema_page():
    with tempfile.TemporaryDirectory() as folder:
        warehouse = Warehouse(Path(folder, "new.duckdb"), create=True)
        described = warehouse.query(
            "select table_name, comment from duckdb_tables() "
            "union all select view_name, comment from duckdb_views()"
        )
        comments = dict(described.rows())
        parts = [SCHEMA.format(version=warehouse.format_version)]
        for name in PUBLIC_RELATIONS:
            columns = column_rows(warehouse, name)
            parts.append(RELATION.format(name=name, comment=comments[name], columns=columns))
    queries = [
        f"| `{name}` | {sql.splitlines()[0].removeprefix('-- ')} |"
        for name, sql in packaged("queries").items()
    ]
    parts.append(VIEWS.format(comment=comments["unmasked"], queries="\n".join(queries)))
    return "\n".join(parts)


def column_rows(warehouse, relation):
    columns = warehouse.query(
        "select column_name, lower(data_type), comment from duckdb_columns() "
        "where table_name = ? order by column_index",
        [relation],
    )
    return "\n".join(f"| `{name}` | {kind} | {comment} |" for name, kind, comment in columns.rows())


def commands_page():
    root = click.Context(main, info_name="agreebase", terminal_width=110, **main.context_settings)
    lines = [COMMANDS]
    for name in main.list_commands(root):
        command = main.get_command(root, name)
        text = command.get_help(click.Context(command, root, name))
        lines.append(f"## `{name}`\n\n```text\n{text}\n```\n")
    return "\n".join(lines)


def functions_page():
    # Each has its first name, where two packages offer it.
    names = {}
    for package in PACKAGES:
        for name in pkgutil.resolve_name(package).__all__:
            names.setdefault(pkgutil.resolve_name(f"{package}:{name}"), f"{package}.{name}")
    for name in OTHER_FUNCTIONS:
        names[pkgutil.resolve_name(name)] = name
    parts = [FUNCTIONS]
    for function, name in sorted(names.items(), key=lambda entry: entry[1].rpartition(".")):
        text = f"{call_of(function)}\n\n{inspect.getdoc(function)}"
        parts.append(f"## `{name}`\n\n```text\n{text}\n```\n")
    rows = ""
    for name in charts.__all__:
        summary = inspect.getdoc(getattr(charts, name)).splitlines()[0]
        rows += f"| `{name}` | {summary} |\n"
    return "\n".join([*parts, CHARTS + rows])


def call_of(function):
    """Return a function's name and parameters, with their defaults and without their types."""
    if inspect.isclass(function) and issubclass(function, Exception):
        return function.__name__
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name == "progress":
            parameter = parameter.replace(default=...)
        if parameter.name != "self":
            parameters.append(parameter.replace(annotation=parameter.empty))
    call = f"{function.__name__}{inspect.Signature(parameters)}".replace("=Ellipsis", "=...")
    return textwrap.fill(call, 100, subsequent_indent="    ", break_on_hyphens=False)


PAGES = {"schema.md": schema_page, "commands.md": commands_page, "functions.md": functions_page}

if __name__ == "__main__":
    for name, make in PAGES.items():
        (Path(__file__).parents[1] / "docs" / name).write_text(make(), "utf-8")
