"""Every kind of device, by the name that settings and commands use."""

from paritygate.pipeline.devices.arm64 import Arm64
from paritygate.pipeline.devices.base import Device
from paritygate.pipeline.devices.board import Board
from paritygate.pipeline.devices.cpu import Cpu
from paritygate.pipeline.devices.gpu import OpenCl, Vulkan
from paritygate.pipeline.devices.simulator import Simulator
from paritygate.pipeline.devices.ssh import Ssh

DEVICES: dict[str, type[Device]] = {
    device.kind: device for device in (Cpu, Arm64, Ssh, Vulkan, OpenCl, Simulator, Board)
}


def kind_of(name: str) -> str:
    """`board` for `board:ID`."""
    return name.partition(":")[0]


def device_named(name: str) -> Device:
    return DEVICES[kind_of(name)](name)
