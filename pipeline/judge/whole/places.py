"""The passes of the whole that need nothing but this computer."""

from collections.abc import Mapping, Sequence

from paritygate.pipeline.convert.built import Built
from paritygate.pipeline.judge.whole.base import Plan
from paritygate.schemas.limits import Limits
from paritygate.schemas.verdict import Role


def on_the_host(networks: Mapping[str, Built], indices: Sequence[int], limits: Limits) -> Plan:
    return Plan("model", {name: one.open for name, one in networks.items()}, indices, limits)


def on_the_screen(networks: Mapping[str, Built], indices: Sequence[int], limits: Limits) -> Plan | None:
    """With each network rounded to fp16 that a phone computes so. None if there is no such network."""
    if not (screened := [name for name, one in networks.items() if one.converted.is_fp16_on_arm]):
        return None
    openers = {name: one.open_screen if name in screened else one.open for name, one in networks.items()}
    return Plan(Role.SCREEN, openers, indices, limits)
