"""A place that is added as docs/architecture.md says: one class, and one line in the registry."""

import paritygate
from paritygate.pipeline.places.base import Place
from paritygate.pipeline.places.registry import PLACES
from tests.project import targets


class Toy(Place):
    """This computer, where `toy:dim` is a device that halves the input."""

    kind = "toy"

    def describe(self):
        return "the toy"

    def open(self, model, workspace):
        session = super().open(model, workspace)
        if self.address == "dim":
            dimmed = session.interface.model_copy(deep=True)
            dimmed.inputs[0].pixels.norm = [one / 2 for one in dimmed.inputs[0].pixels.norm]
            session.rebind(dimmed)
        return session


def test_a_new_place_gates_blocks_and_verifies(project, monkeypatch):
    monkeypatch.setitem(PLACES, Toy.kind, Toy)
    manifest = project.create("Classifier", targets("ncnn", devices=["toy"])).release()
    assert "toy" in [run.ran_on for run in manifest.targets["ncnn"].gate.runs]
    assert paritygate.verify(project / "artifacts/net/release", target="ncnn", device="toy", current=False).passed

    with project.params() as params:
        params["targets"]["ncnn"]["devices"] = ["toy:dim"]
    project.stage("plan")
    assert [run.ran_on for run in project.blocked("ncnn").runs if not run.passed] == ["toy"]
