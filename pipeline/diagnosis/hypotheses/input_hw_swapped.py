"""Height and width are swapped."""

from collections.abc import Iterator

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.diagnosis.case import Case, on_input
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.pipeline.diagnosis.rearranged import try_changes


def test(case: Case) -> Iterator[Finding]:
    for port in case.images:
        changes = [on_input(port, _transposed), on_input(port, _read_as_transposed)]
        message = f'Input "{port.name}" is taken with its height and width swapped.'
        fix = "Check the order of sizes: PyTorch writes height first, ncnn and OpenCV width first."
        yield from try_changes(case, changes, "input_hw_swapped", message, fix)


def _transposed(image: Array) -> Array:
    return image.swapaxes(2, 3).reshape(image.shape)


def _read_as_transposed(image: Array) -> Array:
    batch, channels, height, width = image.shape
    return image.reshape(batch, channels, width, height).swapaxes(2, 3)
