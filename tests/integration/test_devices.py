"""A device runs what a backend hands it, and says when it cannot."""

import math

import numpy as np
import pytest
import torch

import paritygate
from paritygate.pipeline._support.errors import Unavailable
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends import BACKENDS, backend_named
from paritygate.pipeline.backends.rknn import simulator
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.places.registry import PLACES, place_named
from paritygate.schemas.params import Tools
from paritygate.schemas.ports import Interface


def runnable(released, name):
    target = released.manifest().targets[name]
    files = [released / "artifacts/net/release" / file for file in target.files]
    ports = Interface(inputs=target.inputs, outputs=target.outputs)
    return backend_named(name).runnable(files, ports, target.runtime, target.platform)


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "log").touch()
    return Workspace(tmp_path, tmp_path / "log", Tools())


def test_every_backends_devices_exist_and_describe_themselves():
    assert {kind for name in BACKENDS for kind in backend_named(name).devices} == set(PLACES)
    assert place_named("board:A1").describe() == "the board A1"


def test_the_cpu_shares_a_long_run_out(released, workspace, monkeypatch):
    monkeypatch.setenv("PARITYGATE_THREADS", "3")
    samples, model = Samples(released / "artifacts/net/calibrate/output").stored, runnable(released, "mnn")
    with place_named("cpu").open(model, workspace) as session:
        one_by_one = [session.run(sample) for sample in samples]
        shared = list(session.run_all(samples, range(32), "Running"))
        assert len(session.copies) == 2
    np.testing.assert_equal(shared, one_by_one)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_the_simulator_gives_the_same_in_its_forks(precision, tmp_path, monkeypatch):
    monkeypatch.setenv("PARITYGATE_THREADS", "2")
    network, samples = torch.nn.Conv2d(3, 8, 3).eval(), [(one,) for one in torch.rand(40, 1, 3, 8, 8)]
    runs, calls, send = [], [], Child.send
    monkeypatch.setattr(Child, "send", lambda child, *call: calls.append(call[0]) or send(child, *call))
    for worth in math.inf, 0:
        monkeypatch.setattr(simulator, "WORTH_A_FORK", worth)
        result = paritygate.convert(
            network, samples, "rknn", precision=precision, platform="rk3588", out=tmp_path / str(worth)
        )
        assert result.passed and ("run_side_by_side" in calls) == (not worth), result
        runs.append(result.verdicts[-1].runs)
    assert runs[0] == runs[1]


def test_the_simulator_runs_no_file(released, workspace):
    with pytest.raises(Unavailable, match="needs a board"):
        place_named("simulator").open(runnable(released, "rknn"), workspace)
