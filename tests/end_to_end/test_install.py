"""As a newcomer meets it: `init`, `check`, the help, and a wheel outside the checkout."""

import shutil
import subprocess
import sys

import torch

from tests.project import ENVIRONMENT, ROOT, targets, trained


def test_init_marks_what_it_cannot_know(project):
    project.create("Classifier", targets("mnn"))
    (project / "params.yaml").unlink()
    weights = trained("Classifier").state_dict()
    torch.save({"model": weights, "ema": weights}, project / "best.pt")
    project.cli("init", "best.pt", "--calibration", "photos").ok()
    result = project.cli("check")
    assert result.code == 2 and "models.best.weights_key: replace FILL_IN" in result.err

    text = (project / "params.yaml").read_text()
    assert "the file holds several: model, ema" in text
    for value in "ema", "model.py:Classifier", "32", "32", "0.5", "0.5":
        text = text.replace("FILL_IN", value, 1)
    (project / "params.yaml").write_text(text)
    assert "✓ best: 32 samples" in project.cli("check").ok().out
    assert project.cli("init", "--example").code == 2 and (project / "params.yaml").read_text() == text


def test_a_wheel_releases_the_example_outside_the_checkout(project, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "artifacts", "*.egg-info", "__editable__*"))
    install = ["uv", "pip", "install", "--quiet", "--python", sys.executable, "--no-deps", "--no-build-isolation"]
    subprocess.run([*install, "--offline", "--target", site, source], env=ENVIRONMENT, check=True)
    shutil.rmtree(source)
    assert (site / "paritygate/__init__.py").exists() and (site / "paritygate/py.typed").exists()
    for folder in "schemas", "pipeline", "stages", "cli":
        files = [file for file in (ROOT / folder).rglob("*") if file.is_file() and file.suffix != ".pyc"]
        assert [file for file in files if not (site / "paritygate" / file.relative_to(ROOT)).exists()] == []

    env = {"PYTHONPATH": str(site), "PATH": f"{site / 'bin'}:{ENVIRONMENT['PATH']}"}
    project.cli("init", "--example", env=env).ok()
    assert "Released resnet18" in project.repro(env=env).ok().out
    project.cli("verify", "artifacts/resnet18/release", "--current", env=env).ok()
