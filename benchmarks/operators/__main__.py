"""Scores every case, and writes docs/operators.md. Results are kept, so a second run goes on where the first stopped.

python -m benchmarks.operators [--only PATTERN] [--one-in N] [--again] [--jobs N]
"""

import argparse
import dataclasses
import json
import multiprocessing
import re
import shutil
import time
import zlib

from benchmarks.projects import WORK  # first, since it switches telemetry off

# isort: split
from benchmarks.operators.page import write_page
from benchmarks.operators.scoring import REPAIRED, RIGHT, TARGETS, Cell, score
from benchmarks.operators.suites import all_cases

RESULTS = WORK / "operators"


def stored(key: str) -> dict[str, Cell]:
    path = RESULTS / f"{key}.json"
    return {name: Cell(**one) for name, one in json.loads(path.read_text()).items()} if path.exists() else {}


def work(given: argparse.Namespace, share: int) -> None:
    def missing(key: str) -> list[str]:
        done = {name for name, cell in stored(key).items() if not given.again or cell.outcome in (RIGHT, REPAIRED)}
        return [name for name in TARGETS if name not in done]

    def is_wanted(key: str) -> bool:
        is_drawn = zlib.crc32(key.encode()) % given.one_in == 0
        return (
            is_drawn and sum(key.encode()) % given.jobs == share and bool(re.search(given.only, key) and missing(key))
        )

    for case in all_cases(is_wanted):
        start, cells = time.monotonic(), stored(case.key) | score(case, missing(case.key), RESULTS / case.key)
        (RESULTS / f"{case.key}.json").write_text(json.dumps(cells, default=dataclasses.asdict))
        print(
            f"{case.key:60}",
            *(f"{one.outcome:18}" for one in cells.values()),
            f"{time.monotonic() - start:.0f} s",
            flush=True,
        )
        if all(cell.outcome in (RIGHT, REPAIRED) for cell in cells.values()):
            shutil.rmtree(RESULTS / case.key)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the cases' names; the page is then not written")
    parser.add_argument("--one-in", type=int, default=1, help="a slice of the cases, by a hash of their names; no page")
    parser.add_argument("--again", action="store_true", help="score again the cells that were not right")
    parser.add_argument("--jobs", type=int, default=2)
    given = parser.parse_args()
    RESULTS.mkdir(parents=True, exist_ok=True)
    workers = [multiprocessing.Process(target=work, args=(given, share)) for share in range(given.jobs)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if any(worker.exitcode for worker in workers):
        raise SystemExit("A worker failed.")
    if not given.only and given.one_in == 1:
        write_page({path.stem: stored(path.stem) for path in sorted(RESULTS.glob("*.json"))})


if __name__ == "__main__":
    main()
