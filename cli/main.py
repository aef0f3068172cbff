"""The `agreebase` command, and the one place where errors become messages."""

import errno
import os
from importlib import import_module
from typing import Any

import click

from agreebase.errors import AgreebaseError

_MODULES = {
    "demo": "study",
    "run": "study",
    "add": "add",
    "generate": "generate",
    "ingest": "ingest",
    "probe": "probe",
    "intervene": "intervene",
    "slice": "questions",
    "sql": "questions",
    "report": "report",
    "status": "upkeep",
    "check": "upkeep",
    "remove": "upkeep",
    "export": "upkeep",
    "train": "train",
}
"""Each command is `NAME_command` in its module, which imports what is heavy only when the command runs."""


def _failure(message: str) -> click.ClickException:
    """DuckDB and polars give no error number, only the system's words for it."""
    if any(os.strerror(number) in message for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
        message = f"{message.rstrip('.')}. Finished work is kept: free some space and run the same command again."
    return click.ClickException(message)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f"agreebase.cli.{_MODULES[cmd_name]}"), f"{cmd_name}_command")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AgreebaseError as error:
            raise _failure(str(error)) from error
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            where = f": {error.filename}" if error.filename else ""
            raise _failure(f"{error.strerror or error}{where}.") from error
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Finished work is kept: run the same command again to resume.", err=True)
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="agreebase")
def main() -> None:
    """Study grammatical agreement in language models.

    \b
    Example:
      agreebase demo
      agreebase run novel.txt --model HuggingFaceTB/SmolLM2-135M
    """
