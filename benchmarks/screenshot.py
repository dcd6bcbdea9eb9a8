"""Draws docs/report.png: the example's report, with one convolution of the MNN target made wrong on purpose.

`make screenshot` runs it. It needs Chromium, and takes about a minute.
"""

import contextlib
import tempfile
from pathlib import Path

from PIL import Image

from paritygate.pipeline._support.errors import GateError
from tests import faults
from tests.project import ROOT, Project

IMAGE = ROOT / "docs/report.png"
WIDTH, HEIGHT = 1000, 812  # down to the chart of the layers
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]


def build_report(project: Project) -> Path:
    project.cli("init", "--example").ok()
    with project.params() as params:
        params["tools"] = {"emulate": False}
    project.repro("gate_target@resnet18-ncnn", "gate_target@resnet18-rk3588").ok()
    with faults.miscompile(faults.change_weights("Conv", 11, faults.mirrored)), contextlib.suppress(GateError):
        project.stage("convert", "resnet18-mnn")
        project.stage("gate_target", "resnet18-mnn")
    return project / "artifacts/report.html"


def draw(page: Path) -> None:
    """Saves the top of the page as IMAGE, with a palette to keep the file small."""
    with tempfile.TemporaryDirectory() as folder:
        browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars", f"--user-data-dir={folder}", *OFFLINE]
        # The window is taller than the image, since Chromium takes room for its own frame.
        options = [f"--window-size={WIDTH},{2 * HEIGHT}", f"--screenshot={folder}/page.png"]
        Project(folder).run(*browser, *options, page.as_uri()).ok()
        with Image.open(f"{folder}/page.png") as image:
            image.convert("RGB").crop((0, 0, WIDTH, HEIGHT)).quantize(128).save(IMAGE, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        draw(build_report(Project(scratch)))
