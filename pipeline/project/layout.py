"""Where things are under artifacts/. All paths are relative to the project's root, as in dvc.yaml.

Shared folders start with an underscore, which a model's name cannot.
"""

from dataclasses import dataclass
from pathlib import Path

PARAMS = Path("params.yaml")
ARTIFACTS = Path("artifacts")
PLAN = ARTIFACTS / "_plan"
TOOLS = PLAN / "tools.json"
LOGS = ARTIFACTS / "_logs"
SCRATCH = ARTIFACTS / "_scratch"
DIAGNOSIS = ARTIFACTS / "_diagnosis"
CACHE = ARTIFACTS / "_cache"
LOCKS = CACHE / "locks"
RECORDINGS = CACHE / "recordings"
REPORT = ARTIFACTS / "report.html"
SUMMARY = ARTIFACTS / "summary.md"
JUNIT = ARTIFACTS / "junit.xml"
RESERVED_NAMES = {"readme.md", REPORT.name, SUMMARY.name, JUNIT.name}


def job_file(stage: str, key: str) -> Path:
    return PLAN / stage / f"{key}.json"


@dataclass(frozen=True)
class Step:
    """The folder of one producing stage and its gate."""

    folder: Path

    @property
    def output(self) -> Path:
        return self.folder / "output"

    @property
    def receipt(self) -> Path:
        return self.folder / "receipt.json"

    @property
    def verdict(self) -> Path:
        return self.folder / "verdict.json"

    @property
    def stamp(self) -> Path:
        return self.folder / "passed.json"

    @property
    def gate(self) -> Path:
        return self.folder / "gate"

    @property
    def gate_receipt(self) -> Path:
        return self.gate / "receipt.json"

    @property
    def bundle(self) -> Path:
        return self.gate / "bundle"

    @property
    def plot(self) -> Path:
        return self.folder / "errors.csv"

    @property
    def diagnosis(self) -> Path:
        return DIAGNOSIS / self.folder.relative_to(ARTIFACTS)


@dataclass(frozen=True)
class ModelPaths:
    """The folders of one model's stages."""

    name: str

    @property
    def calibrate(self) -> Step:
        return Step(ARTIFACTS / self.name / "calibrate")

    @property
    def export(self) -> Step:
        return Step(ARTIFACTS / self.name / "export")

    @property
    def labels(self) -> Step:
        """Only its receipt is used. It lies in the export's gate folder, which every project's dvc.yaml tracks."""
        return Step(self.export.gate / "labels")

    @property
    def simplify(self) -> Step:
        return Step(ARTIFACTS / self.name / "simplify")

    @property
    def targets(self) -> Path:
        return ARTIFACTS / self.name / "targets"

    def target(self, name: str) -> Step:
        return Step(self.targets / name)

    @property
    def ranges(self) -> Path:
        return self.export.folder / "ranges.json"

    @property
    def release(self) -> Path:
        return ARTIFACTS / self.name / "release"
