"""The table that ends a run."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from paritygate.pipeline.report.text import number
from paritygate.schemas.manifest import Manifest


def megabytes(*files: Path) -> str:
    size = sum(file.stat().st_size for file in files)
    return f"{size / 1e6:.1f} MB" if size >= 1e5 else f"{size / 1e3:.1f} kB"


def print_release(manifest: Manifest, folder: Path) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("target", overflow="fold")
    for title in "precision", "size", "worst cosine", "error", "ran on":
        table.add_column(title, justify="left" if title in ("precision", "ran on") else "right")
    rows = [("onnx", [manifest.onnx.file], manifest.onnx.simplify_gate)]
    rows += [(name, target.files, target.gate) for name, target in manifest.targets.items()]
    for name, files, gate in rows:
        size = megabytes(*(folder / file for file in files))
        table.add_row(name, gate.precision, size, number(gate.worst_cosine), number(gate.error), gate.ran_on)
    console = Console(markup=False, highlight=False)
    console.print(f"✓ Released {manifest.model} in {folder}")
    console.print(table)
