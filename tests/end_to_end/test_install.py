"""As a newcomer meets it: `init`, `check` and the example."""

import torch

from tests.project import targets, trained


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


def test_the_example_makes_its_inputs_and_passes_the_export_gate(project):
    project.cli("init", "--example").ok()
    assert "✓ resnet18 export" in project.repro("gate_export@resnet18").ok().out
