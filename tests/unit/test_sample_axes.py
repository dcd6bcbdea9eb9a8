"""Whether the first axis of a sample is the batch or a channel."""

import numpy as np
import pytest
import torch
from torch import nn

from paritygate import UserError
from paritygate.pipeline._support.process.workspace import outside_workspace
from paritygate.pipeline.data.decode import with_batch_axis
from paritygate.pipeline.model.in_memory import Snapshot
from paritygate.pipeline.project.starter import starting_params
from paritygate.pipeline.standalone.batch_axis import checkpoint_parameters
from paritygate.pipeline.standalone.samples import settle_samples


def given(form, shape, folder):
    stack = torch.randn(4, *shape, generator=torch.Generator().manual_seed(0))
    np.save(folder / "stack.npy", stack)
    (folder / "files").mkdir()
    for at, one in enumerate(stack):
        np.save(folder / f"files/{at}.npy", one)
    return {"tensor": stack, "list": list(stack)}.get(form, folder / form)


def settled(parameters, samples, folder):
    settle_samples(settings := {"calibration": samples}, parameters, folder)
    return next(iter(settings["inputs"].values()))["shape"]


def with_softmax(layer):
    return Snapshot(nn.Sequential(layer, nn.Softmax(1))).parameters


@pytest.mark.parametrize("form", ["stack.npy", "files", "tensor"])
@pytest.mark.parametrize(
    ("layer", "shape", "expected"),
    [
        (nn.Conv2d(1, 4, 3), (1, 8, 8), [1, 1, 8, 8]),
        (nn.Conv2d(1, 4, 3), (8, 8), [1, 1, 8, 8]),
        (nn.Conv2d(1, 4, 3), (1, 1, 8, 8), [1, 1, 8, 8]),
        (nn.Conv1d(1, 4, 3), (1, 8), [1, 1, 8]),
        (nn.Conv1d(8, 4, 3), (1, 8, 8), [1, 8, 8]),
        (nn.Conv3d(1, 4, 3), (1, 4, 4, 4), [1, 1, 4, 4, 4]),
        (nn.Linear(8, 4), (1, 8), [1, 8]),
    ],
)
def test_the_model_shows_which_axis_is_the_batch(form, layer, shape, expected, tmp_path):
    assert settled(with_softmax(layer), given(form, shape, tmp_path), tmp_path) == expected
    assert list(with_batch_axis(np.zeros(shape), expected).shape) == expected


@pytest.mark.parametrize(("form", "layer"), [("stack.npy", nn.AvgPool2d(2)), ("list", nn.Conv2d(1, 4, 3))])
def test_two_readings_that_give_two_functions_are_asked_about(form, layer, tmp_path):
    with pytest.raises(UserError, match=r"State the shape: .*\[1, 1, 8, 8\]"):
        settled(with_softmax(layer), given(form, (1, 8, 8), tmp_path), tmp_path)


def test_a_checkpoint_is_asked_too_and_init_asks_the_user(tmp_path):
    torch.save(nn.Conv1d(1, 4, 3).state_dict(), path := tmp_path / "net.pt")
    keywords = {"build": "torch.nn:Conv1d", "build_args": {"in_channels": 1, "out_channels": 4, "kernel_size": 3}}
    samples = given("stack.npy", (1, 8), tmp_path)
    with outside_workspace("test") as workspace:
        assert settled(checkpoint_parameters(path, keywords, workspace), samples, tmp_path) == [1, 1, 8]
    assert "shape: FILL_IN  # [1, 1, 8] if" in starting_params(path, samples)
