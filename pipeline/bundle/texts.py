"""A bundle's C header and README."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from paritygate.pipeline._support.templates import Templates
from paritygate.pipeline.backends import BACKENDS, backend_named
from paritygate.pipeline.cpp.literals import c_string
from paritygate.pipeline.cpp.names import Names
from paritygate.pipeline.cpp.project import FOLDER
from paritygate.pipeline.runtime.lengths import describe_sizes, describe_values
from paritygate.schemas.bundle import Bundle, PartsBundle

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class ShippedCpp:
    """A bundle's C++: its names, the number of inputs that it was checked on, and where its adapter has run."""

    names: Names
    inputs: int
    adapter_ran_on: list[str]

    def checked(self, backend: str) -> str:
        adapter = f"has run on {' and on '.join(self.adapter_ran_on)}" if self.adapter_ran_on else "has not run"
        return f"{FOLDER}/ agrees with run.py on {self.inputs} inputs. Its {backend} adapter {adapter}."


def header_text(target: str, bundle: Bundle) -> str:
    """The text of model.h. Its identifiers hold a hash of its contents, and have shorter aliases."""
    contents = bundle.model_dump_json(exclude={"vectors", "made_up"}) + target
    own = f"paritygate_{hashlib.sha256(contents.encode()).hexdigest()[:8]}"
    aliases, input_format = _prefixes(target, bundle), backend_named(bundle.backend).input_format
    return _TEMPLATES.render("model.h.j2", prefix=own, aliases=aliases, input_format=input_format, bundle=bundle)


def _prefixes(target: str, bundle: Bundle) -> list[str]:
    """The prefixes of the aliases in model.h: the target's name, and the model's with the target's."""
    short, model = (re.sub(r"\W", "_", one).lower() for one in (target, bundle.model))
    return [short, f"{model}_{short}"] if model and not short.startswith(f"{model}_") else [short]


def readme_text(
    target: str, bundle: Bundle, platform: str | None, conditions: list[str], cpp: ShippedCpp | None
) -> str:
    backend = backend_named(bundle.backend)
    set_up = _BACKEND_TEMPLATES[backend.name].render("runtime.md.j2", bundle=bundle)
    values: dict[str, object] = {
        "target": target,
        "bundle": bundle,
        "set_up": set_up,
        "platform": platform,
        "conditions": conditions,
    }
    values |= {"cpp": cpp, "cpp_option": f"-D{backend.cmake_variable}=FOLDER_OF_{backend.name.upper()}"}
    has_python = bool(bundle.runtime and bundle.runtime.package == backend.runtime_package)
    return _TEMPLATES.render("README.md.j2", **values, has_python=has_python, prefixes=_prefixes(target, bundle))


def parts_readme_text(target: str, bundle: PartsBundle) -> str:
    return _TEMPLATES.render("whole.md.j2", target=target, bundle=bundle)


_TEMPLATES = Templates(
    _HERE / "templates",
    c_string=c_string,
    c_float=lambda value: f"{float(value)!r}f",
    sizes=describe_sizes,
    values=describe_values,
)
# Each backend's runtime.md.j2 says how an application sets its runtime up as it was gated.
_BACKEND_TEMPLATES = {name: Templates(backend_named(name).templates) for name in BACKENDS}
