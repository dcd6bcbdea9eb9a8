"""From a model's `inputs` to ports: the layout, and the one recipe as constants for 0-255 pixels."""

from collections.abc import Mapping
from pathlib import Path

from paritygate.pipeline._support.pretrained import FEATURES, default_prompt
from paritygate.pipeline.runtime import lengths
from paritygate.schemas.jobs import CalibrateJob
from paritygate.schemas.params import App, Input, Layout, Preprocess
from paritygate.schemas.ports import Interface, Pixels, Port, Resize

_CHANNEL_COUNTS = (1, 3, 4)


def layout_of(settings: Input) -> Layout | None:
    """The stated layout of a four-axis input, or else the one that its shape suggests. None for any other input."""
    if len(settings.shape) != 4:
        return None
    channels_last = settings.shape[3] in _CHANNEL_COUNTS and settings.shape[1] not in _CHANNEL_COUNTS
    return settings.layout or ("nhwc" if channels_last else "nchw")


def channels_of(settings: Input) -> int | str:
    return settings.shape[3 if layout_of(settings) == "nhwc" else 1]


def per_channel(values: list[float] | float, channels: int) -> list[float]:
    listed = values if isinstance(values, list) else [values]
    return listed * channels if len(listed) == 1 else listed


def is_dynamic(port: Port) -> bool:
    return any(isinstance(length, str) for length in port.shape)


def input_ports(job: CalibrateJob) -> list[Port]:
    """The job's inputs, each with what it takes from the tokenizer or from an audio file."""
    ports = [input_port(name, settings) for name, settings in job.inputs.items()]
    for port, settings in zip(ports, job.inputs.values(), strict=True):
        name, is_computed = port.name.lower(), settings.preprocess or (job.features and port.name in FEATURES)
        port.sample_rate = None if is_computed else settings.sample_rate
        if job.features and port.name in FEATURES and not settings.preprocess and not job.state:
            from paritygate.pipeline.data.features import feature_recipe

            port.sample_rate, port.features = feature_recipe(Path(job.features)) or (None, None)
        takes_numbers = port.dtype.startswith("int") or "mask" in name
        if job.tokenizer and len(port.shape) == 2 and takes_numbers and not is_computed and port.name not in job.state:
            is_types = "type" in name or "segment" in name
            port.tokens = "attention_mask" if "mask" in name else "type_ids" if is_types else "ids"
            port.tokens = None if "position" in name else port.tokens
            port.prompt = default_prompt(Path(job.encoder)) if job.encoder and port.tokens else None
    return ports


def input_port(name: str, settings: Input) -> Port:
    """The port for an input's settings, with its recipe as `(pixel - mean) * norm` on 0-255 pixels."""
    port = Port(name=name, runtime_name=name, shape=settings.shape, dtype=settings.dtype, layout=layout_of(settings))
    if isinstance(recipe := settings.preprocess, Preprocess):
        channels = int(channels_of(settings))
        port.pixels = Pixels(
            color="gray" if channels == 1 else recipe.color,
            mean=[float(f"{mean * recipe.divide:.9g}") for mean in per_channel(recipe.mean, channels)],
            norm=[float(f"{1 / (std * recipe.divide):.9g}") for std in per_channel(recipe.std, channels)],
            resize=Resize(mode=recipe.resize, **recipe.model_dump(include=set(Resize.model_fields))),
        )
    return port


def sized(shape: list[int | str], size: Mapping[str, int]) -> list[int]:
    """The shape with each named dimension replaced by its length."""
    return [size[length] if isinstance(length, str) else length for length in shape]


def describe_size(size: Mapping[str, int]) -> str | None:
    return lengths.describe_size(size) or None


def as_application(interface: Interface, app: Mapping[str, App]) -> Interface:
    """The ports with the colour order and constants that `app` states, in the place of the derived ones."""
    result = interface.model_copy(deep=True)
    for port in result.inputs:
        if port.pixels and (own := app.get(port.name)):
            channels = len(port.pixels.mean)
            port.pixels.color = own.color if channels > 1 else "gray"
            if not port.pixels.built_in:
                port.pixels.mean, port.pixels.norm = per_channel(own.mean, channels), per_channel(own.norm, channels)
    return result
