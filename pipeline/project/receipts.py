"""Receipts and stamps. DVC can be told to go on after a failed gate, so each stage checks that its inputs passed."""

from pathlib import Path

from paritygate.pipeline._support.errors import GateError
from paritygate.pipeline._support.files import digests, files_under, read_json, sha256, write_json
from paritygate.pipeline.project.layout import Step
from paritygate.pipeline.project.sources.hash_cache import remembered_sha256
from paritygate.schemas.records import Receipt, Sources


def write_receipt(receipt: Path, *covered: Path, sources: Sources | None = None) -> None:
    """Records the hash of every file under `covered`, and what the stage read from outside artifacts/."""
    hashed = digests(files_under(*covered), remembered_sha256)
    write_json(receipt, Receipt(files={file.as_posix(): digest for file, digest in hashed.items()}, sources=sources))


def require_current(receipt: Path) -> None:
    """Raises GateError unless the receipt exists and every file in it is unchanged."""
    if not receipt.exists():
        raise GateError(f"{receipt.parent} is not finished. Run `dvc repro`.")
    recorded = read_json(receipt, Receipt, "Run `dvc repro`.").files
    now = digests([file for file in map(Path, recorded) if file.is_file()], remembered_sha256)
    for name, digest in recorded.items():
        if now.get(Path(name)) != digest:
            raise GateError(f"{receipt.parent} is out of date: {name} has changed since. Run `dvc repro`.")


def require_passed(*steps: Step) -> None:
    """Raises GateError unless each step has a stamp from its gate, for the files that are there now."""
    for step in steps:
        if not step.stamp.exists():
            raise GateError(f"{step.folder} has not passed its gate, so nothing is made from it.")
        require_current(step.stamp)


def verdict_is_current(step: Step) -> bool:
    """Whether the step's verdict is of its present output. It hashes only the small JSON files."""
    if not step.receipt.exists() or not step.gate_receipt.exists():
        return False
    made, judged = (read_json(receipt, Receipt).files for receipt in (step.receipt, step.gate_receipt))
    records = [(Path(name), digest) for name, digest in [*made.items(), *judged.items()] if name.endswith(".json")]
    same_outputs = all(made[name] == judged[name] for name in made.keys() & judged.keys())
    return same_outputs and all(path.is_file() and sha256(path) == digest for path, digest in records)
