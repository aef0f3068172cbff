"""The `agreebase` command, and the one place where errors become messages."""

import errno
import io
import sys
from typing import Any

import click

from agreebase.cli import (
    add,
    analyses,
    derive,
    frequencies,
    ingest,
    maintenance,
    questions,
    regress,
    responses,
    sql,
    study,
)
from agreebase.cli.terminal import terms
from agreebase.diagnostics import render
from agreebase.display import printable
from agreebase.errors import AgreebaseError, NotUtf8Error, full_disk_words, readable

# In the order of the help page.
_COMMANDS = [
    study.demo_command,
    study.run_command,
    ingest.score_command,
    add.add_command,
    add.generate_command,
    derive.derive_command,
    responses.responses_command,
    frequencies.frequencies_command,
    ingest.ingest_command,
    analyses.probe_command,
    analyses.intervene_command,
    analyses.inspect_command,
    questions.slice_command,
    questions.contrast_command,
    regress.regress_command,
    sql.sql_command,
    study.report_command,
    maintenance.status_command,
    maintenance.check_command,
    maintenance.remove_command,
    maintenance.export_command,
    ingest.train_command,
]


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        _accept_any_text(sys.stdout)
        _accept_any_text(sys.stderr)
        # On Windows, click would expand wildcards, `%` and `$` even in SQL and in sentences.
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


def _failure(message: str) -> click.ClickException:
    text = printable(readable(render(message, terms())))
    if full_disk_words(text):
        text = (
            f"{text.rstrip('.')}. Finished work is kept: free some space and run the same command "
            "again."
        )
    return click.ClickException(text)


def _accept_any_text(stream: object) -> None:
    """Make redirected output UTF-8 with plain line ends. A terminal escapes what it cannot show."""
    if not isinstance(stream, io.TextIOWrapper):
        return
    if stream.isatty():
        stream.reconfigure(errors="backslashreplace")
    else:
        stream.reconfigure(encoding="utf-8", errors=stream.errors, newline="\n")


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
