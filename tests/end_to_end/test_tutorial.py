"""Follows docs/tutorial.md, with paritygate installed from a wheel outside the checkout.

The page's blocks are read in turn. One that follows "save this as `NAME`:" is written to that file, a `diff` is applied
to params.yaml, `sh` is run, `cpp` is compiled,
and each line of `text` must have been printed by the commands before it.
"""

import re
import shutil
import subprocess
import sys

import pytest

from tests.project import ENVIRONMENT, ROOT

BLOCK = re.compile(r"(?:[Ss]ave this as `(?P<file>\S+)`:\s+)?```(?P<language>\w+)\n(?P<body>.*?)```", re.DOTALL)
MEASURED = re.compile(r"(?:(?<=error )|(?<=^  ))-?\d+\.\d+(?:e-\d+)?")  # these depend on the CPU


@pytest.fixture
def installed(tmp_path):
    """The environment in which commands find the wheel, and not the checkout."""
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "artifacts", "*.egg-info", "__editable__*"))
    install = ["uv", "pip", "install", "--quiet", "--python", sys.executable, "--no-deps", "--no-build-isolation"]
    subprocess.run([*install, "--offline", "--target", site, source], env=ENVIRONMENT, check=True)
    shutil.rmtree(source)
    assert (site / "paritygate/__init__.py").exists() and (site / "paritygate/py.typed").exists()
    for folder in "schemas", "pipeline", "stages", "cli":
        files = [file for file in (ROOT / folder).rglob("*") if file.is_file() and file.suffix != ".pyc"]
        assert [file for file in files if not (site / "paritygate" / file.relative_to(ROOT)).exists()] == []
    return {"PYTHONPATH": str(site), "PATH": f"{site / 'bin'}:{ENVIRONMENT['PATH']}"}


def is_same_line(quoted, printed):
    """The words must be the same, and each measured figure within a factor of three."""
    figures = zip(MEASURED.findall(quoted), MEASURED.findall(printed), strict=False)
    is_near = all(1 / 3 < float(other) / float(one) < 3 for one, other in figures)
    return MEASURED.sub("#", quoted) == MEASURED.sub("#", printed) and is_near


@pytest.mark.xdist_group("ncnn's library")
def test_the_tutorial(project, installed, with_compiler):
    install, *blocks = BLOCK.finditer((ROOT / "docs/tutorial.md").read_text())
    assert install["body"].startswith("pip install") and blocks[-1]["language"] == "cpp"
    result = None
    for file, language, body in (block.groups() for block in blocks):
        if file:
            (project / file).write_text(body)
        elif language == "diff":
            old, new = (line[1:] for line in body.splitlines())
            settings = (project / "params.yaml").read_text()
            assert old in settings and all(values in result.text for values in re.findall(r"\[.*?]", new))
            (project / "params.yaml").write_text(settings.replace(old, new))
        elif language == "cpp":
            (project / "app.cpp").write_text(body)
            project.run("c++", "-std=c++17", "-fsyntax-only", "-Iartifacts/resnet18/release/phone/cpp", "app.cpp").ok()
        elif language == "sh":
            result = project.run("sh", "-ec", body, env=installed)
        else:
            assert language == "text" and bool(result.code) == ("✗" in body), result.text
            for quoted in body.splitlines():
                assert any(is_same_line(quoted, line) for line in result.text.splitlines()), f"{quoted}\n{result.text}"
