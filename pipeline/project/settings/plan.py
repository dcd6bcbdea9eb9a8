"""From params.yaml to the job file of each stage, once the settings and the files that they name are checked."""

import os
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.pretrained import require_loadable
from paritygate.pipeline._support.user_code.functions import require_module, split_function
from paritygate.pipeline.data.listing import files_in_list, set_files
from paritygate.pipeline.model.checkpoints.forms import form_of
from paritygate.pipeline.project.dvc_graph import stage_outputs
from paritygate.pipeline.project.layout import RESERVED_NAMES, job_file
from paritygate.pipeline.project.settings.load import settings_error
from paritygate.pipeline.project.sources.hash_cache import FileCache
from paritygate.pipeline.settings.jobs import ModelJobs, model_jobs, variables
from paritygate.pipeline.settings.rules import broken_rules
from paritygate.schemas import jobs
from paritygate.schemas.params import Model, Params, Target


class Planner:
    """A project's checked settings, its targets by model, and the jobs that follow from them."""

    def __init__(self, params: Params) -> None:
        if problems := broken_rules(params, RESERVED_NAMES):
            raise settings_error(problems)
        self.params, self.facts = params, FileCache()
        self.targets: dict[str, dict[str, Target]] = {name: {} for name in params.models}
        for name, target in params.targets.items():
            self.targets[target.model][name] = target

    def all_jobs(self) -> dict[Path, jobs.Job]:
        return {
            job_file(*key): job for name in self.params.models for key, job in self.model_jobs(name).by_step().items()
        }

    def model_jobs(self, name: str) -> ModelJobs:
        """It raises UserError if a file or module that the model names is missing, and no stage makes it."""
        model, planned = self.params.models[name], model_jobs(self.params, name)
        for key, path in ("calibration", model.calibration), ("validation", model.validation):
            if path and self._present(f"models.{name}.{key}", path):
                set_files(Path(path))  # DVC would fail first on a name that is not UTF-8, without naming the file
                for file in files_in_list(Path(path), planned.calibrate):
                    self._present(path, str(file))
        own = {
            f"inputs.{key}.preprocess": one.preprocess
            for key, one in model.inputs.items()
            if isinstance(one.preprocess, str)
        }
        if labels := planned.gate_export.labels:
            own |= {f"outputs.{key}.metric": one.metric for key, one in labels.outputs.items() if one.metric}
            for key, path in labels.paths.items():
                self._present(f"models.{name}.outputs.{key}", path)
        of_parts = {
            f"parts.{part}.{key}": getattr(job, key)
            for part, job in planned.export.parts.items()
            for key in ("build", "forward")
        }
        self._require_code(name, model, own | model.model_dump(include={"build", "prepare", "join"}) | of_parts)
        for key, path in model.model_dump(include={"checkpoint", "tokenizer"}, exclude_none=True).items():
            self._present(f"models.{name}.{key}", path)
        for job in planned.export.networks.values():
            if (
                self._present(f"models.{job.model}.checkpoint", job.checkpoint)
                and form_of(Path(job.checkpoint)) == "huggingface"
            ):
                require_loadable(Path(job.checkpoint), job.trust_remote_code)
        return planned

    def _require_code(self, name: str, model: Model, functions: Mapping[str, str | None]) -> None:
        yet_to_be_made = [root for root in model.code if not self._present(f"models.{name}.code", root)]
        search = [*model.code, *variables(model).get("PYTHONPATH", "").split(os.pathsep)]
        for key, function in functions.items():
            if function and (location := split_function(function)[0]).endswith(".py"):
                self._present(f"models.{name}.{key}", location)
            elif function and not yet_to_be_made:
                require_module(f"models.{name}.{key}", function, search)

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
