"""The errors that paritygate raises, one class for each exit code. Any other exception is a bug in it."""

import difflib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class ParitygateError(Exception):
    """The base of every error that paritygate raises on purpose."""

    exit_code = 3


class GateError(ParitygateError):
    """A gate failed, or a stage was asked to use something that no gate has passed."""

    exit_code = 1


class UserError(ParitygateError):
    """The user's input or settings are wrong. The message names the file or key, and the fix."""

    exit_code = 2


class ToolError(ParitygateError):
    """A converter or runtime failed or is missing."""

    exit_code = 3

    def __init__(self, reason: str, log: Path | None = None) -> None:
        super().__init__(f"{reason}\n  Log: {log}" if log else reason)
        self.reason, self.log = reason, log


class TimedOut(ToolError):
    """A converter or runtime gave no answer within `tools.timeout`."""


class Unavailable(ToolError):
    """A device or a runtime is not there, which says nothing about the model."""


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Prints an error without a traceback, and exits with its code. It surrounds every command and stage."""
    try:
        yield
    except ParitygateError as error:
        if str(error):
            print(f"✗ {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"✗ {error}\n  Check the free space and permissions there, then run again.", file=sys.stderr)
        sys.exit(ToolError.exit_code)
    except KeyboardInterrupt:
        print("Interrupted. Run again to carry on.", file=sys.stderr)
        sys.exit(130)


@contextmanager
def explaining(what: str, fix: str) -> Iterator[None]:
    """Puts a tool's own words for a failure between what has failed and what to do about it."""
    try:
        yield
    except ToolError as error:
        if type(error) is not ToolError:
            raise
        raise ToolError(f"{what}. {error.reason}\n  Fix: {fix}", error.log) from None


def some(names: list[str], limit: int = 6) -> str:
    """The names joined for a message, with a count in place of those past `limit`."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def choose_from(given: str, valid: Iterable[str]) -> str:
    """A sentence for an error: the valid name closest to `given`, or else all of them."""
    names = list(valid)
    close = difflib.get_close_matches(given.lower(), names, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(names)}."
