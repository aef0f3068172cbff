"""The `agreebase` command, and the one place where errors become messages."""

import errno
import io
import os
import sys
from typing import Any

import click

from agreebase.cli import (
    add,
    generate,
    ingest,
    intervene,
    probe,
    questions,
    report,
    score,
    sql,
    study,
    train,
    upkeep,
)
from agreebase.cli.common import terms
from agreebase.diagnostics import render
from agreebase.errors import AgreebaseError, NotUtf8Error, readable

_DISK_FULL = [
    *map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)),
    "not enough space on the disk",
]


def _failure(message: str) -> click.ClickException:
    """DuckDB and polars give no error number, only the system's words for it."""
    message = readable(render(message, terms()))
    if any(words in message for words in _DISK_FULL):
        message = f"{message.rstrip('.')}. Finished work is kept: free some space and run the same command again."
    return click.ClickException(message)


def _accept_any_text(stream: object) -> None:
    """Redirected output is UTF-8 with plain line ends on every system. A terminal escapes what it cannot show."""
    if not isinstance(stream, io.TextIOWrapper):
        return
    if stream.isatty():
        stream.reconfigure(errors="backslashreplace")
    else:
        stream.reconfigure(encoding="utf-8", errors=stream.errors, newline="\n")


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        _accept_any_text(sys.stdout)
        _accept_any_text(sys.stderr)
        # On Windows, click would expand wildcards, `%` and `$` in every argument, SQL and sentences included.
        options["windows_expand_args"] = False
        return super().main(*args, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AgreebaseError as error:
            raise _failure(error.diagnostic) from error
        except UnicodeEncodeError as error:
            if error.encoding != "utf-8":
                raise
            raise _failure(NotUtf8Error(error.object).diagnostic) from error
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            where = f": {error.filename}" if error.filename else ""
            raise _failure(f"{error.strerror or error}{where}.") from error
        except KeyboardInterrupt:
            click.echo(
                "\nInterrupted. Finished work is kept: run the same command again to resume.",
                err=True,
            )
            ctx.exit(130)


# In the order of the help page. Each imports what is heavy only when it runs.
_COMMANDS = [
    study.demo_command,
    study.run_command,
    score.score_command,
    add.add_command,
    generate.generate_command,
    ingest.ingest_command,
    probe.probe_command,
    intervene.intervene_command,
    questions.slice_command,
    questions.contrast_command,
    sql.sql_command,
    report.report_command,
    upkeep.status_command,
    upkeep.check_command,
    upkeep.remove_command,
    upkeep.export_command,
    train.train_command,
]


@click.group(
    cls=_Commands,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="agreebase")
def main() -> None:
    """Study grammatical agreement in language models.

    \b
    Example:
      agreebase demo
      agreebase run novel.txt --model HuggingFaceTB/SmolLM2-135M
    """
