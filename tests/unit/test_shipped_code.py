"""The Python that ships: what it may be written in, which modules a bundle gets, and how run.py imports them."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from paritygate.pipeline import runtime
from paritygate.pipeline.runtime.shipping import code_files
from paritygate.schemas.ports import Port

SOURCES = sorted(Path(runtime.__file__).parent.glob("*.py"))
PORT = Port(name="x", runtime_name="x", shape=[1, 4], dtype="float32").model_dump()
PLAIN = {"backend": "rknn", "inputs": [PORT], "state": {}, "tail": None}  # its runner loads without the runtime


def modules(spec):
    return {Path(name).stem for name in code_files(spec)}


def write_program(folder, spec):
    for name, source in code_files(spec).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
    (folder / "model.json").write_text(json.dumps(spec))


def python(*arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True, env=environment)


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_it_is_written_for_python_3_7_with_relative_imports(source):
    text = source.read_text()
    ast.parse(text, feature_version=(3, 7))
    assert not re.search(r"strict=True|removeprefix|removesuffix|missing_ok|(from|import) paritygate", text)


@pytest.mark.parametrize(
    ("change", "module"),
    [
        ({"inputs": [PORT | {"pixels": {"color": "rgb"}}]}, "images sizes"),
        ({"inputs": [PORT | {"sample_rate": 16000}]}, "audio"),
        ({"inputs": [PORT | {"tokens": "ids"}]}, "tokens"),
        ({"state": {"x": "y"}}, "streams"),
        ({"tail": {"steps": []}}, "tail"),
        ({"decoders": {"y": {"kind": "detections"}}}, "classes detections masks drawing"),
    ],
)
def test_a_module_ships_only_with_a_model_that_needs_it(change, module):
    assert modules(PLAIN | change) - modules(PLAIN) == set(module.split())
    assert not {"ncnn_runner", "mnn_runner", "parts_program", "shipping"} & modules(PLAIN | change)


@pytest.mark.parametrize("spec", [PLAIN, {"parts": {}, "inputs": [PORT]}], ids=["network", "parts"])
def test_run_py_starts_from_any_folder_and_writes_nothing(spec, tmp_path):
    write_program(tmp_path, spec)
    before = set(tmp_path.rglob("*"))
    assert "--save" in python(tmp_path / "run.py", "--help").stdout
    assert set(tmp_path.rglob("*")) == before


def test_two_bundles_in_one_process_each_run_their_own_code(tmp_path):
    for name in "old", "new":
        write_program(tmp_path / name, PLAIN)
        with (tmp_path / name / "paritygate_runtime/rknn_runner.py").open("a") as runner:
            runner.write(f"Model.release = {name!r}\n")
    script = """import runpy, sys
print(*(runpy.run_path(f"{folder}/run.py")["Model"].release for folder in sys.argv[1:]))
print({"paritygate_runtime", "program", "inputs", "tensors"} & set(sys.modules))"""
    assert python("-c", script, tmp_path / "old", tmp_path / "new").stdout == "old new\nset()\n"
