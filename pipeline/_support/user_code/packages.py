"""From the files of imported modules to the installed packages that they belong to."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_FIRST_PART = re.compile(r"^[^/,\n]+", re.MULTILINE)


def owners(files: Iterable[str]) -> tuple[set[str], list[str]]:
    """The names of the packages that own these files, and the files that no package in this environment owns."""
    sites = sorted(
        {os.path.abspath(entry) + os.sep for entry in sys.path} - {os.getcwd() + os.sep}, key=len, reverse=True
    )
    packages, unowned = set[str](), []
    for file in files:
        site = next((site for site in sites if file.startswith(site)), None)
        if site and (own := _top_level(site).get(file.removeprefix(site).partition(os.sep)[0])):
            packages.update(own)
        else:
            unowned.append(file)
    return packages, unowned


@cache
def _top_level(site: str) -> dict[str, list[str]]:
    """`importlib.metadata.packages_distributions` does this too, but takes a second in an environment with torch."""
    found = defaultdict(list)
    for folder in Path(site).glob("*.dist-info"):
        name, record = folder.name.partition("-")[0], folder / "RECORD"
        # The list of files is optional, and a system's package manager may leave it out.
        entries = _FIRST_PART.findall(record.read_text(encoding="utf-8")) if record.exists() else [name, f"{name}.py"]
        for entry in set(entries):
            found[entry].append(name.replace("_", "-").lower())
    return found
