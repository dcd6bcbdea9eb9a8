"""Inputs on which a rewritten graph is most likely to differ from the original."""

import numpy as np

from paritygate.pipeline.passes.registry import all_passes

NUMBERS = [0, 0, 1, -1, 0.1, -0.5, 0.3, 2, -2, 3, 20, -20]
EXAMPLES = {
    f"{name}-{n}": (name, one, example) for name, one in all_passes().items() for n, example in enumerate(one.examples)
}


def draw(example, seed, awkward=True):
    """Zeros, ties, negatives and infinities; the first and last index; and now and then a whole row of one value."""
    random, inputs = np.random.default_rng(seed), {}
    for value in example.model().graph.inputs:
        shape, dtype = [one if isinstance(one, int) else 1 + seed % 7 for one in value.shape], value.dtype.numpy()
        if dtype.kind == "f":
            special = NUMBERS + ([] if seed % 2 else [*example.infinities, *example.infinities[-1:]])
            array = np.where(
                random.random(shape) < 0.7 * awkward, random.choice(special, shape), random.normal(size=shape)
            )
        else:
            array = random.choice([0, 1] if dtype.kind == "b" else example.integers, shape)
        if awkward and seed % 3 == 0:
            array[..., 0, :] = array.min() if seed % 4 < 2 else array.max()
        inputs[value.name] = array.astype(dtype)
    return inputs


def assert_same_meaning(expected, got, inputs, tolerance=1e-4):
    """Where the original gives NaN, anything goes."""
    for name, wanted in expected.items():
        assert got[name].shape == wanted.shape
        defined = ~np.isnan(wanted.astype(float))
        np.testing.assert_allclose(
            got[name].astype(float)[defined], wanted.astype(float)[defined], tolerance, tolerance, err_msg=str(inputs)
        )
