"""From the settings to one job for each step of a model. A job holds the step's settings and its tools' versions."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from paritygate.pipeline._support.pretrained import FEATURES, audio_settings, has_tokenizer, is_pretrained
from paritygate.pipeline._support.versions import OWN_CODE, installed_version, module_versions, versions
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.cpp.compiler import host_compiler
from paritygate.pipeline.gate.arm_limits import KEY as ARM_KEY
from paritygate.pipeline.gate.arm_limits import arm_limits
from paritygate.pipeline.gate.limits import gate_key, merged_limits, stated_limits
from paritygate.pipeline.places.arm64 import Arm64
from paritygate.pipeline.settings.parts import as_its_coarsest_part, part_name, part_params
from paritygate.schemas import jobs
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Model, Output, Params, Part, Preprocess, Quantize, Target

_NOT_FOR_BUILDS = ("threshold", "labels", "columns", "reduce_labels", "names", "metric")  # no build depends on these


@dataclass(frozen=True)
class ModelJobs:
    """The job of each step for one model."""

    calibrate: jobs.CalibrateJob
    export: jobs.ExportJob
    gate_export: jobs.GateJob
    simplify: jobs.Job
    gate_simplify: jobs.GateJob
    convert: dict[str, jobs.ConvertJob]  # by target
    gate_target: dict[str, jobs.TargetGateJob]
    release: jobs.ReleaseJob

    @property
    def sources(self) -> list[jobs.SourceJob]:
        """Those that read the user's files: the samples', the export's, and the labels' if there are any."""
        return [self.calibrate, self.export, *filter(None, [self.gate_export.labels])]

    def part(self, name: str) -> "ModelJobs":
        """The jobs of one part, with its targets under their own names."""
        convert = {job.parts[name].target: job.parts[name] for job in self.convert.values()}
        return replace(
            self,
            export=self.export.parts[name],
            gate_export=self.gate_export.parts[name],
            gate_simplify=self.gate_simplify.parts[name],
            convert=convert,
            gate_target={job.parts[name].target: job.parts[name] for job in self.gate_target.values()},
            release=self.release.model_copy(
                update={"model": self.export.parts[name].model, "settings": {}, "targets": {key: {} for key in convert}}
            ),
        )

    def by_step(self) -> dict[tuple[str, str], jobs.Job]:
        """Every job under its step's name, and that of its model or target."""
        return {
            (step, key): job
            for step, held in vars(self).items()
            for key, job in (held if isinstance(held, dict) else {held.model: held}).items()
        }


def model_jobs(params: Params, name: str) -> ModelJobs:
    """The jobs of the model `name` and of its targets. `params` must have passed the rules."""
    model, targets = params.models[name], {key: one for key, one in params.targets.items() if one.model == name}
    planned = ModelJobs(
        calibrate=_calibrate(name, model, targets.values()),
        export=export_job(name, model),
        gate_export=gate_job(params, name, "export"),
        simplify=jobs.Job(model=name, tools=_tools("onnx", "onnxsim", "onnxruntime")),
        gate_simplify=gate_job(params, name, "simplify"),
        convert={key: _convert(params, key) for key in targets},
        gate_target={key: _gate_target(params, key) for key in targets},
        release=jobs.ReleaseJob(
            model=name,
            tools=_tools(),
            settings=model.model_dump(mode="json", exclude_defaults=True),
            targets={key: one.model_dump(mode="json", exclude_defaults=True) for key, one in targets.items()},
        ),
    )
    for part in model.parts:
        own = model_jobs(part_params(params, name, part), part_name(name, part))
        settings = model.parts[part] or Part()
        own.export.forward, own.export.submodule = settings.forward, None if settings.checkpoint else part
        planned.export.parts[part] = own.export
        for key in targets:
            planned.convert[key].parts[part] = own.convert[part_name(key, part)]
            planned.gate_target[key].parts[part] = own.gate_target[part_name(key, part)]
    return planned


def gate_job(params: Params, name: str, key: str, own: Limits | None = None) -> jobs.GateJob:
    """The model's output kinds, and its limits for a gate or a precision, with a target's `own` over them."""
    model = params.models[name]
    stated = stated_limits(*(getattr(gates, gate_key(key)) for gates in (params.gates, model.gates) if gates), own)
    if model.outputs:  # the project's limits may be for other models' outputs too
        stated.outputs = {output: one for output, one in stated.outputs.items() if output in model.outputs}
    limits = merged_limits(key, stated)
    kinds, labels = _kinds(model), _labels(name, model)
    parts = {part: gate_job(part_params(params, name, part), part_name(name, part), key) for part in model.parts}
    return jobs.GateJob(
        model=name, tools=_tools("onnxruntime"), kinds=kinds, labels=labels, limits=limits, stated=stated, parts=parts
    )


def variables(model: Model) -> dict[str, str]:
    return {key: str(value) for key, value in model.env.items()}


def _kinds(model: Model) -> dict[str, Output]:
    return {name: output or Output() for name, output in model.outputs.items()}


def _labels(name: str, model: Model) -> jobs.LabelsJob | None:
    if not (outputs := {key: one for key, one in _kinds(model).items() if one.labels or one.names or one.metric}):
        return None
    code, env = (model.code, variables(model)) if any(one.metric for one in outputs.values()) else ([], {})
    return jobs.LabelsJob(model=name, tools=_tools(), code=code, env=env, outputs=outputs)


def tokenizer_of(model: Model) -> str | None:
    """The file or folder of its tokenizer, if it has one."""
    folder, takes_tokens = Path(model.checkpoint), any(one.dtype.startswith("int") for one in model.inputs.values())
    has_its_own = (takes_tokens or model.parts) and is_pretrained(folder) and has_tokenizer(folder)
    return model.tokenizer or (model.checkpoint if has_its_own else None)


def _calibrate(name: str, model: Model, targets: Iterable[Target]) -> jobs.CalibrateJob:
    runs_code = any(isinstance(one.preprocess, str) for one in model.inputs.values())
    has_features = not model.inputs.keys().isdisjoint(FEATURES) and bool(audio_settings(Path(model.checkpoint)))
    fixed = dict.fromkeys(tuple(sorted(one.size.items())) for one in targets if one.size)
    libraries = ["soundfile", "soxr"] * (has_features or any(one.sample_rate for one in model.inputs.values()))
    tokenizer = tokenizer_of(model)
    libraries += ["tokenizers"] * bool(tokenizer)
    recipes = [one.preprocess for one in model.inputs.values() if isinstance(one.preprocess, Preprocess)]
    return jobs.CalibrateJob(
        model=name,
        tools=_tools("pillow", *filter(installed_version, libraries))
        | ({} if all(one.antialias for one in recipes) else module_versions("cv2")),
        code=model.code if runs_code else [],
        env=variables(model) if runs_code else {},
        fixed_sizes=list(map(dict, fixed)),
        tokenizer=tokenizer,
        columns=model.columns,
        encoder=model.checkpoint if tokenizer and Path(model.checkpoint, "modules.json").is_file() else None,
        features=model.checkpoint if has_features else None,
        **model.model_dump(
            include={"calibration", "validation", "max_samples", "inputs", "sizes", "state", "trust_remote_code"}
        ),
    )


def export_job(name: str, model: Model) -> jobs.ExportJob:
    copied = {"checkpoint", "build", "build_args", "prepare", "code", "weights_key", "trust_pickle", "export"}
    copied |= {"trust_remote_code", "check_processor", "state", "noise_inputs", "join", "join_args", "ship"}
    return jobs.ExportJob(
        model=name,
        tools=_tools("torch", "onnx", "onnxscript", "onnxruntime"),
        env=variables(model),
        outputs=list(model.outputs),
        texts=[key for key, one in _kinds(model).items() if model.join and one.kind == "sequence"],
        **model.model_dump(include=copied),
    )


def _convert(params: Params, name: str) -> jobs.ConvertJob:
    target = as_its_coarsest_part(params.targets[name], params.models[params.targets[name].model])
    backend, model = backend_named(target.backend), params.models[target.model]
    kinds = {key: one.model_copy(update=dict.fromkeys(_NOT_FOR_BUILDS)) for key, one in _kinds(model).items()}
    return jobs.ConvertJob(
        tools=_tools() | backend.tool_versions(params.tools),
        target=name,
        arithmetic=backend.arithmetic_of(target),
        emulate="never"
        if not _on_a_phone(target)
        else "on request"
        if Arm64.kind in target.devices
        else "by default"
        if params.tools.emulate
        else "never",
        cut=target.cut,
        size=backend.size_of(target, model.sizes),
        quantize=target.quantize or Quantize(),
        app=backend.app_in_build(target),
        kinds={key: one for key, one in kinds.items() if one.kind == "detections" or one.blank is not None},
        int8_kinds=kinds if target.precision == "int8" else {},
        **target.model_dump(include={"model", "backend", "precision", "platform", "route", "options", "skip_repairs"}),
    )


def _gate_target(params: Params, name: str) -> jobs.TargetGateJob:
    target = as_its_coarsest_part(params.targets[name], params.models[params.targets[name].model])
    backend, gate = backend_named(target.backend), gate_job(params, target.model, target.precision, target.gate)
    float_key = "float_build" if backend.float_precision == "fp32" else backend.float_precision
    stated = gate_job(params, target.model, ARM_KEY).stated
    return jobs.TargetGateJob(
        **dict(gate) | {"tools": _tools() | backend.tool_versions(params.tools), "parts": {}},
        target=name,
        has_compiler=bool(host_compiler()),
        float_limits=gate_job(params, target.model, float_key).limits,
        arm_limits=arm_limits(target.precision, gate.limits, stated) if _on_a_phone(target) else None,
        app=target.app,
        devices=target.devices,
        test_vectors=params.models[target.model].test_vectors,
    )


def _on_a_phone(target: Target) -> bool:
    """Whether a phone's CPU would compute it in fp16."""
    backend = backend_named(target.backend)
    return backend.runs_on_cpu and backend.arithmetic_of(target) == "fp16"


def _tools(*names: str) -> dict[str, str]:
    return versions("paritygate", OWN_CODE, *names)
