"""Importing this module prepares all that the stages need, once, in the warm process from which they are forked."""

import os
import pkgutil
from importlib import import_module

from paritygate import schemas
from paritygate.pipeline._support.templates import compile_templates
from paritygate.schemas._base import Schema
from paritygate.stages._running import KEYED_STAGES

_OF_BACKENDS = ["ncnn.pnnx", "ncnn.int8", "mnn.convert", "mnn.half", "rknn.convert"]
_MODULES = [
    *(f"paritygate.stages.{stage}" for stage in KEYED_STAGES),
    *(f"paritygate.pipeline.backends.{module}" for module in _OF_BACKENDS),
    *(f"{schemas.__name__}.{module.name}" for module in pkgutil.iter_modules(schemas.__path__)),
    *("filelock", "PIL.Image", "PIL.JpegImagePlugin", "cv2", "scipy.special"),
]


def _import_all() -> None:
    variables = dict(os.environ)
    for name in _MODULES:
        import_module(name)
    os.environ.clear()  # OpenCV adds to LD_LIBRARY_PATH, which every child would inherit
    os.environ.update(variables)


def _build_validators(schema: type[Schema]) -> None:
    schema.model_rebuild()
    for subclass in schema.__subclasses__():
        _build_validators(subclass)


_import_all()
_build_validators(Schema)
compile_templates()
