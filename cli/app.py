"""The `paritygate` command. Each command imports its library when it runs, so that starting is quick."""

import os
import sys
from importlib import import_module

import typer

from paritygate.pipeline._support.process.command import command_context

COMMANDS = ["init", "check", "build", "report", "compare", "audit", "preprocessors", "tune", "verify", "diff", "schema"]

app = typer.Typer(
    help="Convert PyTorch models to ncnn, MNN and RKNN, and release only what matches PyTorch. "
    "Exit codes: 0 passed, 1 a gate failed, 2 wrong input or settings, 3 a tool failed.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for name in COMMANDS:
    app.command(name.replace("_", "-"))(import_module(f"paritygate.cli.{name}").command)


def main() -> None:
    with command_context():
        app([_at_home(argument) for argument in sys.argv[1:]])


def _at_home(argument: str) -> str:
    """With `~` expanded, which a shell leaves as it is in quotes, and after `--option=`."""
    option, equals, value = argument.partition("=") if argument.startswith("--") else ("", "", argument)
    return option + equals + os.path.expanduser(value)
