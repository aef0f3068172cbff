"""Writes docs/schema.md from a fresh database's comments, and docs/commands.md from the commands' help."""

import tempfile
from pathlib import Path

import click

from agreebase import Warehouse
from agreebase.cli.main import main
from agreebase.database.sqltext import packaged
from agreebase.exporting import PUBLIC_RELATIONS

SCHEMA = """# Schema

These relations are public: later versions keep their names and columns. A warehouse's other tables are its
workings, and also carry comments. What an input does not say is null. `make docs` writes this page from the
comments in a new database, of format version {version}.
"""
COMMANDS = """# Commands

Results go to stdout, and progress and notes to stderr. A mistake gives one message and a non-zero status.
Repeating a command repeats no work. `make docs` writes this page from `agreebase COMMAND --help`.
"""


def schema_page():
    with tempfile.TemporaryDirectory() as folder:
        warehouse = Warehouse(Path(folder, "new.duckdb"), create=True)
        lines = [SCHEMA.format(version=warehouse.format_version)]
        described = "select table_name, comment from duckdb_tables() union all select view_name, comment from duckdb_views()"
        comments = dict(warehouse.query(described).rows())
        for name in PUBLIC_RELATIONS:
            lines += [
                f"## `{name}`",
                "",
                comments[name],
                "",
                "| column | type | meaning |",
                "|---|---|---|",
            ]
            columns = (
                "select column_name, lower(data_type), comment from duckdb_columns() where "
                "table_name = ? order by column_index"
            )
            lines += [
                f"| `{column}` | {kind} | {comment} |"
                for column, kind, comment in warehouse.query(columns, [name]).rows()
            ]
            lines.append("")
    lines += [
        "## `unmasked`",
        "",
        comments["unmasked"],
        "",
        "## Named queries",
        "",
        "Each is a view, in any DuckDB client. `agreebase sql NAME` and `warehouse.query(NAME)` run it too.",
        "",
        "| name | answers |",
        "|---|---|",
    ]
    lines += [
        f"| `{name}` | {sql.splitlines()[0].removeprefix('-- ')} |"
        for name, sql in packaged("queries").items()
    ]
    return "\n".join([*lines, ""])


def commands_page():
    root = click.Context(main, info_name="agreebase", terminal_width=110, **main.context_settings)
    lines = [COMMANDS]
    for name in main.list_commands(root):
        command = main.get_command(root, name)
        lines += [
            f"## `{name}`",
            "",
            "```text",
            command.get_help(click.Context(command, root, name)),
            "```",
            "",
        ]
    return "\n".join(lines)


PAGES = {"schema.md": schema_page, "commands.md": commands_page}

if __name__ == "__main__":
    for name, make in PAGES.items():
        (Path(__file__).parents[1] / "docs" / name).write_text(make(), "utf-8")
