"""The `agreebase` command, and the one place where errors become messages."""

import errno
import os
from typing import Any

import click

from agreebase.cli import add, generate, ingest, intervene, probe, questions, report, score, sql, study, train, upkeep
from agreebase.errors import AgreebaseError, NotUtf8Error, readable


def _failure(message: str) -> click.ClickException:
    """DuckDB and polars give no error number, only the system's words for it."""
    message = readable(message)
    if any(os.strerror(number) in message for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
        message = f"{message.rstrip('.')}. Finished work is kept: free some space and run the same command again."
    return click.ClickException(message)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AgreebaseError as error:
            raise _failure(str(error)) from error
        except UnicodeEncodeError as error:
            if error.encoding != "utf-8":
                raise
            raise _failure(str(NotUtf8Error(error.object))) from error
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            where = f": {error.filename}" if error.filename else ""
            raise _failure(f"{error.strerror or error}{where}.") from error
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Finished work is kept: run the same command again to resume.", err=True)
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
