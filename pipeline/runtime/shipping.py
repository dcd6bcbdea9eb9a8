"""Which of these modules go into a bundle. This one never does."""

from __future__ import annotations

from pathlib import Path
from typing import Any

PACKAGE = "paritygate_runtime"  # the folder beside run.py


def code_files(spec: dict[str, Any]) -> dict[str, Path]:
    """The source files that the bundle with this model.json needs, by their paths in the bundle."""
    network = ["program", "serving", "answers", "frames", f"{spec.get('backend')}_runner"]
    kinds = {decoder["kind"] for decoder in spec.get("decoders", {}).values()}
    takes_text, takes_photos = (any(port[key] for port in spec["inputs"]) for key in ("tokens", "pixels"))
    # The other modules import each of these inside the function that uses it.
    optional = {
        "images sizes": takes_photos,
        "audio": any(port["sample_rate"] for port in spec["inputs"]),
        "features": any(port.get("features") for port in spec["inputs"]),
        "generation": spec.get("join", "").startswith("paritygate:"),
        "tokens": takes_text or spec.get("texts"),
        "streams": spec.get("state"),
        "tail": spec.get("tail"),
        "classes masks drawing": kinds,
        "detections": "detections" in kinds,
        "texts": "sequence" in kinds or (takes_text and "classes" in kinds),
    }
    modules = ["__init__", "contract", "inputs", "lengths", "printing", "tensors"]
    modules += ["parts_program", "join_calls"] if "parts" in spec else network
    modules += [name for names, needed in optional.items() if needed for name in names.split()]
    here = Path(__file__).parent
    return {"run.py": here / "run.py", **{f"{PACKAGE}/{name}.py": here / f"{name}.py" for name in modules}}
