"""The files of a target's CMake project. They hold only what this one model needs."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.files import write_text
from paritygate.pipeline._support.templates import Templates
from paritygate.pipeline._support.versions import installed_version
from paritygate.pipeline.cpp.answers import answers_of
from paritygate.pipeline.cpp.description import Description
from paritygate.pipeline.cpp.literals import literal, literal_lines
from paritygate.pipeline.cpp.names import TEMPLATES, Names, names_for, port_names
from paritygate.pipeline.cpp.tail import tail_code
from paritygate.pipeline.runtime.classes import TOP
from paritygate.pipeline.runtime.detections import MOST_CANDIDATES
from paritygate.pipeline.runtime.images import MAX_ASPECT_RATIO, MAX_IMAGE_PIXELS
from paritygate.schemas.bundle import Bundle
from paritygate.schemas.decoders import Detections

FOLDER = "cpp"
FLAGS = ["-Wall", "-Wextra", "-fno-exceptions", "-fno-fast-math", "-ffp-contract=off"]
ADAPTER = "src/network.cpp"
PHOTO = {"width": 613, "height": 409, "step": 7919}  # selftest's made-up photo, and the step between checked values
_TOOLS = ["tools/files.cpp", "tools/json.cpp"]
_PREDICT = ["tools/predict.cpp", "tools/batch.cpp"]
_SELFTEST = ["tools/selftest.cpp", "tools/comparing.cpp", "tools/expected.cpp"]
_PILLOW_CHOOSES_ORDER = 13  # the version from which it may scale down before it scales across
_templates = cache(partial(Templates, c=literal, c_lines=literal_lines))
_TEMPLATES = _templates(TEMPLATES)  # made on import, so that a warm process compiles them


@dataclass(frozen=True)
class SelfTest:
    """What selftest expects, in the order of the fields in templates/comparing.h.j2."""

    prepared: list[dict[str, Any]] = field(default_factory=list)
    vectors: list[Any] = field(default_factory=list)
    before_tail: bool = False
    limits: list[Any] = field(default_factory=list)
    sizes: list[float] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Project:
    """`files` holds each text by its path. `replay` stands in for the adapter in the gate, and does not ship."""

    names: Names
    files: Mapping[str, str]
    replay: str

    def write(self, folder: Path) -> None:
        for name, text in self.files.items():
            write_text(folder / name, text)


def make_project(target: str, bundle: Bundle, adapter: Path, selftest: SelfTest | None = None) -> Project:
    """`adapter` is the backend's folder of templates. It raises NoOperator for a tail that the C++ cannot compute."""
    digest = hashlib.sha256(bundle.model_dump_json(exclude={"vectors", "made_up"}).encode()).hexdigest()
    names = names_for(bundle.model, target, digest)
    values: dict[str, Any] = _values(bundle, names) | {"selftest": selftest or SelfTest()}
    has = values["has"]
    modules = ["ports", *["image", "resize"] * has["images"], *["decoders"] * has["decoders"]]
    library = [f"src/{name}.cpp" for name in ["model", "description", *modules, *["tail"] * bool(bundle.tail)]]
    headers = [f"src/{name}.h" for name in ["types", "frame", "network", "steps", *modules]]
    headers += [f"tools/{name}.h" for name in ("files", "json", "printing", "batch", "comparing")]
    paths = [*library, *headers, *["src/operators.h"] * bool(bundle.tail), *_TOOLS, *_PREDICT, *_SELFTEST]
    own, backend = _TEMPLATES, _templates(adapter)
    files = {path: own.render(f"{Path(path).name}.j2", **values) for path in paths}
    files[f"{names.namespace}.h"] = own.render("api.h.j2", **values)
    files[ADAPTER] = backend.render("network.cpp.j2", **values)
    lists = {"library": [*library, ADAPTER], "tools": _TOOLS, "predict": _PREDICT, "selftest_files": _SELFTEST}
    finding = backend.render("finding.cmake.j2", **values)
    files["CMakeLists.txt"] = own.render("CMakeLists.txt.j2", names=names, flags=FLAGS, finding=finding, **lists)
    return Project(names, files, own.render("replay.cpp.j2", **values))


def _values(bundle: Bundle, names: Names) -> dict[str, Any]:
    description, outputs = Description(bundle).values, answers_of(bundle)
    identifiers = port_names((port.name for port in bundle.inputs), "input")
    inputs = [
        {"index": at, "name": identifiers[at], "port": port, "fed_by": description["input_fields"][at].get("fed_by")}
        for at, port in enumerate(bundle.inputs)
    ]
    given = [at for at, port in enumerate(bundle.inputs) if port.name not in bundle.state]
    first = min(given, key=lambda at: (not bundle.inputs[at].pixels, not bundle.inputs[at].layout))
    recipes = (port.pixels.resize for port in bundle.inputs if port.pixels)
    ways = sorted({(resize.interpolation, resize.antialias) for resize in recipes})
    resizes = defaultdict(
        bool, {name if smooth or name == "nearest" else f"opencv_{name}": True for name, smooth in ways}
    )
    resizes |= {"pillow" if smooth else "opencv": True for name, smooth in ways if name != "nearest"}
    operators = {step.op for step in bundle.tail.steps} if bundle.tail else set()
    return description | {
        "bundle": bundle,
        "names": names,
        "begin": f"namespace {names.namespace} {{\ninline namespace {names.version} {{",
        "end": f"}}  // namespace {names.version}\n}}  // namespace {names.namespace}",
        "has": _features(bundle) | {"frames": bool(bundle.inputs[first].layout)},
        "inputs": inputs,
        "given": [inputs[at] for at in given],
        "first_input": inputs[first],
        "outputs": outputs,
        "resize_ways": ways,
        "resizes": resizes,
        "pillow_chooses_order": int(str(installed_version("pillow")).partition(".")[0]) >= _PILLOW_CHOOSES_ORDER,
        "tail": bundle.tail and tail_code(bundle.tail, [port.name for port in bundle.outputs]),
        "uses": lambda *wanted: not operators.isdisjoint(wanted),
        "photo": PHOTO,
        "top": TOP,
        "most_candidates": MOST_CANDIDATES,
        "max_pixels": MAX_IMAGE_PIXELS,
        "max_aspect_ratio": MAX_ASPECT_RATIO,
    }


def _features(bundle: Bundle) -> dict[str, bool]:
    kinds = {decoder.kind for decoder in bundle.decoders.values()} - {"picture"}
    detectors = [one for one in bundle.decoders.values() if isinstance(one, Detections)]
    images = [port for port in bundle.inputs if port.pixels]
    features = {
        "decoders": bool(kinds),
        "keypoints": any(one.keypoints for one in detectors),
        "instances": any(one.prototypes for one in detectors),
        "images": bool(images),
        "repeats": any(port.shape[0] != 1 for port in images),  # a photo fills the whole batch
        "gray_images": any(port.pixels and port.pixels.color == "gray" for port in images),
        "dynamic_images": any(isinstance(axis, str) for port in images for axis in port.shape[1:]),
        "other_layouts": any(port.source_layout or (port.pixels and port.pixels.built_in) for port in bundle.inputs),
    }
    return features | {kind: kind in kinds for kind in ("classes", "labels", "mask", "sequence", "detections")}
