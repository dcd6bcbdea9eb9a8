"""Making up inputs that a model can take, without copying any of the user's.

The samples give only their shapes and coarse statistics of the whole set: ranges, means, deviations, smoothness, and
conventions that they share, such as the padding's value. Every value then comes from a seeded generator.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, evenly, rms
from paritygate.pipeline.bundle.made_up_media import draw_audio, draw_image
from paritygate.pipeline.gate.sentinels import MASK_BELOW
from paritygate.pipeline.runtime.tensors import is_pixels
from paritygate.schemas.ports import Port

MOST_SAMPLES, FEWEST_SAMPLES, MOST_VALUES = 64, 8, 2**22  # that the statistics are taken from
MOST_STEPS, FEWEST_STEPS, STREAM_BYTES = 128, 8, 2**20  # of a made-up stream
FEW_LEVELS = 4  # an input with no more distinct values is a mask, a type or a flag
FEWEST_POOLED = 16  # values behind the mean of any one channel or feature
MOST_FEATURES = 32  # the means of a longer row would be a blend of the samples, unless each sample has many such rows
LEAST_LEVELS = 16  # of contrast and of colour in an image, even if the samples are blank or grey
SMOOTH = 0.5  # the correlation between neighbours from which values are a signal


@dataclass(frozen=True)
class _Draw:
    """What the inputs of one vector share."""

    random: np.random.Generator
    filled: float  # the share of a padded row that is not padding


_Maker = Callable[[_Draw, tuple[int, ...]], Array]


class MadeUpInputs:
    """Inputs in the form of `samples`, which are stored samples of one size. With `states`, they are streams."""

    def __init__(self, ports: Sequence[Port], samples: Sequence[Arrays], states: Collection[str] = ()) -> None:
        count = np.clip(MOST_VALUES // sum(one.size for one in samples[0].values()), FEWEST_SAMPLES, MOST_SAMPLES)
        seen = sorted(evenly(samples, int(count)), key=lambda sample: sum(one.size for one in sample.values()))
        seen = [_beginning(sample, states) for sample in seen] if states else seen
        self._types = {port.name: seen[0][port.name].dtype for port in ports}
        self._shapes = [{name: one.shape for name, one in sample.items()} for sample in seen]
        self._makers = {port.name: _maker(port, [sample[port.name] for sample in seen]) for port in ports}
        self._bounds = {} if states else {port.name: bound for port in ports if (bound := _bound(port.name, seen))}

    def make(self, number: int) -> Arrays:
        """The same number always gives the same inputs. Where the samples' lengths vary, so do theirs."""
        random = np.random.default_rng([number, 0x9A71])  # not a plain seed, which the user's own noise may have had
        shapes = self._shapes[int((0.5 + 0.382 * number) % 1 * len(self._shapes))]
        draw = _Draw(random, random.uniform(0.5, 1))
        made = {name: maker(draw, shapes[name]) for name, maker in self._makers.items()}
        for name, (other, axis, gap, is_reached) in self._bounds.items():
            greatest = shapes[other][axis] - gap
            made[name] = np.full(shapes[name], greatest) if is_reached else made[name] % (greatest + 1)
        return {
            name: np.array(one if self._types[name].kind == "f" else np.rint(one), self._types[name], order="C")
            for name, one in made.items()
        }


def _beginning(stream: Arrays, states: Collection[str]) -> Arrays:
    fed = [one for name, one in stream.items() if name not in states]
    steps = int(np.clip(STREAM_BYTES // sum(one[0].nbytes for one in fed), FEWEST_STEPS, MOST_STEPS))
    return {name: one if name in states else one[:steps] for name, one in stream.items()}


def _bound(name: str, seen: Sequence[Arrays]) -> tuple[str, int, int, bool] | None:
    """If an input counts or indexes a dynamic axis: whose it is, which, 1 for indices, and if it is its length."""
    if seen[0][name].dtype.kind != "i" or len(np.unique(np.concatenate([one[name].ravel() for one in seen]))) < 3:
        return None
    least, greatest = np.transpose([(one[name].min(), one[name].max()) for one in seen])
    for other, first in seen[0].items():
        for axis in range(first.ndim):
            lengths = np.array([one[other].shape[axis] for one in seen])
            if len(set(lengths)) > 1 and (least >= 0).all() and (greatest <= lengths).all():
                return other, axis, int((greatest < lengths).all()), bool((least == lengths).all())
    return None


def _maker(port: Port, arrays: list[Array]) -> _Maker:
    if port.noise:
        return lambda draw, shape: getattr(draw.random, str(port.noise))(size=shape)
    if is_pixels(arrays[0], port.model_dump()):
        return _of_pixels(np.concatenate([one.reshape(-1, one.shape[-1])[::7] for one in arrays]).astype(float))
    if (rate := port.sample_rate) and not port.features:
        level = _rounded_scale(rms(np.concatenate([one.ravel() for one in arrays])))
        limit = 1 if level < 1 else np.iinfo(np.int16).max
        return lambda draw, shape: np.clip(
            level * draw_audio(draw.random, int(np.prod(shape)), rate).reshape(shape), -limit, limit
        )
    values = np.concatenate([one.ravel() for one in arrays]).astype(float)
    is_whole = bool(np.all(values == np.round(values)))
    levels = np.unique(values)
    if len(levels) == 1 or (len(levels) <= FEW_LEVELS and (is_whole or levels[0] <= MASK_BELOW)):
        return _of_levels(arrays, levels)
    if is_whole and all(one.ndim and one.shape[-1] > 1 and (np.diff(one) == 1).all() for one in arrays):
        start = min(one.min() for one in arrays)
        return lambda draw, shape: np.broadcast_to(start + np.arange(shape[-1]), shape)
    signal = _Signal(port, arrays)
    is_signal = signal.is_smooth and not port.tokens and arrays[0].dtype.kind != "i"
    if is_whole and not is_signal and arrays[0].dtype != np.uint8:
        return _of_ids(arrays, int(values.min()), int(values.max()))
    return signal.make


def _rounded_scale(value: Array | float) -> Array:
    """To a power of √2."""
    return 2 ** (np.round(2 * np.log2(np.maximum(value, 1e-30))) / 2)


def _coarse(values: Array) -> tuple[Array, Array]:
    """The mean and the deviation along axis 0, with the mean rounded to half a deviation."""
    deviation = _rounded_scale(values.std(0))
    return np.round(2 * values.mean(0) / deviation) * deviation / 2, deviation


def _images(draw: _Draw, shape: tuple[int, ...]) -> Array:
    """Values from 0 to 1, with the channels last. Along any further axes, one image pans."""
    *leading, height, width, channels = shape
    image = draw_image(draw.random, height, width)
    image = image.mean(-1, keepdims=True) if channels == 1 else image[..., np.arange(channels) % 3]
    return np.stack([np.roll(image, step, 1) for step in range(int(np.prod(leading)))]).reshape(shape)


def _of_pixels(pixels: Array) -> _Maker:
    """Images with the set's brightness and contrast, and somewhat more colour. `pixels` has a column per channel."""
    gray = pixels.mean(1, keepdims=True)
    (mean, contrast), color = _coarse(gray), 1.5 * _rounded_scale(rms(pixels - gray))

    def make(draw: _Draw, shape: tuple[int, ...]) -> Array:
        images = _images(draw, shape)
        own = images.mean(-1, keepdims=True)
        parts = (own - 0.5, contrast), (images - own, color)
        return np.clip(mean + sum(one * np.maximum(to, LEAST_LEVELS) / 0.25 for one, to in parts), 0, 255)

    return make


def _of_levels(arrays: list[Array], levels: Array) -> _Maker:
    """Masks and token types are runs of one level after another. They get the usual runs, at lengths of their own."""
    tables = (one.reshape(-1, one.shape[-1] if one.ndim else 1) for one in arrays)
    rows = [row for table in tables for row in table[:: len(table) // 8 + 1]]
    patterns = Counter(tuple(row[np.append(True, row[1:] != row[:-1])].tolist()) for row in rows)
    pattern = max(patterns, key=lambda one: (len(one) > 1, patterns[one]))
    is_fixed = all(np.array_equal(one, arrays[0]) for one in arrays)
    are_runs = len(levels) == 1 or (max(map(len, patterns)) <= 3 and len(pattern) > 1)

    def make(draw: _Draw, shape: tuple[int, ...]) -> Array:
        if is_fixed:  # such as a causal mask, which is the model's and tells no sample from another
            return arrays[0]
        if not are_runs or not shape:
            return draw.random.choice(levels, shape)
        ends = np.array([0.5, 1][3 - len(pattern) :]) * _filled(draw, shape[-1])
        return np.broadcast_to(np.array(pattern)[np.searchsorted(ends, np.arange(shape[-1]), "right")], shape)

    return make


def _filled(draw: _Draw, length: int) -> int:
    return max(int(draw.filled * length), 1)


def _of_ids(arrays: list[Array], low: int, high: int) -> _Maker:
    """Any ids within the samples' range, with the start, end and padding tokens that all the samples share."""
    rows = [one.reshape(-1, one.shape[-1])[0] for one in arrays if one.ndim and one.shape[-1] > 3]
    ends = Counter(row[-1] for row in rows if row[-1] == row[-2]).most_common(1)
    pad = ends[0][0] if ends and ends[0][1] >= max(len(rows) / 4, 2) else None
    texts = [row[row != pad] for row in rows if (row != pad).any()]
    first, last = (found.pop() if len(found := {text[at] for text in texts}) == 1 else None for at in (0, -1))

    def make(draw: _Draw, shape: tuple[int, ...]) -> Array:
        ids = draw.random.integers(low, high, shape, endpoint=True)
        if rows:
            length = shape[-1] if pad is None else _filled(draw, shape[-1])
            for place, token in (0, first), (length - 1, last), (slice(length, None), pad):
                if token is not None:
                    ids[..., place] = token
        return ids

    return make


class _Signal:
    """Noise with the samples' smoothness and distribution, and their mean and deviation in each channel or feature."""

    def __init__(self, port: Port, arrays: list[Array]) -> None:
        arrays = [np.nan_to_num(np.atleast_1d(one).astype(float), posinf=0, neginf=0) for one in arrays]
        self._axis, self._mean, self._deviation = _by_feature(arrays)
        scores = [(one - self._along(self._mean, one.ndim)) / self._along(self._deviation, one.ndim) for one in arrays]
        self._correlations = [_correlation(scores, axis) for axis in range(arrays[0].ndim)]
        pooled = np.concatenate([one.ravel() for one in scores])
        self._quantiles = np.round(8 * np.quantile(pooled, np.linspace(0.005, 0.995, 33))) / 8
        low, high = min(one.min() for one in arrays), max(one.max() for one in arrays)
        steps = 2 ** np.floor(np.log2(np.maximum(np.minimum(np.abs([low, high]), high - low), 1e-30) / 16))
        self._range = np.ceil(low / steps[0]) * steps[0], np.floor(high / steps[1]) * steps[1]
        self.is_smooth = max(self._correlations) >= SMOOTH
        self._layout = port.layout if self.is_smooth and arrays[0].ndim >= 4 else None

    def _along(self, values: Array, axes: int) -> Array:
        return values.reshape([-1 if axis == self._axis else 1 for axis in range(axes)])

    def make(self, draw: _Draw, wanted: tuple[int, ...]) -> Array:
        from scipy.special import ndtr

        shape = wanted or (1,)
        if self._layout == "nchw":
            noise = (np.moveaxis(_images(draw, (*shape[:-3], *shape[-2:], shape[-3])), -1, -3) - 0.5) / 0.3
        elif self._layout:
            noise = (_images(draw, shape) - 0.5) / 0.3
        else:  # with an offset for each feature, which a model that averages over the rest still responds to
            offset = self._along(draw.random.normal(size=len(self._mean)), len(shape))
            noise = 0.95 * self._smoothed(draw.random.normal(size=shape)) + 0.3 * offset
        scores = np.interp(ndtr(noise), np.linspace(0, 1, len(self._quantiles)), self._quantiles)
        values = self._along(self._mean, len(shape)) + self._along(self._deviation, len(shape)) * scores
        return np.clip(values, *self._range).reshape(wanted)

    def _smoothed(self, noise: Array) -> Array:
        for axis, correlation in enumerate(self._correlations):
            steps = np.moveaxis(noise, axis, 0)
            for at in range(1, len(steps)) if correlation else ():
                steps[at] = correlation * steps[at - 1] + np.sqrt(1 - correlation**2) * steps[at]
        return noise


def _by_feature(arrays: list[Array]) -> tuple[int | None, Array, Array]:
    """The axis along which the values differ most in level or scale, with the coarse statistics of each place on it."""
    pooled = np.concatenate([one.ravel() for one in arrays])[:, None]
    found: tuple[int | None, Array, Array] = (None, *_coarse(pooled))
    most = 0.0
    for axis, length in enumerate(arrays[0].shape):
        if any(one.shape[axis] != length for one in arrays) or length == 1:
            continue
        table = np.concatenate([np.moveaxis(one, axis, -1).reshape(-1, length) for one in arrays])
        is_a_blend = len(table) < FEWEST_POOLED * len(arrays) and length > MOST_FEATURES
        if is_a_blend or (len(table) < FEWEST_POOLED and length > FEWEST_POOLED) or not table.std(0).any():
            continue
        gain = float(np.mean(np.log(pooled.std() / np.maximum(table.std(0), 1e-3 * pooled.std()))))
        if gain > max(most, 1 / np.sqrt(len(table))):
            found, most = (axis, *_coarse(table)), gain
    return found


def _correlation(scores: list[Array], axis: int) -> float:
    """Between neighbours along an axis, to the nearest tenth."""
    rows = [np.moveaxis(one, axis, 0) for one in scores if one.shape[axis] > 1]
    power = sum(np.sum(one[1:] ** 2) for one in rows)
    return float(np.clip(np.round(sum(np.sum(one[1:] * one[:-1]) for one in rows) / (power or 1), 1), 0, 0.9))
