"""What earlier versions wrote still opens, verifies and rebuilds.

fixtures/format-1.tar.gz is a project and its release as commit b8a4a99 wrote them, for a network of 67 made-up numbers.
It is an archive so that neither DVC nor a formatter touches it. Never make it again with a later version.
"""

import json
import shutil

import pytest

from paritygate.pipeline.project.settings.load import load_params
from paritygate.schemas import Manifest, Verdict
from tests.project import ROOT

RELEASE = "artifacts/net/release"


@pytest.fixture
def stored(project):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-1.tar.gz", project.folder, filter="data")
    return project


def test_format_1_opens_whole(stored):
    verdicts = list((stored / "artifacts").rglob("verdict.json"))
    assert len(verdicts) == 4
    for schema, file in [(Manifest, stored / RELEASE / "manifest.json"), *((Verdict, one) for one in verdicts)]:
        opened = schema.model_validate_json(file.read_bytes())
        assert opened.model_dump(mode="json", exclude_unset=True) == json.loads(file.read_bytes())
    assert load_params(stored / "params.yaml").targets["mnn"].gate.outputs["logits"].max_error == 0.0004


def test_a_format_1_release_verifies(stored):
    report = json.loads(stored.cli("verify", RELEASE, "--json").ok().out)
    assert {name: one["status"] for name, one in report["targets"].items()} == {"ncnn": "passed", "mnn": "passed"}
    stored.cli("verify", RELEASE, "--device", "arm64").ok()


def test_a_format_1_project_rebuilds_with_its_own_pipeline(stored):
    pipeline, before = (stored / "dvc.yaml").read_bytes(), stored.manifest()
    shutil.copytree(stored / RELEASE, stored / "earlier")
    assert "release@net" in stored.repro().ok().stages
    stored.cli("verify", RELEASE, "--current").ok()
    assert "paritygate: 0.2.0 → " in stored.cli("diff", "earlier", RELEASE).ok().out
    after = stored.manifest()
    assert (after.checkpoint_sha256, after.calibration_sha256) == (before.checkpoint_sha256, before.calibration_sha256)
    assert after.targets.keys() == before.targets.keys() and (stored / "dvc.yaml").read_bytes() == pipeline
    assert stored.repro().ok().stages == {"plan"}
