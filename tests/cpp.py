"""Bundles that are described by hand, with their C++ compiled under the sanitizers and held to their Python."""

from pathlib import Path

from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.cpp.project import make_project
from paritygate.pipeline.cpp.replaying import compile_with_replay
from paritygate.pipeline.data.ports import input_port
from paritygate.pipeline.judge.bundling.cpp_steps import StepCheck
from paritygate.schemas.bundle import Bundle
from paritygate.schemas.params import Input, Tools
from tests.project import COMPILER

STRICT = [COMPILER["CXX"], "-Werror", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def port(name, shape, dtype="float32", **recipe):
    return input_port(name, Input(shape=shape, dtype=dtype, preprocess=recipe or None))


def described(inputs, outputs, accepts=None, **settings):
    accepts = {"types": {one.name: one.dtype for one in inputs}} | (accepts or {})
    plain = {"model": "net", "backend": "ncnn", "precision": "fp32", "files": ["model.param", "model.bin"]}
    plain |= {"runtime": {"package": "ncnn", "version": "1", "options": {}}, "sizes": [{}], "vectors": []}
    return Bundle.model_validate(plain | {"inputs": inputs, "outputs": outputs, "accepts": accepts} | settings)


def workspace_in(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Workspace(Path(folder), Path(folder, "log"), Tools())


def project_of(bundle, target="phone"):
    return make_project(target, bundle, backend_named(bundle.backend).templates)


def step_check(bundle, folder, project=None, compiler=STRICT):
    workspace = workspace_in(folder)
    program = compile_with_replay(project or project_of(bundle), compiler, workspace)
    return StepCheck(program, bundle, lambda *_: False, workspace.inside("steps"))
