"""The page in a real browser, the summary, JUnit and the plots."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from paritygate.pipeline._support.errors import GateError
from tests import faults
from tests.project import targets

HOSTILE = '<img src=x onerror="document.title=1">]]>'


def rendered(page, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("Chromium is not installed; .ci/run installs it")
    offline = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [browser, "--headless", "--no-sandbox", f"--user-data-dir={tmp_path / 'browser'}", *offline]
    return subprocess.run([*command, "--dump-dom", page.as_uri()], capture_output=True, text=True, check=True).stdout


def test_a_passing_report(built, tmp_path):
    (built / "artifacts/report.html").unlink()
    built.cli("report").ok()
    page = rendered(built / "artifacts/report.html", tmp_path)
    assert "every gate passed" in page and "simulator" in page and "data:image/jpeg" in page and "<svg" in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert len(ElementTree.parse(built / "artifacts/junit.xml").findall(".//testcase")) == 5
    assert "| rknn | ✓ passed | fp16 |" in (built / "artifacts/summary.md").read_text()
    plots = json.loads(built.run("dvc", "plots", "show", "--json").ok().out)
    assert "artifacts/net/targets/mnn/errors.csv" in plots["data"]


def test_a_failing_report_keeps_hostile_names_as_text(project, tmp_path):
    project.create("Classifier", targets("mnn", "ncnn"), outputs={HOSTILE: {"kind": "classes"}})
    for photo in (project / "photos").iterdir():
        photo.rename(photo.with_stem(f"{photo.stem}<script>\x1b"))
    project.export()
    with faults.miscompile(faults.change_weights("Conv", 1, faults.mirrored)), pytest.raises(GateError):
        project.target("mnn")
    page = rendered(project / "artifacts/report.html", tmp_path)
    assert "first wrong: " in page and "Cause: operator" in page and "<title>paritygate report</title>" in page
    assert "<script" not in page and "<img src=x" not in page and "&lt;script&gt;" in page
    junit = ElementTree.parse(project / "artifacts/junit.xml")
    assert junit.find(".//failure").get("type") == "operator" and len(junit.findall(".//skipped")) == 1
    summary = MarkdownIt().render((project / "artifacts/summary.md").read_text())
    assert "<script" not in summary and "<img" not in summary and "&lt;img src=x" in summary
