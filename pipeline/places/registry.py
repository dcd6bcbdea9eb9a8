"""Every kind of device, by the name that settings and commands use."""

from paritygate.pipeline.places.arm64 import Arm64
from paritygate.pipeline.places.base import Place
from paritygate.pipeline.places.board import Board
from paritygate.pipeline.places.cpu import Cpu
from paritygate.pipeline.places.gpu import OpenCl, Vulkan
from paritygate.pipeline.places.simulator import Simulator
from paritygate.pipeline.places.ssh import Ssh

PLACES: dict[str, type[Place]] = {device.kind: device for device in (Cpu, Arm64, Ssh, Vulkan, OpenCl, Simulator, Board)}


def kind_of(name: str) -> str:
    """`board` for `board:ID`."""
    return name.partition(":")[0]


def place_named(name: str) -> Place:
    return PLACES[kind_of(name)](name)
