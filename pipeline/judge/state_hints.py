"""Noticing a model that its application may run in a loop, though it has no `state`."""

import difflib
import re
from collections.abc import Iterator

from paritygate.pipeline.model.exported import Exported
from paritygate.schemas.ports import Port

ALIKE = 0.6  # of two names


def state_hints(model: Exported) -> Iterator[str]:
    """A warning for a model with no `state` whose outputs could be fed back to its inputs."""
    interface, pairs = model.record.interface, dict[str, str]()
    if model.job.state or model.is_part:
        return
    inputs = [port for port in interface.inputs if not (port.pixels or port.tokens or port.noise or port.sample_rate)]
    candidates = [(one, other) for one in inputs[::-1] for other in interface.outputs[::-1] if _could_feed(other, one)]
    for port, output in sorted(candidates, key=lambda pair: -_likeness(*pair)):
        are_further = port is not interface.inputs[0] and len(interface.outputs) > 1
        is_free = port.name not in pairs and output.name not in pairs.values()
        if is_free and len(pairs) + 1 < len(interface.inputs) and (are_further or _likeness(port, output)):
            pairs[port.name] = output.name
    if pairs:
        setting = ", ".join(f"{port.name}: {pairs[port.name]}" for port in inputs if port.name in pairs)
        yield (
            "Some outputs have the shapes of inputs. If your application feeds them back, only single steps were "
            f"gated, and the model may still drift. Set `state: {{{setting}}}`, and give whole streams as samples."
        )


def _could_feed(output: Port, port: Port) -> bool:
    own, wanted = ([length if isinstance(length, int) else 0 for length in one.shape] for one in (output, port))
    return own == wanted and output.dtype == port.dtype


def _likeness(port: Port, output: Port) -> float:
    """How much of the input's name is in the output's, or 0 if that is too little to mean anything."""
    own, other = (
        re.sub(r"(?i)in(put)?|out(put)?|new|next|prev|past|present|[\W_]", "", one.name) for one in (port, output)
    )
    ratio = difflib.SequenceMatcher(None, own, other).ratio() if own and other else 0.0
    return ratio if ratio > ALIKE else 0.0
