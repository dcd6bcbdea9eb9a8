"""docs/operators.md, from the scoreboard's cells."""

import re
from collections import Counter

from benchmarks.operators.cases import HELD_BACK, LEAST_VALUES, MOST_AXES, MOST_VALUES, SAMPLES
from benchmarks.operators.from_torch import LEFT_OUT
from benchmarks.operators.scoring import REFUSED, REPAIRED, RIGHT, TARGETS, UNNAMED, WRONG, Cell
from tests.project import ROOT

Results = dict[str, dict[str, Cell]]
HEAD = "| ncnn | MNN | RKNN |\n|---|---|---|---|"
PAGE = """# Operators

To see whether an operator converts, search this page for its name, such as `grid_sample` or `TopK`.

`python -m benchmarks.operators` writes this page. It puts {count} cases from three suites that others wrote through
paritygate, and through each vendor's converter alone. ncnn and MNN are in fp32, and RKNN in fp16 on the simulator.

| of {count} cases {head}
{totals}

The vendor's converter gets the graph that paritygate exports, at an opset that it reads. The
[lowerings](repairs.md#lowerings) were written beside these cases, so expect less on others. One case stands for an
operator, and another setting of it may fare otherwise.

## Not released

A refusal names the operator, and its module and line where they are known. If the operator is at the model's end,
[a cut](models.md#cutting-off-a-tail) leaves it to the host.

| case {head}
{stopped}

## Released on all three

A star marks a case that needs a repair on at least one runtime, other than an older opset for RKNN.

{released}

## The rule

- **OpInfo** and **ModuleInfo** are PyTorch's lists of functions and modules. **ONNX** is its standard's node tests.
- An entry gives one case: in a seeded order, its first float32 sample whose inputs have {least} to {most:,} values and
  at most {axes} axes, and whose outputs are real, finite, of a fixed shape, and vary with the input.
- Left out by name are operators of these kinds: {left_out}. Of ONNX's, so are those that quantise, loop, or work on
  bits or sequences.
- The inputs are drawn anew, {samples} times for the gate. A release for ncnn or MNN then runs on {held_back} more.
  RKNN's is judged again on the gate's own. A cell is wrong if that is off by 0.2% of an output's size, or 5% in fp16.
"""


def write_page(results: Results) -> None:
    stopped = {key: cells for key, cells in results.items() if not all(map(_is_right, cells.values()))}
    text = PAGE.format(
        count=len(results),
        head=HEAD,
        totals=_totals(results),
        stopped="\n".join(
            f"| `{key}` | {' | '.join(_word(cells[name]) for name in TARGETS)} |" for key, cells in stopped.items()
        ),
        released=_released({key: cells for key, cells in results.items() if key not in stopped}),
        least=LEAST_VALUES,
        most=MOST_VALUES,
        axes=MOST_AXES,
        left_out="; ".join(LEFT_OUT),
        samples=SAMPLES,
        held_back=HELD_BACK,
    )
    (ROOT / "docs/operators.md").write_text(text, encoding="utf-8")


def _is_right(cell: Cell) -> bool:
    return cell.outcome in (RIGHT, REPAIRED)


def _outcome(cell: Cell) -> str:
    return RIGHT if cell.outcome == REPAIRED and cell.details == "opset_19" else cell.outcome


def _word(cell: Cell) -> str:
    is_export = re.match(r"PyTorch: |ONNX Runtime: |\w+ export: ", cell.details)
    return "right" if _is_right(cell) else f"{cell.outcome} at export" if is_export else cell.outcome


def _totals(results: Results) -> str:
    ours = [Counter(_outcome(cells[name]) for cells in results.values()) for name in TARGETS]
    theirs = [Counter(cells[name].vendor for cells in results.values()) for name in TARGETS]
    rows = {
        "**Released and right**": [f"**{(one[RIGHT] + one[REPAIRED]) / len(results):.1%}**" for one in ours],
        "Right as it is": [one[RIGHT] for one in ours],
        "Right after a repair": [one[REPAIRED] for one in ours],
        "Refused, with the operator named": [one[REFUSED] for one in ours],
        "Refused, with none named": [one[UNNAMED] for one in ours],
        "Released wrong": [one[WRONG] for one in ours],
        "**The vendor's converter alone: right**": [f"**{one[RIGHT] / len(results):.1%}**" for one in theirs],
        "It fails, or there is no graph to give it": [one[REFUSED] for one in theirs],
        "It reports success and is wrong": [one[WRONG] for one in theirs],
    }
    return "\n".join(f"| {title} | {' | '.join(map(str, figures))} |" for title, figures in rows.items())


def _released(results: Results) -> str:
    suites: dict[str, list[str]] = {}
    for key, cells in results.items():
        suite, _, name = key.partition(".")
        star = "\\*" if any(_outcome(cell) == REPAIRED for cell in cells.values()) else ""
        suites.setdefault(suite, []).append(f"`{name.replace('nn.functional.', 'F.')}`{star}")
    return "\n\n".join(f"**{suite}:** {', '.join(names)}." for suite, names in suites.items())
