"""Which of these modules go into a bundle. This one never does."""

from __future__ import annotations

from pathlib import Path
from typing import Any

PACKAGE = "paritygate_runtime"  # the folder beside run.py


def code_files(spec: dict[str, Any]) -> dict[str, Path]:
    """The source files that the bundle with this model.json needs, by their paths in the bundle."""
    programs = (
        ["parts_program", "join_calls"] if "parts" in spec else ["program", "serving", f"{spec['backend']}_runner"]
    )
    # The other modules import each of these inside the function that uses it.
    optional = {
        "images": any(port["pixels"] for port in spec["inputs"]),
        "audio": any(port["sample_rate"] for port in spec["inputs"]),
        "features": any(port.get("features") for port in spec["inputs"]),
        "tokens": any(port["tokens"] for port in spec["inputs"]) or spec.get("texts"),
        "generation": spec.get("join", "").startswith("paritygate:"),
        "streams": spec.get("state"),
        "tail": spec.get("tail"),
    }
    modules = [
        "__init__",
        "contract",
        "inputs",
        "lengths",
        "tensors",
        *programs,
        *(name for name, needed in optional.items() if needed),
    ]
    here = Path(__file__).parent
    return {"run.py": here / "run.py", **{f"{PACKAGE}/{name}.py": here / f"{name}.py" for name in modules}}
