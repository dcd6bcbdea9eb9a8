"""An Ultralytics checkpoint: its network as `predict` runs it, and the settings that it implies.

Ultralytics is the user's own install. It is imported only by unpickling a trusted file, in a child process.
"""

import importlib.util
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.user_code.loading import blaming_user

Entry = dict[str, Any]
THRESHOLD = 0.25
_SIZE_STEP = 32  # `predict` rounds a size up to this, or to the largest stride
# By the class of the network's last layer. All but the first two are kinds of Detect, so that comes last.
_TASKS = {
    "Classify": "classification",
    "RTDETRDecoder": "RT-DETR",
    "Segment": "segmentation",
    "Pose": "pose",
    "OBB": "oriented boxes",
    "Detect": "detection",
}


def task_of(module: torch.nn.Module) -> str | None:
    """What an Ultralytics network does. None for any other module, and for a head that is not known here."""
    if "BaseModel" not in _own_classes(module):
        return None
    classes = _own_classes(_head(module))
    return next((task for name, task in _TASKS.items() if name in classes), None)


def _own_classes(value: object) -> set[str]:
    return {one.__name__ for one in type(value).__mro__ if one.__module__.startswith("ultralytics.")}


def _head(module: Any) -> Any:
    return module.model[-1]


def as_for_prediction(module: Any, outputs: int = 0) -> torch.nn.Module:
    """The network with its branches fused, returning its answers without the tensors that only training needs.

    It is left as it is if the settings name more `outputs` than it would then have.
    """
    task = task_of(module)
    if task and outputs <= 1 + (task == "segmentation"):
        with blaming_user("Ultralytics cannot prepare the network"):
            module.fuse(verbose=False)
        _head(module).export = True
    return module


def require_loadable(path: Path, is_trusted: bool, how_to_trust: str) -> None:
    """Raises UserError unless that Ultralytics checkpoint may be unpickled, and can be."""
    needs = [] if importlib.util.find_spec("ultralytics") else ["run `pip install ultralytics` in this environment"]
    needs += [] if is_trusted else [f"{how_to_trust}, if you trust where it came from"]
    if needs:
        raise UserError(
            f"{path} is an Ultralytics checkpoint, which runs pickled code as it loads. To convert it, "
            f"{', and '.join(needs)}."
        )


def describe_network(module: Any, checkpoint: Mapping[str, Any]) -> Entry | None:
    """The `task`, the `inputs` and `outputs` as their settings, and a `note`. None if they cannot all be told."""
    task, channels = task_of(module), next(one for one in module.parameters() if one.ndim == 4).shape[1]
    if not task or channels not in (1, 3):
        return None
    height, width = _size(module, checkpoint.get("train_args") or {})
    if task == "classification":
        recipe = _classifier_recipe(getattr(module, "transforms", None), (height, width), channels)
    else:
        recipe = {"resize": "stretch" if task == "RT-DETR" else "letterbox", "antialias": False}
    if recipe is None:
        return None
    image = {"shape": [1, channels, height, width], "preprocess": recipe | ({"color": "gray"} if channels == 1 else {})}
    note = "Oriented boxes are gated and released as a plain tensor: there is no mAP, and run.py does not decode them."
    outputs = _outputs(task, _head(module), _names(module))
    return {"task": task, "inputs": {"image": image}, "outputs": outputs, "note": note * (task == "oriented boxes")}


def _size(module: Any, arguments: Mapping[str, Any]) -> tuple[int, int]:
    stated = arguments.get("imgsz") or (224 if task_of(module) == "classification" else 640)
    sides = list(stated) if isinstance(stated, list | tuple) else [stated]
    step = max(int(max(getattr(module, "stride", [0]))), _SIZE_STEP)
    return math.ceil(sides[0] / step) * step, math.ceil(sides[-1] / step) * step


def _classifier_recipe(transforms: Any, size: tuple[int, int], channels: int) -> Entry | None:
    """From the transforms that the trainer stored. `predict` drops them if they are for another size."""
    plain = {"resize": "center_crop" if size[0] == size[1] else "stretch"}
    steps = getattr(transforms, "transforms", None)
    if not steps or getattr(steps[0], "size", size) not in (size, list(size), *size[: size[0] == size[1]]):
        return plain
    if [type(one).__name__ for one in steps] != ["Resize", "CenterCrop", "ToTensor", "Normalize"]:
        return None
    resize, crop, _, normalize = steps
    if tuple(crop.size) != size:
        return None
    recipe: Entry = {"resize": "center_crop" if isinstance(resize.size, int) else "stretch"}
    recipe["interpolation"] = resize.interpolation.value
    return recipe | {
        key: [round(float(one), 6) for one in getattr(normalize, key)][:channels] for key in ("mean", "std")
    }


def _names(module: Any) -> list[str]:
    names = getattr(module, "names", None) or []
    return [str(one) for one in ([names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names)]


def _outputs(task: str, head: Any, names: list[str]) -> Entry:
    count = head.linear.out_features if task == "classification" else head.nc
    named = {"names": names} if len(names) == count else {}
    if task == "classification":
        return {"probabilities": {"kind": "classes"} | named}
    if task == "oriented boxes":
        return {"detections": {"kind": "tensor"}}
    # A head that picks its best rows gives each one score, and then the number of its class.
    is_end_to_end = task != "RT-DETR" and getattr(head, "end2end", False)
    picks_rows = is_end_to_end or (task == "RT-DETR" and hasattr(head, "postprocess"))
    detections: Entry = {
        "kind": "detections",
        "axis": 2 if picks_rows or task == "RT-DETR" else 1,
        "boxes": [0, 4],
        "box_format": "xyxy" if is_end_to_end or getattr(head, "xyxy", False) else "cxcywh",
        "scores": [4, 5 if picks_rows else 4 + count],
        "threshold": THRESHOLD,
    }
    if task == "segmentation":
        return {"detections": detections | {"masks": "prototypes"} | named, "prototypes": {"kind": "tensor"}}
    return {"detections": detections | ({"keypoints": list(head.kpt_shape)} if task == "pose" else {}) | named}
