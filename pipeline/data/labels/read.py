"""From each output's `labels` and `names` to the truth for the gated samples."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline.data.array_files import load_arrays
from paritygate.pipeline.data.labels.boxes import read_coco, read_yolo
from paritygate.pipeline.data.labels.files import label_files
from paritygate.pipeline.data.labels.masks import read_mask
from paritygate.pipeline.data.labels.matching import match_names, sample_test, unmatched
from paritygate.pipeline.data.labels.names import read_names
from paritygate.pipeline.data.labels.tables import array_labels, table_labels
from paritygate.pipeline.data.listing import ARRAY_SUFFIXES, IGNORED_PREFIXES, set_files
from paritygate.schemas.params import Output
from paritygate.schemas.records import Label, Labels, SampleIndex, Truth


def read_labels(outputs: Mapping[str, Output], index: SampleIndex, given: Mapping[str, Array] | None = None) -> Labels:
    """The labels of the gated samples, with a warning for those that have none and for labels that have no sample.

    `given` holds labels that are not files, under the name that an output has in place of their path.
    """
    labels = Labels()
    for name, settings in outputs.items():
        truth = Truth()
        if settings.labels and not settings.metric:
            path, array = Path(settings.labels), (given or {}).get(settings.labels)
            truth = _as_written(path, name, settings, index) if array is None else array_labels(array)
            labels.warnings += _keep_the_gated(truth, path, settings.kind, index)
        if isinstance(names := settings.names, str):
            names = read_names(Path(names), settings.kind == "sequence")
        truth.names = names or truth.names
        labels.outputs[name] = truth
    return labels


def _as_written(path: Path, name: str, settings: Output, index: SampleIndex) -> Truth:
    kind = settings.kind
    if not path.exists():
        raise UserError(f"{path} does not exist. Correct the path, or run the stage that makes it first.")
    if kind == "detections":
        return read_yolo(path) if path.is_dir() else read_coco(path)
    if kind == "mask":
        if not path.is_dir():
            raise UserError(f"{path} is not a folder. A mask's labels are a folder with a PNG for each sample.")
        files = (file for file in label_files(path) if file.suffix.lower() == ".png")
        return Truth(labels={file.relative_to(path).as_posix(): Label() for file in files})
    if path.is_dir():
        return _subfolders(path, kind)
    if path.suffix.lower() in ARRAY_SUFFIXES:
        array, *more = load_arrays(path).values()
        if more or not array.ndim:
            raise UserError(f"{path} must hold one array, with a row for each sample. Save the labels on their own.")
        return array_labels(array)
    is_sample = sample_test([*(one.label for entry in index.entries for one in entry.members), *index.left_out])
    return table_labels(path, kind, settings.columns or (), f"outputs.{name}.columns", is_sample)


def _subfolders(folder: Path, kind: str) -> Truth:
    """Labels from a subfolder for each class. The classes are sorted as by torchvision's ImageFolder."""
    files = [file.relative_to(folder) for file in set_files(folder)]
    labels = {file.as_posix(): Label(values=[file.parts[0]]) for file in files if len(file.parts) > 1}
    if not labels or kind not in ("classes", "labels", "embedding"):
        raise UserError(f"{folder} is not a folder with a subfolder for each class. Give a CSV of `file,label`.")
    found = sorted(one.name for one in folder.iterdir() if one.is_dir() and not one.name.startswith(IGNORED_PREFIXES))
    return Truth(found=found, labels=labels)


def _keep_the_gated(truth: Truth, path: Path, kind: str, index: SampleIndex) -> Iterator[str]:
    """Puts the labels under their samples' names, and yields the warnings."""
    gated, others = (
        list(dict.fromkeys(one.label for entry in index.entries if entry.gated == wanted for one in entry.members))
        for wanted in (True, False)
    )
    written = truth.labels
    if not (names := match_names(written, gated, others, path, kind == "mask")):
        has = f"it has {some(list(written), 3)}" if written else "it holds none"
        raise UserError(f"{path} labels none of the gated samples, such as {some(gated, 3)}: {has}. Name them alike.")
    if kind in ("classes", "labels") and not truth.found:  # a class may be in none of the gated samples
        truth.found = sorted({value for label in written.values() for value in label.values}, key=str.casefold)
    truth.labels = {sample: written[names[sample]] for sample in gated if sample in names}
    if kind == "mask":
        truth.labels = {sample: Label(mask=read_mask(path / names[sample])) for sample in truth.labels}
    if missing := [sample for sample in gated if sample not in names]:
        is_yolo = kind == "detections" and path.is_dir()
        truth.labels |= {sample: Label() for sample in missing if is_yolo}
        so = "As in YOLO, that means no objects" if is_yolo else "The metric leaves them out"
        yield f"{path} has no label for {len(missing)} of {len(gated)} samples: {some(missing)}. {so}."
    if any(entry.origin for entry in index.entries):  # only some steps of each stream are scored
        return
    used = set(names.values())
    if unused := unmatched((name for name in written if name not in used), others + index.left_out, kind == "mask"):
        yield f"{path} has labels for which there is no sample: {some(unused)}."
