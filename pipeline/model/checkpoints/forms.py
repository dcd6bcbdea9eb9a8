"""Recognising a checkpoint from its contents, without loading it."""

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Literal

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.pretrained import folder_files, is_pretrained, weight_files
from paritygate.schemas.jobs import ExportJob

Form = Literal["pickle", "safetensors", "torchscript", "pt2", "onnx", "huggingface"]


def form_of(path: Path) -> Form:
    """The checkpoint's form, from its first bytes. It raises UserError for a file that is none."""
    if is_pretrained(path):
        if not [form_of(file) for file in weight_files(path)]:
            raise UserError(f"{path} has no model.safetensors or pytorch_model.bin. Fetch the weights into it.")
        return "huggingface"
    if not path.is_file():
        raise UserError(
            f"{path} is not a file, nor a Hugging Face folder with a config.json. "
            "Point `checkpoint` at the file that holds the weights."
        )
    with path.open("rb") as file:
        head = file.read(64)
    if head.startswith(b"version https://git-lfs"):
        raise UserError(f"{path} is a Git LFS pointer, not the weights. Run `git lfs pull`.")
    if head.startswith(b"PK\x03\x04"):
        return _archive_form(path)
    if head[8:9] == b"{" and int.from_bytes(head[:8], "little") < path.stat().st_size:
        return "safetensors"
    if head.startswith(b"\x80"):
        return "pickle"
    if head.startswith(b"\x08"):  # protobuf's field 1, the IR version
        return "onnx"
    what = "empty" if not head else "a web page" if head.lstrip().startswith(b"<") else "of no known form"
    raise UserError(f"{path} is {what}. A checkpoint is a PyTorch, safetensors or ONNX file: fetch or save it again.")


def _archive_form(path: Path) -> Form:
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except zipfile.BadZipFile:
        raise UserError(f"{path} is cut short or damaged. Fetch or save it again.") from None
    if names & {"archive_format", "serialized_exported_program.json"}:
        return "pt2"
    if "data.pkl" not in names:
        raise UserError(f"{path} is a zip archive, not a checkpoint. Unpack it and point `checkpoint` at the weights.")
    return "torchscript" if "constants.pkl" in names else "pickle"


def names_ultralytics(path: Path) -> bool:
    """Whether the file's pickle refers to Ultralytics. It is cheap to tell, and spares other files a closer look."""
    if not path.is_file() or not zipfile.is_zipfile(path) or form_of(path) != "pickle":
        return False
    with zipfile.ZipFile(path) as archive, suppress(zipfile.BadZipFile):  # loading reports any damage
        return any(b"ultralytics." in archive.read(name) for name in archive.namelist() if name.endswith("data.pkl"))
    return False


def checkpoint_files(job: ExportJob) -> list[Path]:
    """The files that the job's networks are loaded from, but for an ONNX file's external data."""
    paths = dict.fromkeys(Path(network.checkpoint) for network in job.networks.values())
    return [file for path in paths for file in (folder_files(path) if path.is_dir() else [path])]


def onnx_inputs(path: Path) -> list[str]:
    """The names of what an ONNX file must be fed."""
    import onnx_ir as ir

    external_data_files(path)
    return [str(value.name) for value in ir.load(path, format="protobuf").graph.inputs if value.const_value is None]


def external_data_files(path: Path) -> list[str]:
    """The files in which an ONNX model keeps its weights. It raises UserError if one is missing."""
    import onnx
    from google.protobuf.message import DecodeError
    from onnx.external_data_helper import ExternalDataInfo, uses_external_data

    try:
        graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    except DecodeError:
        raise UserError(f"{path} is not a whole ONNX file. Fetch or save it again.") from None
    tensors = [*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)]
    files = {path.parent / ExternalDataInfo(tensor).location for tensor in tensors if uses_external_data(tensor)}
    for file in files:
        if not file.is_file():
            raise UserError(f"{path} keeps its weights in {file}, which does not exist. Copy it beside the model.")
    return sorted(map(str, files))
