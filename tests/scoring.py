"""The metrics on plain arrays, with the sample as axis 0, and with labels read from real files."""

import numpy as np

from paritygate.pipeline.data.labels.read import read_labels
from paritygate.pipeline.data.ports import input_port
from paritygate.pipeline.evaluate.scoring.scorers import make_scorer
from paritygate.pipeline.gate.reference import Reference
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Input, Output
from paritygate.schemas.records import Member, SampleEntry, SampleIndex
from paritygate.schemas.verdict import Run

SIDE = 64


def sample_index(names, photos=None, batch=1, **recipe):
    """Of pictures with those names, and those widths and heights, for an input of SIDE × SIDE."""
    members = [Member(label=name, photo=photos[at] if photos else None) for at, name in enumerate(names)]
    batches = [(members * 2)[at : at + batch] for at in range(0, len(members), batch)]
    entries = [SampleEntry(label=own[0].label, members=own, size=0, gated=True, calibrates=True) for own in batches]
    port = input_port("image", Input(shape=[batch, 3, SIDE, SIDE], preprocess=recipe))
    return SampleIndex(inputs=[port], sizes=[{}], entries=entries)


def scored(expected, got, index=None, **settings):
    """The metric of the output `y`, if it has one. With no `index`, the samples are photos/0.png and so on."""
    sides = [one if isinstance(one, dict) else {"y": one} for one in (expected, got)]
    places = range(len(sides[0]["y"]))
    expected, got = ([{name: np.asarray(own[at]) for name, own in side.items()} for at in places] for side in sides)
    index = index or sample_index([f"photos/{at}.png" for at in places])
    kinds = {"y": Output(**{key: str(one) if hasattr(one, "exists") else one for key, one in settings.items()})}
    reference = Reference(expected, places, [entry.label for entry in index.entries], kinds)
    run = Run(name="model", passed=True, ran_on="cpu")
    make_scorer([reference], index, read_labels(kinds, index), None, None).judge(run, got, places, Limits())
    return next(iter(run.metrics), None)


def figures(metric, side="candidate"):
    return {one.name: getattr(one, side) for one in [metric, *metric.others]}


def write_csv(path, values, header="file,label"):
    path.write_text(f"{header}\n" + "".join(f"{at}.png,{value}\n" for at, value in enumerate(values)), encoding="utf-8")
    return path
