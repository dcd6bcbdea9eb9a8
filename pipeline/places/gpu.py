"""This computer's graphics processor. A runner that cannot get it raises an error, and never falls back to the CPU."""

from paritygate.pipeline.places.base import Place


class Vulkan(Place):
    kind = "vulkan"

    def describe(self) -> str:
        return "this computer's Vulkan device"


class OpenCl(Place):
    kind = "opencl"

    def describe(self) -> str:
        return "this computer's OpenCL device"
