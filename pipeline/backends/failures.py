"""Telling when a converter has hung, and finding the one useful line in what it printed before it failed."""

import re
from pathlib import Path

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.process.spawn import SilenceLimit
from paritygate.schemas.params import Tools

SILENT_SECONDS, MORE_PER_MEGABYTE = 90, 5
_COLORS = re.compile(r"\x1b\[[0-9;]*m")
_PREFIX = re.compile(r"^(E RKNN: \[.*?\] |E \w+: |\[[\d:]+\] \S*:\d+: )")
_ERROR_LINE = re.compile(r"^E |error|fail|not support|unsupported|can't|cannot|invalid|assert|mismatch", re.IGNORECASE)
_NOISE = re.compile(r"^(\s|Traceback|paritygate\.|[DIW] )|Traceback|={5}|Please (refer|feedback)", re.IGNORECASE)
_LONGEST = 200


def max_silence_for(file: Path, tools: Tools) -> SilenceLimit:
    """How long a converter may be silent over that model. A user who has raised the timeout gets all of it."""
    seconds = SILENT_SECONDS + MORE_PER_MEGABYTE * (file.stat().st_size // 10**6)
    return lambda _: tools.timeout if tools.timeout > Tools().timeout else seconds


def with_last_error_line(error: ToolError, printed: str) -> ToolError:
    """Adds the converter's last error line to a plain ToolError. A subclass already says what is wrong."""
    lines = [line.replace("  what():  ", "Error: ").rstrip() for line in _COLORS.sub("", printed).splitlines()]
    errors = [
        _PREFIX.sub("", line).strip()[:_LONGEST]
        for line in lines
        if _ERROR_LINE.search(line) and not _NOISE.search(line)
    ]
    errors = [line for line in errors if len(line) > 10]
    if type(error) is not ToolError or not errors or errors[-1] in error.reason:
        return error
    return ToolError(f"{error.reason}; it last said: {errors[-1]}", error.log)
