"""What the Python functions return. Each prints as the terminal does, and shows its report in a notebook."""

import html
from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline.report.pages import render_page
from paritygate.pipeline.report.states import GateState
from paritygate.pipeline.report.table import describe_release
from paritygate.pipeline.report.text import describe_verdict, describe_verification
from paritygate.schemas.manifest import Manifest
from paritygate.schemas.verdict import Cause, Verdict
from paritygate.schemas.verification import Verification


class _Shown:
    if TYPE_CHECKING:  # pydantic would take it for a field of its own
        passed: bool

    @property
    def report(self) -> str:
        """The report, as one HTML page that needs no other file."""
        raise NotImplementedError

    def __bool__(self) -> bool:
        """The same as `passed`, so that `if result:` cannot take a failure for a success."""
        return self.passed

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles stay out of the notebook."""
        style = "width: 100%; height: 36rem; border: 0; resize: vertical"
        frame = (
            f'<iframe sandbox title="paritygate report" style="{style}" srcdoc="{html.escape(self.report)}"></iframe>'
        )
        return f'<pre style="white-space: pre-wrap">{html.escape(str(self))}</pre>{frame}'


class ConversionResult(_Shown):
    """The outcome of `paritygate.convert`."""

    passed: bool
    """Whether every gate passed, and so the release was written."""
    causes: list[Cause]
    """Why it failed, likeliest first for each gate. Each has a `kind`, a `message`, and mostly a `fix`."""
    warnings: list[str]
    verdicts: list[Verdict]
    """Of each gate that ran: the export's, the simplified graph's, then each target's."""
    release: Path | None
    """The release's folder, if it passed."""
    manifest: Manifest | None

    def __init__(self, verdicts: list[Verdict], report: str, release: Path | None, manifest: Manifest | None) -> None:
        self.passed, self.verdicts, self.release, self.manifest = manifest is not None, verdicts, release, manifest
        self.causes = [cause for verdict in verdicts for cause in verdict.causes]
        everything = [one for verdict in verdicts for one in [*verdict.parts.values(), verdict]]
        self.warnings = list(dict.fromkeys(warning for verdict in everything for warning in verdict.warnings))
        ending = [describe_release(manifest, release)] if manifest and release else []
        self._text, self._report = "\n".join([*map(describe_verdict, verdicts), *ending]).rstrip(), report

    @property
    def report(self) -> str:
        return self._report

    def __str__(self) -> str:
        return self._text


class ComparisonResult(_Shown, Verdict):
    """The `Verdict` of `paritygate.compare`."""

    @property
    def report(self) -> str:
        return render_page(self.subject, [GateState(self.subject, self)])

    def __str__(self) -> str:
        return describe_verdict(self)


class VerificationResult(_Shown, Verification):
    """The outcome of `paritygate.verify`, with the fields that `paritygate verify --json` prints."""

    @property
    def report(self) -> str:
        changed = Verdict(passed=False, subject="files", precision="-", causes=self.causes[: len(self.problems)])
        gates = [GateState(name, target.verdict) for name, target in self.targets.items()]
        return render_page(self.model, [GateState("files", changed), *gates] if self.problems else gates)

    def __str__(self) -> str:
        return describe_verification(self)
