"""The inputs on which two releases are compared: the new one's test vectors, a project's samples, or a set's files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays, select
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.validation import validated
from paritygate.pipeline.bundle.vectors import Vectors
from paritygate.pipeline.data.build import build_samples
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.model.exported import Exported
from paritygate.pipeline.release.released import Released
from paritygate.pipeline.runtime.tokens import TOKENIZER
from paritygate.schemas.bundle import MadeUpVectors
from paritygate.schemas.jobs import CalibrateJob

MOST_GATED = 200  # of each size: a large set would make each release take as long as its gates


@dataclass(frozen=True)
class SharedInputs:
    """The same inputs, as the old release takes them and as the new one does. `sizes` names the size of each."""

    old: Sequence[Arrays]
    new: Sequence[Arrays]
    sizes: list[str | None]
    are_vectors: bool = False
    made_up: MadeUpVectors | None = None


InputSource = Callable[[Released, Released], SharedInputs]


def new_vectors(old: Released, new: Released) -> SharedInputs:
    """The graph has none of its own, and takes the first target's."""
    for owner in [new] if new.target else (replace(new, target=name) for name in new.manifest.targets):
        if (bundle := owner.bundle) and bundle.vectors:
            vectors = Vectors.read(owner.files[0].parent, bundle)
            return SharedInputs(vectors.inputs, vectors.inputs, vectors.sizes, True, bundle.made_up)
    raise UserError("the new release has no test vectors. Give --samples")


def gated_samples(model: Exported) -> InputSource:
    """Those of the project that made the new release. A part gets the calls that were recorded for it."""
    by_name = {job.model: model.part(name).whole for name, job in model.job.networks.items()}

    def source(old: Released, new: Released) -> SharedInputs:
        samples = by_name[new.manifest.model]
        stored = select(samples.stored, indices := samples.few(samples.gated(), MOST_GATED))
        return SharedInputs(stored, stored, [_size_name(samples, index) for index in indices])

    return source


def samples_at(path: Path, old: Released, new: Released, workspace: Workspace) -> InputSource:
    """Each release prepares the files by its own recipe and tokenizer, as its application does."""
    if old.manifest.parts or new.manifest.parts:
        raise UserError(
            "--samples would need the release's own `join`, and diff runs none of a release's code. "
            "Leave it out, and each part is compared on its test vectors."
        )
    sides = [_decoded(path, one, workspace.inside(f"{name}-samples")) for name, one in (("old", old), ("new", new))]
    before, after = ({(one.label, one.size): at for at, one in enumerate(side.index.entries)} for side in sides)
    if len(both := [key for key in after if key in before]) < 2:
        raise UserError(f"{path} has fewer than two samples that both releases take. Give 20 or more.")
    stored = select(sides[0].stored, [before[key] for key in both]), select(sides[1].stored, [after[k] for k in both])
    shared = SharedInputs(*stored, [_size_name(sides[1], after[key]) for key in both])
    return lambda *_: shared


def _decoded(path: Path, release: Released, workspace: Workspace) -> Samples:
    manifest, inputs = release.manifest, release.manifest.settings.get("inputs", {})
    computed = [name for name, one in inputs.items() if isinstance(one.get("preprocess"), str)]
    tokenizers = (release.folder / name for name in manifest.files if Path(name).name == TOKENIZER)
    job = {
        "model": manifest.model,
        "tools": {},
        "code": [],
        "env": {},
        "calibration": str(path),
        "validation": None,
        "max_samples": None,
        "inputs": inputs | {name: inputs[name] | {"preprocess": None, "sample_rate": None} for name in computed},
        "sizes": manifest.settings.get("sizes", []),
        "fixed_sizes": [size for one in manifest.targets.values() if (size := one.settings.get("size"))],
        "state": release.state,
        "tokenizer": next((str(file) for file in tokenizers if file.is_file()), None),
    }
    try:
        return build_samples(validated(str(release.folder), CalibrateJob, job), workspace.scratch, workspace)[0]
    except UserError:
        if not computed or not path.exists():
            raise
        raise UserError(
            f'The input "{computed[0]}" is made by a function of yours, which is not in {release.folder}. '
            "Give --samples the arrays that it returns, as a folder of .npy or .npz files."
        ) from None


def _size_name(samples: Samples, index: int) -> str | None:
    return samples.size_name(samples.index.sizes[samples.index.entries[index].size])
