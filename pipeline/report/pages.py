"""Rendering verdicts as a page (.html), a summary (.md) or JUnit (.xml)."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.templates import Templates
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.gate.allowances import DESCRIPTIONS
from paritygate.pipeline.gate.runs import limit_used
from paritygate.pipeline.report import answers, figures, text
from paritygate.pipeline.report.states import GateState

_TEMPLATES = Templates(Path(__file__).with_name("templates"))


def render_model(model: str, gates: list[GateState], suffix: str, samples: Callable[[], Samples] | None = None) -> str:
    """One model's part of a report. `samples` is called only if the page shows a thumbnail."""
    opened = samples and cache(samples)

    @cache
    def thumbnail(index: int, row: int, side: int, is_part: bool) -> figures.Thumbnail:
        return figures.thumbnail(opened(), index, row, side) if opened and not is_part else figures.Thumbnail()

    values = {"figures": figures, "answers": answers, "limit_used": limit_used, "thumbnail": thumbnail}
    values["allowances"] = DESCRIPTIONS
    return _render(
        f"model{suffix}.j2", model=model, gates=[one for gate in gates for one in [*gate.parts, gate]], **values
    )


def render_whole(parts: Sequence[str], suffix: str) -> str:
    """A whole report around the parts that `render_model` gave."""
    return _render(f"whole{suffix}.j2", parts=parts)


def render_page(model: str, gates: list[GateState], samples: Callable[[], Samples] | None = None) -> str:
    """A whole page for one model."""
    return render_whole([render_model(model, gates, ".html", samples)], ".html")


def _render(template: str, **values: Any) -> str:
    page = _TEMPLATES.render(template, text=text, **values)
    return re.sub(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]", "?", page)  # XML cannot hold these at all
