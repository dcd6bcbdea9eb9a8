"""Every form of checkpoint gives the clean file's outputs, or a refusal that names the cause."""

import argparse
import os
import sys

import pytest
import torch
from safetensors.torch import save_file

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.model.checkpoints.load import load_module
from paritygate.schemas.jobs import ExportJob
from tests.project import trained

IMAGE = torch.linspace(-2, 2, 3 * 32 * 32).reshape(1, 3, 32, 32)
BUILD = {"build": "tests.models:Classifier"}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "path_hooks", list(sys.path_hooks))

    def loading(**settings):
        job = {"model": "net", "tools": {}, "checkpoint": "net.pt", "build": None, "build_args": {}, "prepare": None}
        job |= {"code": [], "env": {}, "weights_key": None, "trust_pickle": False, "outputs": [], "export": {}}
        return load_module(ExportJob.model_validate(job | settings))

    return loading


def prefixed(prefix, network):
    return {prefix + name: tensor for name, tensor in network.state_dict().items()}


def saving(make):
    return lambda network: torch.save(make(network), "net.pt")


def lightning(network):
    return {"state_dict": prefixed("model.", network), "hyper_parameters": argparse.Namespace(rate=0.1), "epoch": 3}


def with_ema(network):
    return {"model": {name: one * 0 for name, one in network.state_dict().items()}, "ema": network.state_dict()}


def exported(network):
    with open("net.pt", "wb") as file:
        torch.export.save(torch.export.export(network, (IMAGE,)), file)


FORMS = {
    "plain": (saving(lambda net: net.state_dict()), BUILD),
    "data parallel": (saving(lambda net: {"net": prefixed("module.", net), "loss": torch.tensor(1.0)}), BUILD),
    "compiled": (saving(lambda net: {"model": prefixed("_orig_mod.", net)}), BUILD),
    "lightning": (saving(lightning), BUILD),
    "chosen ema": (saving(with_ema), BUILD | {"weights_key": "ema"}),
    "legacy": (lambda net: torch.save(net.state_dict(), "net.pt", _use_new_zipfile_serialization=False), BUILD),
    "safetensors": (lambda net: save_file(net.state_dict(), "net.pt"), BUILD),
    "torchscript": (lambda net: torch.jit.trace(net, IMAGE).save("net.pt"), {}),
    "pt2": (exported, {}),
    "pickled": (saving(torch.nn.DataParallel), {"trust_pickle": True}),
    "ultralytics": (saving(lambda net: {"model": None, "ema": net.half()}), {"trust_pickle": True}),
    "half": (saving(lambda net: net.half().state_dict()), BUILD),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_outputs(load, form):
    network = trained("Classifier").half().float()
    expected = network(IMAGE)
    save, settings = FORMS[form]
    save(network)
    torch.testing.assert_close(load(**settings)(IMAGE), expected)


def without_head(network):
    return {name: one for name, one in network.state_dict().items() if name != "head.bias"}


def writing(data):
    return lambda _: open("net.pt", "wb").write(data)


REFUSED = {
    "weights_key.*model, ema": (saving(with_ema), BUILD),
    r"head\.weight.*10.*4": (saving(lambda net: net.state_dict()), BUILD | {"build_args": {"classes": 4}}),
    r"head\.bias": (saving(without_head), BUILD),
    r"extra\.weight": (saving(lambda net: net.state_dict() | {"extra.weight": torch.ones(2)}), BUILD),
    "lone tensor": (saving(lambda _: torch.ones(3)), BUILD),
    "only weights.*build": (saving(lambda net: net.state_dict()), {}),
    r"tests\.models\.Classifier.*trust_pickle": (saving(lambda net: net), {}),
    "git lfs pull": (writing(b"version https://git-lfs.github.com/spec/v1\n"), BUILD),
    "cut short": (writing(b"PK\x03\x04 and no more"), BUILD),
    "empty": (writing(b""), BUILD),
}


@pytest.mark.parametrize("message", REFUSED)
def test_an_ambiguous_or_partial_file_is_refused(load, message):
    save, settings = REFUSED[message]
    save(trained("Classifier"))
    with pytest.raises(UserError, match=f"(?s){message}"):
        load(**settings)


def test_pickled_code_does_not_run_without_trust(load, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    torch.save({"state_dict": trained("Classifier").state_dict(), "hook": Payload()}, "net.pt")
    load(**BUILD)
    assert not (tmp_path / "ran").exists()
