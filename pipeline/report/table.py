"""The tables that end a run, and a comparison of preprocessors."""

import io
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from paritygate.pipeline._support.text import byte_size, number, printable, score
from paritygate.pipeline.report.text import worst_error
from paritygate.schemas.manifest import Manifest
from paritygate.schemas.verification import PreprocessorComparison


def describe_release(manifest: Manifest, folder: Path) -> str:
    """A line that says where the release is, and a table of its targets."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("target")
    for title in "precision", "size", "worst cosine", "error", "ran on":
        table.add_column(title, justify="left" if title in ("precision", "ran on") else "right")
    metric = next(iter(manifest.onnx.simplify_gate.metrics), None)
    if metric:
        table.add_column(metric.name, justify="right")
    rows = [("onnx", manifest.graph_files, manifest.onnx.simplify_gate)]
    rows += [(name, target.files, target.gate) for name, target in manifest.targets.items()]
    for name, files, gate in rows:
        size = byte_size(sum((folder / file).stat().st_size for file in files))
        figures = number(gate.worst_cosine), worst_error(gate), gate.ran_on, *([score(gate.metric)] if metric else [])
        table.add_row(name, gate.precision, size, *figures)
    text = io.StringIO()  # wide enough that no target's name is folded
    Console(file=text, width=240, markup=False, highlight=False, force_jupyter=False).print(table)
    lines = [f"✓ Released {manifest.model} in {printable(str(folder))}", text.getvalue().rstrip()]
    if metric and metric.against == "reference":
        lines.append(f" {metric.name} takes the reference's answers as the truth, since there are no `labels`.")
    elif metric:
        lines.append(
            printable(f" The reference has {metric.name} {score(metric.reference)} on {metric.samples} samples.")
        )
    return "\n".join(lines) + "\n"


def print_comparison(result: PreprocessorComparison) -> None:
    console = Console(markup=False, highlight=False)
    verdict = "are the same" if not result.differences else "agree in colour and scale" if result.passed else "differ"
    console.print(
        f"{'✓' if result.passed else '✗'} {result.first} and {result.second} {verdict} on {result.samples} photos"
    )
    if not result.differences:
        return
    table = Table(
        "step", "levels apart", "at most", "output error", "decisions kept", box=box.SIMPLE_HEAD, pad_edge=False
    )
    for one in result.differences:
        figures = map(number, (one.pixel_difference, one.largest_pixel_difference, one.error))
        table.add_row(one.step, *figures, "-" if one.agreement is None else f"{one.agreement:.0%}")
    console.print(table)
    for one in result.differences:
        print(printable(f"{one.step}: {one.description}. On {one.worst_sample}:"))
        print(f"  {one.answers[0]}\n  {one.answers[1]}")
