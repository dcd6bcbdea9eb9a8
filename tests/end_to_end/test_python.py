"""`paritygate.convert` and `verify`, as a training script or a notebook uses them."""

import contextlib
import importlib.util
import os
import re
import sys
import textwrap

import platformdirs
import pytest
import torch
from torch import nn

import paritygate
from tests import models
from tests.project import ROOT, image_input, trained

ROWS = list(torch.randn(12, 1, 4, generator=torch.Generator().manual_seed(0)))


def files_in(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_the_readmes_example(project, tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert len(list(filter(None, example.splitlines()))) == 5
    (home := tmp_path / "home").mkdir()
    env = {"HOME": str(home), "TMPDIR": str(home), "XDG_CACHE_HOME": platformdirs.user_cache_dir()}  # the emulator's
    printed = project.run(sys.executable, "-c", example, env=env).ok().out
    assert "✓ Released" in printed and os.listdir(project.folder) == ["release"] and not files_in(home)
    assert paritygate.verify(project / "release").targets["ncnn"].status == "passed"


def test_a_class_of_main_in_the_middle_of_training(project):
    program = """
        import torch, paritygate
        from torch import nn
        GAIN = 3
        def squash(x):
            return (GAIN * x).tanh()
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.line, self.norm = nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)), nn.BatchNorm1d(4)
            def forward(self, x, scale):
                self.last = self.norm(self.line(x))
                return {"y": squash(nn.functional.dropout(self.last, 0.5, self.training)) * scale}
        net = Net()
        net(torch.randn(8, 4), 1).get("y").sum().backward()
        before, random = {name: one.clone() for name, one in net.state_dict().items()}, torch.get_rng_state()
        samples = ({"scale": torch.full((1, 1), n + 1.0), "x": torch.full((1, 4), n / 20)} for n in range(20))
        result = paritygate.convert(nn.DataParallel(net), samples, backend="mnn", out="models/net")
        assert result.passed and result.manifest.onnx.outputs[0].name == "y", result
        assert net.training and net.line.weight.requires_grad and torch.equal(random, torch.get_rng_state())
        assert all(torch.equal(one, before[name]) for name, one in net.state_dict().items())
    """
    project.run(sys.executable, "-c", textwrap.dedent(program)).ok()


def test_it_gives_the_files_that_the_pipeline_gives(released, tmp_path):
    chosen = {name: {"backend": name} for name in ("ncnn", "mnn")}
    settings = {"name": "net", "inputs": image_input(), "outputs": {"logits": {"kind": "classes"}}, "targets": chosen}
    settings["emulate"] = False  # as in the project
    with contextlib.chdir(released.folder):
        results = [paritygate.convert(trained("Classifier"), "photos", out=tmp_path / out, **settings) for out in "ab"]
    made, piped = files_in(tmp_path / "a"), released.released()
    assert made == files_in(tmp_path / "b")
    assert [name for name in made if made[name] != piped[name]] == [name for name in made if "/" not in name]
    assert results[0].manifest.targets["mnn"].gate == released.manifest().targets["mnn"].gate
    assert "data:image/jpeg" in results[0].report and "srcdoc=" in results[0]._repr_html_()
    assert str(tmp_path).encode() not in made["manifest.json"]


def test_a_failure_is_a_result_and_the_earlier_release_stays(tmp_path):
    assert paritygate.convert(nn.Linear(4, 3), ROWS, "mnn", out=tmp_path)
    earlier = files_in(tmp_path)
    result = paritygate.convert(nn.Linear(4, 3), ROWS, "mnn", out=tmp_path, gate={"max_error": 1e-9})
    assert not result and result.release is None and result.causes[0].kind == "quantization"
    assert "✗ mnn" in str(result) and "blocked" in result.report and files_in(tmp_path) == earlier
    with pytest.raises(paritygate.ToolError, match=r"(?s)no support for .*TopK") as raised:
        paritygate.convert(models.Sorting(), [row[None] for row in ROWS], out=tmp_path, route="simplified")
    assert "Log:" not in str(raised.value) and files_in(tmp_path) == earlier

    assert paritygate.convert(torch.jit.script(nn.Linear(4, 3)), ROWS, "ncnn", out=tmp_path)
    assert paritygate.verify(tmp_path) and not (tmp_path / "mnn").exists()
    (tmp_path / "ncnn/model.bin").write_bytes(b"")
    changed = paritygate.verify(tmp_path)
    assert not changed.passed and "model.bin has changed" in str(changed) and "model.bin has changed" in changed.report


def test_code_that_was_patched_in_this_process_is_not_exported_unpatched(tmp_path, monkeypatch):
    monkeypatch.setattr(nn.Tanh, "forward", lambda self, values: values.sigmoid())
    with pytest.raises(paritygate.UserError, match="other outputs in a new process"):
        paritygate.convert(nn.Sequential(nn.Linear(4, 3), nn.Tanh()), ROWS, out=tmp_path)


def test_a_class_from_a_file_that_was_loaded_by_its_path(tmp_path, monkeypatch):
    (file := tmp_path / "net.py").write_text("import torch\nclass Net(torch.nn.Linear): pass")
    spec = importlib.util.spec_from_file_location("loaded_by_path", file)
    monkeypatch.setitem(sys.modules, spec.name, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    assert paritygate.convert(module.Net(4, 3), ROWS, "mnn", out=tmp_path / "release").passed
