"""This computer's graphics processor. A runner that cannot get it raises an error, and never falls back to the CPU."""

from paritygate.pipeline.devices.base import Device


class Vulkan(Device):
    kind = "vulkan"

    def describe(self) -> str:
        return "this computer's Vulkan device"


class OpenCl(Device):
    kind = "opencl"

    def describe(self) -> str:
        return "this computer's OpenCL device"
