"""This computer's graphics processor. A runner that cannot get it raises an error, and never falls back to the CPU."""

from paritygate.pipeline.places.base import Place, Processor


class Vulkan(Place):
    kind = "vulkan"
    processors = (Processor.VULKAN,)

    def describe(self) -> str:
        return "this computer's Vulkan device"


class OpenCl(Place):
    kind = "opencl"
    processors = (Processor.OPENCL,)

    def describe(self) -> str:
        return "this computer's OpenCL device"
