"""The command line, run in this process."""

import json
import shlex
from unittest import mock

from click.testing import CliRunner

from agreebase.cli.main import main
from agreebase.diagnostics import Diagnostic, Message
from agreebase.reports.commands import CommandLine


class Commands:
    """The fixture `cli`. A result has the `diagnostics` that it printed, and their `codes`."""

    def __call__(self, *words, fails=False, **options):
        printed = []
        with mock.patch.object(Message, "render", _recording(printed)):
            result = CliRunner().invoke(
                main, list(map(str, words)), catch_exceptions=False, **options
            )
        assert bool(result.exit_code) == fails, result.output
        result.diagnostics = [diagnostic for diagnostic, _ in printed]
        result.codes = [diagnostic.code for diagnostic in result.diagnostics]
        result.remedies = [
            (diagnostic.code, terms.requests(diagnostic.remedy.requests))
            for diagnostic, terms in printed
            if diagnostic.remedy and diagnostic.remedy.requests
        ]
        return result

    def error(self, *words):
        """Run a command that must fail, and return what it printed on stderr."""
        return self(*words, fails=True).stderr

    def refusal(self, *words):
        """Run a command that must fail, and return the code of its error."""
        errors = [told for told in self(*words, fails=True).diagnostics if told.severity == "error"]
        return errors[0].code

    def rows(self, *words):
        return json.loads(self(*words, "--format", "json").stdout)

    def follow(self, result, code):
        """Run the commands that were printed with the first diagnostic of this code."""
        line = next(line for told, line in result.remedies if told == code)
        assert line in result.output
        for command in line.split(" && "):
            self(*shlex.split(command)[1:], input="y\n")


def _recording(printed):
    render = Message.render

    def record(message, terms):
        if isinstance(message, Diagnostic) and isinstance(terms, CommandLine):
            printed.append((message, terms))
        return render(message, terms)

    return record
