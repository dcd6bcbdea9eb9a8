"""Every kind of place that settings and commands can name."""

from paritygate.pipeline.places.adb import Adb
from paritygate.pipeline.places.arm64 import Arm64
from paritygate.pipeline.places.base import Place
from paritygate.pipeline.places.board import Board
from paritygate.pipeline.places.compiled import Cpp
from paritygate.pipeline.places.cpu import Cpu
from paritygate.pipeline.places.gpu import OpenCl, Vulkan
from paritygate.pipeline.places.simulator import Simulator
from paritygate.pipeline.places.ssh import Ssh

_KINDS: list[type[Place]] = [
    Cpu,  # the first that takes a backend is its host
    Simulator,
    Arm64,
    Ssh,
    Vulkan,
    OpenCl,
    Board,
    Cpp,
    Adb,
]
PLACES = {place.kind: place for place in _KINDS}


def kind_of(name: str) -> str:
    """`board` for `board:ID`."""
    return name.partition(":")[0]


def place_named(name: str) -> Place:
    return PLACES[kind_of(name)](name)
