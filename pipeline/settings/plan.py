"""From params.yaml to one job per stage. A job holds its stage's settings and the versions of its tools."""

import os
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.calibration.listing import is_list_file, listed_files, set_files
from paritygate.pipeline.checkpoints.forms import form_of
from paritygate.pipeline.errors import UserError
from paritygate.pipeline.gate.limits import gate_key, merged_limits, stated_limits
from paritygate.pipeline.layout import job_file
from paritygate.pipeline.project.dvc_graph import stage_outputs
from paritygate.pipeline.settings.code import OWN_CODE, module_versions, require_module, split_function, versions
from paritygate.pipeline.settings.hash_cache import FileFacts
from paritygate.pipeline.settings.validate import validate
from paritygate.schemas import jobs
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Model, Output, Params, Preprocess, Quantize, Target


class Planner:
    def __init__(self, params: Params) -> None:
        validate(params)
        self.params, self.facts = params, FileFacts()
        self.targets: dict[str, dict[str, Target]] = {name: {} for name in params.models}
        for name, target in params.targets.items():
            self.targets[target.model][name] = target

    def all_jobs(self) -> dict[Path, jobs.Job]:
        return {path: job for name in self.params.models for path, job in self.model_jobs(name).items()}

    def model_jobs(self, name: str) -> dict[Path, jobs.Job]:
        model = self.params.models[name]
        planned: dict[Path, jobs.Job] = {
            job_file("calibrate", name): self._calibrate(name, model),
            job_file("export", name): self._export(name, model),
            job_file("gate_export", name): self._onnx_gate(name, "export"),
            job_file("simplify", name): jobs.Job(model=name, tools=_tools("onnx", "onnxsim", "onnxruntime")),
            job_file("gate_simplify", name): self._onnx_gate(name, "simplify"),
        }
        for target_name, target in self.targets[name].items():
            planned |= self._target(target_name, target)
        planned[job_file("release", name)] = jobs.ReleaseJob(
            model=name,
            tools=_tools(),
            settings=model.model_dump(mode="json", exclude_defaults=True),
            targets={
                key: one.model_dump(mode="json", exclude_defaults=True) for key, one in self.targets[name].items()
            },
        )
        return planned

    def limits(self, model: str, key: str, own: Limits | None = None) -> Limits:
        return merged_limits(key, self.stated(model, key, own))

    def stated(self, model: str, key: str, own: Limits | None = None) -> Limits:
        """The limits that params.yaml sets for a model's gate, less those for other models' outputs."""
        levels = [self.params.gates, self.params.models[model].gates]
        limits = stated_limits(*(getattr(gates, gate_key(key)) for gates in levels if gates), own)
        if declared := self.params.models[model].outputs:
            limits.outputs = {name: one for name, one in limits.outputs.items() if name in declared}
        return limits

    def _calibrate(self, name: str, model: Model) -> jobs.CalibrateJob:
        for key, path in ("calibration", model.calibration), ("validation", model.validation):
            if path and self._present(f"models.{name}.{key}", path):
                set_files(Path(path))  # DVC would fail first on a name that is not UTF-8, without naming the file
                for file in listed_files(Path(path), len(model.inputs)) if is_list_file(Path(path)) else ():
                    self._present(path, str(file))
        own = {
            f"inputs.{key}.preprocess": one.preprocess
            for key, one in model.inputs.items()
            if isinstance(one.preprocess, str)
        }
        self._require_code(name, model, own)
        recipes = [one.preprocess for one in model.inputs.values() if isinstance(one.preprocess, Preprocess)]
        return jobs.CalibrateJob(
            model=name,
            tools=_tools("pillow") | ({} if all(one.antialias for one in recipes) else module_versions("cv2")),
            code=model.code if own else [],
            env=variables(model) if own else {},
            **model.model_dump(include={"calibration", "validation", "max_samples", "inputs", "sizes"}),
        )

    def _export(self, name: str, model: Model) -> jobs.ExportJob:
        self._require_code(name, model, {"build": model.build, "prepare": model.prepare})
        if self._present(f"models.{name}.checkpoint", model.checkpoint):
            form_of(Path(model.checkpoint))
        copied = {"checkpoint", "build", "build_args", "prepare", "code", "weights_key", "trust_pickle", "export"}
        return jobs.ExportJob(
            model=name,
            tools=_tools("torch", "onnx", "onnxscript", "onnxruntime"),
            env=variables(model),
            outputs=list(model.outputs),
            **model.model_dump(include=copied),
        )

    def _require_code(self, name: str, model: Model, functions: Mapping[str, str | None]) -> None:
        yet_to_be_made = [root for root in model.code if not self._present(f"models.{name}.code", root)]
        search = [*model.code, *variables(model).get("PYTHONPATH", "").split(os.pathsep)]
        for key, function in functions.items():
            if function and (location := split_function(function)[0]).endswith(".py"):
                self._present(f"models.{name}.{key}", location)
            elif function and not yet_to_be_made:
                require_module(f"models.{name}.{key}", function, search)

    def kinds(self, model: str) -> dict[str, Output]:
        return {name: output or Output() for name, output in self.params.models[model].outputs.items()}

    def _onnx_gate(self, name: str, key: str) -> jobs.GateJob:
        limits, stated = self.limits(name, key), self.stated(name, key)
        return jobs.GateJob(
            model=name, tools=_tools("onnxruntime"), kinds=self.kinds(name), limits=limits, stated=stated
        )

    def _target(self, name: str, target: Target) -> Iterator[tuple[Path, jobs.Job]]:
        backend, sizes = backend_named(target.backend), self.params.models[target.model].sizes
        tools = _tools() | backend.tool_versions(self.params.tools)
        yield (
            job_file("convert", name),
            jobs.ConvertJob(
                tools=tools,
                target=name,
                size=target.size or (sizes[0] if len(sizes) == 1 and not backend.dynamic_shapes else None),
                quantize=target.quantize or Quantize(),
                app={} if backend.runs_saved_files else target.app,
                detections={
                    key: one.model_copy(update={"threshold": None})
                    for key, one in self.kinds(target.model).items()
                    if one.kind == "detections"
                },
                **target.model_dump(include={"model", "backend", "precision", "platform", "route", "options"}),
            ),
        )
        float_key = "float_build" if backend.float_precision == "fp32" else backend.float_precision
        yield (
            job_file("gate_target", name),
            jobs.TargetGateJob(
                model=target.model,
                tools=tools,
                target=name,
                kinds=self.kinds(target.model),
                limits=self.limits(target.model, target.precision, target.gate),
                stated=self.stated(target.model, target.precision, target.gate),
                float_limits=self.limits(target.model, float_key),
                app=target.app,
                devices=target.devices,
                test_vectors=self.params.models[target.model].test_vectors,
            ),
        )

    def _present(self, key: str, name: str) -> bool:
        """Whether a path exists. One that does not is an error, unless another stage is yet to make it."""
        if os.path.exists(name):
            return True
        path = Path(os.path.abspath(name))
        if any(path.is_relative_to(output) for output in self._stage_outputs):
            return False
        fix = "Correct the path, which starts from the project's folder, or fetch it with `dvc pull`."
        if "\\" in name:
            fix = "Write the path with forward slashes."
        elif not name.isascii() and sys.getfilesystemencoding() != "utf-8":
            fix = "If it is there, this locale cannot spell its name: set PYTHONUTF8=1."
        raise UserError(f"{key}: {name} does not exist, and no stage makes it. {fix}")

    @cached_property
    def _stage_outputs(self) -> list[Path]:
        """Slow, so it is asked only when a path is missing."""
        return stage_outputs() if Path(".dvc").is_dir() else []


def variables(model: Model) -> dict[str, str]:
    return {key: str(value) for key, value in model.env.items()}


def _tools(*names: str) -> dict[str, str]:
    return versions("paritygate", OWN_CODE, *names)
